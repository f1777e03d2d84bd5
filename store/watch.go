package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// changesKept is how many recent changes of requests Redis keeps for waiters.
const changesKept = 2000

// watchers tells those who wait on this replica when a request changes. Each commit adds the IDs of the requests
// that it saves to the Redis stream at changesKey. One blocking read of that stream serves all who wait, so waiting
// needs neither polling nor Pub/Sub.
type watchers struct {
	mu        sync.Mutex
	byRequest map[string]map[chan struct{}]bool // the set of waiters' channels for each request ID
	following bool                              // the goroutine that reads the stream is running
}

// Watch signals whenever a request may have changed, until stop is called. Read the request after calling Watch, and
// again after each signal.
func (s *Store) Watch(id string) (changed <-chan struct{}, stop func()) {
	w := &s.watchers
	signal := make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byRequest == nil {
		w.byRequest = map[string]map[chan struct{}]bool{}
	}
	if w.byRequest[id] == nil {
		w.byRequest[id] = map[chan struct{}]bool{}
	}
	w.byRequest[id][signal] = true
	if !w.following {
		w.following = true
		go s.follow()
	}
	return signal, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.byRequest[id], signal)
		if len(w.byRequest[id]) == 0 {
			delete(w.byRequest, id)
		}
	}
}

// noCursor stands for a position in the stream that is not known, so that changes may have been missed.
const noCursor = ""

// follow reads the changes for as long as anyone waits. Whenever it may have missed one, it goes to the end of the
// stream and signals everyone.
func (s *Store) follow() {
	ctx := context.Background()
	w := &s.watchers
	cursor := noCursor // the ID of the last entry that was read
	for w.keepFollowing() {
		var err error
		if cursor == noCursor {
			cursor, err = s.lastChange(ctx)
			w.signalAll()
		} else {
			cursor, err = s.signalChanges(ctx, cursor)
		}
		if err != nil {
			cursor = noCursor
			time.Sleep(maxBlock) // as long as one blocking read, so that a failing Redis is not asked in a tight loop
		}
	}
}

// lastChange returns the cursor of the newest change, or "0" if there is none.
func (s *Store) lastChange(ctx context.Context) (cursor string, _ error) {
	last, err := s.client.XRevRangeN(ctx, changesKey, "+", "-", 1).Result()
	if len(last) == 0 {
		return "0", err
	}
	return last[0].ID, nil
}

// signalChanges waits a moment for changes after cursor, signals those who wait for them, and returns the next cursor.
func (s *Store) signalChanges(ctx context.Context, cursor string) (string, error) {
	read := &redis.XReadArgs{Streams: []string{changesKey, cursor}, Count: changesKept, Block: maxBlock}
	streams, err := s.client.XRead(ctx, read).Result()
	switch {
	case errors.Is(err, redis.Nil): // nothing has changed
		return cursor, nil
	case err != nil:
		return noCursor, err
	case len(streams[0].Messages) == changesKept: // so many that Redis may have dropped earlier ones
		return noCursor, nil
	}
	s.watchers.mu.Lock()
	defer s.watchers.mu.Unlock()
	for _, change := range streams[0].Messages {
		id, _ := change.Values["id"].(string)
		signalEach(s.watchers.byRequest[id])
		cursor = change.ID
	}
	return cursor, nil
}

// keepFollowing reports whether anyone still waits. If not, it notes that follow is ending, so that the next Watch
// starts it again.
func (w *watchers) keepFollowing() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.following = len(w.byRequest) > 0
	return w.following
}

func (w *watchers) signalAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, signals := range w.byRequest {
		signalEach(signals)
	}
}

// signalEach never blocks. A channel that already holds a signal needs no second one.
func signalEach(signals map[chan struct{}]bool) {
	for signal := range signals {
		select {
		case signal <- struct{}{}:
		default:
		}
	}
}
