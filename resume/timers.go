package resume

import (
	"context"
	"errors"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

// fireTimer does what time has made due for one request. Each firing is part of
// the request's own commit, so it happens once however many replicas try.
func (s *Service) fireTimer(ctx context.Context, lease work.Lease) (work.Rest, error) {
	requests, now, err := s.cfg.Store.Requests(ctx, lease.Job)
	if errors.Is(err, work.ErrNotFound) {
		return work.Rest{Done: true}, nil
	} else if err != nil {
		return work.Rest{}, err
	}
	r, c := requests[0], &change{now: now}
	reached := func(at time.Time) bool { return !at.IsZero() && !now.Before(at) }
	c.endIfOverdue(r)
	if reached(r.RemindAt()) {
		r.Reminded = true
		c.record(r, approval.EventReminded)
	}
	if reached(r.EscalateAt()) {
		r.Escalated = true
		c.record(r, approval.EventEscalated)
	}
	if !c.empty() {
		err = s.commit(ctx, c)
	}
	return work.Rest{For: r.Due().Sub(now), Done: r.Due().IsZero(), Seen: r.Version}, err
}
