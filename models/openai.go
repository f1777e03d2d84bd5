package models

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/shared"
	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

var chatFinishes = map[string]genai.FinishReason{"length": genai.FinishReasonMaxTokens, "content_filter": genai.FinishReasonSafety}

func chatCompletions(c Config) asker {
	options := []option.RequestOption{option.WithEnvironmentProduction(), option.WithAPIKey(cmp.Or(c.APIKey, "none")), option.WithMaxRetries(0)}
	if address := cmp.Or(c.BaseURL, os.Getenv("OPENAI_BASE_URL")); address != "" {
		options = append(options, option.WithBaseURL(address))
	}
	service := openai.NewChatCompletionService(options...)
	return func(ctx context.Context, req *model.LLMRequest) (*model.LLMResponse, error) {
		answer, err := service.New(ctx, chatRequest(req))
		if refused, ok := errors.AsType[*openai.Error](err); ok {
			return nil, refusal(refused.Response, err)
		} else if err != nil {
			return nil, err
		} else if len(answer.Choices) == 0 {
			return nil, errors.New("the answer is empty")
		}
		first := answer.Choices[0]
		r := newReply(answer.Model, cmp.Or(chatFinishes[first.FinishReason], genai.FinishReasonStop), answer.Usage.PromptTokens, answer.Usage.CompletionTokens)
		r.addText(cmp.Or(first.Message.Content, first.Message.Refusal))
		for _, call := range first.Message.ToolCalls {
			r.addCall(call.ID, call.Function.Name, call.Function.Arguments)
		}
		return r.LLMResponse, nil
	}
}

func chatRequest(req *model.LLMRequest) openai.ChatCompletionNewParams {
	params := openai.ChatCompletionNewParams{Model: req.Model}
	if system := instruction(req); system != "" {
		params.Messages = append(params.Messages, openai.SystemMessage(system))
	}
	if limit := req.Config.MaxOutputTokens; limit > 0 {
		params.MaxCompletionTokens = openai.Int(int64(limit))
	}
	if temperature := req.Config.Temperature; temperature != nil {
		params.Temperature = openai.Float(float64(*temperature))
	}
	for _, f := range functions(req) {
		params.Tools = append(params.Tools, openai.ChatCompletionFunctionTool(shared.FunctionDefinitionParam{
			Name: f.name, Description: openai.String(f.description), Parameters: f.parameters,
		}))
	}
	for _, content := range req.Contents {
		params.Messages = append(params.Messages, chatMessages(content)...)
	}
	return params
}

// chatMessages makes a message of each result, and then one of all the rest.
func chatMessages(content *genai.Content) (all []openai.ChatCompletionMessageParamUnion) {
	var text strings.Builder
	var calls []openai.ChatCompletionMessageToolCallUnionParam
	for _, part := range content.Parts {
		text.WriteString(textOf(part))
		if result := part.FunctionResponse; result != nil {
			all = append(all, openai.ToolMessage(jsonval.Compact(result.Response), result.ID))
		}
		if call := part.FunctionCall; call != nil {
			calls = append(calls, openai.ChatCompletionMessageToolCallUnionParam{OfFunction: &openai.ChatCompletionMessageFunctionToolCallParam{
				ID: call.ID, Function: openai.ChatCompletionMessageFunctionToolCallFunctionParam{Name: call.Name, Arguments: jsonval.Compact(argsOf(call))},
			}})
		}
	}
	switch {
	case text.Len() == 0 && calls == nil:
		return all
	case content.Role != genai.RoleModel:
		return append(all, openai.UserMessage(text.String()))
	}
	own := &openai.ChatCompletionAssistantMessageParam{ToolCalls: calls}
	if text.Len() > 0 {
		own.Content.OfString = openai.String(text.String())
	}
	return append(all, openai.ChatCompletionMessageParamUnion{OfAssistant: own})
}
