// Package scripted stands in for a language model in the demo, tests, examples and benchmarks. A Go function
// makes each reply, so no provider is called. Start with [Model].
package scripted

import (
	"context"
	"iter"

	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"
)

// Model is a model.LLM whose reply is a function of the request.
type Model func(*model.LLMRequest) []*genai.Part

// Name implements model.LLM.
func (Model) Name() string { return "scripted" }

// GenerateContent implements model.LLM.
func (m Model) GenerateContent(_ context.Context, req *model.LLMRequest, _ bool) iter.Seq2[*model.LLMResponse, error] {
	return func(yield func(*model.LLMResponse, error) bool) {
		yield(&model.LLMResponse{Content: genai.NewContentFromParts(m(req), genai.RoleModel)}, nil)
	}
}

// Results returns the tool results that a request ends with, if any.
func Results(req *model.LLMRequest) (results []map[string]any) {
	for _, part := range req.Contents[len(req.Contents)-1].Parts {
		if part.FunctionResponse != nil {
			results = append(results, part.FunctionResponse.Response)
		}
	}
	return results
}

// Proposing answers each message with the given calls, and their results with "Done."
func Proposing(calls ...*genai.Part) Model {
	return func(req *model.LLMRequest) (parts []*genai.Part) {
		if Results(req) != nil {
			return []*genai.Part{{Text: "Done."}}
		}
		for _, call := range calls {
			own := *call.FunctionCall // ADK writes an ID into it
			parts = append(parts, &genai.Part{FunctionCall: &own, ThoughtSignature: call.ThoughtSignature})
		}
		return parts
	}
}
