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
func (p *Slots) Take(owner string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held[owner] >= p.PerOwner {
		return false
	}
	if p.held == nil {
		p.held = map[string]int{}
	}
	p.held[owner]++
	return true
}

// Release gives back one of owner's slots.
func (p *Slots) Release(owner string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held[owner]--
	if p.held[owner] == 0 {
		delete(p.held, owner)
	}
}

// Held counts the slots of each owner that holds any.
func (p *Slots) Held() map[string]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.held)
}
