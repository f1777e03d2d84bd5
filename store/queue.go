package store

import (
	"context"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

// maxBlock keeps shutdown quick: cancelling does not interrupt a blocked read.
const maxBlock = time.Second

// LeaseLength is how long a job stays held without being renewed.
func (s *Store) LeaseLength() time.Duration { return s.lease }

// Take implements work.Source.
func (s *Store) Take(ctx context.Context, q work.Queue, limit int, wait time.Duration) ([]work.Lease, time.Duration, error) {
	keys, token := queueKeys(q), newToken()
	var reply *redis.Cmd
	err := s.evaluate(ctx, takeScript, func() error {
		return s.trip(ctx, false, func(p redis.Pipeliner) {
			if wait > 0 {
				p.Do(ctx, "blpop", keys[2], max(min(wait, maxBlock), 10*time.Millisecond).Seconds())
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
	leases := make([]work.Lease, len(items)-1)
	for i, job := range items[1:] {
		leases[i] = work.Lease{Queue: q, Job: job, Token: token}
	}
	next, err := strconv.ParseInt(items[0], 10, 64)
	if next < 0 {
		return leases, maxBlock, err
	}
	return leases, time.Duration(next) * time.Millisecond, err
}

// Renew implements work.Source.
func (s *Store) Renew(ctx context.Context, l work.Lease) error {
	sc := newScript("")
	sc.holds(l)
	sc.step(&sc.writes, "renew", queueKeys(l.Queue), l.Job, s.lease.Milliseconds())
	return s.run(ctx, sc)
}

// Release implements work.Source.
func (s *Store) Release(ctx context.Context, l work.Lease, r work.Rest) error {
	rest := max(r.For+time.Millisecond-1, 0).Milliseconds()
	if r.Done {
		rest = -1
	}
	sc := newScript("")
	sc.holds(l)
	sc.step(&sc.writes, "release", append(queueKeys(l.Queue), jobKey(l)), l.Job, rest, r.Seen)
	return s.run(ctx, sc)
}
