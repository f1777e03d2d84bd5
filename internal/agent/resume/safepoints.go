package resume

import (
	"context"
	"errors"
	"maps"
	"slices"

	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/tool/toolconfirmation"
	"google.golang.org/genai"
)

// safePointSessions is the session service of one run. It stores events only at points that a later run can start from:
// after a message, after a tool's result, and at the end. So a call is stored together with its result, or with its
// confirmation (see park.go) and its request. A crash cannot leave half a park or half a resume.
type safePointSessions struct {
	session.Service // the runner calls only Get and AppendEvent
	run             *run
}

// Get returns the worker's session, without the early events that the model is no longer given.
func (c safePointSessions) Get(context.Context, *session.GetRequest) (*session.GetResponse, error) {
	w := c.run.worker
	return &session.GetResponse{Session: recent{Session: w.session, from: w.firstEvent()}}, nil
}

// AppendEvent stages an event, which adds it to the session in memory only, and has the mask learn the secrets in it.
// If a later run could start from this event, it then commits all that is staged.
func (c safePointSessions) AppendEvent(ctx context.Context, _ session.Session, event *session.Event) error {
	r, w := c.run, c.run.worker
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.abortErr != nil {
		return r.abortErr
	}
	w.scrubCredentials(event)
	if err := w.cfg.Store.Stage(w.session, withoutPayloads(event)); err != nil {
		return err
	}
	r.unsavedEvents = append(r.unsavedEvents, event)
	// TakeFromInbox is above 0 only until the turn's message is stored.
	isSafePoint := r.nextCommit.TakeFromInbox > 0
	for _, part := range parts(event) {
		w.learnSecrets(part.Text)
		// ADK asks for a verdict with a call of its own, named FunctionCallName. That call and its result are skipped.
		if call := part.FunctionCall; call != nil && call.Name != toolconfirmation.FunctionCallName {
			w.learnSecrets(call.Args)
		}
		result := part.FunctionResponse
		if result == nil || result.Name == toolconfirmation.FunctionCallName {
			continue
		}
		w.learnSecrets(result.Response)
		// A result is no safe point while a call is being parked, since its request has yet to be opened.
		isSafePoint = !slices.ContainsFunc(r.unsavedEvents, asksForConfirmation)
		if r.answering != nil && result.ID == r.answering.request.CallID {
			if err := r.noteParkedResult(); err != nil {
				return err
			}
			isSafePoint = true
		}
	}
	if !isSafePoint {
		return nil
	}
	if turn := w.conv.Turn; turn != nil {
		turn.Failures = 0 // it is making progress
	}
	r.queueAnswers() // What the model has written is queued for Slack by the same commit.
	err := r.saveProgress(ctx)
	r.cancelIfLeaseEnded() // A cancellation that had to wait for an approved call can happen now.
	return err
}

func asksForConfirmation(event *session.Event) bool {
	return len(event.Actions.RequestedToolConfirmations) > 0
}

// noteParkedResult moves the turn on, now that the session has the result of the parked call that the run answers.
// It fails if that call's request has not ended, since the gate cannot then have given the result. The caller holds r.mu.
func (r *run) noteParkedResult() error {
	w, a := r.worker, r.answering
	if !a.request.State.Ended() {
		return errors.New("the parked call was answered behind the gate's back")
	}
	w.advancePast(r.nextCommit, a.request)
	a.phase = inSession
	wasWithdrawnOrStopped := a.afterEnding == endTurn
	if wasWithdrawnOrStopped && w.conv.Parked() == nil { // The agent has now heard of every step.
		w.conv.Turn = nil
	}
	return nil
}

// withoutPayloads returns a copy of an event to store, without the gate's payload. The payload repeats a parked call's
// arguments for a client to show, and here the request does that. Two events carry it: the one that asks for a
// confirmation, and ADK's long-running call that waits for the answer.
func withoutPayloads(event *session.Event) *session.Event {
	slim := *event
	if asked := event.Actions.RequestedToolConfirmations; len(asked) > 0 {
		slim.Actions.RequestedToolConfirmations = map[string]toolconfirmation.ToolConfirmation{}
		for id, confirmation := range asked {
			slim.Actions.RequestedToolConfirmations[id] = toolconfirmation.ToolConfirmation{Hint: confirmation.Hint}
		}
	}
	if len(event.LongRunningToolIDs) > 0 && event.Content != nil {
		slim.Content = &genai.Content{Role: event.Content.Role}
		for _, part := range parts(event) {
			copied := *part
			if call := part.FunctionCall; call != nil && call.Name == toolconfirmation.FunctionCallName {
				copied.FunctionCall = &genai.FunctionCall{ID: call.ID, Name: call.Name, Args: maps.Clone(call.Args)}
				delete(copied.FunctionCall.Args, "toolConfirmation")
			}
			slim.Content.Parts = append(slim.Content.Parts, &copied)
		}
	}
	return &slim
}

// parts returns an event's parts, without any that are nil.
func parts(event *session.Event) (all []*genai.Part) {
	if event.Content != nil {
		for _, part := range event.Content.Parts {
			if part != nil {
				all = append(all, part)
			}
		}
	}
	return all
}

// saveProgress commits the staged events with r.nextCommit, even if ctx has ended. An error aborts the run.
// The caller holds r.mu.
func (r *run) saveProgress(ctx context.Context) error {
	w := r.worker
	w.conv.LastProgressAt = w.now()
	r.abortErr = w.cfg.Store.CommitSession(context.WithoutCancel(ctx), w.session, r.nextCommit)
	r.nextCommit = w.newCommit()
	r.unsavedEvents = nil
	return r.abortErr
}
