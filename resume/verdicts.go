package resume

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

const maxNoteLength = 2000

// ballot is one try at acting on a click.
type ballot struct {
	change
	request *approval.Request
	who     standing
	panel   panel
	voice   []string
}

// act applies a click, trying again whenever someone else's commit came first.
// Whatever decide puts in the ballot is committed, even along with a refusal.
// An error that is not a Refusal or FieldErrors means "not confirmed": the change may still stand.
func (s *Service) act(ctx context.Context, click work.Click, decide func(*ballot) error) (*approval.Request, error) {
	for {
		requests, now, err := s.cfg.Store.Requests(ctx, click.Request)
		if errors.Is(err, work.ErrNotFound) {
			return nil, &approval.Refusal{Ground: approval.Gone}
		} else if err != nil {
			return nil, err
		}
		b := &ballot{request: requests[0], change: change{now: now, Commit: work.Commit{Barrier: true}}}
		if b.who, err = s.identify(ctx, click.User); err == nil {
			err = decide(b)
		}
		if click.Card.TS != "" {
			b.Notices = append(b.Notices, work.Notice{Lane: work.CardLane(click.Request), Kind: work.Clicked, Place: click.Card})
		}
		if !b.empty() {
			if err := s.commit(ctx, &b.change); errors.Is(err, work.ErrStale) || errors.Is(err, work.ErrLate) {
				continue
			} else if err != nil {
				return nil, err
			}
		}
		if refusal, ok := errors.AsType[*approval.Refusal](err); ok {
			refusal.Request = b.request
			s.auditRefusal(ctx, b, refusal)
		}
		return b.request, err
	}
}

// auditRefusal records each kind of refusal once per person and revision, so that clicking cannot flood the log.
func (s *Service) auditRefusal(ctx context.Context, b *ballot, refusal *approval.Refusal) {
	r, c := b.request, change{now: b.now}
	c.Marks = []*work.Mark{{Name: fmt.Sprintf("refused:%s:%d:%s:%s", r.ID, r.Revision, b.who.SlackID, refusal.Ground), Life: s.cfg.Retention}}
	record := r.Record(approval.EventRefused, b.now, b.who.Person)
	record.Reason = refusal.Error()
	c.audit(r, record)
	if err := s.commit(ctx, &c); err != nil && !errors.Is(err, work.ErrStale) {
		s.cfg.Log.WarnContext(ctx, "cannot record a refused click", "request", r.ID, "error", err)
	}
}

// admit lets through someone who may give a verdict on the pending revision that they saw.
func (s *Service) admit(ctx context.Context, b *ballot, click work.Click) error {
	r := b.request
	terms, denial := s.cfg.Policy.Terms(r.Call)
	if denial != nil {
		terms = r.Terms
	}
	var err error
	if b.panel, err = s.panel(ctx, r, terms); err != nil {
		return err
	}
	var refusal *approval.Refusal
	if b.voice, refusal = b.panel.voice(b.who); refusal != nil {
		return refusal
	}
	switch {
	case r.State != approval.Pending, b.endIfOverdue(r):
		return &approval.Refusal{Ground: approval.Decided}
	case denial != nil:
		b.lapse(r, "Policy now denies it: "+denial.Error())
		return &approval.Refusal{Ground: approval.Decided}
	case click.Revision != r.Revision:
		return &approval.Refusal{Ground: approval.Revised}
	}
	b.Before = r.Deadline
	return nil
}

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
	note = s.note(r, note)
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

func (s *Service) note(r *approval.Request, text string) string {
	return approval.Clip(s.cfg.Mask.With(r.Mask).Text(strings.TrimSpace(text)), maxNoteLength)
}

// Reject ends a request. One rejection by anyone who could fill a seat is enough.
func (s *Service) Reject(ctx context.Context, click work.Click, note string) error {
	_, err := s.act(ctx, click, func(b *ballot) error {
		if err := s.admit(ctx, b, click); err != nil {
			return err
		}
		b.request.Changed = b.now
		b.end(b.request, approval.Ending{State: approval.Rejected, By: []approval.Person{b.who.Person}, Note: s.note(b.request, note)})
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
		record.Note = s.note(b.request, finding)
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
