package deliver

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// This file decides which thread may send next once Slack has limited the rate. A sender calls block when Slack
// tells it to wait, and admit before every send. Each key that is limited has its own waitList. A key is a channel's ID
// or an API method's name.
//
// Waiting threads go in the order of their ranks. Within a rank, the owners take turns. So if caller A has three cards
// waiting and caller B then adds one, they are sent in the order A, B, A, A.

const (
	// paceGap suits both of Slack's limits: a post a second in a channel, and 50 updates a minute.
	paceGap = 1200 * time.Millisecond
	// paceFor is how long after Slack's last objection sends stay spaced.
	paceFor = 20 * time.Second
	// paceBurst is how many sends go unspaced once Slack's wait is over, so that one card and its replies are not held up.
	// A waitList gets this allowance only once.
	paceBurst = 5
	// paceLeeway is how late a waiting thread may come back, and still have a send kept free for it.
	paceLeeway = paceGap / 4
	// replyWait is how long a reply stays behind callers' cards. After that, all such replies count as one more caller.
	replyWait = 30 * time.Second
)

// rank says what goes first while Slack limits the rate. Lower is sooner.
type rank int

const (
	announcement  rank = iota // what concerns everyone, such as a freeze
	personsCard               // the card of a call that a person asked the hosted agent for
	personsThread             // a conversation that began in Slack
	callersCard               // any other card, such as a caller's or an alert's
	otherReply                // the rest, such as a decided card's replies; keep it last, as it sizes waitList.round
)

// ticket says which thread wants to send, and how urgently. Tickets of one rank take turns by owner.
type ticket struct {
	thread outgoing.Thread
	rank   rank
	owner  string // the caller's name for a caller's card, and otherwise usually ""
}

// pacer spaces out the sends to something that Slack has rate-limited, and decides who goes next. Until then it lets
// bursts through, as Slack does. A thread that must wait is told when to come back, and so occupies no worker.
type pacer struct {
	mu      sync.Mutex
	limited map[string]*waitList // by channel or API method
}

// waitList is the threads that wait for one rate-limited channel or method.
type waitList struct {
	blockedUntil time.Time // when Slack's wait is over
	nextSend     time.Time // when the gap after the last send is over
	burst        int       // how many more sends need no gap

	waiting  []*waiter // in the order in which they may send
	byThread map[outgoing.Thread]*waiter
	// round has the current round of each rank. In each round, every owner of that rank sends once.
	round [otherReply + 1]int
	// lastRound has the latest round in which each owner was given a place. Its keys have a rank and an owner, but
	// no thread.
	lastRound map[ticket]int
	arrivals  int // counts the waiters so far, to order those of one round
}

// waiter is one thread in a waitList.
type waiter struct {
	ticket
	round     int       // the round in which it may send
	arrival   int       // its number in the order of arrival
	since     time.Time // when it began to wait
	returnsAt time.Time // when it is to ask again
}

func compareWaiters(a, b *waiter) int {
	return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.round, b.round), cmp.Compare(a.arrival, b.arrival))
}

// tooSoon is the error for a send that must wait. Its value is how long to wait before asking again.
type tooSoon time.Duration

func (tooSoon) Error() string { return "waiting for Slack's rate limit" }

// admit returns nil if a thread may send to key now. Otherwise the error is tooSoon, and the thread keeps its place
// in the list.
func (p *pacer) admit(key string, t ticket) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.limited[key]
	if l == nil {
		return nil
	}
	now := time.Now()
	// Drop the threads at the front that have not come back in time. Such a thread was served by another replica, or
	// has nothing more to say.
	for len(l.waiting) > 0 && l.waiting[0].thread != t.thread && now.Sub(l.waiting[0].returnsAt) > paceLeeway {
		l.remove(l.waiting[0])
	}
	limitIsOver := len(l.waiting) == 0 && now.After(l.blockedUntil.Add(paceFor)) && now.After(l.nextSend)
	if limitIsOver {
		delete(p.limited, key)
		return nil
	}
	place := l.enter(t)
	own := l.waiting[place]
	wait := max(l.blockedUntil.Sub(now), l.nextSend.Sub(now), 0)
	// A thread may pass those ahead of it, unless one of them is due back at about this time.
	isAboutToAsk := func(ahead *waiter) bool { return now.Sub(ahead.returnsAt).Abs() <= paceLeeway }
	if wait > 0 || slices.ContainsFunc(l.waiting[:place], isAboutToAsk) {
		// Allow only half a gap for each thread ahead, since some of those may leave.
		wait += time.Duration(place) * paceGap / 2
		own.returnsAt = now.Add(wait)
		return tooSoon(wait)
	}
	l.remove(own)
	l.round[t.rank] = max(l.round[t.rank], own.round)
	l.burst--
	if l.burst < 0 {
		l.nextSend = now.Add(paceGap)
	}
	return nil
}

// enter puts a ticket's thread in the list if it is not there, and returns its index in l.waiting. A new thread goes
// into its owner's next round, and so does one whose rank or owner has changed.
func (l *waitList) enter(t ticket) int {
	w := l.byThread[t.thread]
	since := time.Now()
	if w != nil {
		since = w.since
	}
	if t.rank == otherReply && time.Since(since) > replyWait {
		t = ticket{thread: t.thread, rank: callersCard, owner: " replies"} // no caller's name has a space
	}
	if w != nil && w.ticket != t {
		l.remove(w)
		w = nil
	}
	if w == nil {
		owner := ticket{rank: t.rank, owner: t.owner}
		l.lastRound[owner] = max(l.lastRound[owner], l.round[t.rank]) + 1
		l.arrivals++
		w = &waiter{ticket: t, round: l.lastRound[owner], arrival: l.arrivals, since: since}
		l.byThread[t.thread] = w
	}
	place, found := slices.BinarySearchFunc(l.waiting, w, compareWaiters)
	if !found {
		l.waiting = slices.Insert(l.waiting, place, w)
	}
	return place
}

func (l *waitList) remove(w *waiter) {
	place, _ := slices.BinarySearchFunc(l.waiting, w, compareWaiters)
	l.waiting = slices.Delete(l.waiting, place, place+1)
	delete(l.byThread, w.thread)
}

// leave takes a thread out of the list for key. It reports whether sends to key are being limited.
func (p *pacer) leave(key string, thread outgoing.Thread) (isLimited bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.limited[key]
	if l != nil && l.byThread[thread] != nil {
		l.remove(l.byThread[thread])
	}
	return l != nil
}

// skipGap lets the next send to key go without waiting for the gap. It is for after a send that Slack refused, which
// should not use up a turn.
func (p *pacer) skipGap(key string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l := p.limited[key]; l != nil {
		l.nextSend = time.Time{}
	}
}

// block stops all sends to key for wait, and has them spaced out afterwards. It never shortens an earlier wait.
func (p *pacer) block(key string, wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.limited == nil {
		p.limited = map[string]*waitList{}
	}
	l := p.limited[key]
	if l == nil {
		l = &waitList{burst: paceBurst, byThread: map[outgoing.Thread]*waiter{}, lastRound: map[ticket]int{}}
		p.limited[key] = l
	}
	if until := time.Now().Add(wait); until.After(l.blockedUntil) {
		l.blockedUntil = until
	}
}
