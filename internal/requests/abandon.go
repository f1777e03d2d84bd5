package requests

import (
	"context"
	"errors"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// Abandon records a rewind, ends every open request as unknown, and returns their IDs.
// Run it after restoring a backup, before any replica starts: the backup cannot
// know what ran after it was taken, so even a request that looks pending may have run.
func Abandon(ctx context.Context, store Store) ([]string, error) {
	_, now, err := store.Requests(ctx) // with no IDs, this reads only the store's clock
	if err != nil {
		return nil, err
	}
	rewind := work.Commit{Label: work.LabelOperator, Barrier: true, Restored: now, Audit: rewound("An operator said that Redis was restored from a backup.")}
	if err := store.Commit(ctx, &rewind); err != nil {
		return nil, err
	}
	return sweep(ctx, store, work.Commit{Label: work.LabelOperator}, func(c Change, r *approval.Request) {
		c.abandon(r, "An operator ended it after Redis was restored from a backup.")
	})
}

// Recover makes the open requests safe after Redis has, or may have, lost commits. If the loss is certain,
// every open request ends unknown. Otherwise approved requests end unknown, and pending ones stay open with a
// warning. A request that cannot be read is logged, and is not an error.
func (s *Service) Recover(ctx context.Context, suspicion work.SuspectedLoss) error {
	base := work.Commit{Label: work.LabelRecovery, Recovering: &suspicion}
	if suspicion.Rewound {
		if err := s.recordRewind(ctx, base); err != nil {
			return err
		}
	}
	_, err := sweep(ctx, s.cfg.Store, base, func(c Change, r *approval.Request) {
		if suspicion.SlackUnchecked && r.HasCard() && r.State.Stoppable() { // only its runner may write a running request
			r.ReadBackDue = true // its card takes no vote until it has been compared with Slack
			c.save(r)
		}
		switch {
		case suspicion.Rewound:
			r.ReadBackDue = false
			c.abandon(r, "Redis lost recent commits, as after a restore or a failover, and this call may have run in that time.")
		case r.State == approval.Approved:
			c.abandon(r, "Redis was restarted or replaced, and nobody could tell whether it had forgotten a run of this call.")
		case r.State == approval.Pending && !r.Doubted:
			r.Doubted = true
			c.save(r)
		}
	})
	if errors.As(err, new(skippedError)) { // what cannot be read cannot run
		s.cfg.Log.ErrorContext(ctx, "some requests could not be recovered", "error", err)
		return nil
	}
	return err
}

// NoteReadBack lets a card take votes again, once its message in Slack has been read back or cannot be.
func (s *Service) NoteReadBack(ctx context.Context, card string) error {
	_, plan, now, err := s.load(ctx, card)
	if err != nil {
		return err
	}
	commit := &work.Commit{Label: work.LabelDelivery}
	for _, r := range plan.OnCard(card) {
		if r.ReadBackDue && r.State != approval.Running { // only its runner may write a running request
			r.ReadBackDue = false
			s.Change(commit, now).save(r)
		}
	}
	return s.cfg.Store.Commit(ctx, commit)
}

// recordedRewinds holds a flag for each rewind that is in the audit log, by the token of its suspected loss.
var recordedRewinds = work.Kind[work.Flag]{Prefix: "rewound:", Life: work.KeyLife}

// recordRewind writes a rewind's audit record, unless that is done already. It must be the first record after
// the audit numbers that were lost.
func (s *Service) recordRewind(ctx context.Context, commit work.Commit) error {
	recorded, err := recordedRewinds.Read(ctx, s.cfg.Store, commit.Recovering.Token)
	if err != nil || recorded.Exists() {
		return err
	}
	recorded.Save(&commit)
	commit.Audit = rewound("Redis lacks commits that it had confirmed.")
	return s.cfg.Store.Commit(ctx, &commit)
}

// rewound returns the audit record of a rewind, to be announced in the policy's channel.
func rewound(reason string) []work.Audit {
	record := approval.Record{Time: time.Now().UTC(), Event: approval.EventRewound, Reason: reason}
	return []work.Audit{{Record: record, Threads: []outgoing.Thread{outgoing.Announcements}}}
}

// skippedError is the error of a sweep that skipped some unreadable requests, and dealt with all the others.
type skippedError struct{ error }

func (p skippedError) Unwrap() error { return p.error }

// sweep calls change on every open request, each in its own copy of the commit base. It returns the IDs of the
// requests that were changed, even with an error. It skips unreadable requests and reports them at the end.
// Any other error stops it.
func sweep(ctx context.Context, store Store, base work.Commit, change func(Change, *approval.Request)) (ids []string, _ error) {
	var unreadable error
	for listed, err := range store.OpenRequests(ctx) {
		changed := false
		if err == nil {
			changed, err = sweepOne(ctx, store, base, listed.ID, change)
		}
		switch {
		case errors.Is(err, work.ErrUnreadable):
			unreadable = errors.Join(unreadable, err)
		case err != nil:
			return ids, err
		case changed:
			ids = append(ids, listed.ID)
		}
	}
	if unreadable != nil {
		return ids, skippedError{unreadable}
	}
	return ids, nil
}

func sweepOne(ctx context.Context, store Store, commit work.Commit, id string, change func(Change, *approval.Request)) (changed bool, _ error) {
	plan, now, err := store.Plan(ctx, id)
	if err != nil || plan.Find(id).State.Ended() {
		return false, err
	}
	commit.Barrier = true
	change(Change{commit: &commit, now: now}, plan.Find(id))
	if commit.Empty() {
		return false, nil
	}
	return true, store.Commit(ctx, &commit)
}

// abandon ends a request as unknown from any state, since the stored one may not be the latest that it had.
func (c Change) abandon(r *approval.Request, reason string) {
	r.State = approval.Unknown
	c.close(r, approval.Ending{State: approval.Unknown, Reason: reason})
}
