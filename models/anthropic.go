package models

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// Anthropic requires a limit on an answer, and counts thinking towards it. The lower one is for a model that refuses the other.
const (
	answerTokens      = 32_000
	shortAnswerTokens = 8192
)

// writesUpdates fits the models that put their notes between tool calls into thinking blocks, which are empty
// unless the request asks for them. Those notes are the reasons on cards.
var writesUpdates = lazy.Regexp(`claude-(?:(?:fable|mythos)-[5-9]|(?:opus|sonnet)-(?:5-[5-9]\b|[6-9]))`)

var messageFinishes = map[anthropic.StopReason]genai.FinishReason{
	anthropic.StopReasonEndTurn: genai.FinishReasonStop, anthropic.StopReasonToolUse: genai.FinishReasonStop,
	anthropic.StopReasonStopSequence: genai.FinishReasonStop, anthropic.StopReasonRefusal: genai.FinishReasonSafety,
	anthropic.StopReasonMaxTokens: genai.FinishReasonMaxTokens, anthropic.StopReasonModelContextWindowExceeded: genai.FinishReasonMaxTokens,
}

// messages returns an asker for Anthropic's Messages API.
func messages(c Config) asker {
	// The service is made without the SDK's client, which would look for profiles and federated credentials.
	options := []option.RequestOption{
		option.WithEnvironmentProduction(), option.WithAPIKey(cmp.Or(c.APIKey, "none")), option.WithMaxRetries(0), option.WithRequestTimeout(timeout),
	}
	if address := cmp.Or(c.BaseURL, os.Getenv("ANTHROPIC_BASE_URL")); address != "" {
		options = append(options, option.WithBaseURL(address))
	}
	service := anthropic.NewMessageService(options...)
	return func(ctx context.Context, req request) (*model.LLMResponse, error) {
		var response *http.Response
		options := []option.RequestOption{option.WithResponseInto(&response)}
		showsUpdates := req.withExtras && writesUpdates().MatchString(req.Model)
		if showsUpdates {
			options = append(options,
				option.WithHeader("anthropic-beta", anthropic.AnthropicBetaThinkingDisplayUpdates2026_08_18),
				option.WithJSONSet("thinking", jsonval.Object{"type": "adaptive", "display": "updates"}))
		}
		answer, err := service.New(ctx, messageRequest(req), options...)
		if err != nil {
			return nil, refusalIn(response, err)
		}
		return messageReply(answer, showsUpdates), nil
	}
}

// messageReply reads an answer. With showsUpdates, any text in a thinking block is a note for people, and not reasoning.
func messageReply(answer *anthropic.Message, showsUpdates bool) *model.LLMResponse {
	used := answer.Usage
	r := newReply(answer.Model, cmp.Or(messageFinishes[answer.StopReason], genai.FinishReasonOther), tokens{
		input:  used.InputTokens + used.CacheReadInputTokens + used.CacheCreationInputTokens,
		cached: used.CacheReadInputTokens,
		output: used.OutputTokens,
	})
	for _, block := range answer.Content {
		switch block.Type {
		case "text":
			r.addText(block.Text)
		case "tool_use":
			r.addCall(block.ID, block.Name, string(block.Input), nil)
		case "thinking", "redacted_thinking":
			// Only thinking that leads the answer is kept. Claude takes a block back only if all before it is unchanged,
			// and calls go back under our own IDs.
			if !slices.ContainsFunc(r.Content.Parts, func(part *genai.Part) bool { return !part.Thought }) {
				r.addReasoning(block.RawJSON())
			}
			if showsUpdates {
				r.addText(block.Thinking)
			}
		}
	}
	return r.LLMResponse
}

// dropUnboundThinking leaves out each thinking block before which anything has changed since it was written, as when
// an old result is shortened or a tool is added. Claude would refuse the request. It returns the digest of what is left.
func dropUnboundThinking(req *model.LLMRequest) (digest string) {
	digest = approval.Digest(instruction(req), jsonval.Compact(req.Config.Tools))
	for _, content := range req.Contents {
		content.Parts = slices.DeleteFunc(content.Parts, func(part *genai.Part) bool { return part.Thought && part.PartMetadata[prefixKey] != digest })
		digest = approval.Digest(digest, jsonval.Compact(content))
	}
	return digest
}

func messageRequest(req request) anthropic.MessageNewParams {
	limit := int32(shortAnswerTokens)
	if req.withExtras {
		limit = answerTokens
	}
	params := anthropic.MessageNewParams{Model: req.Model, MaxTokens: int64(cmp.Or(req.Config.MaxOutputTokens, limit))}
	if system := instruction(req.LLMRequest); system != "" {
		params.System = []anthropic.TextBlockParam{{Text: system}}
	}
	for _, f := range functions(req.LLMRequest) {
		delete(f.parameters, "type") // the SDK writes the type itself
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
		// Anthropic caches a request only as far as a block that is marked, so the very last block is marked.
		if breakpoint := blocks[len(blocks)-1].GetCacheControl(); last && breakpoint != nil {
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
		case strings.TrimSpace(textOf(part)) != "":
			blocks = append(blocks, anthropic.NewTextBlock(textOf(part)))
		case json.Unmarshal(part.ThoughtSignature, &thought) != nil: // it is not thinking either, so nothing is sent
		case thought.Data != "":
			blocks = append(blocks, anthropic.NewRedactedThinkingBlock(thought.Data))
		default:
			blocks = append(blocks, anthropic.NewThinkingBlock(thought.Signature, thought.Thinking))
		}
	}
	return blocks
}
