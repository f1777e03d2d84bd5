package rig

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file lets the stand-in Model speak OpenAI's Chat Completions API, as OpenAI and compatible servers do.
// Each "Source:" says where a rule was found.

// plainName matches the names that a tool may have.
// Source: the comment on FunctionDefinitionParam.Name in github.com/openai/openai-go, shared/shared.go.
// Anthropic's tool-use guide, at docs.claude.com, gives the same form.
var plainName = regexp.MustCompile(`^[\w-]{1,64}$`)

type chatMessage struct {
	Role       string
	Content    string
	Reasoning  string `json:"reasoning_content"`
	ToolCallID string `json:"tool_call_id"`
	ToolCalls  []struct {
		ID       string
		Extra    Args `json:"extra_content"`
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

var openAIDialect = dialect{
	tooLong:   "This model's maximum context length is 128000 tokens. However, your messages resulted in 200000 tokens.",
	badSchema: "Invalid schema for function '%[2]s': array schema missing items.",
	read: func(body []byte, q Quirks) (_ []*genai.Content, tools []string, _ error) {
		var request struct {
			Messages []chatMessage
			Tools    []struct{ Function struct{ Name string } }
		}
		if err := json.Unmarshal(body, &request); err != nil {
			return nil, nil, err
		}
		for _, t := range request.Tools {
			tools = append(tools, t.Function.Name)
			if !plainName.MatchString(t.Function.Name) {
				return nil, nil, fmt.Errorf("invalid function name %q", t.Function.Name)
			}
		}
		if q.ResponsesOnly && tools != nil { // Source: github.com/BerriAI/litellm/pull/34569.
			return nil, nil, errors.New("function tools are not supported for this model in /v1/chat/completions; use /v1/responses")
		}
		for _, m := range request.Messages {
			// A reply that made calls must come back with the reasoning that write gave it.
			// Source: github.com/anomalyco/opencode/issues/24722. Gemini's compatible endpoint wants extra_content in the same way.
			if q.Reasoning == "field" && m.ToolCalls != nil && (m.Reasoning != ReasoningText || m.ToolCalls[0].Extra == nil) {
				return nil, nil, errors.New("the reasoning_content and extra_content must be passed back to the API")
			}
		}
		contents, err := chatContents(request.Messages)
		return contents, tools, err
	},
	write: func(reply Reply, finish genai.FinishReason, q Quirks, _ []byte) any {
		var text string
		var calls []Args
		for _, part := range reply {
			text += part.Text
			if part.FunctionCall != nil {
				// Some compatible servers give every call one long ID. This one is over the 40 bytes that chatContents takes.
				calls = append(calls, Args{
					"id": strings.Repeat("x", 46), "type": "function",
					"function": Args{"name": part.FunctionCall.Name, "arguments": jsonval.Compact(part.FunctionCall.Args)},
				})
			}
		}
		if finish == genai.FinishReasonMalformedFunctionCall { // This API shows that as a call whose JSON is cut short.
			calls = append(calls, Args{"id": "x", "type": "function", "function": Args{"name": "scale", "arguments": `{"replicas": `}})
		}
		reason := "stop"
		if finish == genai.FinishReasonMaxTokens {
			reason = "length"
		}
		message := Args{"role": "assistant", "content": text, "tool_calls": calls}
		switch q.Reasoning {
		case "field":
			message["reasoning_content"] = ReasoningText
			for _, call := range calls {
				call["extra_content"] = Args{"google": Args{"thought_signature": "signed"}}
			}
		case "tags":
			message["content"] = "<think>" + ReasoningText + "</think>\n" + text
		case "list":
			message["content"] = []Args{
				{"type": "thinking", "thinking": []Args{{"type": "text", "text": ReasoningText}}},
				{"type": "text", "text": text},
			}
		}
		return Args{
			"model":   answeringModel,
			"usage":   Args{"prompt_tokens": 100, "prompt_tokens_details": Args{"cached_tokens": 60}, "completion_tokens": 10},
			"choices": []Args{{"finish_reason": reason, "message": message}},
		}
	},
}

// chatContents returns the user's texts and the tool results in a request's messages. Each reply of the model becomes an
// empty content, since the Model only counts those. It fails unless each call's result comes straight after that reply.
func chatContents(messages []chatMessage) (contents []*genai.Content, _ error) {
	var awaited []string // the IDs of the calls that have no result yet
	// The extra message at the end makes the check below catch calls that are still unanswered there.
	for _, m := range append(messages, chatMessage{Role: "system"}) {
		// Source: github.com/QwenLM/qwen-code/issues/606.
		resultMissing := m.Role != "tool" && len(awaited) > 0
		resultUnasked := m.Role == "tool" && !slices.Contains(awaited, m.ToolCallID)
		if resultMissing || resultUnasked {
			return nil, errors.New("a message with tool_calls must be followed by tool messages responding to each tool_call_id")
		}
		switch m.Role {
		case "user":
			contents = append(contents, genai.NewContentFromText(m.Content, genai.RoleUser))
		case "tool":
			awaited = slices.DeleteFunc(awaited, func(id string) bool { return id == m.ToolCallID })
			results := contents[len(contents)-1]
			results.Parts = append(results.Parts, resultPart(m.Content))
		case "assistant":
			contents = append(contents, &genai.Content{Role: genai.RoleModel})
			for _, call := range m.ToolCalls {
				// Source: github.com/camel-ai/camel/issues/2215.
				awaited = append(awaited, call.ID)
				if len(call.ID) > 40 {
					return nil, errors.New("tool_calls[0].id is above its maximum length of 40")
				}
			}
			if len(awaited) > 0 {
				contents = append(contents, &genai.Content{Role: genai.RoleUser}) // the "tool" messages fill this
			}
		}
	}
	return contents, nil
}

// resultPart turns the JSON text of a tool's result into a part. The Model does not need the tool's name.
func resultPart(text string) *genai.Part {
	var result Args
	_ = json.Unmarshal([]byte(text), &result)
	return genai.NewPartFromFunctionResponse("", result)
}
