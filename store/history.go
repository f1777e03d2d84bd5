package store

import (
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"google.golang.org/adk/v2/session"
)

// This file caches the decoded events of ADK sessions. Redis holds a session's events as a list that normally only
// grows. So a load fetches and decodes just the list's tail, which is the last cached event and all that follow it.

const (
	// historyBudget bounds the cache, in estimated bytes of memory.
	historyBudget = 24 << 20
	// maxHistories keeps short conversations, which are cheap to decode again, from filling that budget.
	maxHistories = 256
	// eventOverhead is about what a decoded event takes beyond its JSON.
	eventOverhead = 1200
	// worthCaching is the fewest events whose decoding costs enough to be worth their memory.
	worthCaching = 8
	// Each stored event begins with a stamp, which is this many bytes of its commit's random token. It tells the event
	// from another that has since taken the same position in the list.
	stampLength = 8
)

// history is a session's decoded events. It is never changed, only extended into a new one.
type history struct {
	events []*session.Event
	stamp  string // of the last event
	size   int    // estimated bytes of memory
}

// tailStart is the index of the first stored event to fetch. The last cached event is fetched again, so that matches
// can compare its stamp.
func (h history) tailStart() int64 { return int64(max(len(h.events)-1, 0)) }

// matches reports whether the stored events still begin with h. They may not after a deletion, a failover or a
// restore. tail is the stored events from h.tailStart() on.
func (h history) matches(tail []string) bool {
	if len(h.events) == 0 {
		return true
	}
	return len(tail) > 0 && strings.HasPrefix(tail[0], h.stamp)
}

// with returns h and one more event.
func (h history) with(event *session.Event, stamp string, jsonSize int) history {
	return history{events: append(h.events, event), stamp: stamp, size: h.size + jsonSize + eventOverhead}
}

// extend returns h and the new events in tail, decoded. h must match tail. key is the Redis key of the list, which
// the sealer needs to decrypt them.
func (h history) extend(tail []string, seals sealer, key string) (history, error) {
	if len(h.events) > 0 {
		tail = tail[1:] // the first is cached already
	}
	for _, stored := range tail {
		event := new(session.Event)
		split := min(stampLength, len(stored))
		size, err := seals.unpack(key, stored[split:], event)
		if err != nil {
			return h, err
		}
		stamp := strings.Clone(stored[:split]) // a copy, so that the cache does not keep all of stored in memory
		h = h.with(event, stamp, size)
	}
	h.events = slices.Clip(h.events)
	return h, nil
}

// historyCache keeps the decoded events of recent sessions, so that a load fetches only the new ones.
type historyCache struct {
	mu      sync.Mutex
	entries *simplelru.LRU[sessionID, history]
	size    int // the sum of the entries' sizes
}

func newHistoryCache() *historyCache {
	c := &historyCache{}
	onRemove := func(_ sessionID, h history) { c.size -= h.size }
	c.entries, _ = simplelru.NewLRU(maxHistories, onRemove) // it fails only for a size below 1
	return c
}

func (c *historyCache) get(name sessionID) history {
	c.mu.Lock()
	defer c.mu.Unlock()
	h, _ := c.entries.Get(name)
	return h
}

func (c *historyCache) drop(name sessionID) { c.put(name, history{}) }

// put replaces a session's entry. If h is too short or too large to cache, the session is left with none.
func (c *historyCache) put(name sessionID, h history) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h.events = slices.Clip(h.events) // so that two runs which append to it do not share spare capacity
	c.entries.Remove(name)
	if len(h.events) < worthCaching || h.size > historyBudget {
		return
	}
	c.entries.Add(name, h)
	c.size += h.size
	for c.size > historyBudget {
		c.entries.RemoveOldest()
	}
}
