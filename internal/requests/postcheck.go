package requests

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work"
)

// A read that begins this long after a postcheck's deadline says nothing of whether the call worked in time.
const tooLateToFail = 30 * time.Second

// Postcheck handles a job of the queue work.Postchecks. It makes one read. If that settles nothing and there is time
// left, it stores nothing, and has the job wait for the next.
func (s *Service) Postcheck(ctx context.Context, lease work.Lease) (work.Reschedule, error) {
	r, plan, now, err := s.load(ctx, lease.Job)
	switch {
	case errors.Is(err, work.ErrNotFound):
		return work.Reschedule{Done: true}, nil
	case err != nil:
		return work.Reschedule{}, err
	case !r.Ending.IsChecking():
		return work.Reschedule{Done: true, Seen: r.Version}, nil
	}
	began := time.Now()
	secrets, err := s.secretsFor(ctx, plan, r)
	if err != nil {
		return work.Reschedule{}, err
	}
	found := s.checkOnce(ctx, r, secrets, now)
	if left := found.Deadline.Sub(now); found.Finding != approval.CheckPassed && left > 0 {
		pause := min(max(now.Sub(r.Ended)/4, 500*time.Millisecond), 15*time.Second)
		return work.Reschedule{After: min(pause, left)}, nil
	}
	if ctx.Err() != nil { // the read was cut short, and another replica can make it
		return work.Reschedule{}, ctx.Err()
	}
	r.Ending.Postcheck = &found
	commit := &work.Commit{Label: work.LabelOutcome}
	c := s.Change(commit, now.Add(time.Since(began)))
	c.save(r)
	c.audit(r, r.PostcheckRecord(c.now))
	c.LapseFollowers(plan)
	return work.Reschedule{Done: true}, s.cfg.Store.Commit(ctx, commit)
}

// checkOnce reads once, and returns the postcheck as it would end if that read were its last.
func (s *Service) checkOnce(ctx context.Context, r *approval.Request, secrets mask.Mask, now time.Time) approval.Postcheck {
	found := approval.Postcheck{Finding: approval.CheckUnreadable, Deadline: r.Ending.Postcheck.Deadline, Private: s.isPrivate(r)}
	checker := s.cfg.Policy.Postchecker(r.Call)
	if checker == nil {
		found.Reason = "Policy no longer has a postcheck for this call."
		return found
	}
	if s.readsAsAsker(ctx, &checker.Derived, r.Call) && !s.cfg.Policy.ShowsResult(r.Call) {
		found.Private = true
	}
	show := func(value any) {
		found.Shown = plaintext.Clip(secrets.Text(jsonval.Text(secrets.Value(value))), maxPreviewDetails)
	}
	result, err := s.read(ctx, &checker.Derived, r.Call, previewTimeout)
	if err != nil {
		found.Reason = "Its read failed."
		show(err.Error())
		return found
	}
	secrets = secrets.Learn(result).Around(result)
	if value := checker.Show(r.Call, result); value != nil {
		show(value)
	}
	condition := plaintext.Clip(s.cfg.Mask.Text(checker.Condition()), 200)
	switch holds, err := checker.Holds(r.Call, result); {
	case err != nil:
		found.Reason = "What was read does not settle this: " + condition
		show(err.Error())
	case holds:
		found.Finding = approval.CheckPassed
		found.Reason = "This holds: " + condition
	case r.LatestUndo != nil && r.LatestUndo.Claimed:
		found.Reason = "It was undone before this held: " + condition
	case now.Sub(found.Deadline) > tooLateToFail:
		found.Reason = "The bot could not look in time, and this does not hold now: " + condition
	default:
		found.Finding = approval.CheckFailed
		found.Reason = fmt.Sprintf("After %s, this does not hold: %s", r.CheckWithin, condition)
	}
	return found
}
