package resume

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/model"
	"google.golang.org/adk/v2/session"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/agent/window"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// This file has the callbacks that ADK makes before and after each request to the model. It also reads the errors of
// the model's provider, which the package models gives as a genai.APIError whichever provider it is.

// DefaultContextTokens is the most that one model request holds, unless a program chooses otherwise.
const DefaultContextTokens = 100_000

// beforeModel counts the request against the turn's maxModelRequests, and fits it to the model's context window. If the
// model is not to be asked yet, as while a plan's calls are still being resumed, it answers in its place with an empty
// reply.
func (r *run) beforeModel(ctx agent.Context, req *model.LLMRequest) (*model.LLMResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.worker
	switch {
	case r.abortErr != nil || ctx.Err() != nil:
		return nil, errors.Join(r.abortErr, ctx.Err())
	case r.skipsModel():
		return &model.LLMResponse{}, nil
	case w.conv.Turn.ModelRequests >= maxModelRequests:
		return nil, errTooManySteps
	}
	w.conv.Turn.ModelRequests++
	r.progress.using("") // the model is at work, and no tool is
	// The limit is halved once for each time that the provider refused a request as too long.
	tokens := cmp.Or(w.cfg.ContextTokens, DefaultContextTokens) >> w.conv.Halvings
	// req never had the session's events from before firstEvent.
	lacksBeginning := w.firstEvent() > 0
	firstKept := window.Fit(req, tokens, lacksBeginning) // This shortens req.
	if firstKept != nil {                                // Fit has dropped the turns before it.
		w.skipEventsBefore(firstKept)
	}
	return nil, nil
}

// afterModel counts a reply's tokens, and acts on why the model stopped. A reply that ended early is an error if it
// has a call or no text, since a call that was cut short must not be made. Otherwise a warning is put before its text.
func (r *run) afterModel(_ agent.Context, reply *model.LLMResponse, _ error) (*model.LLMResponse, error) {
	if reply == nil || reply.Partial {
		return nil, nil
	}
	if used := reply.UsageMetadata; used != nil {
		output := used.CandidatesTokenCount + used.ThoughtsTokenCount
		r.worker.cfg.OnTokens(int(used.PromptTokenCount), int(used.CachedContentTokenCount), int(output))
	}
	r.noteAnswer(reply)
	content := cmp.Or(reply.Content, &genai.Content{})
	hasCall := slices.ContainsFunc(content.Parts, func(part *genai.Part) bool { return part != nil && part.FunctionCall != nil })
	why := strings.ToLower(strings.ReplaceAll(string(reply.FinishReason), "_", " "))
	switch reply.FinishReason {
	case "", genai.FinishReasonStop, genai.FinishReasonUnspecified:
		return nil, nil
	case genai.FinishReasonMalformedFunctionCall, genai.FinishReasonUnexpectedToolCall:
		hasCall = true
	case genai.FinishReasonMaxTokens:
		why = "it reached its token limit"
	}
	if hasCall || modelText(&session.Event{LLMResponse: *reply}) == "" {
		return nil, fmt.Errorf("the model's reply could not be used, and nothing was called: %s", why)
	}
	warning := &genai.Part{Text: "⚠️ **This answer is not complete** (" + why + "), so do not rely on it.\n\n"}
	reply.Content = &genai.Content{Role: content.Role, Parts: append([]*genai.Part{warning}, content.Parts...)}
	return nil, nil
}

// noteAnswer records that the provider has answered. If it did so only without the earlier messages, those stay left
// out, and the thread is told. Tools whose schemas it refused are logged once for each turn.
func (r *run) noteAnswer(reply *model.LLMResponse) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.worker
	w.conv.ProviderRefused = false
	// firstEvent is past SkippedEvents only while the turn is tried without its history, after repeated refusals.
	if first := w.firstEvent(); first > w.conv.SkippedEvents {
		w.conv.SkippedEvents = first
		const leftOut = "This thread's earlier messages and results: the model's provider refuses them."
		r.nextCommit.Notify(w.thread(), outgoing.Notice{Kind: outgoing.LeftOutOfInput, Text: leftOut})
	}
	if refused := reply.CustomMetadata[conversation.RefusedToolsKey]; refused != nil && w.conv.Turn.ModelRequests == 1 {
		w.cfg.Log.Warn("the model's provider refuses the schema of these tools, so the agent cannot call them", "tools", refused)
	}
}

var tooLongWords = regexp.MustCompile(`(?i)too (long|large|many tokens)|context.(length|window|size|limit)|(token count|tokens).*exceeds?|exceeds.*tokens`)

// tooLong reports whether a provider refused a request for its length.
func tooLong(cause error) bool {
	refusal, _ := errors.AsType[genai.APIError](cause)
	return refusal.Code == http.StatusRequestEntityTooLarge || refusal.Code == http.StatusBadRequest && tooLongWords.MatchString(refusal.Message)
}

// askedWait is how long a provider asked us to wait, up to ten minutes. It is 0 if it did not ask.
func askedWait(cause error) (wait time.Duration) {
	const longest = 10 * time.Minute
	refusal, _ := errors.AsType[genai.APIError](cause)
	for _, detail := range refusal.Details {
		if asked, err := time.ParseDuration(jsonval.StringOrJSON(detail["retryDelay"])); err == nil {
			wait = min(asked, longest)
		}
	}
	return wait
}
