package resume

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/adk/v2/session"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/work"
)

const (
	maxRetries = 5
	firstRetry = time.Second
)

// fail goes back to a turn's last checkpoint, and schedules another try or gives the turn up.
func (s *Service) fail(ctx context.Context, lease work.Lease, mask approval.Mask, cause error) error {
	reason := approval.Clip(mask.Text(cause.Error()), 500)
	w, err := s.load(ctx, lease)
	if err != nil {
		return err
	}
	if w.Turn == nil {
		return errors.New(reason)
	}
	c := w.change()
	hopeless := slices.ContainsFunc([]error{errTooManySteps, errPanic, work.ErrUnstorable, gate.ErrUnsupported}, func(err error) bool { return errors.Is(cause, err) })
	if w.Turn.Failures < maxRetries && !hopeless {
		delay := firstRetry << w.Turn.Failures
		w.Turn.Failures, w.Turn.RetryAt = w.Turn.Failures+1, w.Now.Add(delay)
		s.cfg.Log.WarnContext(ctx, "turn failed; it will be retried", "conversation", w.ID, "in", delay, "error", reason)
		return s.commit(ctx, c)
	}
	s.cfg.Log.ErrorContext(ctx, "turn given up", "conversation", w.ID, "error", reason)
	sess, err := s.cfg.Store.Session(ctx, AppName, w.Owner, w.ID)
	if err != nil {
		return err
	}
	if err := w.closePlan(ctx, c, sess, reason); err != nil {
		return err
	}
	w.Turn, w.Failed, w.Active = nil, true, w.Now
	c.notify(w.ID, work.Notice{Kind: work.Stopped, Text: reason})
	return s.committed(ctx, c, s.cfg.Store.CommitSession(ctx, sess, &c.Commit))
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
			result.Author, result.Content = parked.Author, functionResponse(r.CallID, r.Call.Tool, gate.Report(*r.Told()))
			result.Branch, result.IsolationScope = parked.Branch, parked.IsolationScope
			if err := errors.Join(w.cfg.Store.Stage(sess, answer), w.cfg.Store.Stage(sess, result)); err != nil {
				return err
			}
		}
	}
	return nil
}
