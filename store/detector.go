package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/queue"
)

// This file holds what one replica knows about lost commits, and the reads that depend on it. A loss is suspected when
// Redis is a new process, or lacks a write that it had confirmed. Commits are then refused until the Guard has
// recovered. What the replicas know in common is in the Redis hash at guardKey.

// errLossSuspected is the error for a commit or a read during a suspected loss.
var errLossSuspected = fmt.Errorf("%w: it has restarted or lost data, and the replicas are looking into that", work.ErrUnconfirmed)

// lossDetector remembers what this replica has seen in Redis. If any of that goes missing, Redis has lost commits.
type lossDetector struct {
	id          string        // this replica's ID
	wakeups     chan struct{} // asks Guard.Run for a beat at once
	reconnected atomic.Bool   // a connection was opened, so the server's durability must be checked again

	mu   sync.Mutex
	seen lastSeen
}

// lastSeen is a copy of what a lossDetector knows.
type lastSeen struct {
	guardJoined bool // Guard.Join was called, so commits wait during a suspected loss
	// lastLogEntry is the ID of the last confirmed entry in this replica's commit log. That Redis stream gets an entry
	// at each commit that must be durable, and at each beat with no loss suspected.
	lastLogEntry string
	audit        int64 // the highest number of an audit record
	freezes      storedFreezes
	// epoch is when Redis last lost commits or may have, and rewind is when it last certainly did.
	// Both are Unix times in milliseconds, and 0 for never.
	epoch, rewind int64
	latestEpoch   int64 // the highest epoch ever seen, even if Redis has since lost it
	lost          bool  // a rewind is known of, and has yet to be recovered from
	notDurable    error // if set, the server could lose commits, and those that must be durable fail with this
}

// storedFreezes is the freezes exactly as Redis holds them, so that they can be put back after a rewind.
type storedFreezes struct {
	general string // the freeze of everything, or ""
	narrow  string // the freezes of single servers, rules and callers, or ""
	scopes  string // the index that lists what the narrow freezes cover
}

func newLossDetector() *lossDetector {
	return &lossDetector{id: work.NewToken(), wakeups: make(chan struct{}, 1)}
}

func (d *lossDetector) current() lastSeen {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.seen
}

func (d *lossDetector) update(change func(*lastSeen)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.seen)
}

// wakeGuard asks the Guard for a beat at once. It never blocks.
func (d *lossDetector) wakeGuard() {
	select {
	case d.wakeups <- struct{}{}:
	default:
	}
}

// noteConfirmed records the commit log entry and the audit number that Redis replied with. before is what had been
// seen when the command was sent. If a rewind has been noted since, the entry is ignored, as it may be gone again.
func (d *lossDetector) noteConfirmed(before lastSeen, entry string, audit int64) {
	d.update(func(seen *lastSeen) {
		if seen.rewind == before.rewind && laterEntry(entry, seen.lastLogEntry) {
			seen.lastLogEntry = entry
		}
		seen.audit = max(seen.audit, audit)
	})
}

// laterEntry reports whether the stream ID a, such as "1700000000000-3", comes after b. Text that is not an ID
// counts as 0-0.
func laterEntry(a, b string) bool {
	parts := func(id string) []int64 {
		at, number, _ := strings.Cut(id, "-")
		return []int64{intOrZero(at), intOrZero(number)}
	}
	return slices.Compare(parts(a), parts(b)) > 0
}

