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

// checkpoints is the session service of one run. It stores events only at points
// that a later run can start from: after a message, after a tool's result, and
// at the end. A call is thus stored together with its result, or with its
// confirmation and its request, and a crash cannot leave half a park or half a resume.
type checkpoints struct {
	session.Service // the runner calls only Get and AppendEvent
	run             *run
}

func (c checkpoints) Get(context.Context, *session.GetRequest) (*session.GetResponse, error) {
	return &session.GetResponse{Session: recent{c.run.worker.session, c.run.worker.firstEvent()}}, nil
}

func (c checkpoints) AppendEvent(ctx context.Context, _ session.Session, event *session.Event) error {
	r, w := c.run, c.run.worker
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped != nil {
		return r.stopped
	}
	w.scrub(event)
	if err := w.cfg.Store.Stage(w.session, withoutPayloads(event)); err != nil {
		return err
	}
	r.staged = append(r.staged, event)
	// stable is set if a later run could start from here. Take is above 0 only until the turn's message is stored.
	stable := r.pending.Take > 0
	for _, part := range parts(event) {
		w.learn(part.Text)
		if call := part.FunctionCall; call != nil && call.Name != toolconfirmation.FunctionCallName {
			w.learn(call.Args)
		}
		result := part.FunctionResponse
		if result == nil || result.Name == toolconfirmation.FunctionCallName {
			continue
		}
		w.learn(result.Response)
		// A result is not such a point while a call is being parked, since its request has yet to be opened.
		stable = !slices.ContainsFunc(r.staged, func(e *session.Event) bool { return len(e.Actions.RequestedToolConfirmations) > 0 })
		if a := r.answering; a != nil && result.ID == a.request.CallID {
			if !a.request.State.Ended() {
				return errors.New("the parked call was answered behind the gate's back")
			}
			w.noteEnding(r.pending, a.request)
			a.phase = inSession
			stable = true
			if a.then == endTurn && w.conv.Parked() == nil {
				w.conv.Turn = nil
			}
		}
	}
	if !stable {
		return nil
	}
	if turn := w.conv.Turn; turn != nil {
		turn.Failures = 0 // it is making progress
	}
	r.speak()
	err := r.checkpoint(ctx)
	r.cancelIfStopping()
	return err
}

// withoutPayloads drops the gate's payload from the two events that park a call. It repeats
// the call's arguments for a client to show, and here the request does that.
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
			own := *part
			if call := part.FunctionCall; call != nil && call.Name == toolconfirmation.FunctionCallName {
				own.FunctionCall = &genai.FunctionCall{ID: call.ID, Name: call.Name, Args: maps.Clone(call.Args)}
				delete(own.FunctionCall.Args, "toolConfirmation")
			}
			slim.Content.Parts = append(slim.Content.Parts, &own)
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

// checkpoint commits the staged events, with the conversation and all else that is pending. It does so even if
// ctx has ended. An error stops the run. The caller holds r.mu.
func (r *run) checkpoint(ctx context.Context) error {
	w := r.worker
	w.conv.Active = w.now()
	r.stopped = w.cfg.Store.CommitSession(context.WithoutCancel(ctx), w.session, r.pending)
	r.pending = w.newCommit()
	r.staged = nil
	return r.stopped
}
