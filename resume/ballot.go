package resume

import (
	"context"
	"errors"
	"fmt"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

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
