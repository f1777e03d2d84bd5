package store

import (
	"context"
	"sync"
	"time"
)

// This file estimates how full Redis is. Store.Commit refuses new work, such as a new request or conversation, when
// Redis is nearly full, so that there is still room for verdicts, results and a freeze.

// nearlyFull is the share of Redis's memory from which new work is refused.
const nearlyFull = 0.9

// memoryUse is what Redis last said of its memory, and how many bytes of new work this replica has sent since.
type memoryUse struct {
	mu          sync.Mutex
	askedAt     time.Time
	used, limit int64 // in bytes, as Redis gave them; limit is 0 if there is none
	added       int64 // bytes since askedAt
}

// fullness returns the share of its maxmemory that Redis uses. It is 0 if Redis has no limit, or does not say.
func (s *Store) fullness(ctx context.Context) float64 { return s.fullnessAfterAdding(ctx, 0) }

// fullnessAfterAdding counts some more bytes as used, and returns the fullness then. The bytes stay counted until
// Redis is next asked. That happens once a second, and whenever a hundredth of the limit has been added.
func (s *Store) fullnessAfterAdding(ctx context.Context, bytes int64) float64 {
	m := &s.memory
	m.mu.Lock()
	addedMuch := m.limit > 0 && m.added > m.limit/100
	mustAsk := time.Since(m.askedAt) > time.Second || addedMuch
	if mustAsk {
		m.askedAt = time.Now()
		m.added = 0
	}
	m.mu.Unlock() // other commits must not wait while this one asks Redis

	var info map[string]string
	if mustAsk {
		if node, err := s.primary(ctx); err == nil { // if Redis cannot be reached, the old figures stand
			info = parseInfo(node.Info(ctx, "memory").Val())
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if info["used_memory"] != "" {
		// Redis leaves some of its buffers out when it compares its use with maxmemory.
		m.used = intOrZero(info["used_memory"]) - intOrZero(info["mem_not_counted_for_evict"])
		m.limit = intOrZero(info["maxmemory"])
	}
	if m.limit == 0 {
		return 0
	}
	m.added += bytes
	return float64(m.used+m.added) / float64(m.limit)
}

// size is about how many bytes the script writes.
func (sc *script) size() (bytes int64) {
	for _, arg := range sc.writes {
		switch value := arg.(type) {
		case []byte:
			bytes += int64(len(value))
		case string:
			bytes += int64(len(value))
		}
	}
	return bytes
}
