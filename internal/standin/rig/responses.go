package rig

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file lets the stand-in Model speak OpenAI's Responses API. It also refuses two things that the API allows but
// mastbot must turn off: storing the conversation, and strict tools. Each "Source:" says where a rule was found.

// responseItem is one item of the input to OpenAI's Responses API.
type responseItem struct {
	Type, Role, Content, Output string
	CallID                      string `json:"call_id"`
	Encrypted                   string `json:"encrypted_content"`
}

const encryptedReasoning = "encrypted by the stand-in"

// Source: ResponseNewParams and ResponseOutputItemUnion in github.com/openai/openai-go, responses/response.go.
var responsesDialect = dialect{
	tooLong:   "Your input exceeds the context window of this model.",
	badSchema: "Invalid schema for function '%[2]s': array schema missing items.",
	read: func(body []byte, _ Quirks) (_ []*genai.Content, tools []string, _ error) {
		var request struct {
			Input []responseItem
			Store *bool
			Tools []struct {
				Name   string
				Strict *bool
			}
		}
		if err := json.Unmarshal(body, &request); err != nil {
			return nil, nil, err
		}
		if request.Store == nil || *request.Store {
			return nil, nil, errors.New("the conversation would be stored")
		}
		for _, t := range request.Tools {
			tools = append(tools, t.Name)
			if !plainName.MatchString(t.Name) || t.Strict == nil || *t.Strict { // by default, every argument would be required
				return nil, nil, fmt.Errorf("the function %q has a bad name, or is strict", t.Name)
			}
		}
		contents, err := responseContents(request.Input)
		return contents, tools, err
	},
	write: func(reply Reply, finish genai.FinishReason, q Quirks, _ []byte) any {
		var items []Args
		if q.SignsReplies { // The reply begins with reasoning, which later requests must send back unchanged.
			items = append(items, Args{
				"type": "reasoning", "id": "rs_1", "encrypted_content": encryptedReasoning,
				"summary": []Args{{"type": "summary_text", "text": ReasoningText}},
			})
		}
		for i, part := range reply {
			if call := part.FunctionCall; call != nil {
				items = append(items, Args{
					"type": "function_call", "call_id": fmt.Sprint("call_", i),
					"name": call.Name, "arguments": jsonval.Compact(call.Args),
				})
			} else {
				items = append(items, Args{"type": "message", "role": "assistant", "content": []Args{{"type": "output_text", "text": part.Text}}})
			}
		}
		response := Args{
			"model": answeringModel, "status": "completed",
			"usage": Args{"input_tokens": 100, "input_tokens_details": Args{"cached_tokens": 60}, "output_tokens": 10},
		}
		switch finish {
		case genai.FinishReasonMalformedFunctionCall:
			items = append(items, Args{"type": "function_call", "call_id": "cut", "name": "scale", "arguments": `{"replicas": `})
		case genai.FinishReasonMaxTokens:
			response["status"] = "incomplete"
			response["incomplete_details"] = Args{"reason": "max_output_tokens"}
		}
		response["output"] = items
		return response
	},
}

// responseContents returns the user's texts and the tool results in a request's input. Each reply of the model becomes an
// empty content, since the Model only counts those. It fails if reasoning was changed, or calls and results do not pair up.
func responseContents(items []responseItem) (contents []*genai.Content, _ error) {
	var awaited []string // the IDs of the calls that have no result yet
	// ensureLast returns the last content. If that is not of the given role, it first appends one that is.
	ensureLast := func(role string) *genai.Content {
		if len(contents) == 0 || contents[len(contents)-1].Role != role {
			contents = append(contents, &genai.Content{Role: role})
		}
		return contents[len(contents)-1]
	}
	for _, item := range items {
		switch {
		case item.Type == "reasoning" && item.Encrypted != encryptedReasoning:
			return nil, errors.New("the encrypted content could not be verified")
		case item.Type == "function_call_output" && !slices.Contains(awaited, item.CallID):
			return nil, errors.New("no tool call found for function call output")
		case item.Type == "function_call_output":
			awaited = slices.DeleteFunc(awaited, func(id string) bool { return id == item.CallID })
			results := ensureLast(genai.RoleUser)
			results.Parts = append(results.Parts, resultPart(item.Output))
		case item.Role == "user":
			contents = append(contents, genai.NewContentFromText(item.Content, genai.RoleUser))
		case item.Type == "function_call":
			awaited = append(awaited, item.CallID)
			ensureLast(genai.RoleModel)
		default:
			ensureLast(genai.RoleModel)
		}
	}
	if len(awaited) > 0 {
		return nil, errors.New("no tool output found for function call")
	}
	return contents, nil
}
