package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

// Ready reports whether a commit could be made and confirmed now.
func (s *Store) Ready(ctx context.Context) error {
	return s.trip(ctx, true, func(p redis.Pipeliner) { p.Get(ctx, formatKey) })
}

// CheckDurable refuses a Redis that could lose an acknowledged verdict, or will not say.
func (s *Store) CheckDurable(ctx context.Context) error {
	node, err := s.primary(ctx)
	if err != nil {
		return err
	}
	text, infoErr := node.Info(ctx).Result()
	config, configErr := node.ConfigGet(ctx, "appendfsync").Result()
	info := map[string]string{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[key] = value
	}
	var faults []string
	if infoErr != nil || configErr != nil || info["aof_enabled"] == "" {
		faults = append(faults, "it will not say how durable it is (allow this user INFO and CONFIG GET)")
	}
	if info["aof_enabled"] == "0" {
		faults = append(faults, "it keeps no append-only file (set appendonly yes)")
	}
	if sync := config["appendfsync"]; configErr == nil && sync != "always" {
		faults = append(faults, fmt.Sprintf("appendfsync is %q (set appendfsync always)", sync))
	}
	if policy := info["maxmemory_policy"]; info["maxmemory"] != "0" && policy != "" && policy != "noeviction" {
		faults = append(faults, "it evicts keys (set maxmemory-policy noeviction)")
	}
	if connected, _ := strconv.Atoi(info["connected_slaves"]); connected > s.replicas {
		faults = append(faults, fmt.Sprintf("it has %d replicas and commits wait for %d (set MASTBOT_REDIS_REPLICAS=%[1]d)", connected, s.replicas))
	}
	if len(faults) == 0 {
		return nil
	}
	return errors.New("this Redis could lose a verdict: " + strings.Join(faults, "; ") + ". To accept that risk, set MASTBOT_REDIS_VOLATILE=true")
}

// Stats counts what waits. Its cost does not depend on how much does.
func (s *Store) Stats(ctx context.Context) (work.Stats, error) {
	var pending, undelivered *redis.IntCmd
	var oldest, turn, timer *redis.ZSliceCmd
	var clock *redis.TimeCmd
	failing := map[work.Queue]*redis.IntCmd{}
	err := s.trip(ctx, false, func(p redis.Pipeliner) {
		first := func(key string) *redis.ZSliceCmd { return p.ZRangeWithScores(ctx, key, 0, 0) }
		pending, undelivered = p.ZCard(ctx, pendingKey), p.ZCard(ctx, dueKey(work.Lanes))
		oldest, turn, timer = first(pendingKey), first(dueKey(work.Conversations)), first(dueKey(work.Timers))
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
		Lag: max(age(turn, time.UnixMilli), age(timer, time.UnixMilli)),
	}
	for q, count := range failing {
		stats.Failing[q] = count.Val()
	}
	return stats, nil
}
