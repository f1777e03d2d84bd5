package models

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"
)

// answeringServer returns the address of a server that answers every request with some JSON.
func answeringServer(t *testing.T, answer string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprint(w, answer)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func sayHello(t *testing.T, c Config) *model.LLMResponse {
	t.Helper()
	m, err := New(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	reply, err := m.(*llm).generate(t.Context(), &model.LLMRequest{Contents: genai.Text("hello"), Config: &genai.GenerateContentConfig{}})
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func TestOnlyAKnownNormalEndMakesAnAnswerWhole(t *testing.T) {
	for reason, isWhole := range map[string]bool{
		`"stop"`: true, `"STOP"`: true, `"tool_calls"`: true, `"eos"`: true, `"eos_token"`: true, `"end_turn"`: true, `""`: true, `null`: true,
		`"length"`: false, `"content_filter"`: false, `"error"`: false, `"abort"`: false, `"model_length"`: false,
		`"insufficient_system_resource"`: false,
	} {
		address := answeringServer(t, `{"choices": [{"message": {"content": "Half"}, "finish_reason": `+reason+`}]}`)
		reply := sayHello(t, Config{Provider: OpenAI, Model: "m", BaseURL: address, APIKey: "made-up"})
		if (reply.FinishReason == genai.FinishReasonStop) != isWhole {
			t.Errorf("%s finishes with %s", reason, reply.FinishReason)
		}
	}
}

func TestACallIsUsedUnlessItMayHaveBrokenOff(t *testing.T) {
	for _, c := range []struct {
		reason, arguments string
		isUsed            bool
	}{
		{"tool_calls", "", true},
		{"unknown", "{}", true},
		{"unknown", "", false},
		{"unknown", "{", false},
		{"length", "{}", false},
		{"max_tokens", "{}", false},
		{"abort", "{}", false},
		{"error", "{}", false},
	} {
		call := `{"id": "c1", "type": "function", "function": {"name": "scale", "arguments": "` + c.arguments + `"}}`
		address := answeringServer(t, `{"choices": [{"message": {"tool_calls": [`+call+`]}, "finish_reason": "`+c.reason+`"}]}`)
		reply := sayHello(t, Config{Provider: OpenAI, Model: "m", BaseURL: address, APIKey: "made-up"})
		if (reply.FinishReason == genai.FinishReasonStop) != c.isUsed {
			t.Errorf("%s with the arguments %q finishes with %s", c.reason, c.arguments, reply.FinishReason)
		}
	}
}

func TestAnAddressFromTheEnvironmentNeedsNoKey(t *testing.T) {
	for provider, answer := range map[string]string{
		OpenAI:    `{"choices": [{"message": {"content": "Hi"}}]}`,
		Anthropic: `{"content": [{"type": "text", "text": "Hi"}]}`,
	} {
		t.Run(provider, func(t *testing.T) {
			prefix := strings.ToUpper(provider)
			t.Setenv(prefix+"_API_KEY", "")
			t.Setenv(prefix+"_BASE_URL", answeringServer(t, answer))
			if text := sayHello(t, Config{Provider: provider, Model: "m"}).Content.Parts[0].Text; text != "Hi" {
				t.Errorf("the answer is %q", text)
			}
		})
	}
}
