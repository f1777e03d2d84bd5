package models

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/shared"
	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/lazy"
)

// This file translates between ADK's requests and responses, and those of OpenAI's Chat Completions API, which many
// other servers speak too. It also holds the settings that this API shares with the Responses API in responses.go.

// chatFinish translates the reason for which an answer ended. Servers have many words for a normal end, and some give
// none. A word that is not known here may mean that the answer broke off, so it is passed on for people to see. After such a
// word, a reply's calls still count as whole if the last has arguments, since those must then be valid JSON.
func chatFinish(reason string, calls []openai.ChatCompletionMessageToolCallUnion) genai.FinishReason {
	passedOn := genai.FinishReason(strings.ToUpper(reason))
	switch strings.ToLower(reason) {
	case "", "stop", "stop_sequence", "end", "end_turn", "eos", "eos_token", "complete", "completed",
		"tool_calls", "tool_call", "tool_use", "function_call":
		return genai.FinishReasonStop
	case "length", "model_length", "max_tokens":
		return genai.FinishReasonMaxTokens
	case "content_filter":
		return genai.FinishReasonSafety
	case "error", "abort", "insufficient_system_resource":
		return passedOn
	}
	if len(calls) > 0 && calls[len(calls)-1].Function.Arguments != "" {
		return genai.FinishReasonStop
	}
	return passedOn
}

// chooseOpenAIAPI returns the configured API, or else the one that suits the server. OpenAI's current models take tools only
// through Responses, which most other servers lack.
func chooseOpenAIAPI(c Config) string {
	address, err := url.Parse(c.BaseURL)
	// With no host, the SDK uses OpenAI's own address.
	isOpenAI := err == nil && (address.Host == "" || strings.HasSuffix("."+address.Hostname(), ".api.openai.com"))
	if isOpenAI {
		return cmp.Or(c.API, Responses)
	}
	return cmp.Or(c.API, ChatCompletions)
}

// openAIOptions returns the SDK's options for either API.
func openAIOptions(c Config) []option.RequestOption {
	options := []option.RequestOption{
		option.WithEnvironmentProduction(),          // makes OpenAI's own address the default
		option.WithAPIKey(cmp.Or(c.APIKey, "none")), // "none" stands in for the key of a server that needs none
		option.WithMaxRetries(0),                    // the bot itself retries a turn that fails
	}
	if c.BaseURL != "" {
		options = append(options, option.WithBaseURL(c.BaseURL))
	}
	return options
}

// chatSender returns the function that sends one request to the Chat Completions API.
func chatSender(c Config) sender {
	service := openai.NewChatCompletionService(openAIOptions(c)...)
	return func(ctx context.Context, req request) (*model.LLMResponse, error) {
		var response *http.Response // kept for the status and headers of a failure
		answer, err := service.New(ctx, chatRequest(req.LLMRequest), option.WithResponseInto(&response))
		if err != nil {
			return nil, asAPIError(response, err)
		}
		if len(answer.Choices) == 0 {
			return nil, errors.New("the answer is empty")
		}
		first := answer.Choices[0]
		used := tokens{
			input:  answer.Usage.PromptTokens,
			cached: answer.Usage.PromptTokensDetails.CachedTokens,
			output: answer.Usage.CompletionTokens,
		}
		finish := chatFinish(first.FinishReason, first.Message.ToolCalls)
		r := newReply(answer.Model, finish, used)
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

// reasoningField matches the fields in which compatible servers keep reasoning, such as DeepSeek's reasoning_content.
var reasoningField = lazy.Regexp(`reasoning|thinking|thought|^extra_content$`)

// reasoningFields takes the JSON of a message or a call. It returns an object with only the fields that hold reasoning,
// or nil if there are none. That is stored as a part's ThoughtSignature, and sent back with the next request.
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

// leadingReasoning matches reasoning that a server has left at the start of the content. It has three forms:
// "<think>…</think>", "<think>…" if the answer was cut off, and "…\n</think>" if the opening tag was part of the prompt.
var leadingReasoning = lazy.Regexp(`(?s)^\s*<(?:think|thinking|thought)>.*?(?:</(?:think|thinking|thought)>|$)|^.*?(?m:^</think>$)`)

// answerIn returns the text of a message's content without any reasoning. The content is JSON: a string, or a list of parts.
func answerIn(content string) (text string) {
	var parts []struct{ Type, Text string }
	if err := json.Unmarshal([]byte(content), &text); err != nil { // it is not a string
		_ = json.Unmarshal([]byte(content), &parts) // anything else has no text
	}
	for _, part := range parts {
		if part.Type == "text" {
			text += part.Text
		}
	}
	reasoning := leadingReasoning().FindString(text)
	return strings.TrimSpace(text[len(reasoning):])
}

// storedReasoning decodes the fields that reasoningFields returned, from the part in which they were stored.
func storedReasoning(part *genai.Part) (fields jsonval.Object) {
	_ = json.Unmarshal(part.ThoughtSignature, &fields) // most parts have none
	return fields
}

// chatRequest puts a request in the form of the Chat Completions API.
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

// chatMessages translates one content. Each tool's result becomes a message of its own. The text, the calls and the
// reasoning then become one more message, from the user or the assistant.
func chatMessages(content *genai.Content) (all []openai.ChatCompletionMessageParamUnion) {
	var text strings.Builder
	var calls []openai.ChatCompletionMessageToolCallUnionParam
	assistant := &openai.ChatCompletionAssistantMessageParam{}
	for _, part := range content.Parts {
		text.WriteString(textOf(part)) // "" for reasoning, and a short note in place of a file
		if part.Thought {
			assistant.SetExtraFields(storedReasoning(part))
		}
		if result := part.FunctionResponse; result != nil {
			all = append(all, openai.ToolMessage(jsonval.Compact(result.Response), result.ID))
		}
		if call := part.FunctionCall; call != nil {
			function := &openai.ChatCompletionMessageFunctionToolCallParam{
				ID:       call.ID,
				Function: openai.ChatCompletionMessageFunctionToolCallFunctionParam{Name: call.Name, Arguments: jsonval.Compact(argsOf(call))},
			}
			function.SetExtraFields(storedReasoning(part))
			calls = append(calls, openai.ChatCompletionMessageToolCallUnionParam{OfFunction: function})
		}
	}
	switch {
	case text.Len() == 0 && calls == nil:
		return all
	case content.Role != genai.RoleModel:
		return append(all, openai.UserMessage(text.String()))
	}
	assistant.ToolCalls = calls
	if text.Len() > 0 {
		assistant.Content.OfString = openai.String(text.String())
	}
	return append(all, openai.ChatCompletionMessageParamUnion{OfAssistant: assistant})
}
