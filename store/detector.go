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

// lossDetector is what this replica has seen of Redis, by which it would notice a loss.
type lossDetector struct {
	id          string
	alerts      chan struct{} // ask for a beat now
	reconnected atomic.Bool

	mu   sync.Mutex
	seen lastSeen
}

type lastSeen struct {
	joined bool   // the store serves a bot, and not a command or a plain session service
	entry  string // the last confirmed one of the replica's trail
	audit  int64  // the highest audit number
	freeze string // as stored
	// epoch and rewind are when Redis was last suspected loss, and last rewound, in milliseconds.
	epoch, rewind int64
	latestEpoch   int64 // which a rewind does not take back
	lost          bool  // a rewind is known of, and has yet to be recovered from
	unfit         error // why no commit with an effect may be made
}

func newLossDetector() *lossDetector {
	return &lossDetector{id: work.NewToken(), alerts: make(chan struct{}, 1)}
}

func (w *lossDetector) view() lastSeen {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen
}

func (w *lossDetector) update(change func(*lastSeen)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.seen)
}

func (w *lossDetector) alert() {
	select {
	case w.alerts <- struct{}{}:
	default:
	}
}

// saw notes the reply to something that was sent when the lossDetector had seen then.
func (w *lossDetector) saw(then lastSeen, entry string, audit int64) {
	w.update(func(now *lastSeen) {
		if now.rewind == then.rewind && laterEntry(entry, now.entry) {
			now.entry = entry
		}
		now.audit = max(now.audit, audit)
	})
}

// laterEntry compares two IDs of a stream. What is no ID comes before them all.
func laterEntry(a, b string) bool {
	parts := func(id string) []int64 {
		at, number, _ := strings.Cut(id, "-")
		return []int64{whole(at), whole(number)}
	}
	return slices.Compare(parts(a), parts(b)) > 0
}

func whole(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// onConnect holds the guard if a connection leads to a Redis process that is not the trusted one.
// It runs before the connection is used, so no commit gets in first.
func (s *Store) onConnect(ctx context.Context, conn *redis.Conn) error {
	if !s.detector.view().joined {
		return nil
	}
	text, err := conn.Info(ctx, "server").Result()
	if _, refused := errors.AsType[redis.Error](err); err != nil && !refused {
		return err
	}
	info := parseInfo(text)
	if info["redis_mode"] == "sentinel" || info["server_mode"] == "sentinel" {
		return nil
	}
	s.detector.reconnected.Store(true)
	trusted, err := conn.HGet(ctx, guardKey, "run").Result()
	switch {
	case errors.Is(err, redis.Nil), redis.HasErrorPrefix(err, "MOVED"): // nothing of ours is here
		return nil
	case err != nil, trusted == info["run_id"]:
		return err
	}
	defer s.detector.alert()
	return conn.HSetNX(ctx, guardKey, "upset", work.NewToken()).Err()
}

// guardRead is the read of the guard within a round trip.
type guardRead struct {
	fields  *redis.SliceCmd
	heeding bool
}

func (s *Store) readGuard(ctx context.Context, p redis.Pipeliner) guardRead {
	return guardRead{p.HMGet(ctx, guardKey, "upset", "era"), s.detector.view().joined}
}

func (g guardRead) suspicion() error {
	if g.heeding && g.fields.Val()[0] != nil {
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
	if err := s.trip(ctx, false, func(p redis.Pipeliner) { guard = s.readGuard(ctx, p) }); err != nil {
		return 0, err
	}
	return guard.epoch(), nil
}

// LastRewind tells one rewind of Redis from another. It is 0 if there has been none, and -1 during the recovery from one.
// While Redis is being looked into, it waits a few seconds for that to end.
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
	guard, seen := stored.Val(), s.detector.view()
	if seen.lost || guard["lost"] != "" {
		return -1, nil
	}
	if seen.joined && guard["upset"] != "" { // it may yet turn out to be one
		return 0, errPaused
	}
	return max(seen.rewind, whole(guard["rewind"])), nil
}
