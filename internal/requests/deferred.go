package requests

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// Slack wants a click answered within three seconds, but may itself be too slow to say who clicked. The verdict is then
// deferred, and is stored on the request. While a deferred objection waits, its plan takes no vote and starts no call.

const (
	// maxDeferred is how many verdicts may wait on one request.
	maxDeferred = 100
	// rejudgeAfter is the pause before a verdict that still cannot be judged is tried again.
	rejudgeAfter = time.Second
	// bystanderTimeout is how long the deferred objection of a possible bystander holds a call back. See markOverdue.
	bystanderTimeout = 10 * time.Second
)

// judgeOrDefer judges a verdict now if it can. If a click in Slack cannot be checked in time, it stores that for
// [Service.JudgeDeferred] and returns a refusal on the ground people.Deferred.
func (s *Service) judgeOrDefer(ctx context.Context, click Click, action approval.Action) error {
	click.lookup = quickLookup()
	judgeErr := s.judge(ctx, click, action)
	if !people.CannotCheck.Is(judgeErr) || click.Via != approval.ViaSlack {
		return judgeErr
	}
	deferred := approval.DeferredVerdict{
		Action:  action,
		ID:      work.NewToken(),
		Request: click.Request,
		By:      click.Person,
		Version: click.Version,
	}
	for {
		storeErr := s.deferVerdict(ctx, deferred)
		switch {
		case storeErr == nil:
			return &people.Refusal{Ground: people.Deferred}
		case errors.Is(storeErr, errNoRoom):
			return judgeErr
		case !errors.Is(storeErr, work.ErrStale):
			return storeErr
		}
	}
}

var errNoRoom = errors.New("no more verdicts can be deferred on this request")

// deferVerdict stores a verdict on a step that has yet to start. It saves every such step of the plan, so that
// a claim which was prepared before the verdict fails.
func (s *Service) deferVerdict(ctx context.Context, deferred approval.DeferredVerdict) error {
	r, plan, now, err := s.load(ctx, deferred.Request)
	if err != nil {
		return err
	}
	commit := &work.Commit{Label: work.LabelVerdict, WaitForRedisReplicas: true}
	for _, step := range plan {
		if step.State.Stoppable() { // it is pending or approved
			s.Change(commit, now).save(step)
		}
	}
	if commit.Empty() {
		return &people.Refusal{Ground: people.Decided, Request: r.View()}
	}
	// If the clicked step has started or ended, the verdict is kept on the last step that has not started.
	if !r.State.Stoppable() {
		r = commit.Requests[len(commit.Requests)-1]
	}
	// The commit holds a pointer to r, so the changes below are stored too.
	deferred.At = now
	same := slices.IndexFunc(r.Deferred, func(u approval.DeferredVerdict) bool {
		return u.By == deferred.By && u.Act == deferred.Act && u.Request == deferred.Request
	})
	// A repeated click replaces the earlier one but keeps its time, so clicking again cannot hold a call back for longer.
	if same >= 0 {
		deferred.At, deferred.Overdue = r.Deferred[same].At, r.Deferred[same].Overdue
		r.Deferred = slices.Delete(r.Deferred, same, same+1)
	}
	r.Deferred = append(r.Deferred, deferred)
	if len(r.Deferred) > maxDeferred {
		return errNoRoom
	}
	return s.cfg.Store.Commit(ctx, commit)
}

// JudgeDeferred handles a job of the queue work.Deferred. It judges one request's deferred verdicts, in the order in which
// they came. Those that still cannot be judged are tried again while any step of the plan is open.
func (s *Service) JudgeDeferred(ctx context.Context, lease work.Lease) (work.Reschedule, error) {
	r, plan, now, err := s.load(ctx, lease.Job)
	if errors.Is(err, work.ErrNotFound) {
		return work.Reschedule{Done: true}, nil
	} else if err != nil {
		return work.Reschedule{}, err
	}
	commit := &work.Commit{Label: work.LabelVerdict}
	s.markOverdue(ctx, s.Change(commit, now), r)
	if !commit.Empty() {
		return work.Reschedule{}, s.cfg.Store.Commit(ctx, commit) // the job is due again at once, and judges them then
	}
	next := work.Reschedule{Done: true}
	planIsOpen := slices.ContainsFunc(plan, func(step *approval.Request) bool { return !step.State.Ended() })
	for _, verdict := range r.Deferred {
		// Judging the click also takes it off the stored request.
		click := Click{Request: verdict.Request, Version: verdict.Version, Person: verdict.By, Via: approval.ViaSlack, deferred: verdict.ID}
		err := s.judge(ctx, click, verdict.Action)
		// A verdict cannot be taken off a running request, which only its runner may write.
		stillWaits := people.CannotCheck.Is(err) || r.State == approval.Running
		if stillWaits {
			next = work.Reschedule{After: rejudgeAfter, Done: !planIsOpen}
		} else if err != nil && !errors.As(err, new(*people.Refusal)) {
			return next, err
		}
	}
	return next, nil
}

// markOverdue stops the objections of possible bystanders from holding a request back for longer than bystanderTimeout,
// and tells their authors. A possible bystander has no known right to object, but may be in a user group that cannot
// be read. Anyone who can see a button can click it, so otherwise one such group would let anyone block every approver.
func (s *Service) markOverdue(ctx context.Context, c Change, r *approval.Request) {
	if !r.State.Stoppable() {
		return
	}
	for i, verdict := range r.Deferred {
		holdsBack := verdict.Act.IsObjection() && !verdict.Overdue
		if !holdsBack || c.now.Sub(verdict.At) < bystanderTimeout {
			continue
		}
		who, err := s.findPerson(ctx, lookup{}, verdict.By) // with no time limit
		if err != nil || !who.RolesIncomplete {
			continue
		}
		mayObject := who.RequireApproverOrRequester(r.Terms.AllSeats(), r.Requester) == nil
		if mayObject {
			continue
		}
		r.Deferred[i].Overdue = true
		c.save(r)
		notice := outgoing.Notice{Kind: outgoing.Refused, Person: verdict.By, Text: string(people.Overdue)}
		c.commit.Notify(outgoing.ForCard(r.Card()), notice)
	}
}

// removeDeferred removes the click's verdict from the deferred ones, now that it has been judged. If outcome is a refusal,
// the person is told. It reports false if the verdict is not there, or is on a running step, which only its runner may write.
func (tx *clickTx) removeDeferred(outcome error) bool {
	for _, r := range tx.plan {
		i := slices.IndexFunc(r.Deferred, func(u approval.DeferredVerdict) bool { return u.ID == tx.click.deferred })
		if i < 0 || r.State == approval.Running {
			continue
		}
		r.Deferred = slices.Delete(r.Deferred, i, i+1)
		tx.change.save(r)
		if refusal, ok := errors.AsType[*people.Refusal](outcome); ok {
			notice := outgoing.Notice{Kind: outgoing.Refused, Person: tx.click.Person, Text: string(refusal.Ground)}
			tx.change.commit.Notify(outgoing.ForCard(tx.request.Card()), notice)
		}
		return true
	}
	return false
}
