package resume

import (
	"context"
	"slices"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

// Pending returns a request to someone who may decide it now, to open a form on.
func (s *Service) Pending(ctx context.Context, click work.Click) (*approval.Request, error) {
	return s.act(ctx, click, func(b *ballot) error { return s.admit(ctx, b, click) })
}

// Read returns a request, in any state, to an approver.
func (s *Service) Read(ctx context.Context, click work.Click) (*approval.Request, error) {
	return s.act(ctx, click, (*ballot).requireOverseer)
}

func (b *ballot) requireOverseer() error {
	switch {
	case b.who.Barred != "":
		return &approval.Refusal{Ground: approval.Barred, Detail: b.who.Barred}
	case !b.who.oversees(b.request):
		return &approval.Refusal{Ground: approval.NotAllowed}
	}
	return nil
}

// Approve casts a vote for the call as it stands.
func (s *Service) Approve(ctx context.Context, click work.Click, note string) error {
	_, err := s.act(ctx, click, func(b *ballot) error {
		if err := s.admit(ctx, b, click); err != nil {
			return err
		}
		return s.vote(ctx, b, approval.EventApproved, note)
	})
	return err
}

func (s *Service) vote(ctx context.Context, b *ballot, event approval.Event, note string) error {
	r, terms := b.request, b.panel.terms
	t, err := s.tally(ctx, b.panel, r.Votes)
	if err != nil {
		return err
	}
	if note, err = s.maskNote(ctx, r, note); err != nil {
		return err
	}
	before, voted := approval.Unfilled(terms.Seats, t.voices), slices.ContainsFunc(t.voters, b.who.is)
	if !voted {
		t.votes, t.voices = append(t.votes, approval.Vote{By: b.who.Person, At: b.now, Note: note}), append(t.voices, b.voice)
	}
	// A vote that adds nothing still goes through if a relaxed policy needs no more.
	if before > 0 && before == approval.Unfilled(terms.Seats, t.voices) {
		if voted {
			return &approval.Refusal{Ground: approval.Voted}
		}
		return &approval.Refusal{Ground: approval.SeatTaken}
	}
	r.Terms, r.Votes = terms, t.votes
	record := r.Record(event, b.now, b.who.Person)
	record.Note = note
	if seat(r, t.voices); r.Missing == 0 {
		r.Move(approval.Approved)
		r.Deadline, record.Waited = b.now.Add(terms.ExpireAfter), b.now.Sub(r.Created).Seconds()
	}
	b.save(r)
	b.audit(r, record)
	return nil
}

// Reject ends a request. One rejection by anyone who could fill a seat is enough.
func (s *Service) Reject(ctx context.Context, click work.Click, note string) error {
	_, err := s.act(ctx, click, func(b *ballot) error {
		if err := s.admit(ctx, b, click); err != nil {
			return err
		}
		note, err := s.maskNote(ctx, b.request, note)
		if err != nil {
			return err
		}
		b.request.Changed = b.now
		b.end(b.request, approval.Ending{State: approval.Rejected, By: []approval.Person{b.who.Person}, Note: note})
		return nil
	})
	return err
}

// Withdraw ends every request of the clicked one's plan that has not started.
// The requester and the approvers may.
func (s *Service) Withdraw(ctx context.Context, click work.Click) error {
	_, err := s.act(ctx, click, func(b *ballot) error {
		asked := b.who.Barred == "" && slices.Contains(b.who.IDs, b.request.Requester.SlackID)
		if err := b.requireOverseer(); err != nil && !asked {
			return err
		}
		var ids []string
		for _, step := range b.request.Plan {
			ids = append(ids, step.Request)
		}
		plan, _, err := s.cfg.Store.Requests(ctx, ids...)
		if err != nil {
			return err
		}
		if b.withdraw(plan, approval.Ending{By: []approval.Person{b.who.Person}}); b.empty() {
			return &approval.Refusal{Ground: approval.Decided}
		}
		return nil
	})
	return err
}

// RecordFinding adds what an approver found to the record of an unknown outcome. The state stays.
func (s *Service) RecordFinding(ctx context.Context, click work.Click, finding string) error {
	_, err := s.act(ctx, click, func(b *ballot) error {
		if err := b.requireOverseer(); err != nil {
			return err
		}
		if b.request.State != approval.Unknown {
			return &approval.Refusal{Ground: approval.Decided}
		}
		record := b.request.Record(approval.EventLateResult, b.now, b.who.Person)
		var err error
		if record.Note, err = s.maskNote(ctx, b.request, finding); err != nil {
			return err
		}
		b.audit(b.request, record)
		return nil
	})
	return err
}

// Awaiting lists up to limit requests that a person's vote would help, oldest first.
func (s *Service) Awaiting(ctx context.Context, userID string, limit int) ([]*approval.Request, error) {
	who, err := s.identify(ctx, userID)
	if err != nil {
		return nil, err
	}
	var inbox []*approval.Request
	own := func(p approval.Person) bool { return slices.Contains(who.IDs, p.SlackID) }
	for r, err := range s.cfg.Store.Awaiting(ctx, who.roles) {
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(r.Voters(), own) || !r.Terms.RequesterMayApprove && own(r.Requester) {
			continue
		}
		if inbox = append(inbox, r); len(inbox) == limit {
			break
		}
	}
	return inbox, nil
}
