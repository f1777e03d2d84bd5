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

const maxNoteLength = 2000

// Pending returns a card to someone who may decide it now.
func (s *Service) Pending(ctx context.Context, click Click) (*approval.Card, error) {
	b, err := s.act(ctx, click, func(b *ballot) error { return s.admit(ctx, b) })
	if err != nil {
		return nil, err
	}
	return b.card(), nil
}

// Read returns a card, in any state, to an approver.
func (s *Service) Read(ctx context.Context, click Click) (*approval.Card, error) {
	b, err := s.act(ctx, click, (*ballot).requireApprover)
	if err != nil {
		return nil, err
	}
	return b.card(), nil
}

// Approve casts a vote for every pending step of a card.
func (s *Service) Approve(ctx context.Context, click Click, note string) error {
	return s.give(ctx, click, approval.Action{Act: approval.Approve, Note: note})
}

// Reject ends every pending step of a card. One rejection by anyone who could fill a seat is enough.
func (s *Service) Reject(ctx context.Context, click Click, note string) error {
	return s.give(ctx, click, approval.Action{Act: approval.Reject, Note: note})
}

// Choose rejects the pending steps of a card that are not among keep, which voids
// other people's votes on it, and casts a vote for the rest.
func (s *Service) Choose(ctx context.Context, click Click, keep []string, note string) error {
	return s.give(ctx, click, approval.Action{Act: approval.Choose, Keep: keep, Note: note})
}

// Withdraw ends every request of the clicked one's plan that has not started.
// The requester and the approvers may.
func (s *Service) Withdraw(ctx context.Context, click Click) error {
	return s.give(ctx, click, approval.Action{Act: approval.Withdraw})
}

// judge applies a verdict now.
func (s *Service) judge(ctx context.Context, click Click, v approval.Action) error {
	_, err := s.act(ctx, click, func(b *ballot) error {
		switch v.Act {
		case approval.Withdraw:
			return b.withdraw()
		case approval.Edit:
			return s.edit(ctx, b, v)
		}
		if err := s.admit(ctx, b); err != nil {
			return err
		}
		switch v.Act {
		case approval.Reject:
			return s.reject(ctx, b, b.pending, v.Note)
		case approval.Choose:
			return s.choose(ctx, b, v)
		default:
			return s.vote(ctx, b, approval.EventApproved, v.Note)
		}
	})
	return err
}

// vote adds the voter's vote to the pending steps, which all have the same votes.
func (s *Service) vote(ctx context.Context, b *ballot, event approval.Event, note string) error {
	if b.plan.Objected(b.click.deferred) { // the objection came first
		return &people.Refusal{Ground: people.CannotCheck, Detail: "Someone's objection waits for Slack to say who they are."}
	}
	if b.pending[0].ReadBackDue && !b.voter.Unchecked { // an unchecked voter is one who votes while Slack is down
		return &people.Refusal{Ground: people.CannotCheck, Detail: "Redis may have lost data, and this card has yet to be compared with Slack."}
	}
	c, seats := b.change, b.eligibility.terms.Seats
	c.commit.Unfrozen = true
	if err := b.requireRevealed(b.pending); err != nil {
		return err
	}
	t, err := s.tally(ctx, b.eligibility, b.pending[0].Votes)
	if err != nil {
		return err
	}
	if note, err = s.maskNote(ctx, b, note); err != nil {
		return err
	}
	before, voted := approval.Unfilled(seats, t.roles), t.has(b.voter)
	if !voted {
		t.add(approval.Vote{By: b.voter.Person, At: c.now, Version: b.version(), Note: note, Via: c.via}, b.voter, b.roles)
	}
	// A vote that adds nothing still goes through if a relaxed policy needs no more.
	if before > 0 && before == approval.Unfilled(seats, t.roles) {
		if voted {
			return &people.Refusal{Ground: people.Voted}
		}
		return b.voter.Refuse(people.SeatTaken)
	}
	for _, r := range b.pending {
		if r.Terms, err = s.cfg.Policy.Terms(r.Call); err != nil { // admit has seen that policy allows it
			return err
		}
		r.Votes = t.votes
		countSeats(r, t.roles)
		record := c.record(r, event, b.voter.Person)
		record.Note = note
		if event == approval.EventEdited {
			record.Voided = b.voided
		}
		if r.Missing == 0 {
			c.move(r, approval.Approved)
			r.Deadline = c.now.Add(r.Terms.ExpireAfter)
			record.Waited = c.now.Sub(r.Created).Seconds()
		}
		c.save(r)
		c.audit(r, record)
	}
	return nil
}

