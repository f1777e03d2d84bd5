package store

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

// This file answers the bot's readiness check, and supplies the figures for its metrics.

// Ready returns nil if a commit could be made and confirmed now, and otherwise the reason.
func (s *Store) Ready(ctx context.Context) error {
	if err := s.lossDetector.current().notDurable; err != nil {
		return err
	}
	var guard guardRead
	err := s.roundTrip(ctx, waitForRedisReplicas, func(p redis.Pipeliner) {
		// It takes a write to find a full Redis, which still answers reads. The value that is written means nothing.
		p.Set(ctx, barrierKey, work.NewToken(), 0)
		guard = s.readGuard(ctx, p)
	})
	if redis.HasErrorPrefix(err, "OOM") {
		return fmt.Errorf("%w; Redis is full, so raise its maxmemory, or export and trim the audit log", err)
	} else if err != nil {
		return err
	}
	return guard.checkNoSuspicion()
}

// Stats counts the pending requests and the waiting jobs. It takes one round trip, however many there are. It may take
// another for Fullness.
func (s *Store) Stats(ctx context.Context) (work.Stats, error) {
	var pending, undelivered *redis.IntCmd
	var oldestPending, nextCall, nextTimer *redis.ZSliceCmd
	nextConversations := map[time.Duration]*redis.ZSliceCmd{} // by their head start
	var clock *redis.TimeCmd
	failing := map[work.Queue]*redis.IntCmd{}
	err := s.roundTrip(ctx, noWait, func(p redis.Pipeliner) {
		first := func(key string) *redis.ZSliceCmd { return p.ZRangeWithScores(ctx, key, 0, 0) }
		pending = p.ZCard(ctx, pendingKey)
		undelivered = p.ZCard(ctx, dueKey(work.Deliveries))
		oldestPending = first(pendingKey)
		for _, headStart := range []time.Duration{0, personHeadStart, verdictHeadStart} {
			nextConversations[headStart] = firstConversation(ctx, p, headStart)
		}
		nextCall = first(dueKey(work.Calls))
		nextTimer = first(dueKey(work.Timers))
		for _, q := range work.Queues {
			failing[q] = p.HLen(ctx, failingKey(q))
		}
		clock = p.Time(ctx)
	})
	if err != nil {
		return work.Stats{}, err
	}
	// age is how long ago the time in a sorted set's first score was. It is 0 for an empty set, or a time to come.
	age := func(first *redis.ZSliceCmd, toTime func(int64) time.Time) time.Duration {
		if len(first.Val()) == 0 {
			return 0
		}
		at := toTime(int64(first.Val()[0].Score))
		return max(clock.Val().Sub(at), 0)
	}
	lag := max(age(nextCall, time.UnixMilli), age(nextTimer, time.UnixMilli))
	for headStart, next := range nextConversations {
		lag = max(lag, age(next, time.UnixMilli)-headStart)
	}
	stats := work.Stats{
		Pending:     pending.Val(),
		OldestAge:   age(oldestPending, time.UnixMicro),
		Undelivered: undelivered.Val(),
		Lag:         lag,
		Fullness:    s.fullness(ctx),
		Failing:     map[work.Queue]int64{},
	}
	for q, count := range failing {
		stats.Failing[q] = count.Val()
	}
	return stats, nil
}

// firstConversation reads the first due conversation among those whose head start is no more than the given one. An
// urgent conversation is queued as if it had come due earlier by its head start, which is far longer than any real wait.
func firstConversation(ctx context.Context, p redis.Pipeliner, headStart time.Duration) *redis.ZSliceCmd {
	earliest := time.Now().Add(-headStart - personHeadStart/2).UnixMilli()
	scores := &redis.ZRangeBy{Min: strconv.FormatInt(earliest, 10), Max: "+inf", Count: 1}
	return p.ZRangeByScoreWithScores(ctx, dueKey(work.Conversations), scores)
}
