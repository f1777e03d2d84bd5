package rig

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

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

// signature is that of a thinking block which follows the first n messages. It is bound to all that comes before it.
// Source: platform.claude.com/docs/build-with-claude/preserved-thinking.
func (r anthropicRequest) signature(n int) string {
	return approval.Digest("thinking", jsonval.Compact([]any{r.System, r.Tools, r.Messages[:n]}))
}

var anthropicDialect = dialect{
	tooLong:   "prompt is too long: 250000 tokens > 200000 maximum",
	badSchema: "tools.%[1]d.custom.input_schema: JSON schema is invalid.",
	read: func(body []byte, q Quirks) (_ []*genai.Content, tools []string, _ error) {
		var request anthropicRequest
		// Source: the fields that github.com/anthropics/anthropic-sdk-go marks as required, in message.go.
		if err := json.Unmarshal(body, &request); err != nil || request.MaxTokens == 0 {
			return nil, nil, cmp.Or(err, errors.New("max_tokens: Field required"))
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
	write: func(turn Turn, finish genai.FinishReason, q Quirks, body []byte) any {
		var request anthropicRequest
		_ = json.Unmarshal(body, &request) // it has been read once
		var blocks []Args
		think := func(text string) {
			blocks = append(blocks, Args{"type": "thinking", "thinking": text, "signature": request.signature(len(request.Messages))})
		}
		showsUpdates := request.Thinking.Display == "updates"
		if q.Signs && showsUpdates {
			think("")
		} else if q.Signs {
			think(Reasoning)
		}
		for i, part := range turn {
			if call := part.FunctionCall; call != nil {
				blocks = append(blocks, Args{"type": "tool_use", "id": fmt.Sprint("toolu_", i), "name": call.Name, "input": call.Args})
			} else if i+1 < len(turn) && strings.Contains(request.Model, "sonnet-5-5") {
				// Source: platform.claude.com/docs/en/build-with-claude/thinking/progress-updates/reference.
				think(map[bool]string{true: part.Text}[showsUpdates])
			} else {
				blocks = append(blocks, Args{"type": "text", "text": part.Text})
			}
		}
		if finish == genai.FinishReasonMalformedFunctionCall { // here a call can only be cut short
			blocks = append(blocks, Args{"type": "tool_use", "id": "toolu_cut", "name": "scale", "input": Args{}})
		}
		reason := cmp.Or(map[genai.FinishReason]string{genai.FinishReasonStop: "end_turn"}[finish], "max_tokens")
		return Args{"type": "message", "model": answeringModel, "role": "assistant", "content": blocks, "stop_reason": reason, "usage": Args{"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 10}}
	},
}

func anthropicContents(request anthropicRequest) (contents []*genai.Content, _ error) {
	var awaited []string
	for i, m := range request.Messages {
		content := &genai.Content{Role: map[string]string{"user": genai.RoleUser, "assistant": genai.RoleModel}[m.Role]}
		var answered, called []string
		for _, block := range m.Content {
			switch {
			case block.Type == "tool_result":
				answered, content.Parts = append(answered, block.ToolUseID), append(content.Parts, resultPart(block.Content[0].Text))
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
		awaited, contents = called, append(contents, content)
	}
	return contents, nil
}
