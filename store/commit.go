package store

import (
	"context"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

// Commit applies c whole or not at all. After any error but ErrStale and ErrLate
// it may have been applied; sending the same c again finds out.
func (s *Store) Commit(ctx context.Context, c *work.Commit) error { return s.run(ctx, scriptFor(c)) }

func scriptFor(c *work.Commit) *script {
	if c.Token == "" {
		c.Token = newToken()
	}
	sc := newScript(c.Token)
	sc.deadline, sc.barrier = c.Before, c.Barrier
	if c.Lease != nil {
		sc.holds(*c.Lease)
	}
	for _, r := range c.Unchanged {
		sc.expect(requestKey(r.ID), "v", r.Version)
	}
	for _, r := range c.Requests {
		sc.saveRequest(r)
		if !c.Attended {
			sc.wake(work.Conversations, r.Conversation, time.Time{})
		}
	}
	if conv := c.Conversation; conv != nil {
		if sc.save(conversationKey(conv.ID), &conv.Version, sc.pack(conv)); c.Take {
			sc.do("LPOP", inboxKey(conv.ID))
		}
	}
	if d := c.Delivery; d != nil {
		if sc.save(deliveryKey(d.Lane), &d.Version, sc.pack(d)); c.Sent {
			sc.do("LPOP", laneKey(d.Lane))
		}
	}
	for _, m := range c.Messages {
		sc.do("RPUSH", inboxKey(m.Conversation), sc.pack(m))
		sc.wake(work.Conversations, m.Conversation, time.Time{})
	}
	for _, n := range c.Notices {
		sc.do("RPUSH", laneKey(n.Lane), sc.pack(n))
		sc.wake(work.Lanes, string(n.Lane), time.Time{})
	}
	for _, a := range c.Audit {
		sc.step(&sc.writes, "audit", []string{auditKey, auditSeqKey}, sc.pack(a.Record))
		for _, lane := range a.Lanes {
			sc.do("report", laneKey(lane))
			sc.wake(work.Lanes, string(lane), time.Time{})
		}
	}
	for _, m := range c.Marks {
		sc.save(markKey(m.Name), &m.Version, m.Value)
		sc.do("PEXPIRE", markKey(m.Name), m.Life.Milliseconds())
	}
	return sc
}

// saveRequest saves r, keeps the indexes in step with it, and wakes its card and timer.
func (sc *script) saveRequest(r *approval.Request) {
	index := func(key string, listed bool) {
		if listed {
			sc.do("ZADD", key, r.Created.UnixMicro(), r.ID)
		} else {
			sc.do("ZREM", key, r.ID)
		}
	}
	stored := *r
	stored.Listed = nil
	for _, seat := range r.Awaited() {
		stored.Listed = append(stored.Listed, seat.Role)
	}
	for _, role := range slices.Concat(r.Listed, stored.Listed) {
		index(awaitingKey(role), slices.Contains(stored.Listed, role))
	}
	sc.saved = append(sc.saved, func() { r.Listed = stored.Listed })
	sc.save(requestKey(r.ID), &r.Version, sc.pack(&stored))
	index(openKey, !r.State.Ended())
	index(pendingKey, r.State == approval.Pending)
	if r.Terms.Channel != "" {
		sc.wake(work.Lanes, string(work.CardLane(r.ID)), time.Time{})
	}
	if due := r.Due(); due.IsZero() {
		sc.cancel(work.Timers, r.ID)
	} else {
		sc.wake(work.Timers, r.ID, due)
	}
}
