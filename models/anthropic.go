package models

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/lazy"
)

// This file translates between ADK's requests and responses, and those of Anthropic's Messages API. Anthropic's word
// for a part is a block.

// Anthropic requires a limit on an answer, and counts thinking towards it. The lower limit is used once the provider has
// refused the higher one, or another setting that only its later models take.
const (
	answerTokens      = 32_000
	shortAnswerTokens = 8192
)

// writesUpdates matches the names of the models that put their notes between tool calls into thinking blocks. Anthropic
// calls those notes updates, and leaves the blocks empty unless the request asks for them. mastbot does ask, since the
// note before a call is the reason on its card.
var writesUpdates = lazy.Regexp(`claude-(?:(?:fable|mythos)-[5-9]|(?:opus|sonnet)-(?:5-[5-9]\b|[6-9]))`)

// messageFinishes translates the reason for which an answer ended.
var messageFinishes = map[anthropic.StopReason]genai.FinishReason{
	anthropic.StopReasonEndTurn:                    genai.FinishReasonStop,
	anthropic.StopReasonToolUse:                    genai.FinishReasonStop,
	anthropic.StopReasonStopSequence:               genai.FinishReasonStop,
	anthropic.StopReasonRefusal:                    genai.FinishReasonSafety,
	anthropic.StopReasonMaxTokens:                  genai.FinishReasonMaxTokens,
	anthropic.StopReasonModelContextWindowExceeded: genai.FinishReasonMaxTokens,
}

// anthropicSender returns the function that sends one request to Anthropic's Messages API.
func anthropicSender(c Config) sender {
	// The service is made without the SDK's client, which would look for profiles and federated credentials.
	options := []option.RequestOption{
		option.WithEnvironmentProduction(),
		option.WithAPIKey(cmp.Or(c.APIKey, "none")), // "none" stands in for the key of a server that needs none
		option.WithMaxRetries(0),
		option.WithRequestTimeout(timeout),
	}
	if c.BaseURL != "" {
		options = append(options, option.WithBaseURL(c.BaseURL))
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
			return nil, asAPIError(response, err)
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
			r.addCall(block.ID, block.Name, string(block.Input), nil) // nil: a call has no signature here
		case "thinking", "redacted_thinking":
			// Only thinking that leads the answer is kept. Claude takes a block back only if all before it is unchanged,
			// and a call before it would not be: mastbot sends each call back under an ID of its own, and not Claude's.
			if !hasMoreThanReasoning(r.Content) {
				r.addReasoning(block.RawJSON())
			}
			if showsUpdates {
				r.addText(block.Thinking)
			}
		}
	}
	return r.LLMResponse
}

// dropStaleThinking removes each thinking block from a request if anything before the block has changed since it was
// written, as when an old result is shortened or a tool is added. Claude would refuse such a request. It changes req in
// place, so req must be a copy, and this must be the last change before it is sent.
//
// Each block's metadata holds, under prefixKey, the digest of the request that it answered. This function builds the same
// digest, one content at a time, and compares. It returns the digest of the whole request, for the next answer's blocks.
func dropStaleThinking(req *model.LLMRequest) (digest string) {
	digest = approval.Digest(instruction(req), jsonval.Compact(req.Config.Tools))
	isStale := func(part *genai.Part) bool { return part.Thought && part.PartMetadata[prefixKey] != digest }
	for _, content := range req.Contents {
		content.Parts = slices.DeleteFunc(content.Parts, isStale)
		digest = approval.Digest(digest, jsonval.Compact(content))
	}
	return digest
}

// messageRequest puts a request in the form of the Messages API.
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
			Name:        f.name,
			Description: anthropic.String(f.description),
			InputSchema: anthropic.ToolInputSchemaParam{ExtraFields: f.parameters},
		}})
	}
	// Neighbouring contents with the same role make one message, so their blocks are collected until the role changes.
	var blocks []anthropic.ContentBlockParamUnion
	for i, content := range req.Contents {
		blocks = append(blocks, messageBlocks(content)...)
		last := i == len(req.Contents)-1
		roleGoesOn := !last && req.Contents[i+1].Role == content.Role
		if blocks == nil || roleGoesOn {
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

// messageBlocks makes a block of each part that has something to send.
func messageBlocks(content *genai.Content) (blocks []anthropic.ContentBlockParamUnion) {
	for _, part := range content.Parts {
		call, result := part.FunctionCall, part.FunctionResponse
		switch {
		case call != nil:
			blocks = append(blocks, anthropic.NewToolUseBlock(call.ID, argsOf(call), call.Name))
		case result != nil:
			isError := result.Response["error"] != nil
			blocks = append(blocks, anthropic.NewToolResultBlock(result.ID, jsonval.Compact(result.Response), isError))
		case strings.TrimSpace(textOf(part)) != "":
			blocks = append(blocks, anthropic.NewTextBlock(textOf(part)))
		default:
			if block, ok := thinkingBlock(part); ok {
				blocks = append(blocks, block)
			}
		}
	}
	return blocks
}

// thinkingBlock rebuilds the thinking block whose JSON messageReply stored as a part's ThoughtSignature. It reports
// false if the part has no such JSON.
func thinkingBlock(part *genai.Part) (_ anthropic.ContentBlockParamUnion, ok bool) {
	var thought struct{ Thinking, Signature, Data string }
	if err := json.Unmarshal(part.ThoughtSignature, &thought); err != nil {
		return anthropic.ContentBlockParamUnion{}, false
	}
	if thought.Data != "" {
		return anthropic.NewRedactedThinkingBlock(thought.Data), true
	}
	return anthropic.NewThinkingBlock(thought.Signature, thought.Thinking), true
}
