package store

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

// maxBlock keeps shutdown quick: cancelling does not interrupt a blocked read.
const maxBlock = time.Second

// LeaseLength is how long a job stays held without being renewed.
func (s *Store) LeaseLength() time.Duration { return s.lease }

// Take implements queue.Source.
func (s *Store) Take(ctx context.Context, q work.Queue, limit int, wait time.Duration) ([]work.Lease, time.Duration, error) {
	keys, token := queueKeys(q), work.NewToken()
	var reply *redis.Cmd
	err := s.evaluate(ctx, takeScript, func() error {
		return s.trip(ctx, false, func(p redis.Pipeliner) {
			if wait > 0 {
				p.Do(ctx, "blpop", bellKey(q), max(min(wait, maxBlock), 10*time.Millisecond).Seconds())
			}
			reply = takeScript.EvalSha(ctx, p, keys, token, s.lease.Milliseconds(), limit)
		})
	})
	if err != nil {
		return nil, 0, err
	}
	items, err := reply.StringSlice()
	if err != nil {
		return nil, 0, err
	}
	var leases []work.Lease
	for pair := range slices.Chunk(items[1:], 2) {
		failures, _ := strconv.Atoi(pair[1])
		leases = append(leases, work.Lease{Queue: q, Job: pair[0], Token: token, Failures: failures})
	}
	next, err := strconv.ParseInt(items[0], 10, 64)
	if next < 0 {
		return leases, maxBlock, err
	}
	return leases, time.Duration(next) * time.Millisecond, err
}

// Renew implements queue.Source.
func (s *Store) Renew(ctx context.Context, l work.Lease) error {
	sc := newScript(work.LabelLease, "")
	sc.holds(l)
	sc.onQueue("renew", l.Queue, l.Job, s.lease.Milliseconds())
	return s.run(ctx, sc)
}

// Release implements queue.Source.
func (s *Store) Release(ctx context.Context, l work.Lease, next work.Reschedule) error {
	sc := newScript(work.LabelLease, "")
	sc.holds(l)
	sc.release(l, next)
	return s.run(ctx, sc)
}
