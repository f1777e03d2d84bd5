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

// watchers hands the changes of requests to those who wait on this replica. One blocked
// read of a stream serves them all, so waiting needs neither polling nor Pub/Sub.
type watchers struct {
	mu        sync.Mutex
	byRequest map[string]map[chan struct{}]bool
	following bool // the goroutine that reads the stream is running
}

// Watch signals whenever a request may have changed, until stop is called.
// Read the request after calling Watch, and again after each signal.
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

// follow reads the changes for as long as anyone waits. Whenever it may have missed one, it signals everyone.
func (s *Store) follow() {
	ctx := context.Background()
	w := &s.watchers
	for cursor := ""; w.goOn(); {
		var err error
		if cursor == "" {
			cursor, err = s.lastChange(ctx)
			w.signalAll()
		} else {
			cursor, err = s.readChanges(ctx, cursor)
		}
		if err != nil {
			cursor = ""
			time.Sleep(maxBlock)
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

// readChanges waits a moment for changes after cursor, and returns the next cursor, or "" if some may be gone already.
func (s *Store) readChanges(ctx context.Context, cursor string) (string, error) {
	streams, err := s.client.XRead(ctx, &redis.XReadArgs{Streams: []string{changesKey, cursor}, Count: changesKept, Block: maxBlock}).Result()
	if errors.Is(err, redis.Nil) {
		return cursor, nil
	} else if err != nil || len(streams[0].Messages) == changesKept {
		return "", err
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

// goOn reports whether anyone still waits. If not, the next Watch starts a new follower.
func (w *watchers) goOn() bool {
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

func signalEach(signals map[chan struct{}]bool) {
	for signal := range signals {
		select {
		case signal <- struct{}{}:
		default:
		}
	}
}
