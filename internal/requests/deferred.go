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

const (
	maxDeferred  = 100 // verdicts on one request
	rejudgeAfter = time.Second
	// objectionHolds is how long a deferred objection holds a call back, if its author could only have the right
	// to object through a user group that cannot be read.
	objectionHolds = 10 * time.Second
)

// judgeOrDefer judges a verdict now if it can. If a click in Slack cannot be checked in time, it stores that for
// [Service.JudgeDeferred] and returns a refusal on the ground people.Deferred.
func (s *Service) judgeOrDefer(ctx context.Context, click Click, v approval.Action) error {
	click.lookup = quickLookup()
	err := s.judge(ctx, click, v)
	if !people.CannotCheck.Is(err) || click.Via != approval.ViaSlack {
		return err
	}
	deferred := approval.DeferredVerdict{Action: v, ID: work.NewToken(), Request: click.Request, By: click.Person, Version: click.Version}
	for {
		switch storeErr := s.deferVerdict(ctx, deferred); {
		case storeErr == nil:
			return &people.Refusal{Ground: people.Deferred}
		case errors.Is(storeErr, errNoRoom):
			return err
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
	commit := &work.Commit{Label: work.LabelVerdict, Barrier: true}
	for _, step := range plan {
		if step.State.Stoppable() {
			s.Change(commit, now).save(step)
		}
	}
	if commit.Empty() {
		return &people.Refusal{Ground: people.Decided, Request: r.View()}
	}
	if !r.State.Stoppable() { // the clicked step has started or ended, so the last that has not keeps the verdict
		r = commit.Requests[len(commit.Requests)-1]
	}
	deferred.At = now
	same := slices.IndexFunc(r.Deferred, func(u approval.DeferredVerdict) bool {
		return u.By == deferred.By && u.Act == deferred.Act && u.Request == deferred.Request
	})
	if same >= 0 { // clicking again holds nothing back for longer
		deferred.At, deferred.Overdue = r.Deferred[same].At, r.Deferred[same].Overdue
		r.Deferred = slices.Delete(r.Deferred, same, same+1)
	}
	r.Deferred = append(r.Deferred, deferred)
	if len(r.Deferred) > maxDeferred {
		return errNoRoom
	}
	return s.cfg.Store.Commit(ctx, commit)
}

// JudgeDeferred handles a job of the queue work.Deferred. It judges one request's deferred verdicts, in the
// order in which they came. Those that still cannot be judged are tried again while any step of the plan is
// open.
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
	matters := slices.ContainsFunc(plan, func(step *approval.Request) bool { return !step.State.Ended() })
	for _, u := range r.Deferred {
		err := s.judge(ctx, Click{Request: u.Request, Version: u.Version, Person: u.By, Via: approval.ViaSlack, deferred: u.ID}, u.Action)
		// A verdict cannot be taken off a running request, which only its runner may write.
		if people.CannotCheck.Is(err) || r.State == approval.Running {
			next = work.Reschedule{After: rejudgeAfter, Done: !matters}
		} else if err != nil && !errors.As(err, new(*people.Refusal)) {
			return next, err
		}
	}
	return next, nil
}

// markOverdue stops the objections of possible bystanders from holding a request back any longer, and tells their authors.
// Anyone who can see a button can click it, so otherwise one unreadable user group would let anyone block every approver.
func (s *Service) markOverdue(ctx context.Context, c Change, r *approval.Request) {
	for i, u := range r.Deferred {
		if !u.Act.IsObjection() || u.Overdue || c.now.Sub(u.At) < objectionHolds || !r.State.Stoppable() {
			continue
		}
		// A possible bystander has no known right to object, but may be in a user group that cannot be read.
		who, err := s.find(ctx, lookup{}, u.By)
		if err != nil || !who.Partial || who.RequireApproverOrRequester(r.Terms.AllSeats(), r.Requester) == nil {
			continue
		}
		r.Deferred[i].Overdue = true
		c.save(r)
		c.commit.Notify(outgoing.ForCard(r.Card()), outgoing.Notice{Kind: outgoing.Refused, Person: u.By, Text: string(people.Overdue)})
	}
}

// takeDeferred removes the click's verdict from the deferred ones. If outcome is a refusal, it has the person
// told. It reports false if the verdict is not there, or is on a running step, which only its runner may
// write.
func (tx *clickTx) takeDeferred(outcome error) bool {
	for _, r := range tx.plan {
		i := slices.IndexFunc(r.Deferred, func(u approval.DeferredVerdict) bool { return u.ID == tx.click.deferred })
		if i < 0 || r.State == approval.Running {
			continue
		}
		r.Deferred = slices.Delete(r.Deferred, i, i+1)
		tx.change.save(r)
		if refusal, ok := errors.AsType[*people.Refusal](outcome); ok {
			tx.change.commit.Notify(outgoing.ForCard(tx.request.Card()), outgoing.Notice{Kind: outgoing.Refused, Person: tx.click.Person, Text: string(refusal.Ground)})
		}
		return true
	}
	return false
}
