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

// A job goes ahead of others by being queued as if it had come due this much earlier.
const (
	peopleFirst   = 1000 * 24 * time.Hour // for a conversation that a person waits on
	approvedFirst = 2 * peopleFirst       // for one with an approval, a rejection or a stop to act on
)

// LeaseLength is how long a job stays held without being renewed.
func (s *Store) LeaseLength() time.Duration { return s.lease }

// Take implements queue.Source. It leases up to d.Limit jobs that are due, and returns how long it is until
// the next is due. For an empty queue, that is given as one second.
func (s *Store) Take(ctx context.Context, d work.Demand) ([]work.Lease, time.Duration, error) {
	keys := queueKeys(d.Queue)
	token := work.NewToken()
	var overdue time.Duration
	if d.OnlyApproved {
		// Only a job with the larger head start can be this far overdue.
		overdue = (approvedFirst + peopleFirst) / 2
	}
	var reply *redis.Cmd
	err := s.evaluate(ctx, takeScript, func() error {
		// With false, the trip does not wait for the Redis replicas.
		return s.trip(ctx, false, func(p redis.Pipeliner) {
			if d.Wait > 0 {
				p.Do(ctx, "blpop", wakeupKey(d.Queue), max(min(d.Wait, maxBlock), 10*time.Millisecond).Seconds())
			}
			reply = takeScript.EvalSha(ctx, p, keys, token, s.lease.Milliseconds(), d.Limit, overdue.Milliseconds())
		})
	})
	if err != nil {
		return nil, 0, err
	}
	items, err := reply.StringSlice()
	if err != nil {
		return nil, 0, err
	}
	// The reply is the milliseconds until the next job, or -1 for none, and then each job with its count of failures.
	var leases []work.Lease
	for pair := range slices.Chunk(items[1:], 2) {
		failures, _ := strconv.Atoi(pair[1])
		leases = append(leases, work.Lease{Queue: d.Queue, Job: pair[0], Token: token, Failures: failures, Reserved: d.OnlyApproved})
	}
	next, err := strconv.ParseInt(items[0], 10, 64)
	if next < 0 {
		return leases, maxBlock, err
	}
	return leases, time.Duration(next) * time.Millisecond, err
}

// Renew implements queue.Source. It returns work.ErrStale if the job is no longer held under l.
func (s *Store) Renew(ctx context.Context, l work.Lease) error {
	sc := s.newScript(work.LabelLease, "") // it needs no token, since a resend is harmless
	sc.holds(l)
	sc.onQueue("renew", l.Queue, l.Job, s.lease.Milliseconds())
	return s.run(ctx, sc)
}

// Release implements queue.Source. It returns work.ErrStale if the job is no longer held under l.
func (s *Store) Release(ctx context.Context, l work.Lease, next work.Reschedule) error {
	sc := s.newScript(work.LabelLease, "")
	sc.holds(l)
	sc.release(l, next)
	return s.run(ctx, sc)
}