// intOrZero parses an integer, and returns 0 for text that is not one.
func intOrZero(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// onConnect declares a suspected loss if a connection leads to a Redis process other than the trusted one. It
// runs before the connection is used, so no commit gets in first. The trusted process is the first that a Guard saw, or
// the one on which a Guard last recovered. It is known by its run_id, which Redis makes anew at each start.
func (s *Store) onConnect(ctx context.Context, conn *redis.Conn) error {
	if !s.lossDetector.current().guardJoined {
		return nil
	}
	text, err := conn.Info(ctx, "server").Result()
	_, infoRefused := errors.AsType[redis.Error](err)
	if err != nil && !infoRefused {
		return err
	}
	info := parseInfo(text)
	// The driver also connects to Sentinels, which hold no data.
	if info["redis_mode"] == "sentinel" || info["server_mode"] == "sentinel" {
		return nil
	}
	s.lossDetector.reconnected.Store(true)
	trustedRunID, err := conn.HGet(ctx, guardKey, trustedRunField).Result()
	switch {
	case errors.Is(err, redis.Nil), redis.HasErrorPrefix(err, "MOVED"):
		return nil // no process is trusted yet, or this node of a Cluster does not hold our keys
	case infoRefused && (redis.HasErrorPrefix(err, "unknown command") || redis.HasErrorPrefix(err, "NOPERM")):
		return nil // a server that refuses both INFO and HGET is taken for a Sentinel
	case err != nil:
		return err
	case trustedRunID == info["run_id"]:
		return nil
	}
	defer s.lossDetector.wakeGuard()
	// Setting this field declares the suspected loss. If one is declared already, it keeps its token.
	return conn.HSetNX(ctx, guardKey, suspicionField, work.NewToken()).Err()
}

// guardRead is a read of whether a loss is suspected, and of the epoch, that goes along with other commands.
type guardRead struct {
	fields *redis.SliceCmd // the token of any suspected loss, and then the epoch
	joined bool            // a store that has not joined ignores a suspected loss
}

// readGuard adds the read to p. The result can be used only after p has been sent without an error.
func (s *Store) readGuard(ctx context.Context, p redis.Pipeliner) guardRead {
	return guardRead{p.HMGet(ctx, guardKey, suspicionField, epochField), s.lossDetector.current().guardJoined}
}

func (g guardRead) checkNoSuspicion() error {
	if g.joined && g.fields.Val()[0] != nil {
		return errLossSuspected
	}
	return nil
}

func (g guardRead) epoch() int64 {
	epoch, _ := g.fields.Val()[1].(string)
	return intOrZero(epoch)
}

// Epoch is when Redis last lost commits, or may have, in milliseconds on its own clock. It is 0 if it never has.
func (s *Store) Epoch(ctx context.Context) (int64, error) {
	var guard guardRead
	if err := s.roundTrip(ctx, noWait, func(p redis.Pipeliner) { guard = s.readGuard(ctx, p) }); err != nil {
		return 0, err
	}
	return guard.epoch(), nil
}

// LastRewind returns a number that changes each time that Redis is found to have lost commits. It is 0 if that
// has never happened, and -1 during the recovery. While a loss is only suspected, it waits up to five seconds,
// and then returns an error that wraps work.ErrUnconfirmed.
func (s *Store) LastRewind(ctx context.Context) (int64, error) {
	const maxRetries = 50
	rewind, err := s.readLastRewind(ctx)
	for range maxRetries {
		if !errors.Is(err, errLossSuspected) || !queue.Sleep(ctx, suspicionPoll) {
			break
		}
		rewind, err = s.readLastRewind(ctx)
	}
	return rewind, err
}

// readLastRewind is one try at LastRewind.
func (s *Store) readLastRewind(ctx context.Context) (int64, error) {
	var stored *redis.MapStringStringCmd
	if err := s.roundTrip(ctx, noWait, func(p redis.Pipeliner) { stored = p.HGetAll(ctx, guardKey) }); err != nil {
		return 0, err
	}
	// Both Redis and this replica are asked, since either may not know. A replica that has just started has seen
	// nothing, and a Redis that was just restored has forgotten.
	guard := stored.Val()
	seen := s.lossDetector.current()
	if seen.lost || guard[lostField] != "" { // the loss is certain, and the recovery is not over
		return -1, nil
	}
	if seen.guardJoined && guard[suspicionField] != "" { // the suspected loss may yet turn out to be a rewind
		return 0, errLossSuspected
	}
	return max(seen.rewind, intOrZero(guard[rewindField])), nil
}
