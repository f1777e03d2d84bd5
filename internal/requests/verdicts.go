package requests

import (
	"context"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file holds what people can do with a card: read it, approve, reject, choose some of its steps, or withdraw it.
// Each goes through runClick.
//
// Once admitVoter has passed, tx.pending is never empty, and tx.eligibility and tx.roles are set.

const maxNoteLength = 2000

// ReadToDecide returns the clicked card if it still awaits a verdict and the person may give one. Otherwise it refuses.
func (s *Service) ReadToDecide(ctx context.Context, click Click) (*approval.Card, error) {
	tx, err := s.runClick(ctx, click, func(tx *clickTx) error { return s.admitVoter(ctx, tx) })
	if err != nil {
		return nil, err
	}
	return tx.card(), nil
}

// Read returns a card, in any state, to an approver.
func (s *Service) Read(ctx context.Context, click Click) (*approval.Card, error) {
	tx, err := s.runClick(ctx, click, (*clickTx).requireApprover)
	if err != nil {
		return nil, err
	}
	return tx.card(), nil
}

// ReadAsApproverOrRequester is Read, but also for the card's requester.
func (s *Service) ReadAsApproverOrRequester(ctx context.Context, click Click) (*approval.Card, error) {
	tx, err := s.runClick(ctx, click, (*clickTx).requireApproverOrRequester)
	if err != nil {
		return nil, err
	}
	return tx.card(), nil
}

// Approve casts a vote for every pending step of a card. A *people.Refusal says why the vote was not counted.
// If its ground is people.Deferred, Slack was slow to say who someone is, so the vote is stored and will be judged
// later. After any other error the vote may or may not stand. Reject, Choose, Withdraw and Edit report in the same way.
func (s *Service) Approve(ctx context.Context, click Click, note string) error {
	return s.judgeOrDefer(ctx, click, approval.Action{Act: approval.Approve, Note: note})
}

// Reject ends every pending step of a card. One rejection by anyone who could fill a seat is enough.
func (s *Service) Reject(ctx context.Context, click Click, note string) error {
	return s.judgeOrDefer(ctx, click, approval.Action{Act: approval.Reject, Note: note})
}

// Choose approves only some of a card's pending steps. keep holds their IDs. It rejects the others, which voids the
// votes on the card so far, and then casts a vote for the steps that are kept.
func (s *Service) Choose(ctx context.Context, click Click, keep []string, note string) error {
	return s.judgeOrDefer(ctx, click, approval.Action{Act: approval.Choose, Keep: keep, Note: note})
}

// Withdraw ends every request of the clicked one's plan that has not started.
// The requester and the approvers may.
func (s *Service) Withdraw(ctx context.Context, click Click) error {
	return s.judgeOrDefer(ctx, click, approval.Action{Act: approval.Withdraw})
}

// judge applies a verdict now, and never defers it.
func (s *Service) judge(ctx context.Context, click Click, action approval.Action) error {
	_, err := s.runClick(ctx, click, func(tx *clickTx) error {
		// These two have their own rules for who may do them.
		switch action.Act {
		case approval.Withdraw:
			return tx.withdraw()
		case approval.Edit:
			return s.edit(ctx, tx, action)
		}
		if err := s.admitVoter(ctx, tx); err != nil {
			return err
		}
		switch action.Act {
		case approval.Reject:
			return s.reject(ctx, tx, tx.pending, action.Note)
		case approval.Choose:
			return s.choose(ctx, tx, action)
		default:
			return s.vote(ctx, tx, approval.EventApproved, action.Note)
		}
	})
	return err
}

// vote adds the voter's vote to the card's pending steps, which all have the same votes. The steps become approved if
// that fills their last seat. event is what the audit log calls the vote. The voter must have been admitted.
func (s *Service) vote(ctx context.Context, tx *clickTx, event approval.Event, note string) error {
	// A deferred objection is judged before any vote. tx.click.deferred is the ID of this click if it was deferred too.
	if tx.plan.Objected(tx.click.deferred) {
		return &people.Refusal{Ground: people.CannotCheck, Detail: "Someone's objection waits for Slack to say who they are."}
	}
	// After a possible loss in Redis, a card takes no vote until it has been compared with its message in Slack.
	// That cannot be done while Slack is down, so a voter whom Slack could not be asked about is let through.
	if tx.pending[0].ReadBackDue && !tx.clicker.SlackNotAsked {
		return &people.Refusal{Ground: people.CannotCheck, Detail: "Redis may have lost data, and this card has yet to be compared with Slack."}
	}
	c := tx.change
	seats := tx.eligibility.terms.Seats
	// The commit fails if a freeze covers any scope in RequireUnfrozen, such as a step's server.
	c.commit.RequireUnfrozen = []string{} // not nil, so that a freeze of everything is always checked
	for _, r := range tx.pending {
		c.commit.RequireUnfrozen = append(c.commit.RequireUnfrozen, s.freezeScopes(r)...)
	}
	if err := tx.requireRevealed(tx.pending); err != nil {
		return err
	}
	counted, err := s.tallyVotes(ctx, tx.eligibility, tx.pending[0].Votes)
	if err != nil {
		return err
	}
	note, err = s.maskNote(ctx, tx, note)
	if err != nil {
		return err
	}
	emptyBefore := approval.Unfilled(seats, counted.roles)
	hadVoted := counted.has(tx.clicker)
	if !hadVoted {
		vote := approval.Vote{By: tx.clicker.Person, At: c.now, Version: tx.version(), Note: note, Via: c.via}
		counted.add(vote, tx.clicker, tx.roles)
	}
	// A vote that fills no seat is refused. But if policy has been relaxed so that no seat was empty, the vote goes
	// through, since nothing else would approve the request.
	if emptyBefore > 0 && emptyBefore == approval.Unfilled(seats, counted.roles) {
		if hadVoted {
			return &people.Refusal{Ground: people.Voted}
		}
		return tx.clicker.Refuse(people.SeatTaken)
	}
	for _, r := range tx.pending {
		r.Terms, err = s.cfg.Policy.Terms(r.Call)
		if err != nil { // admitVoter has seen that policy allows it
			return err
		}
		r.Votes = counted.votes
		setOpenSeats(r, counted.roles)
		record := c.record(r, event, tx.clicker.Person)
		record.Note = note
		if event == approval.EventEdited {
			record.Voided = tx.voided
		}
		if r.Missing == 0 {
			c.move(r, approval.Approved)
			r.Deadline = c.now.Add(r.Terms.ExpireAfter) // from now on, this is the deadline to start
			record.Waited = c.now.Sub(r.Created).Seconds()
		}
		c.save(r)
		c.audit(r, record)
	}
	return nil
}

// reject ends steps as rejected by the voter.
func (s *Service) reject(ctx context.Context, tx *clickTx, steps approval.Plan, note string) error {
	note, err := s.maskNote(ctx, tx, note)
	if err != nil {
		return err
	}
	for _, r := range steps {
		tx.change.end(r, approval.Ending{State: approval.Rejected, By: []approval.Person{tx.clicker.Person}, Note: note})
	}
	return nil
}

// choose does the work of Choose, for a voter who has been admitted.
func (s *Service) choose(ctx context.Context, tx *clickTx, action approval.Action) error {
	var kept, dropped approval.Plan
	for _, r := range tx.pending {
		if slices.Contains(action.Keep, r.ID) {
			kept = append(kept, r)
		} else {
			dropped = append(dropped, r)
		}
	}
	if len(dropped) == 0 {
		return s.vote(ctx, tx, approval.EventApproved, action.Note)
	}
	if err := tx.requireRevealed(kept); err != nil {
		return err
	}
	if err := s.reject(ctx, tx, dropped, action.Note); err != nil {
		return err
	}
	if len(kept) == 0 {
		return nil
	}
	tx.pending = kept
	tx.voidVotes()
	// The last rejection's record says whose votes were made void.
	records := tx.change.commit.Audit
	records[len(records)-1].Voided = tx.voided
	return s.vote(ctx, tx, approval.EventApproved, "") // the note went with the rejections
}

// voidVotes takes every vote off the pending steps. It sets tx.voided to the people, other than the voter, who lost one.
func (tx *clickTx) voidVotes() {
	tx.voided = slices.DeleteFunc(tx.pending[0].Voters(), tx.clicker.Matches)
	for _, r := range tx.pending {
		r.Votes = nil
		setOpenSeats(r, nil)
		tx.change.save(r)
	}
}

// withdraw does the work of Withdraw.
func (tx *clickTx) withdraw() error {
	if err := tx.requireApproverOrRequester(); err != nil {
		return err
	}
	tx.change.Withdraw(tx.plan, approval.Ending{By: []approval.Person{tx.clicker.Person}})
	if tx.change.commit.Empty() { // every step has started or ended
		return &people.Refusal{Ground: people.Decided}
	}
	return nil
}

// RecordWhatHappened audits an approver's own account of a call that ended unknown. The state stays.
func (s *Service) RecordWhatHappened(ctx context.Context, click Click, account string) error {
	_, err := s.runClick(ctx, click, func(tx *clickTx) (err error) {
		if err := tx.requireApprover(); err != nil {
			return err
		}
		if tx.request.State != approval.Unknown {
			return &people.Refusal{Ground: people.Decided}
		}
		record := tx.change.record(tx.request, approval.EventLateResult, tx.clicker.Person)
		record.Note, err = s.maskNote(ctx, tx, account)
		if err != nil {
			return err
		}
		tx.change.audit(tx.request, record)
		return nil
	})
	return err
}

// knownSecrets returns a mask for the bot's own secrets, and those met in a plan or in its conversation.
func (s *Service) knownSecrets(ctx context.Context, plan approval.Plan) (mask.Mask, error) {
	secrets := s.cfg.Mask
	for _, r := range plan {
		secrets = secrets.With(mask.Mask{Values: r.Mask.Values})
	}
	if plan[0].Origin != approval.FromAgent { // only the hosted agent's conversations are stored
		return secrets, nil
	}
	met, err := s.cfg.Store.Secrets(ctx, plan[0].Conversation)
	return secrets.With(met), err
}

// secretsFor returns the mask for text about one of a plan's requests. It hides the known secrets, and also all that
// the request's card hides.
func (s *Service) secretsFor(ctx context.Context, plan approval.Plan, r *approval.Request) (mask.Mask, error) {
	known, err := s.knownSecrets(ctx, plan)
	return known.With(r.Secrets()), err
}

// maskNote returns a person's note as it is stored: trimmed, clipped, and with every secret of the plan masked.
func (s *Service) maskNote(ctx context.Context, tx *clickTx, note string) (string, error) {
	note = strings.TrimSpace(note)
	if note == "" {
		return "", nil
	}
	secrets, err := s.knownSecrets(ctx, tx.plan)
	for _, r := range tx.plan {
		secrets = secrets.With(r.Secrets())
	}
	return plaintext.Clip(secrets.Text(note), maxNoteLength), err
}
