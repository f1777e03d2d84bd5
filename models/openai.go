package models

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/shared"
	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

var chatFinishes = map[string]genai.FinishReason{"length": genai.FinishReasonMaxTokens, "content_filter": genai.FinishReasonSafety}

func openAIsAddress(c Config) string { return cmp.Or(c.BaseURL, os.Getenv("OPENAI_BASE_URL")) }

// openAIsAPI returns the API to use. OpenAI's current models take tools only through Responses, which most other servers lack.
func openAIsAPI(c Config) string {
	address, err := url.Parse(openAIsAddress(c))
	// With no host, the SDK uses OpenAI's own address.
	isOpenAI := err == nil && (address.Host == "" || strings.HasSuffix("."+address.Hostname(), ".api.openai.com"))
	if isOpenAI {
		return cmp.Or(c.API, Responses)
	}
	return cmp.Or(c.API, ChatCompletions)
}

// openAIOptions turns the SDK's own retries off. "none" stands in for the key of a server that needs none.
func openAIOptions(c Config) []option.RequestOption {
	options := []option.RequestOption{option.WithEnvironmentProduction(), option.WithAPIKey(cmp.Or(c.APIKey, "none")), option.WithMaxRetries(0)}
	if address := openAIsAddress(c); address != "" {
		options = append(options, option.WithBaseURL(address))
	}
	return options
}

// chatCompletions returns an asker for the Chat Completions API.
func chatCompletions(c Config) asker {
	service := openai.NewChatCompletionService(openAIOptions(c)...)
	return func(ctx context.Context, req request) (*model.LLMResponse, error) {
		var response *http.Response
		answer, err := service.New(ctx, chatRequest(req.LLMRequest), option.WithResponseInto(&response))
		if err != nil {
			return nil, refusalIn(response, err)
		} else if len(answer.Choices) == 0 {
			return nil, errors.New("the answer is empty")
		}
		first := answer.Choices[0]
		used := tokens{answer.Usage.PromptTokens, answer.Usage.PromptTokensDetails.CachedTokens, answer.Usage.CompletionTokens}
		r := newReply(answer.Model, cmp.Or(chatFinishes[first.FinishReason], genai.FinishReasonStop), used)
		if fields := reasoningFields(first.Message.RawJSON()); fields != nil {
			r.addReasoning(string(fields))
		}
		r.addText(cmp.Or(answerIn(first.Message.JSON.Content.Raw()), first.Message.Refusal))
		for _, call := range first.Message.ToolCalls {
			r.addCall(call.ID, call.Function.Name, call.Function.Arguments, reasoningFields(call.RawJSON()))
		}
		return r.LLMResponse, nil
	}
}

// reasoningField fits the fields in which compatible servers keep reasoning, such as DeepSeek's reasoning_content.
var reasoningField = lazy.Regexp(`reasoning|thinking|thought|^extra_content$`)

// reasoningFields returns those fields of a message or a call as a JSON object, or nil if it has none.
func reasoningFields(object string) []byte {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal([]byte(object), &fields) // the SDK has decoded it once
	maps.DeleteFunc(fields, func(name string, value json.RawMessage) bool {
		return !reasoningField().MatchString(name) || string(value) == "null"
	})
	if len(fields) == 0 {
		return nil
	}
	return []byte(jsonval.Compact(fields))
}

// leadingReasoning fits reasoning that a server has left at the start of the content. Its end may have been cut off,
// and its opening tag may have been part of the prompt.
var leadingReasoning = lazy.Regexp(`(?s)^\s*<(?:think|thinking|thought)>.*?(?:</(?:think|thinking|thought)>|$)|^.*?(?m:^</think>$)`)

// answerIn returns the text of a message's content without any reasoning. The content is JSON: a string, or a list of parts.
func answerIn(content string) (text string) {
	var parts []struct{ Type, Text string }
	if json.Unmarshal([]byte(content), &text) != nil {
		_ = json.Unmarshal([]byte(content), &parts) // anything else has no text
	}
	for _, part := range parts {
		if part.Type == "text" {
			text += part.Text
		}
	}
	return strings.TrimSpace(text[len(leadingReasoning().FindString(text)):])
}

// extraFields decodes what reasoningFields returned.
func extraFields(part *genai.Part) (fields jsonval.Object) {
	_ = json.Unmarshal(part.ThoughtSignature, &fields) // most parts have none
	return fields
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
	own := &openai.ChatCompletionAssistantMessageParam{}
	for _, part := range content.Parts {
		text.WriteString(textOf(part))
		if part.Thought {
			own.SetExtraFields(extraFields(part))
		}
		if result := part.FunctionResponse; result != nil {
			all = append(all, openai.ToolMessage(jsonval.Compact(result.Response), result.ID))
		}
		if call := part.FunctionCall; call != nil {
			function := &openai.ChatCompletionMessageFunctionToolCallParam{
				ID: call.ID, Function: openai.ChatCompletionMessageFunctionToolCallFunctionParam{Name: call.Name, Arguments: jsonval.Compact(argsOf(call))},
			}
			function.SetExtraFields(extraFields(part))
			calls = append(calls, openai.ChatCompletionMessageToolCallUnionParam{OfFunction: function})
		}
	}
	switch {
	case text.Len() == 0 && calls == nil:
		return all
	case content.Role != genai.RoleModel:
		return append(all, openai.UserMessage(text.String()))
	}
	own.ToolCalls = calls
	if text.Len() > 0 {
		own.Content.OfString = openai.String(text.String())
	}
	return append(all, openai.ChatCompletionMessageParamUnion{OfAssistant: own})
}
