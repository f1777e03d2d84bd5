package store

import (
	"context"
	"sync"
	"time"
)

// fullEnough is the share of Redis's memory from which new work is refused.
const fullEnough = 0.9

// memoryUse is what Redis last said of its memory, and how many bytes of new work this replica has sent since.
type memoryUse struct {
	mu                 sync.Mutex
	read               time.Time
	used, limit, added int64
}

// fullnessWith returns the share of its maxmemory that Redis would use with some more bytes. It is 0 if Redis has no
// limit, or does not say. The bytes count as used until Redis is next asked. That happens once a second, and whenever
// a hundredth of the limit has been added.
func (s *Store) fullnessWith(ctx context.Context, bytes int64) float64 {
	m := &s.memory
	m.mu.Lock()
	isStale := time.Since(m.read) > time.Second || m.limit > 0 && m.added > m.limit/100
	if isStale {
		m.read = time.Now()
		m.added = 0
	}
	m.mu.Unlock()
	var info map[string]string
	if isStale {
		if node, err := s.primary(ctx); err == nil { // if Redis is away, the commit will say so
			info = parseInfo(node.Info(ctx, "memory").Val())
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if info["used_memory"] != "" {
		m.used = whole(info["used_memory"]) - whole(info["mem_not_counted_for_evict"])
		m.limit = whole(info["maxmemory"])
	}
	if m.limit == 0 {
		return 0
	}
	m.added += bytes
	return float64(m.used+m.added) / float64(m.limit)
}

// size is about how many bytes a script writes.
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
