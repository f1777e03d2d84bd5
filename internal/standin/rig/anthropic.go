package rig

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/genai"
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

const anthropicSignature = "thought through by the stand-in"

var anthropicDialect = dialect{
	tooLong: "prompt is too long: 250000 tokens > 200000 maximum",
	read: func(body []byte, _ Quirks) (_ []*genai.Content, tools []string, _ error) {
		var request struct {
			MaxTokens int `json:"max_tokens"`
			Messages  []anthropicMessage
			Tools     []struct {
				Name   string
				Schema Args `json:"input_schema"`
			}
		}
		// Source: the fields that github.com/anthropics/anthropic-sdk-go marks as required, in message.go.
		if err := json.Unmarshal(body, &request); err != nil || request.MaxTokens == 0 {
			return nil, nil, cmp.Or(err, errors.New("max_tokens: Field required"))
		}
		for _, t := range request.Tools {
			tools = append(tools, t.Name)
			if !plainName.MatchString(t.Name) || t.Schema["type"] != "object" {
				return nil, nil, fmt.Errorf("the tool %q has a bad name or input_schema", t.Name)
			}
		}
		contents, err := anthropicContents(request.Messages)
		return contents, tools, err
	},
	write: func(turn Turn, finish genai.FinishReason, q Quirks) any {
		var blocks []Args
		if q.Signs {
			blocks = append(blocks, Args{"type": "thinking", "thinking": "Let me see.", "signature": anthropicSignature})
		}
		for i, part := range turn {
			if call := part.FunctionCall; call != nil {
				blocks = append(blocks, Args{"type": "tool_use", "id": fmt.Sprint("toolu_", i), "name": call.Name, "input": call.Args})
			} else {
				blocks = append(blocks, Args{"type": "text", "text": part.Text})
			}
		}
		if finish == genai.FinishReasonMalformedFunctionCall { // here a call can only be cut short
			blocks = append(blocks, Args{"type": "tool_use", "id": "toolu_cut", "name": "scale", "input": Args{}})
		}
		reason := cmp.Or(map[genai.FinishReason]string{genai.FinishReasonStop: "end_turn"}[finish], "max_tokens")
		return Args{"type": "message", "model": answeringModel, "role": "assistant", "content": blocks, "stop_reason": reason, "usage": Args{"input_tokens": 100, "output_tokens": 10}}
	},
}

func anthropicContents(messages []anthropicMessage) (contents []*genai.Content, _ error) {
	var awaited []string
	for _, m := range messages {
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
			case block.Type == "thinking" && block.Signature != anthropicSignature:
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
