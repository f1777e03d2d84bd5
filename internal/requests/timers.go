package requests

import (
	"context"
	"errors"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/work"
)

// This file does what falls due with time. Each request has one timer, which is set to r.Due() whenever the request
// is saved. PageBackup is here too, since it is a person's way to reach the backup before the timer escalates.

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
	// An ended request is due first when its time for an Undo is over, if it has one, and then when it is to be deleted.
	if r.State.Ended() && c.reached(r.Due()) {
		if r.Inverse == nil {
			return s.deletePlan(ctx, c, plan, r)
		}
		r.Inverse = nil // Without the call that an Undo would make, none is offered.
		c.save(r)
	}
	if r.State == approval.Pending && r.PreviewDue { // Another call may have changed what its preview showed.
		if err := s.previewAgain(ctx, c, plan, r); err != nil {
			return work.Reschedule{}, err
		}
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
	due := r.Due() // zero if the request needs no more timer
	// With SeenVersion, the timer fires again at once if the store holds another version of r.
	return work.Reschedule{After: due.Sub(now), Done: due.IsZero(), SeenVersion: r.Version}, err
}

// deletePlan deletes the whole plan of r, whose retention is over. It tries again later if some step is still open,
// being checked or to be kept, or if a card still has something to say in Slack.
func (s *Service) deletePlan(ctx context.Context, c Change, plan approval.Plan, r *approval.Request) (work.Reschedule, error) {
	later := work.Reschedule{After: time.Hour}
	if plan.Unsettled() != nil {
		return later, nil
	}
	for _, step := range plan {
		// A step is kept for its retention, and for as long as it offers an Undo.
		if left := max(step.Ended.Add(step.Retention).Sub(c.now), step.Due().Sub(c.now)); left > 0 {
			return work.Reschedule{After: left}, nil
		}
	}
	c.Forget(r.PlanIDs()...)
	err := s.cfg.Store.Commit(ctx, c.commit)
	if errors.Is(err, work.ErrUnsent) {
		return later, nil
	}
	return work.Reschedule{Done: true}, err
}

// withdrawIfHookIsGone withdraws a hook's request that nothing has waited for lately, since nothing would run it.
func (s *Service) withdrawIfHookIsGone(ctx context.Context, c Change, r *approval.Request) error {
	if !c.reached(r.HookGoneAt()) {
		return nil
	}
	// A hook's latest wait is stored apart from its request. If that is newer, it puts HookGoneAt off.
	waited, err := hookWaits.Read(ctx, s.cfg.Store, r.ID)
	if err != nil {
		return err
	}
	if waited.Data.After(r.CallerActivity.Waited) {
		r.CallerActivity.Waited = waited.Data
	}
	if c.reached(r.HookGoneAt()) {
		c.end(r, approval.Ending{State: approval.Withdrawn, Reason: "Its agent has stopped waiting for it."})
	}
	return nil
}

// reached reports whether a time is set, and has come.
func (c Change) reached(at time.Time) bool { return !at.IsZero() && !c.now.Before(at) }

// remindAndEscalate audits a reminder or an escalation for all the pending steps of one card, if one is due. Each audit
// record is also posted under the card, which is how people are told. steps must not be empty. The first one's times
// stand for the whole card.
func (c Change) remindAndEscalate(steps approval.Plan) {
	remind := c.reached(steps[0].RemindAt())
	escalate := c.reached(steps[0].EscalateAt())
	for _, r := range steps {
		if remind {
			r.Reminded = true
			c.save(r)
			c.auditEvent(r, approval.EventReminded)
		}
		if escalate {
			r.Escalated = true
			c.save(r)
			c.auditEvent(r, approval.EventEscalated)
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
	c.LapseBlockedSteps(plan)
}

// PageBackup tells a card's backup about it before it escalates. The backup still cannot vote until it does. The
// requester and the approvers may page, once for each card.
func (s *Service) PageBackup(ctx context.Context, click Click) error {
	_, err := s.runClick(ctx, click, func(tx *clickTx) error {
		if err := tx.requireApproverOrRequester(); err != nil {
			return err
		}
		pending := tx.plan.OnCard(tx.request.Card()).In(approval.Pending)
		switch {
		case len(pending) == 0:
			return &people.Refusal{Ground: people.Decided}
		case pending[0].Paged, pending[0].Escalated, pending[0].Terms.EscalateAfter == 0: // told already, or there is no backup
			return &people.Refusal{Ground: people.Paged}
		}
		for _, r := range pending {
			r.Paged = true
			tx.change.save(r)
			tx.change.audit(r, tx.change.record(r, approval.EventPaged, tx.clicker.Person))
		}
		return nil
	})
	return err
}
