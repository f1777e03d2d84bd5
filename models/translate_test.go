package models

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"
)

func TestEveryToolGetsANameThatProvidersTake(t *testing.T) {
	long := strings.Repeat("x", 64)
	seen := map[string]bool{}
	for name, keepsIt := range map[string]bool{
		"scale": true, "get-pods": true, long: true,
		"k8s.scale": false, "k8s/scale": false, "2fa": false, "größe": false, long + "a": false, long + "b": false,
	} {
		got := alias(name)
		if (got == name) != keepsIt || !acceptedName().MatchString(got) || seen[got] {
			t.Errorf("%q is called %q", name, got)
		}
		seen[got] = true
	}
}

func TestAHistoryCanGoOnWithAnotherProvider(t *testing.T) {
	for _, c := range []struct {
		author, reader    string
		keepsThought      bool
		callID, signature string
	}{
		{Gemini, Gemini, true, "theirs", "signed"},
		{Anthropic, Anthropic, true, "ours", "signed"},
		{Gemini, OpenAI, false, "ours", ""},
		{Anthropic, Gemini, false, "ours", "skip_thought_signature_validator"},
	} {
		m := &llm{provider: c.reader}
		metadata := map[string]any{providerKey: c.author, callIDKey: "theirs"}
		callIDs := map[string]string{}
		thought := m.outgoingPart(&genai.Part{Thought: true, PartMetadata: metadata}, callIDs, true)
		call := m.outgoingPart(&genai.Part{FunctionCall: &genai.FunctionCall{ID: "ours"}, ThoughtSignature: []byte("signed"), PartMetadata: metadata}, callIDs, true)
		result := m.outgoingPart(&genai.Part{FunctionResponse: &genai.FunctionResponse{ID: "ours"}}, callIDs, true)
		if (thought != nil) != c.keepsThought || string(call.ThoughtSignature) != c.signature || call.PartMetadata != nil {
			t.Errorf("%+v: the thought is %v, and the call %+v", c, thought, call)
		}
		if call.FunctionCall.ID != c.callID || result.FunctionResponse.ID != c.callID {
			t.Errorf("%+v: the call is %q, and its result answers %q", c, call.FunctionCall.ID, result.FunctionResponse.ID)
		}
	}
}

func TestACallWithBrokenArgumentsIsNotMade(t *testing.T) {
	for arguments, isMade := range map[string]bool{`{"n": 1}`: true, "": true, `{"n": `: false, `[1]`: false} {
		r := newReply("m", genai.FinishReasonStop, tokens{})
		r.addCall("c1", "scale", arguments, nil)
		isMalformed := r.FinishReason == genai.FinishReasonMalformedFunctionCall
		if (len(r.Content.Parts) == 1) != isMade || isMalformed == isMade {
			t.Errorf("%q gives %d parts, and finishes with %s", arguments, len(r.Content.Parts), r.FinishReason)
		}
	}
}

func TestARefusalKeepsItsWaitAndDropsTheAddress(t *testing.T) {
	response := &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"7"}}, Body: io.NopCloser(strings.NewReader("slow down"))}
	got, _ := errors.AsType[genai.APIError](asAPIError(response, errors.New(`POST "http://127.0.0.1/v1": 429`)))
	if got.Code != http.StatusTooManyRequests || got.Message != "slow down" || got.Details[0]["retryDelay"] != "7s" {
		t.Errorf("got %+v", got)
	}
}

func TestWhichOfOpenAIsAPIsIsUsed(t *testing.T) {
	for c, want := range map[Config]string{
		{}:                                     Responses,
		{BaseURL: "https://api.openai.com/v1"}: Responses,
		{BaseURL: "https://eu.api.openai.com/v1"}:          Responses,
		{BaseURL: "http://127.0.0.1:4000"}:                 ChatCompletions,
		{BaseURL: "http://127.0.0.1:4000", API: Responses}: Responses,
		{API: ChatCompletions}:                             ChatCompletions,
	} {
		if got := chooseOpenAIAPI(c); got != want {
			t.Errorf("%+v uses %s", c, got)
		}
	}
}

func TestReasoningIsNoPartOfAnAnswer(t *testing.T) {
	for content, want := range map[string]string{
		`"Done."`:                                   "Done.",
		`"<think>hm</think>\nDone."`:                "Done.",
		`"<thought>hm</thought>Done."`:              "Done.",
		`"hm\n</think>\nDone."`:                     "Done.",
		`"<think>cut off"`:                          "",
		`"The log has <think> and </think> in it."`: "The log has <think> and </think> in it.",
		`[{"type": "thinking", "text": "hm"}, {"type": "text", "text": "Done."}]`: "Done.",
		`null`: "",
	} {
		if got := answerIn(content); got != want {
			t.Errorf("%s gives %q", content, got)
		}
	}
}

func TestWhichThinkingGoesBackToClaude(t *testing.T) {
	m := &llm{provider: Anthropic}
	for name, c := range map[string]struct {
		change func(*model.LLMRequest)
		kept   bool
	}{
		"nothing has changed": {func(*model.LLMRequest) {}, true},
		"an earlier message":  {func(r *model.LLMRequest) { r.Contents[0] = genai.NewContentFromText("cut", genai.RoleUser) }, false},
		"the instruction": {func(r *model.LLMRequest) {
			r.Config.SystemInstruction = genai.NewContentFromText("new", genai.RoleUser)
		}, false},
		"the tools": {func(r *model.LLMRequest) {
			r.Config.Tools = []*genai.Tool{{FunctionDeclarations: []*genai.FunctionDeclaration{{Name: "new"}}}}
		}, false},
	} {
		req := &model.LLMRequest{Contents: genai.Text("hello"), Config: &genai.GenerateContentConfig{}}
		r := newReply("m", genai.FinishReasonStop, tokens{})
		r.addReasoning("signed")
		r.addText("hi")
		m.adaptResponse(r.LLMResponse, m.adaptRequest(req, true))
		req.Contents = append(req.Contents, r.Content)
		c.change(req)
		if kept := m.adaptRequest(req, true).Contents[1].Parts[0].Thought; kept != c.kept {
			t.Errorf("%s: the thinking is kept: %v", name, kept)
		}
	}
}
