package store

import (
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"google.golang.org/adk/v2/session"
)

const (
	// historyBudget bounds the cache, in estimated bytes of memory.
	historyBudget = 24 << 20
	// maxHistories keeps short conversations, which are cheap to decode again, from filling that budget.
	maxHistories = 256
	// eventOverhead is about what a decoded event takes beyond its JSON.
	eventOverhead = 1200
	// worthCaching is the fewest events whose decoding costs enough to be worth their memory.
	worthCaching = 8
	// Each stored event begins with a stamp, which is this many bytes of its commit's token.
	stampLength = 8
)

// history is a session's decoded events. It is never changed, only extended into a new one.
type history struct {
	events []*session.Event
	stamp  string // of the last event
	size   int    // estimated bytes of memory
}

// from is the index of the first stored event to fetch. The last cached event is fetched again, for leadsTo to
// compare.
func (h history) from() int64 { return int64(max(len(h.events)-1, 0)) }

// leadsTo reports whether the stored events still begin with h, given tail, which was read from h.from().
// They may not after a deletion, a failover or a restore.
func (h history) leadsTo(tail []string) bool {
	return len(h.events) == 0 || len(tail) > 0 && strings.HasPrefix(tail[0], h.stamp)
}

// with returns h and one more event, whose JSON has a given size.
func (h history) with(event *session.Event, stamp string, size int) history {
	return history{append(h.events, event), stamp, h.size + size + eventOverhead}
}

// extend returns h and the events in tail, which must have been read from h.from().
func (h history) extend(tail []string, seals sealer, place string) (history, error) {
	if len(h.events) > 0 {
		tail = tail[1:]
	}
	for _, stored := range tail {
		event := new(session.Event)
		split := min(stampLength, len(stored))
		size, err := seals.unpack(place, stored[split:], event)
		if err != nil {
			return h, err
		}
		h = h.with(event, strings.Clone(stored[:split]), size)
	}
	h.events = slices.Clip(h.events)
	return h, nil
}

// historyCache keeps the decoded events of recent sessions, so that a load fetches only the new ones.
type historyCache struct {
	mu      sync.Mutex
	entries *simplelru.LRU[sessionID, history]
	size    int
}

func newHistoryCache() *historyCache {
	c := &historyCache{}
	c.entries, _ = simplelru.NewLRU(maxHistories, func(_ sessionID, h history) { c.size -= h.size })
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
	h.events = slices.Clip(h.events) // whoever extends it must not write where another does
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
