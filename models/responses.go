package models

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"
	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file translates between ADK's requests and responses, and those of OpenAI's Responses API.

// responseFinishes maps OpenAI's reason why a response is incomplete to ADK's finish reason. A complete one gives "".
var responseFinishes = map[string]genai.FinishReason{
	"":                  genai.FinishReasonStop,
	"max_output_tokens": genai.FinishReasonMaxTokens,
	"content_filter":    genai.FinishReasonSafety,
}

// responsesSender returns the function that sends one request to the Responses API. OpenAI is told to store nothing.
// So the model's reasoning comes back encrypted, and is sent again with the next request.
func responsesSender(c Config) sender {
	service := responses.NewResponseService(openAIOptions(c)...)
	return func(ctx context.Context, req request) (*model.LLMResponse, error) {
		var response *http.Response
		answer, err := service.New(ctx, responseRequest(req), option.WithResponseInto(&response))
		if err != nil {
			return nil, asAPIError(response, err)
		}
		if answer.Status == responses.ResponseStatusFailed {
			return nil, errors.New("the answer failed: " + answer.Error.Message)
		}
		used := tokens{
			input:  answer.Usage.InputTokens,
			cached: answer.Usage.InputTokensDetails.CachedTokens,
			output: answer.Usage.OutputTokens,
		}
		r := newReply(answer.Model, cmp.Or(responseFinishes[answer.IncompleteDetails.Reason], genai.FinishReasonOther), used)
		for _, item := range answer.Output {
			switch {
			case item.Type == "message":
				for _, content := range item.Content {
					r.addText(cmp.Or(content.Text, content.Refusal))
				}
			case item.Type == "function_call":
				var noThoughtSignature []byte // this API gives reasoning as an item of its own, and attaches none to a call
				r.addCall(item.CallID, item.Name, item.Arguments.OfString, noThoughtSignature)
			case item.Type == "reasoning" && item.EncryptedContent != "":
				r.addReasoning(item.EncryptedContent)
			}
		}
		return r.LLMResponse, nil
	}
}

// responseRequest puts a request in the form of the Responses API.
func responseRequest(req request) responses.ResponseNewParams {
	params := responses.ResponseNewParams{Model: req.Model, Store: openai.Bool(false)}
	if req.withExtras {
		params.Include = []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent}
	}
	if system := instruction(req.LLMRequest); system != "" {
		params.Instructions = openai.String(system)
	}
	if limit := req.Config.MaxOutputTokens; limit > 0 {
		params.MaxOutputTokens = openai.Int(int64(limit))
	}
	if temperature := req.Config.Temperature; temperature != nil {
		params.Temperature = openai.Float(float64(*temperature))
	}
	for _, f := range functions(req.LLMRequest) {
		params.Tools = append(params.Tools, responses.ToolUnionParam{OfFunction: &responses.FunctionToolParam{
			Name: f.name, Description: openai.String(f.description), Parameters: f.parameters,
			Strict: openai.Bool(false), // strict mode would make the model fill in every optional argument
		}})
	}
	for _, content := range req.Contents {
		params.Input.OfInputItemList = append(params.Input.OfInputItemList, responseItems(content)...)
	}
	return params
}

// responseItems turns each part of one ADK message into an input item of the Responses API. It skips an empty text.
func responseItems(content *genai.Content) (items []responses.ResponseInputItemUnionParam) {
	role := responses.EasyInputMessageRoleUser
	if content.Role == genai.RoleModel {
		role = responses.EasyInputMessageRoleAssistant
	}
	for _, part := range content.Parts {
		call, result := part.FunctionCall, part.FunctionResponse
		switch {
		case call != nil:
			items = append(items, responses.ResponseInputItemParamOfFunctionCall(jsonval.Compact(argsOf(call)), call.ID, call.Name))
		case result != nil:
			items = append(items, responses.ResponseInputItemParamOfFunctionCallOutput(result.ID, jsonval.Compact(result.Response)))
		case part.Thought:
			// addReasoning kept the encrypted reasoning in ThoughtSignature. The item is sent with no ID, since OpenAI
			// would look for that among stored items.
			reasoning := jsonval.Object{"type": "reasoning", "summary": []string{}, "encrypted_content": string(part.ThoughtSignature)}
			items = append(items, param.Override[responses.ResponseInputItemUnionParam](reasoning))
		case textOf(part) != "":
			items = append(items, responses.ResponseInputItemParamOfMessage(textOf(part), role))
		}
	}
	return items
}
