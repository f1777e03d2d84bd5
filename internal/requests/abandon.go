package requests

import (
	"context"
	"errors"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// This file deals with the open requests after Redis has, or may have, lost commits. A lost commit may have been a
// claim, so a request that looks approved may have run already. Abandon is an operator's command, and Recover is
// what a replica does when it notices the loss itself.

// Abandon records a rewind, ends every open request as unknown, and returns their IDs. Run it after restoring a backup,
// before any replica starts. The backup cannot know what ran after it was taken, so even a pending request may have run.
func Abandon(ctx context.Context, store Store) ([]string, error) {
	_, now, err := store.Requests(ctx) // with no IDs, this reads only the store's clock
	if err != nil {
		return nil, err
	}
	rewind := work.Commit{
		Label:                work.LabelAdmin,
		WaitForRedisReplicas: true,
		Restored:             now, // makes the store count this as a rewind
		Audit:                rewindAudit("An operator said that Redis was restored from a backup."),
	}
	if err := store.Commit(ctx, &rewind); err != nil {
		return nil, err
	}
	return changeEachOpen(ctx, store, work.Commit{Label: work.LabelAdmin}, func(c Change, r *approval.Request) {
		c.abandon(r, "An operator ended it after Redis was restored from a backup.")
	})
}

// Recover makes the open requests safe after Redis has, or may have, lost commits. If the loss is certain,
// every open request ends unknown. Otherwise approved requests end unknown, and pending ones stay open with a
// warning on their cards. A request that cannot be read is logged, and is not an error.
func (s *Service) Recover(ctx context.Context, suspicion work.SuspectedLoss) error {
	base := work.Commit{Label: work.LabelRecovery, Recovering: &suspicion}
	if suspicion.Rewound { // the loss is certain
		if err := s.recordRewind(ctx, base); err != nil {
			return err
		}
	}
	_, err := changeEachOpen(ctx, s.cfg.Store, base, func(c Change, r *approval.Request) {
		// A card in Slack may show a verdict that Redis has forgotten. If Slack could not be asked about that, each card
		// takes no vote until it has been read back. A running request is left out, since only its runner may write it.
		if suspicion.SlackUnchecked && r.HasCard() && r.State.Stoppable() {
			r.ReadBackDue = true
			c.save(r)
		}
		switch {
		case suspicion.Rewound:
			r.ReadBackDue = false
			c.abandon(r, "Redis lost recent commits, as after a restore or a failover, and this call may have run in that time.")
		case r.State == approval.Approved:
			c.abandon(r, "Redis was restarted or replaced, and nobody could tell whether it had forgotten a run of this call.")
		case r.State == approval.Pending && !r.Doubted:
			r.Doubted = true // puts the warning on its card
			c.save(r)
		}
	})
	if errors.As(err, new(skippedError)) { // what cannot be read cannot run
		s.cfg.Log.ErrorContext(ctx, "some requests could not be recovered", "error", err)
		return nil
	}
	return err
}

// NoteReadBack clears the ReadBackDue that Recover set, so that a card takes votes again. It is called once the card's
// message in Slack has been compared with the store, or has turned out to be unreadable. card is the card's ID.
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

// recordedRewinds holds a flag for each rewind that is in the audit log, by the ID of its suspected loss.
var recordedRewinds = work.Kind[work.Flag]{Prefix: "rewound:", Life: work.IdempotencyKeyLife}

// recordRewind writes a rewind's audit record, unless that is done already. commit.Recovering must be set. The record must
// be the recovery's first, so that it stands right after the gap that the lost records left in the log's numbers.
func (s *Service) recordRewind(ctx context.Context, commit work.Commit) error {
	recorded, err := recordedRewinds.Read(ctx, s.cfg.Store, commit.Recovering.ID)
	if err != nil || recorded.Exists() {
		return err
	}
	recorded.Save(&commit)
	commit.Audit = rewindAudit("Redis lacks commits that it had confirmed.")
	return s.cfg.Store.Commit(ctx, &commit)
}

// rewindAudit returns the audit record of a rewind, to be announced in the policy's channel.
func rewindAudit(reason string) []work.Audit {
	record := approval.Record{Time: time.Now().UTC(), Event: approval.EventRewound, Reason: reason}
	return []work.Audit{{Record: record, Threads: []outgoing.Thread{outgoing.Announcements}}}
}

// skippedError says that changeEachOpen skipped some unreadable requests, and dealt with all the others.
type skippedError struct{ error }

func (p skippedError) Unwrap() error { return p.error }

// changeEachOpen calls change on every open request, each in its own copy of the commit base. It returns the IDs of the
// requests that were changed, even with an error. Any error stops it, except that of an unreadable request, which it skips
// and reports at the end in a skippedError.
func changeEachOpen(ctx context.Context, store Store, base work.Commit, change func(Change, *approval.Request)) (ids []string, _ error) {
	var unreadable error
	for listed, err := range store.OpenRequests(ctx) {
		changed := false
		if err == nil {
			changed, err = changeIfOpen(ctx, store, base, listed.ID, change)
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

// changeIfOpen reads a request afresh, calls change on it unless it has ended, and commits whatever that changed. commit
// is passed by value, so that each request starts from the same base.
func changeIfOpen(
	ctx context.Context, store Store, commit work.Commit, id string, change func(Change, *approval.Request),
) (changed bool, _ error) {
	plan, now, err := store.Plan(ctx, id)
	if err != nil || plan.Find(id).State.Ended() {
		return false, err
	}
	commit.WaitForRedisReplicas = true
	change(Change{commit: &commit, now: now}, plan.Find(id))
	if commit.Empty() {
		return false, nil
	}
	return true, store.Commit(ctx, &commit)
}

// abandon ends a request as unknown. It skips the check for a legal move: a request that is stored as pending or
// approved may have been running in the commits that were lost.
func (c Change) abandon(r *approval.Request, reason string) {
	r.State = approval.Unknown
	c.recordEnding(r, approval.Ending{State: approval.Unknown, Reason: reason})
}