func (s *Service) reject(ctx context.Context, b *ballot, steps approval.Plan, note string) error {
	note, err := s.maskNote(ctx, b, note)
	if err != nil {
		return err
	}
	for _, r := range steps {
		b.change.end(r, approval.Ending{State: approval.Rejected, By: []approval.Person{b.voter.Person}, Note: note})
	}
	return nil
}

func (s *Service) choose(ctx context.Context, b *ballot, v approval.Action) error {
	var kept, dropped approval.Plan
	for _, r := range b.pending {
		if slices.Contains(v.Keep, r.ID) {
			kept = append(kept, r)
		} else {
			dropped = append(dropped, r)
		}
	}
	if len(dropped) == 0 {
		return s.vote(ctx, b, approval.EventApproved, v.Note)
	}
	if err := b.requireRevealed(kept); err != nil {
		return err
	}
	if err := s.reject(ctx, b, dropped, v.Note); err != nil || len(kept) == 0 {
		return err
	}
	b.pending = kept
	b.voidVotes()
	b.change.commit.Audit[len(b.change.commit.Audit)-1].Voided = b.voided
	return s.vote(ctx, b, approval.EventApproved, "")
}

// voidVotes takes every vote off the pending steps, and notes whose they were, apart from the voter's own.
func (b *ballot) voidVotes() {
	b.voided = slices.DeleteFunc(b.pending[0].Voters(), b.voter.Matches)
	for _, r := range b.pending {
		r.Votes = nil
		countSeats(r, nil)
		b.change.save(r)
	}
}

func (b *ballot) withdraw() error {
	if err := b.requireConcerned(); err != nil {
		return err
	}
	b.change.Withdraw(b.plan, approval.Ending{By: []approval.Person{b.voter.Person}})
	if b.change.commit.Empty() {
		return &people.Refusal{Ground: people.Decided}
	}
	return nil
}

// RecordFinding adds what an approver found to the record of an unknown outcome. The state stays.
func (s *Service) RecordFinding(ctx context.Context, click Click, finding string) error {
	_, err := s.act(ctx, click, func(b *ballot) (err error) {
		if err := b.requireApprover(); err != nil {
			return err
		}
		if b.request.State != approval.Unknown {
			return &people.Refusal{Ground: people.Decided}
		}
		record := b.change.record(b.request, approval.EventLateResult, b.voter.Person)
		if record.Note, err = s.maskNote(ctx, b, finding); err != nil {
			return err
		}
		b.change.audit(b.request, record)
		return nil
	})
	return err
}

// knownSecrets is for what a person types about a plan, which may repeat any secret in it or in its conversation.
func (s *Service) knownSecrets(ctx context.Context, plan approval.Plan) (mask.Mask, error) {
	secrets := s.cfg.Mask
	for _, r := range plan {
		secrets = secrets.With(mask.Mask{Values: r.Mask.Values})
	}
	if plan[0].Origin != approval.FromAgent {
		return secrets, nil
	}
	met, err := s.cfg.Store.Secrets(ctx, plan[0].Conversation)
	return secrets.With(met), err
}

func (s *Service) maskNote(ctx context.Context, b *ballot, note string) (string, error) {
	note = strings.TrimSpace(note)
	if note == "" {
		return "", nil
	}
	secrets, err := s.knownSecrets(ctx, b.plan)
	for _, r := range b.plan {
		secrets = secrets.With(r.Secrets())
	}
	return plaintext.Clip(secrets.Text(note), maxNoteLength), err
}
