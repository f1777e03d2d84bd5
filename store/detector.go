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

// errPaused is the error for a commit or a read during a suspected loss.
var errPaused = fmt.Errorf("%w: it has restarted or lost data, and the replicas are looking into that", work.ErrUnconfirmed)

// lossDetector remembers what this replica has seen in Redis. If any of that goes missing, Redis has lost
// commits.
type lossDetector struct {
	id          string        // this replica's ID
	alerts      chan struct{} // asks Guard.Run for a beat at once
	reconnected atomic.Bool   // a connection was opened, so the server's durability must be checked again

	mu   sync.Mutex
	seen lastSeen
}

// lastSeen is a copy of what a lossDetector knows. A rewind is a loss of commits that is certain, as after a
// restore from a backup.
type lastSeen struct {
	joined bool   // Guard.Join was called, so commits wait during a suspected loss
	entry  string // the ID of the last confirmed entry in this replica's commit log
	audit  int64  // the highest audit number
	// These are as stored, so that they can be put back after a rewind.
	freeze, narrowFreezes, frozenScopes string
	// epoch is when Redis last lost commits or may have, and rewind is when it last certainly did.
	// Both are Unix times in milliseconds, and 0 for never.
	epoch, rewind int64
	latestEpoch   int64 // the highest epoch ever seen, even if Redis has since lost it
	lost          bool  // a rewind is known of, and has yet to be recovered from
	unfit         error // if set, the server is not durable, and commits with a barrier fail with this
}

func newLossDetector() *lossDetector {
	return &lossDetector{id: work.NewToken(), alerts: make(chan struct{}, 1)}
}

func (d *lossDetector) view() lastSeen {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.seen
}

func (d *lossDetector) update(change func(*lastSeen)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.seen)
}

// alert asks for a beat at once. It never blocks.
func (d *lossDetector) alert() {
	select {
	case d.alerts <- struct{}{}:
	default:
	}
}

// saw records the commit log entry and audit number in a reply. then is the view from before the command was
// sent. If a rewind has been noted since, the entry is ignored, as the rewind may have removed it.
func (d *lossDetector) saw(then lastSeen, entry string, audit int64) {
	d.update(func(now *lastSeen) {
		if now.rewind == then.rewind && laterEntry(entry, now.entry) {
			now.entry = entry
		}
		now.audit = max(now.audit, audit)
	})
}

// laterEntry reports whether the stream ID a comes after b. Text that is not an ID counts as 0-0.
func laterEntry(a, b string) bool {
	parts := func(id string) []int64 {
		at, number, _ := strings.Cut(id, "-")
		return []int64{whole(at), whole(number)}
	}
	return slices.Compare(parts(a), parts(b)) > 0
}

// whole parses an integer, and returns 0 for text that is not one.
func whole(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// onConnect declares a suspected loss if a connection leads to a Redis process other than the trusted one. It
// runs before the connection is used, so no commit gets in first.
func (s *Store) onConnect(ctx context.Context, conn *redis.Conn) error {
	if !s.detector.view().joined {
		return nil
	}
	text, err := conn.Info(ctx, "server").Result()
	_, infoRefused := errors.AsType[redis.Error](err)
	if err != nil && !infoRefused {
		return err
	}
	info := parseInfo(text)
	if info["redis_mode"] == "sentinel" || info["server_mode"] == "sentinel" {
		return nil
	}
	s.detector.reconnected.Store(true)
	// In the guard's hash, "run" is the run ID of the trusted process, and "upset" is the token of a suspected loss.
	trusted, err := conn.HGet(ctx, guardKey, "run").Result()
	switch {
	case errors.Is(err, redis.Nil), redis.HasErrorPrefix(err, "MOVED"): // nothing of ours is here
		return nil
	case infoRefused && (redis.HasErrorPrefix(err, "unknown command") || redis.HasErrorPrefix(err, "NOPERM")): // a Sentinel whose user may not ask what it is
		return nil
	case err != nil, trusted == info["run_id"]:
		return err
	}
	defer s.detector.alert()
	return conn.HSetNX(ctx, guardKey, "upset", work.NewToken()).Err()
}

// guardRead is the read of the guard within a round trip.
type guardRead struct {
	fields *redis.SliceCmd // the token of any suspected loss, and then the epoch
	joined bool            // a store that has not joined ignores a suspected loss
}

func (s *Store) readGuard(ctx context.Context, p redis.Pipeliner) guardRead {
	return guardRead{p.HMGet(ctx, guardKey, "upset", "era"), s.detector.view().joined}
}

// suspicion returns errPaused during a suspected loss, and otherwise nil.
func (g guardRead) suspicion() error {
	if g.joined && g.fields.Val()[0] != nil {
		return errPaused
	}
	return nil
}

func (g guardRead) epoch() int64 {
	epoch, _ := g.fields.Val()[1].(string)
	return whole(epoch)
}

// Epoch is when Redis last lost commits, or may have, in milliseconds on its own clock. It is 0 if it never has.
func (s *Store) Epoch(ctx context.Context) (int64, error) {
	var guard guardRead
	// With false, the trip does not wait for the Redis replicas.
	if err := s.trip(ctx, false, func(p redis.Pipeliner) { guard = s.readGuard(ctx, p) }); err != nil {
		return 0, err
	}
	return guard.epoch(), nil
}

// LastRewind returns a number that changes each time that Redis is found to have lost commits. It is 0 if that
// has never happened, and -1 during the recovery. While a loss is only suspected, it waits up to five seconds,
// and then returns an error that wraps work.ErrUnconfirmed.
func (s *Store) LastRewind(ctx context.Context) (int64, error) {
	rewind, err := s.lastRewind(ctx)
	for tries := 0; errors.Is(err, errPaused) && tries < 50 && queue.Sleep(ctx, pausedEvery); tries++ {
		rewind, err = s.lastRewind(ctx)
	}
	return rewind, err
}

func (s *Store) lastRewind(ctx context.Context) (int64, error) {
	var stored *redis.MapStringStringCmd
	if err := s.trip(ctx, false, func(p redis.Pipeliner) { stored = p.HGetAll(ctx, guardKey) }); err != nil {
		return 0, err
	}
	// A replica that has just started has seen nothing, and a Redis that was just restored has forgotten.
	guard := stored.Val()
	seen := s.detector.view()
	if seen.lost || guard["lost"] != "" {
		return -1, nil
	}
	if seen.joined && guard["upset"] != "" { // the suspected loss may yet turn out to be a rewind
		return 0, errPaused
	}
	return max(seen.rewind, whole(guard["rewind"])), nil
}
