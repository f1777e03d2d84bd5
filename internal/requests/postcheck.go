package requests

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work"
)

// tooLateToFail is how long after a postcheck's deadline a read can still fail it. A later read says nothing of
// whether the call worked in time.
const tooLateToFail = 30 * time.Second

// Postcheck handles a job of the queue work.Postchecks, whose ID is that of a request that has run. It makes one read
// to see whether the call worked. If that read does not pass and there is time left, it stores nothing, and schedules
// the next read. Otherwise it stores and audits the finding. Any finding but a pass lapses the plan's later steps.
func (s *Service) Postcheck(ctx context.Context, lease work.Lease) (work.Reschedule, error) {
	r, plan, now, err := s.load(ctx, lease.Job)
	switch {
	case errors.Is(err, work.ErrNotFound):
		return work.Reschedule{Done: true}, nil
	case err != nil:
		return work.Reschedule{}, err
	case !r.Ending.IsChecking():
		// With SeenVersion, the job is due again at once if the store holds another version of r, as after a failover.
		return work.Reschedule{Done: true, SeenVersion: r.Version}, nil
	}
	began := time.Now() // now is the store's clock, so this one only measures how long the read takes
	last, err := s.checkOnce(ctx, r, now)
	if err != nil {
		return work.Reschedule{}, err
	}
	timeLeft := r.Ending.Postcheck.Deadline.Sub(now)
	if last.finding != approval.CheckPassed && timeLeft > 0 {
		// Reads grow rarer as the call ages. The pause is a quarter of its age, within these bounds.
		const shortest, longest = 500 * time.Millisecond, 15 * time.Second
		pause := min(max(now.Sub(r.Ended)/4, shortest), longest)
		return work.Reschedule{After: min(pause, timeLeft)}, nil
	}
	secrets, err := s.secretsFor(ctx, plan, r)
	if ctx.Err() != nil { // the read may have been cut short, and another replica can make it
		return work.Reschedule{}, ctx.Err()
	}
	if err != nil {
		return work.Reschedule{}, err
	}
	check := r.Ending.Postcheck // a pointer, so these changes are saved with r
	check.Finding = last.finding
	check.Reason = last.reason
	// What was read with the requester's account is private even if the call's result is not, unless show_result is set.
	check.Private = s.isPrivate(r) || (last.asAsker && !s.cfg.Policy.ShowsResult(r.Call))
	if last.shown != nil {
		secrets = secrets.Learn([]any{last.result, last.shown}).WithSecretsOf(last.result, last.shown)
		masked := secrets.Text(jsonval.StringOrJSON(secrets.Value(last.shown)))
		check.Shown = plaintext.Clip(masked, maxPreviewDetails)
	}
	commit := &work.Commit{Label: work.LabelOutcome}
	c := s.Change(commit, now.Add(time.Since(began)))
	c.save(r)
	c.audit(r, r.PostcheckRecord(c.now))
	c.LapseBlockedSteps(plan)
	return work.Reschedule{Done: true}, s.cfg.Store.Commit(ctx, commit)
}

// checkRead is one read of a postcheck, and what the postcheck would find if that read were its last.
type checkRead struct {
	finding approval.Finding
	reason  string
	// result is all that was read, and shown is what people are to see, or nil. Neither is masked.
	result, shown any
	// asAsker is set if the read used the requester's own account.
	asAsker bool
}

// checkOnce makes the postcheck's read-only call, and tests the rule's condition on the result. It stores nothing.
// An error is the store's, since a read that fails is a finding.
func (s *Service) checkOnce(ctx context.Context, r *approval.Request, now time.Time) (checkRead, error) {
	read := checkRead{finding: approval.CheckUnreadable}
	checker := s.cfg.Policy.Postchecker(r.Call)
	if checker == nil {
		read.reason = "Policy no longer has a postcheck for this call."
		return read, nil
	}
	readOnlyCall := &checker.Derived // the rule's tool, and how its arguments follow from r.Call
	read.asAsker = s.readsAsAsker(ctx, readOnlyCall, r.Call)
	result, err := s.readDerived(ctx, readOnlyCall, r.Call)
	if err != nil {
		read.reason = "Its read failed."
		read.shown = err.Error()
		return read, nil
	}
	undo, err := s.latestUndo(ctx, r) // after the read, since an Undo may start during it
	if err != nil {
		return read, err
	}
	read.result = result
	read.shown = checker.Show(r.Call, result)
	const maxConditionLength = 200
	condition := plaintext.Clip(s.cfg.Mask.Text(checker.Condition()), maxConditionLength)
	holds, err := checker.Holds(r.Call, result)
	switch {
	case err != nil:
		read.reason = "What was read does not settle this: " + condition
		read.shown = err.Error()
	case holds:
		read.finding = approval.CheckPassed
		read.reason = "This holds: " + condition
	// In the next two cases the call may have worked after all, so the finding stays unreadable.
	case undoMayHaveRun(r, undo):
		read.reason = "An Undo was started before this held: " + condition
	case now.Sub(r.Ending.Postcheck.Deadline) > tooLateToFail:
		read.reason = "The bot could not look in time, and this does not hold now: " + condition
	default:
		read.finding = approval.CheckFailed
		read.reason = fmt.Sprintf("After %s, this does not hold: %s", r.CheckWithin, condition)
	}
	return read, nil
}
