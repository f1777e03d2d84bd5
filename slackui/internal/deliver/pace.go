package deliver

import (
	"slices"
	"sync"
	"time"

	"github.com/mastbot/mastbot/internal/work/outgoing"
)

const (
	// paceGap suits both of Slack's limits: a post a second in a channel, and 50 updates a minute.
	paceGap = 1200 * time.Millisecond
	// paceFor is how long after Slack's last objection sends stay spaced.
	paceFor = 20 * time.Second
	// paceBurst is how many sends go unspaced once Slack's wait is over, so that one card and its replies are not held up.
	paceBurst = 5
)

// pacer spaces out the sends to something that Slack has rate-limited. Until
// then it lets bursts through, as Slack does. Each waiting thread is given its own
// moment, so that a long queue neither stampedes nor occupies workers.
type pacer struct {
	mu      sync.Mutex
	limited map[string]*limit
}

// limit is the state of one rate-limited channel or method.
type limit struct {
	blocked      time.Time // when Slack's wait is over
	people, rest waiters
}

// waiters is the waiting threads of one priority.
type waiters struct {
	next  time.Time // the earliest turn that is free
	burst int       // how many more turns need no gap
	turns map[outgoing.Thread]time.Time
}

// tooSoon is the error for a send that must wait its turn.
type tooSoon time.Duration

func (tooSoon) Error() string { return "waiting for Slack's rate limit" }

// admit returns nil if a thread may send to key now. Otherwise it books the thread a turn, and returns the wait as
// tooSoon. Threads that a person is waiting on go first.
func (p *pacer) admit(key string, waiting outgoing.Thread, forPerson bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.limited[key]
	now := time.Now()
	if l == nil {
		return nil
	}
	own := &l.people
	from := l.blocked
	if !forPerson {
		own = &l.rest
		from = latest(from.Add(paceGap/4), l.people.next)
	}
	turn, booked := own.turns[waiting]
	if !booked && now.After(l.blocked.Add(paceFor)) && now.After(latest(l.people.next, l.rest.next).Add(-paceGap)) {
		delete(p.limited, key)
		return nil
	}
	if !booked || turn.Before(from) {
		turn = latest(own.next, from, now)
		own.burst--
		if own.burst < 0 {
			own.next = turn.Add(paceGap)
		}
	}
	if turn.After(now) {
		own.turns[waiting] = turn
		return tooSoon(turn.Sub(now))
	}
	delete(own.turns, waiting)
	return nil
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// block stops all sends to key for a while.
func (p *pacer) block(key string, wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.limited == nil {
		p.limited = map[string]*limit{}
	}
	l := p.limited[key]
	until := time.Now().Add(wait)
	if l == nil {
		l = &limit{people: waiters{burst: paceBurst, turns: map[outgoing.Thread]time.Time{}}, rest: waiters{turns: map[outgoing.Thread]time.Time{}}}
		p.limited[key] = l
	}
	l.blocked = until
}
