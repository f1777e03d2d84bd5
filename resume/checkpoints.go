package resume

import (
	"context"
	"errors"
	"slices"
	"strings"

	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/tool/toolconfirmation"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

// answerKept is how much of the last answer a task's status gives.
const answerKept = 4000

// checkpoints is the session service of one run. It stores events only at points
// that a later run can start from: after a message, after a tool's result, and
// at the end. A call is thus stored together with its result, or with its
// confirmation and its request, and a crash cannot leave half a park or half a resume.
type checkpoints struct {
	session.Service // the runner calls only Get and AppendEvent
	run             *run
}

func (c checkpoints) Get(context.Context, *session.GetRequest) (*session.GetResponse, error) {
	return &session.GetResponse{Session: c.run.session}, nil
}

func (c checkpoints) AppendEvent(ctx context.Context, _ session.Session, event *session.Event) error {
	r := c.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped != nil {
		return r.stopped
	}
	if err := r.cfg.Store.Stage(r.session, withoutPayloads(event)); err != nil {
		return err
	}
	r.staged = append(r.staged, event)
	stable := r.pending.Take
	for _, part := range parts(event) {
		r.learn(part.Text)
		if call := part.FunctionCall; call != nil && call.Name != toolconfirmation.FunctionCallName {
			r.learn(call.Args)
		}
		result := part.FunctionResponse
		if result == nil || result.Name == toolconfirmation.FunctionCallName {
			continue
		}
		r.learn(result.Response)
		stable = !slices.ContainsFunc(r.staged, func(e *session.Event) bool { return len(e.Actions.RequestedToolConfirmations) > 0 })
		if r.head != nil && result.ID == r.head.CallID {
			if !r.head.State.Ended() {
				return errors.New("the parked call was answered behind the gate's back")
			}
			r.heard(r.pending, r.head)
			if r.told, stable = true, true; r.withdrawn && r.Turn.Next == len(r.Turn.Plan) {
				r.Turn = nil
			}
		}
	}
	if !stable {
		return nil
	}
	r.speak()
	err := r.checkpoint(ctx)
	r.claimed = false
	r.cancelIfStopping()
	return err
}

// withoutPayloads drops a copy of a parked call's arguments that nothing reads: the confirmation that follows has the same.
func withoutPayloads(event *session.Event) *session.Event {
	if len(event.Actions.RequestedToolConfirmations) == 0 {
		return event
	}
	slim := *event
	slim.Actions.RequestedToolConfirmations = map[string]toolconfirmation.ToolConfirmation{}
	for id, confirmation := range event.Actions.RequestedToolConfirmations {
		slim.Actions.RequestedToolConfirmations[id] = toolconfirmation.ToolConfirmation{Hint: confirmation.Hint}
	}
	return &slim
}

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

// said returns what the model wrote in an event, without its thoughts.
func said(event *session.Event) string {
	var text strings.Builder
	for _, part := range parts(event) {
		if event.Author != "user" && !part.Thought {
			text.WriteString(part.Text)
		}
	}
	return strings.TrimSpace(text.String())
}

// learn remembers the secrets in a value, to mask them wherever the agent repeats them.
func (r *run) learn(value any) {
	r.Mask = r.Mask.With(approval.Mask{Keys: r.cfg.Mask.Keys}).Learn(value)
}

// heard notes in c that the log now has a request's ending.
func (w *worker) heard(c *change, r *approval.Request) {
	c.Unchanged = append(c.Unchanged, r)
	w.Turn.Next++
	w.Mask = w.Mask.With(r.Mask)
	if w.Settled == nil {
		w.Settled = map[string]work.Fate{}
	}
	fate := map[approval.State]string{
		approval.Rejected: "was rejected", approval.Expired: "expired", approval.Unknown: "ended with its outcome unknown",
	}[r.State]
	if proposed := r.Call; r.Proposed != nil {
		if proposed.Args = r.Proposed; proposed.Digest(w.ID) != r.Call.Digest(w.ID) {
			w.Settled[proposed.Digest(w.ID)] = work.Fate{Words: "was replaced by a person's edit", At: r.Changed}
		}
	}
	if fate != "" {
		w.Settled[r.Call.Digest(w.ID)] = work.Fate{Words: fate, At: r.Ended}
	}
}

// speak sends the thread what the model wrote since the last checkpoint. It is
// masked only now, when the secrets of the calls beside it are known.
func (r *run) speak() {
	for _, event := range r.staged {
		if text := said(event); text != "" {
			text = r.mask().Markdown(text)
			r.pending.notify(r.ID, work.Notice{Kind: work.Answer, Text: text})
			r.Answer, r.answered = approval.Clip(text, answerKept), true
		}
	}
}

// checkpoint commits the staged events, with the conversation and all else that is pending.
func (r *run) checkpoint(ctx context.Context) error {
	c := r.pending
	r.Active = r.now()
	r.stopped = r.committed(ctx, c, r.cfg.Store.CommitSession(context.WithoutCancel(ctx), r.session, &c.Commit))
	r.pending, r.staged = r.change(), nil
	return r.stopped
}
