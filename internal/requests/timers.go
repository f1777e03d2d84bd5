package requests

import (
	"context"
	"errors"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/work"
)

// FireTimer handles a job of the queue work.Timers. It previews again, reminds, escalates, ends or deletes one
// request, as is due. Each firing is part of the request's own commit, so it happens once however many
// replicas try.
func (s *Service) FireTimer(ctx context.Context, lease work.Lease) (work.Reschedule, error) {
	r, plan, now, err := s.load(ctx, lease.Job)
	if errors.Is(err, work.ErrNotFound) {
		return work.Reschedule{Done: true}, nil
	} else if err != nil {
		return work.Reschedule{}, err
	}
	commit := &work.Commit{Label: work.LabelTimer}
	c := s.Change(commit, now)
	if r.State.Ended() && r.Inverse != nil && c.reached(r.Due()) {
		r.Inverse = nil // the time for an Undo is over
		c.save(r)
	} else if r.State.Ended() && c.reached(r.Due()) {
		if plan.Unsettled() != nil { // a plan is deleted as a whole
			return work.Reschedule{After: time.Hour}, nil
		}
		c.Forget(r.PlanIDs()...)
		err := s.cfg.Store.Commit(ctx, commit)
		if errors.Is(err, work.ErrUnsent) {
			return work.Reschedule{After: time.Hour}, nil
		}
		return work.Reschedule{Done: true}, err
	}
	if r.State == approval.Pending && r.PreviewDue {
		s.previewAgain(ctx, c, plan, r)
	}
	if err := s.withdrawIfHookIsGone(ctx, c, r); err != nil {
		return work.Reschedule{}, err
	}
	c.endOverdue(plan)
	if pending := plan.OnCard(r.Card()).In(approval.Pending); len(pending) > 0 {
		c.remindAndEscalate(pending)
	}
	if !commit.Empty() {
		err = s.cfg.Store.Commit(ctx, commit)
	}
	return work.Reschedule{After: r.Due().Sub(now), Done: r.Due().IsZero(), Seen: r.Version}, err
}

// withdrawIfHookIsGone withdraws a hook's request that nothing has waited for lately, since nothing would run it.
func (s *Service) withdrawIfHookIsGone(ctx context.Context, c Change, r *approval.Request) error {
	if !c.reached(r.HookGoneAt()) {
		return nil
	}
	waited, err := hookWaits.Read(ctx, s.cfg.Store, r.ID)
	if err != nil {
		return err
	}
	if waited.Data.After(r.Outside.Waited) {
		r.Outside.Waited = waited.Data
	}
	if c.reached(r.HookGoneAt()) {
		c.end(r, approval.Ending{State: approval.Withdrawn, Reason: "Its agent has stopped waiting for it."})
	}
	return nil
}

// reached reports whether a time is set, and has come.
func (c Change) reached(at time.Time) bool { return !at.IsZero() && !c.now.Before(at) }

// remindAndEscalate reminds and escalates, for all the pending steps of one card at once.
func (c Change) remindAndEscalate(steps approval.Plan) {
	remind := c.reached(steps[0].RemindAt())
	escalate := c.reached(steps[0].EscalateAt())
	for _, r := range steps {
		if remind {
			r.Reminded = true
			c.save(r)
			c.audit(r, c.record(r, approval.EventReminded, approval.Person{}))
		}
		if escalate {
			r.Escalated = true
			c.save(r)
			c.audit(r, c.record(r, approval.EventEscalated, approval.Person{}))
		}
	}
}

// endOverdue ends the steps whose deadlines have passed, and those that depended on them.
func (c Change) endOverdue(plan approval.Plan) {
	for _, r := range plan {
		switch {
		case r.State == approval.Pending && c.reached(r.Deadline):
			c.end(r, approval.Ending{State: approval.Expired, Reason: "The deadline passed."})
		case r.State == approval.Approved && c.reached(r.Deadline):
			c.lapse(r, "It was approved, but waited too long to start.")
		case r.State == approval.Running && c.reached(r.Claim.Deadline):
			c.end(r, approval.Ending{State: approval.Unknown, Reason: "Whoever ran it did not report in time."})
		}
	}
	c.LapseFollowers(plan)
}

// Page tells a card's backup about it before it escalates. The backup still cannot vote until it does. The
// requester and the approvers may page, once for each card.
func (s *Service) Page(ctx context.Context, click Click) error {
	_, err := s.act(ctx, click, func(tx *clickTx) error {
		if err := tx.requireApproverOrRequester(); err != nil {
			return err
		}
		pending := tx.plan.OnCard(tx.request.Card()).In(approval.Pending)
		switch {
		case len(pending) == 0:
			return &people.Refusal{Ground: people.Decided}
		case pending[0].Paged, pending[0].Escalated, pending[0].Terms.EscalateAfter == 0:
			return &people.Refusal{Ground: people.Paged}
		}
		for _, r := range pending {
			r.Paged = true
			tx.change.save(r)
			tx.change.audit(r, tx.change.record(r, approval.EventPaged, tx.voter.Person))
		}
		return nil
	})
	return err
}
