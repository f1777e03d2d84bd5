package store

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

// Ready returns nil if a commit could be made and confirmed now, and otherwise the reason.
func (s *Store) Ready(ctx context.Context) error {
	if unfit := s.detector.view().unfit; unfit != nil {
		return unfit
	}
	var guard guardRead
	// With true, the trip waits until the Redis replicas hold the write.
	err := s.trip(ctx, true, func(p redis.Pipeliner) {
		p.Set(ctx, barrierKey, work.NewToken(), 0) // a full Redis still answers reads
		guard = s.readGuard(ctx, p)
	})
	if redis.HasErrorPrefix(err, "OOM") {
		return fmt.Errorf("%w; Redis is full, so raise its maxmemory, or export and trim the audit log", err)
	} else if err != nil {
		return err
	}
	return guard.suspicion()
}

// Stats counts the pending requests and the waiting jobs. It takes one round trip, however many there are.
func (s *Store) Stats(ctx context.Context) (work.Stats, error) {
	var pending, undelivered *redis.IntCmd
	var oldest, turn, call, timer *redis.ZSliceCmd
	var clock *redis.TimeCmd
	failing := map[work.Queue]*redis.IntCmd{}
	err := s.trip(ctx, false, func(p redis.Pipeliner) {
		first := func(key string) *redis.ZSliceCmd { return p.ZRangeWithScores(ctx, key, 0, 0) }
		pending = p.ZCard(ctx, pendingKey)
		undelivered = p.ZCard(ctx, dueKey(work.Deliveries))
		oldest = first(pendingKey)
		turn = first(dueKey(work.Conversations))
		call = first(dueKey(work.Calls))
		timer = first(dueKey(work.Timers))
		for _, q := range work.Queues {
			failing[q] = p.HLen(ctx, failingKey(q))
		}
		clock = p.Time(ctx)
	})
	if err != nil {
		return work.Stats{}, err
	}
	age := func(first *redis.ZSliceCmd, at func(int64) time.Time) time.Duration {
		if len(first.Val()) == 0 {
			return 0
		}
		return max(clock.Val().Sub(at(int64(first.Val()[0].Score))), 0)
	}
	stats := work.Stats{
		Failing: map[work.Queue]int64{},
		Pending: pending.Val(), Undelivered: undelivered.Val(), OldestAge: age(oldest, time.UnixMicro),
		// A conversation may be queued early by a multiple of peopleFirst, to go ahead. The remainder is its true wait.
		Lag:      max(age(turn, time.UnixMilli)%peopleFirst, age(call, time.UnixMilli), age(timer, time.UnixMilli)),
		Fullness: s.fullnessWith(ctx, 0),
	}
	for q, count := range failing {
		stats.Failing[q] = count.Val()
	}
	return stats, nil
}
