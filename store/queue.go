package store

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

// This file lets a pool of workers take jobs from a queue, keep them and give them back. To lease a job is to move its
// due time one lease ahead, so that another worker gets it if this one dies.

// maxBlock is the longest that a blocking read of Redis waits. It keeps shutdown quick, since cancelling a context
// does not interrupt such a read.
const maxBlock = time.Second

// A job goes ahead of others by being queued as if it had come due this much earlier.
const (
	personHeadStart  = 1000 * 24 * time.Hour // for a conversation that a person waits on
	verdictHeadStart = 2 * personHeadStart   // for one with an approval, a rejection or a stop to act on
)

// LeaseLength is how long a job stays held without being renewed.
func (s *Store) LeaseLength() time.Duration { return s.lease }

// Take implements queue.Source. It leases up to d.Limit jobs that are due, and returns how long it is until
// the next is due. For an empty queue, that is given as one second. With d.OnlyDecided it takes only the jobs that have
// verdictHeadStart, and marks their leases OnlyApprovedCalls: they are for the workers that are kept free for approved calls.
func (s *Store) Take(ctx context.Context, d work.Demand) ([]work.Lease, time.Duration, error) {
	keys := queueKeys(d.Queue)
	token := work.NewToken()     // tells these leases from any other on the same jobs
	var minOverdue time.Duration // only jobs that are overdue by this much are taken
	if d.OnlyDecided {
		// Only a job with the larger head start can be this far overdue.
		minOverdue = (verdictHeadStart + personHeadStart) / 2
	}
	var reply *redis.Cmd
	err := s.withLuaLoaded(ctx, takeScript, func() error {
		// noWait means that no Redis replica or disk has to confirm the leases. It has nothing to do with d.Wait.
		return s.roundTrip(ctx, noWait, func(p redis.Pipeliner) {
			if d.Wait > 0 {
				// Block until a commit signals that a job is due. The floor keeps the timeout from 0, which means for ever.
				timeout := max(min(d.Wait, maxBlock), 10*time.Millisecond)
				p.Do(ctx, "blpop", wakeupKey(d.Queue), timeout.Seconds())
			}
			reply = takeScript.EvalSha(ctx, p, keys, token, s.lease.Milliseconds(), d.Limit, minOverdue.Milliseconds())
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
		leases = append(leases, work.Lease{Queue: d.Queue, Job: pair[0], Token: token, Failures: failures, OnlyApprovedCalls: d.OnlyDecided})
	}
	next, err := strconv.ParseInt(items[0], 10, 64)
	if next < 0 {
		return leases, maxBlock, err
	}
	return leases, time.Duration(next) * time.Millisecond, err
}

// Renew implements queue.Source. It holds the job for one more lease from now. It returns work.ErrStale if the job is
// no longer held under l.
func (s *Store) Renew(ctx context.Context, l work.Lease) error {
	sc := s.newScript(work.LabelLease, noToken) // a resend is harmless
	sc.expectLease(l)
	sc.onQueue("renew", l.Queue, l.Job, s.lease.Milliseconds())
	return s.runScript(ctx, sc)
}

// Release implements queue.Source. It gives the job back, to be due again as next says. It returns work.ErrStale if
// the job is no longer held under l.
func (s *Store) Release(ctx context.Context, l work.Lease, next work.Reschedule) error {
	sc := s.newScript(work.LabelLease, noToken)
	sc.expectLease(l)
	sc.release(l, next)
	return s.runScript(ctx, sc)
}
