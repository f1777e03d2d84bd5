package resume

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"google.golang.org/adk/v2/session"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/plaintext"
	"github.com/mastbot/mastbot/internal/work"
)

const (
	maxRetries = 5
	firstRetry = time.Second
)

// fail goes back to a turn's last checkpoint, and schedules another try or gives the turn up.
func (r *run) fail(ctx context.Context, cause error) error {
	reason := plaintext.Clip(r.mask().Text(cause.Error()), 500)
	w, err := r.load(ctx, r.lease)
	if err != nil {
		return err
	}
	c := w.change()
	if w.Turn == nil && r.head != nil { // the turn had ended already
		return nil
	}
	if w.Turn == nil { // not even its message could be stored
		w.Turn, w.Owner, c.Take = &work.Turn{Failures: maxRetries}, r.Owner, true
	}
	if w.Turn.Failures < maxRetries && !hopeless(cause) {
		delay := firstRetry << w.Turn.Failures
		w.Turn.Failures, w.Turn.RetryAt = w.Turn.Failures+1, w.Now.Add(delay)
		w.cfg.Log.WarnContext(ctx, "turn failed; it will be retried", "conversation", w.ID, "in", delay.String(), "error", reason)
		return w.commit(ctx, c)
	}
	w.cfg.Log.ErrorContext(ctx, "turn given up", "conversation", w.ID, "error", reason)
	sess, err := w.cfg.Store.Session(ctx, AppName, w.Owner, w.ID)
	if err != nil {
		return err
	}
	if err := w.closePlan(ctx, c, sess, reason); err != nil {
		return err
	}
	w.Turn, w.Failed, w.Active = nil, true, w.Now
	c.notify(w.ID, work.Notice{Kind: work.Stopped, Text: reason})
	return w.committed(ctx, c, w.cfg.Store.CommitSession(ctx, sess, &c.Commit))
}

// hopeless reports whether trying again would fail the same way, as with a wrong key or model name.
func hopeless(cause error) bool {
	if refusal, ok := errors.AsType[genai.APIError](cause); ok {
		return slices.Contains([]int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}, refusal.Code)
	}
	return slices.ContainsFunc([]error{errTooManySteps, errPanic, work.ErrUnstorable, gate.ErrUnsupported}, func(err error) bool { return errors.Is(cause, err) })
}

// closePlan ends the requests of a turn that cannot be resumed, and writes their
// endings to the log itself, so that the agent's next turn starts from the truth.
func (w *worker) closePlan(ctx context.Context, c *change, sess session.Session, reason string) error {
	rest, _, err := w.cfg.Store.Requests(ctx, w.Turn.Plan[w.Turn.Next:]...)
	if err != nil {
		return err
	}
	for _, r := range rest {
		if r.State == approval.Running {
			c.end(r, approval.Ending{State: approval.Unknown, Reason: reason})
		} else if !r.State.Ended() {
			c.lapse(r, "The agent could not be resumed: "+reason)
		}
		w.heard(c, r)
		for parked := range sess.Events().All() {
			if !slices.Contains(parked.LongRunningToolIDs, r.Confirmation) {
				continue
			}
			answer, result := session.NewEvent(ctx, parked.InvocationID), session.NewEvent(ctx, parked.InvocationID)
			answer.Author, answer.Content = "user", answerTo(r)
			result.Author, result.Content = parked.Author, functionResponse(r.CallID, r.Call.Tool, gate.Report(*r.FullEnding()))
			result.Branch, result.IsolationScope = parked.Branch, parked.IsolationScope
			if err := errors.Join(w.cfg.Store.Stage(sess, answer), w.cfg.Store.Stage(sess, result)); err != nil {
				return err
			}
		}
	}
	return nil
}
