package rig

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file lets the stand-in Model speak Anthropic's Messages API. Each "Source:" says where a rule was found.

type anthropicMessage struct {
	Role    string
	Content []struct {
		Type, Text, ID, Signature string
		ToolUseID                 string `json:"tool_use_id"`
		Input                     Args
		Content                   []struct{ Text string }
	}
}

type anthropicRequest struct {
	MaxTokens int `json:"max_tokens"`
	Model     string
	System    []struct{ Text string }
	Thinking  struct{ Display string }
	Messages  []anthropicMessage
	Tools     []struct {
		Name   string
		Schema Args `json:"input_schema"`
	}
}

// signature returns the signature for a thinking block that follows the first n messages. It is a digest of those
// messages, the system prompt and the tools, so it stops matching if the bot changes any of them.
// Source: platform.claude.com/docs/build-with-claude/preserved-thinking.
func (r anthropicRequest) signature(n int) string {
	return approval.Digest("thinking", jsonval.Compact([]any{r.System, r.Tools, r.Messages[:n]}))
}

var anthropicDialect = dialect{
	tooLong:   "prompt is too long: 250000 tokens > 200000 maximum",
	badSchema: "tools.%[1]d.custom.input_schema: JSON schema is invalid.",
	read: func(body []byte, q Quirks) (_ []*genai.Content, tools []string, _ error) {
		var request anthropicRequest
		if err := json.Unmarshal(body, &request); err != nil {
			return nil, nil, err
		}
		// Source: the fields that github.com/anthropics/anthropic-sdk-go marks as required, in message.go.
		if request.MaxTokens == 0 {
			return nil, nil, errors.New("max_tokens: Field required")
		}
		if q.MaxAnswer > 0 && request.MaxTokens > q.MaxAnswer {
			return nil, nil, fmt.Errorf("max_tokens: %d > %d, which is the maximum for this model", request.MaxTokens, q.MaxAnswer)
		}
		for _, t := range request.Tools {
			tools = append(tools, t.Name)
			if !plainName.MatchString(t.Name) || t.Schema["type"] != "object" {
				return nil, nil, fmt.Errorf("the tool %q has a bad name or input_schema", t.Name)
			}
		}
		contents, err := anthropicContents(request)
		return contents, tools, err
	},
	write: func(reply Reply, finish genai.FinishReason, q Quirks, body []byte) any {
		var request anthropicRequest
		_ = json.Unmarshal(body, &request) // read has decoded the same body without an error
		var blocks []Args
		think := func(text string) {
			blocks = append(blocks, Args{"type": "thinking", "thinking": text, "signature": request.signature(len(request.Messages))})
		}
		// With this setting, thinking blocks show the model's notes between calls, and hide its reasoning.
		showsUpdates := request.Thinking.Display == "updates"
		if q.SignsReplies && showsUpdates {
			think("")
		} else if q.SignsReplies {
			think(ReasoningText)
		}
		for i, part := range reply {
			if call := part.FunctionCall; call != nil {
				blocks = append(blocks, Args{"type": "tool_use", "id": fmt.Sprint("toolu_", i), "name": call.Name, "input": call.Args})
			} else if i+1 < len(reply) && strings.Contains(request.Model, "sonnet-5-5") {
				// This model puts any text but its last part in a thinking block, which is empty unless updates are shown.
				// Source: platform.claude.com/docs/en/build-with-claude/thinking/progress-updates/reference.
				if showsUpdates {
					think(part.Text)
				} else {
					think("")
				}
			} else {
				blocks = append(blocks, Args{"type": "text", "text": part.Text})
			}
		}
		// This API has no stop reason for a malformed call. The nearest is a call that max_tokens cut short.
		if finish == genai.FinishReasonMalformedFunctionCall {
			blocks = append(blocks, Args{"type": "tool_use", "id": "toolu_cut", "name": "scale", "input": Args{}})
		}
		reason := "max_tokens"
		if finish == genai.FinishReasonStop {
			reason = "end_turn"
		}
		return Args{
			"type": "message", "model": answeringModel, "role": "assistant", "content": blocks, "stop_reason": reason,
			"usage": Args{"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 10},
		}
	},
}

// anthropicContents returns the texts and tool results of a request's messages. It fails on a wrong signature, and
// unless each message answers exactly the calls of the one before it.
func anthropicContents(request anthropicRequest) (contents []*genai.Content, _ error) {
	var awaited []string // the IDs of the calls in the message before
	for i, m := range request.Messages {
		content := &genai.Content{Role: map[string]string{"user": genai.RoleUser, "assistant": genai.RoleModel}[m.Role]}
		var answered, called []string
		for _, block := range m.Content {
			switch {
			case block.Type == "tool_result":
				answered = append(answered, block.ToolUseID)
				content.Parts = append(content.Parts, resultPart(block.Content[0].Text))
			// Source: ToolUseBlockParam in message.go, whose id and input are required.
			case block.Type == "tool_use" && (block.ID == "" || block.Input == nil):
				return nil, errors.New("tool_use needs an id and an input")
			case block.Type == "tool_use":
				called = append(called, block.ID)
			// Source: the extended thinking guide, at docs.claude.com.
			case block.Type == "thinking" && block.Signature != request.signature(i):
				return nil, errors.New("invalid signature in thinking block")
			case block.Type == "text":
				content.Parts = append(content.Parts, &genai.Part{Text: block.Text})
			}
		}
		// Source: github.com/anthropics/claude-code/issues/8210 and 13460.
		if !slices.Equal(answered, awaited) {
			return nil, errors.New("tool_use ids were found without tool_result blocks immediately after")
		}
		awaited = called
		contents = append(contents, content)
	}
	return contents, nil
}
