package models

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// answerTokens is the limit on an answer, which Anthropic requires.
const answerTokens = 8192

var messageFinishes = map[anthropic.StopReason]genai.FinishReason{
	anthropic.StopReasonEndTurn: genai.FinishReasonStop, anthropic.StopReasonToolUse: genai.FinishReasonStop,
	anthropic.StopReasonStopSequence: genai.FinishReasonStop, anthropic.StopReasonRefusal: genai.FinishReasonSafety,
	anthropic.StopReasonMaxTokens: genai.FinishReasonMaxTokens, anthropic.StopReasonModelContextWindowExceeded: genai.FinishReasonMaxTokens,
}

// messages returns an asker for Anthropic's Messages API.
func messages(c Config) asker {
	// The service is made by itself, since the SDK's client would look for profiles and federated credentials.
	options := []option.RequestOption{
		option.WithEnvironmentProduction(), option.WithAPIKey(cmp.Or(c.APIKey, "none")), option.WithMaxRetries(0), option.WithRequestTimeout(timeout),
	}
	if address := cmp.Or(c.BaseURL, os.Getenv("ANTHROPIC_BASE_URL")); address != "" {
		options = append(options, option.WithBaseURL(address))
	}
	service := anthropic.NewMessageService(options...)
	return func(ctx context.Context, req *model.LLMRequest) (*model.LLMResponse, error) {
		answer, err := service.New(ctx, messageRequest(req))
		if refused, ok := errors.AsType[*anthropic.Error](err); ok {
			return nil, refusal(refused.Response, err)
		} else if err != nil {
			return nil, err
		}
		used := answer.Usage
		r := newReply(answer.Model, cmp.Or(messageFinishes[answer.StopReason], genai.FinishReasonOther),
			used.InputTokens+used.CacheReadInputTokens+used.CacheCreationInputTokens, used.OutputTokens)
		for _, block := range answer.Content {
			switch block.Type {
			case "text":
				r.addText(block.Text)
			case "tool_use":
				r.addCall(block.ID, block.Name, string(block.Input))
			case "thinking", "redacted_thinking": // Anthropic wants the block back unchanged in later requests
				r.add(&genai.Part{Thought: true, Text: block.Type, ThoughtSignature: []byte(block.RawJSON())})
			}
		}
		return r.LLMResponse, nil
	}
}

func messageRequest(req *model.LLMRequest) anthropic.MessageNewParams {
	params := anthropic.MessageNewParams{Model: req.Model, MaxTokens: int64(cmp.Or(req.Config.MaxOutputTokens, answerTokens))}
	if system := instruction(req); system != "" {
		params.System = []anthropic.TextBlockParam{{Text: system}}
	}
	for _, f := range functions(req) {
		delete(f.parameters, "type")
		params.Tools = append(params.Tools, anthropic.ToolUnionParam{OfTool: &anthropic.ToolParam{
			Name: f.name, Description: anthropic.String(f.description), InputSchema: anthropic.ToolInputSchemaParam{ExtraFields: f.parameters},
		}})
	}
	var blocks []anthropic.ContentBlockParamUnion
	for i, content := range req.Contents { // neighbours with one role make one message
		blocks = append(blocks, messageBlocks(content)...)
		last := i == len(req.Contents)-1
		if blocks == nil || !last && req.Contents[i+1].Role == content.Role {
			continue
		}
		if breakpoint := blocks[len(blocks)-1].GetCacheControl(); last && breakpoint != nil { // Anthropic caches only up to one
			*breakpoint = anthropic.NewCacheControlEphemeralParam()
		}
		if content.Role == genai.RoleModel {
			params.Messages = append(params.Messages, anthropic.NewAssistantMessage(blocks...))
		} else {
			params.Messages = append(params.Messages, anthropic.NewUserMessage(blocks...))
		}
		blocks = nil
	}
	return params
}

func messageBlocks(content *genai.Content) (blocks []anthropic.ContentBlockParamUnion) {
	for _, part := range content.Parts {
		var thought struct{ Thinking, Signature, Data string }
		switch call, result := part.FunctionCall, part.FunctionResponse; {
		case call != nil:
			blocks = append(blocks, anthropic.NewToolUseBlock(call.ID, argsOf(call), call.Name))
		case result != nil:
			blocks = append(blocks, anthropic.NewToolResultBlock(result.ID, jsonval.Compact(result.Response), result.Response["error"] != nil))
		case !part.Thought && strings.TrimSpace(textOf(part)) != "":
			blocks = append(blocks, anthropic.NewTextBlock(textOf(part)))
		case json.Unmarshal(part.ThoughtSignature, &thought) != nil:
		case thought.Data != "":
			blocks = append(blocks, anthropic.NewRedactedThinkingBlock(thought.Data))
		default:
			blocks = append(blocks, anthropic.NewThinkingBlock(thought.Signature, thought.Thinking))
		}
	}
	return blocks
}
