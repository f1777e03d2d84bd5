package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

// This file works out from a Redis server's settings whether it could lose a commit that it has acknowledged. The
// Guard asks at the start, and again from time to time. Throughout, redisReplicas is Options.Replicas.

// durability is what a Redis server says of itself.
type durability struct {
	info map[string]string // from INFO
	// fsync is appendfsync, or "" where CONFIG is hidden.
	fsync string
	// waitsForDisk is set if the server accepts WAITAOF, which waits until its append-only file is synced to disk.
	// A server that keeps no such file refuses the command.
	waitsForDisk bool
	// skipsSyncs is set if the server stops syncing while it rewrites that file, or takes a snapshot.
	skipsSyncs bool
}

// parseInfo reads the "name:value" lines of a reply to INFO.
func parseInfo(text string) map[string]string {
	info := map[string]string{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[key] = value
	}
	return info
}

// inspect asks the server about itself. It also sets s.awaitsDisk, which makes the commits that must survive a crash
// wait with WAITAOF. It fails only if the server cannot be reached or refuses PING. If another command is refused, that
// part of the result is left zero.
func (s *Store) inspect(ctx context.Context) (durability, error) {
	node, err := s.primary(ctx)
	if err != nil {
		return durability{}, err
	}
	pipe := node.Pipeline()
	ping := pipe.Ping(ctx)
	info := pipe.Info(ctx)
	fsync := pipe.ConfigGet(ctx, "appendfsync")
	onRewrite := pipe.ConfigGet(ctx, "no-appendfsync-on-rewrite")
	// This only tests that the command works. It waits for 1 local disk and 0 Redis replicas, for at most 1 ms.
	waitAOF := pipe.Do(ctx, "waitaof", 1, 0, 1)
	_, _ = pipe.Exec(ctx) // each command holds its own error
	if ping.Err() != nil {
		return durability{}, fmt.Errorf("redis: %w", ping.Err())
	}
	d := durability{
		info:         parseInfo(info.Val()),
		fsync:        fsync.Val()["appendfsync"],
		waitsForDisk: waitAOF.Err() == nil,
		skipsSyncs:   onRewrite.Val()["no-appendfsync-on-rewrite"] == "yes",
	}
	s.awaitsDisk.Store(d.needsWaitAOF(s.redisReplicas))
	return d, nil
}

// reliesOnReplicas reports whether the server hides its appendfsync setting, and Redis replicas are relied on instead.
func (d durability) reliesOnReplicas(redisReplicas int) bool {
	return d.fsync == "" && redisReplicas > 0
}

// needsWaitAOF reports whether a commit must wait with WAITAOF to be durable. Under appendfsync always it need not,
// since Redis syncs before it replies.
func (d durability) needsWaitAOF(redisReplicas int) bool {
	return d.waitsForDisk && (d.fsync == "everysec" || d.fsync == "") && !d.reliesOnReplicas(redisReplicas)
}

// faults lists the ways in which the server, as it is set up, could lose an acknowledged commit.
func (d durability) faults(redisReplicas int) (faults []string) {
	switch {
	case d.info["aof_enabled"] == "" && d.info["maxmemory_policy"] == "":
		faults = append(faults, "it will not say how durable it is (allow this user INFO)")
	case d.reliesOnReplicas(redisReplicas), d.needsWaitAOF(redisReplicas):
		// Either makes a commit durable without appendfsync always.
	case d.fsync == "":
		faults = append(faults, "it hides CONFIG and cannot confirm a write to disk (give it a replica and set MASTBOT_REDIS_REPLICAS, or allow CONFIG GET)")
	default:
		if d.info["aof_enabled"] != "1" {
			faults = append(faults, "it keeps no append-only file (set appendonly yes)")
		}
		if d.fsync != "always" {
			faults = append(faults, fmt.Sprintf("appendfsync is %q (set appendfsync always)", d.fsync))
		}
	}
	if d.skipsSyncs {
		faults = append(faults, "it does not sync while it rewrites its files (set no-appendfsync-on-rewrite no)")
	}
	hasMemoryLimit := d.info["maxmemory"] != "0"
	eviction := d.info["maxmemory_policy"]
	if hasMemoryLimit && eviction != "" && eviction != "noeviction" {
		faults = append(faults, "it evicts keys (set maxmemory-policy noeviction)")
	}
	return faults
}

// extraReplicaFaults returns one fault if the server has more Redis replicas than commits wait for, and otherwise
// none. A failover could promote a Redis replica that lacks a commit.
func (d durability) extraReplicaFaults(redisReplicas int) []string {
	connected, _ := strconv.Atoi(d.info["connected_slaves"])
	if connected <= redisReplicas {
		return nil
	}
	return []string{fmt.Sprintf("it has %d replicas and commits wait for %d (set MASTBOT_REDIS_REPLICAS=%[1]d)", connected, redisReplicas)}
}

// durabilityError joins faults into one error. It returns nil if there are none.
func durabilityError(faults []string) error {
	if len(faults) == 0 {
		return nil
	}
	return errors.New("this Redis could lose a verdict: " + strings.Join(faults, "; ") + ". To accept that risk, set MASTBOT_REDIS_VOLATILE=true")
}

// CheckDurable refuses a Redis that could lose an acknowledged verdict, or will not say.
func (s *Store) CheckDurable(ctx context.Context) error {
	d, err := s.inspect(ctx)
	if err != nil {
		return err
	}
	faults := append(d.faults(s.redisReplicas), d.extraReplicaFaults(s.redisReplicas)...)
	if d.fsync == "" && d.needsWaitAOF(s.redisReplicas) {
		// The server hides appendfsync, so only a trial write shows whether it ever syncs. barrierKey holds no data.
		err := s.roundTrip(ctx, waitForDisk, func(p redis.Pipeliner) { p.Set(ctx, barrierKey, work.NewToken(), 0) })
		if errors.Is(err, work.ErrUnconfirmed) {
			faults = append(faults, "it did not sync a write to disk in two seconds (set appendfsync everysec or always)")
		}
	}
	return durabilityError(faults)
}
