package models

import (
	"errors"
	"net/http"
	"strings"
	"testing"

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
		if (got == name) != keepsIt || !acceptedName.MatchString(got) || seen[got] {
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
		thought := m.outgoingPart(&genai.Part{Thought: true, PartMetadata: metadata}, callIDs)
		call := m.outgoingPart(&genai.Part{FunctionCall: &genai.FunctionCall{ID: "ours"}, ThoughtSignature: []byte("signed"), PartMetadata: metadata}, callIDs)
		result := m.outgoingPart(&genai.Part{FunctionResponse: &genai.FunctionResponse{ID: "ours"}}, callIDs)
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
		r := newReply("m", genai.FinishReasonStop, 0, 0)
		r.addCall("c1", "scale", arguments)
		isMalformed := r.FinishReason == genai.FinishReasonMalformedFunctionCall
		if (len(r.Content.Parts) == 1) != isMade || isMalformed == isMade {
			t.Errorf("%q gives %d parts, and finishes with %s", arguments, len(r.Content.Parts), r.FinishReason)
		}
	}
}

func TestARefusalKeepsItsWaitAndDropsTheAddress(t *testing.T) {
	response := &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"7"}}}
	got, _ := errors.AsType[genai.APIError](refusal(response, errors.New(`POST "http://127.0.0.1/v1": 429 Too Many Requests slow down`)))
	if got.Code != http.StatusTooManyRequests || got.Message != "slow down" || got.Details[0]["retryDelay"] != "7s" {
		t.Errorf("got %+v", got)
	}
}
