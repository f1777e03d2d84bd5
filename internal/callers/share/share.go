// Package share divides a replica's workers and memory, so that no one caller or server can take them all.
//
// [Slots] counts running calls, and [Bodies] bounds the large request bodies that are in memory at once.
package share

import (
	"maps"
	"sync"
)

// Slots lets each owner run up to PerOwner things at a time. An owner here is any name to count by, such as a caller's or
// a server's. A Slots is ready to use once PerOwner is set.
type Slots struct {
	PerOwner int

	mu   sync.Mutex
	held map[string]int
}

// Take takes a slot for owner, and reports whether there was one. After true, call Release.
func (s *Slots) Take(owner string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held[owner] >= s.PerOwner {
		return false
	}
	if s.held == nil {
		s.held = map[string]int{}
	}
	s.held[owner]++
	return true
}

// Release gives back one of owner's slots.
func (s *Slots) Release(owner string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held[owner]--
	if s.held[owner] == 0 {
		delete(s.held, owner)
	}
}

// Held counts the slots of each owner that holds any.
func (s *Slots) Held() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.held)
}
