package deliver

import (
	"cmp"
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
	// paceSlack is how late a waiting thread may come back, and still have a send kept free for it.
	paceSlack = paceGap / 4
	// replyWait is how long a reply stays behind callers' cards. After that, all such replies count as one more caller.
	replyWait = 30 * time.Second
)

// rank says what goes first while Slack limits the rate. Lower is sooner.
type rank int

const (
	announcement  rank = iota
	personsCard        // the card of a call that a person asked the hosted agent for
	personsThread      // a conversation that began in Slack
	callersCard        // any other card, such as a caller's or an alert's
	otherReply
)

// claim is a thread's wish to send. Claims of one rank take turns by owner.
type claim struct {
	thread outgoing.Thread
	rank   rank
	owner  string // the caller's name for a caller's card, and otherwise usually ""
}

// pacer spaces out the sends to something that Slack has rate-limited, and decides who goes next. Until then it lets
// bursts through, as Slack does. A thread that must wait is told when to come back, and so occupies no worker.
type pacer struct {
	mu      sync.Mutex
	limited map[string]*line // by channel or API method
}

// line is the threads that wait for one rate-limited channel or method.
type line struct {
	blocked time.Time // when Slack's wait is over
	next    time.Time // when the gap after the last send is over
	burst   int       // how many more sends need no gap

	waiting  []*waiter // in the order in which they may send
	byThread map[outgoing.Thread]*waiter
	// In each round every owner sends once. round has the current round of each rank, and lastRound has each owner's
	// latest, under a claim with no thread.
	round     [otherReply + 1]int
	lastRound map[claim]int
	arrivals  int // counts the waiters so far, to order those of one round
}

type waiter struct {
	claim
	round, arrival int
	since          time.Time // when it began to wait
	back           time.Time // when it was told to come back
}

func compareWaiters(a, b *waiter) int {
	return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.round, b.round), cmp.Compare(a.arrival, b.arrival))
}

// tooSoon is the error for a send that must wait its turn.
type tooSoon time.Duration

func (tooSoon) Error() string { return "waiting for Slack's rate limit" }

// admit returns nil if a thread may send to key now. Otherwise the thread keeps its place in the line, and the error is tooSoon.
func (p *pacer) admit(key string, c claim) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.limited[key]
	if l == nil {
		return nil
	}
	now := time.Now()
	// One that has not come back was served by another replica, or has nothing more to say.
	for len(l.waiting) > 0 && l.waiting[0].thread != c.thread && now.Sub(l.waiting[0].back) > paceSlack {
		l.remove(l.waiting[0])
	}
	if len(l.waiting) == 0 && now.After(l.blocked.Add(paceFor)) && now.After(l.next) {
		delete(p.limited, key)
		return nil
	}
	place := l.enter(c)
	own := l.waiting[place]
	wait := max(l.blocked.Sub(now), l.next.Sub(now), 0)
	isAboutToAsk := func(ahead *waiter) bool { return now.Sub(ahead.back).Abs() <= paceSlack }
	if wait > 0 || slices.ContainsFunc(l.waiting[:place], isAboutToAsk) {
		wait += time.Duration(place) * paceGap / 2 // early, since some of those ahead may leave
		own.back = now.Add(wait)
		return tooSoon(wait)
	}
	l.remove(own)
	l.round[c.rank] = max(l.round[c.rank], own.round)
	l.burst--
	if l.burst < 0 {
		l.next = now.Add(paceGap)
	}
	return nil
}

// enter returns a claim's place in the line. A new one goes into its owner's next round.
func (l *line) enter(c claim) int {
	w := l.byThread[c.thread]
	since := time.Now()
	if w != nil {
		since = w.since
	}
	if c.rank == otherReply && time.Since(since) > replyWait {
		c = claim{thread: c.thread, rank: callersCard, owner: " replies"} // no caller's name has a space
	}
	if w != nil && w.claim != c {
		l.remove(w)
	}
	if w == nil || w.claim != c {
		owner := claim{rank: c.rank, owner: c.owner}
		l.lastRound[owner] = max(l.lastRound[owner], l.round[c.rank]) + 1
		l.arrivals++
		w = &waiter{claim: c, round: l.lastRound[owner], arrival: l.arrivals, since: since}
		l.byThread[c.thread] = w
	}
	place, found := slices.BinarySearchFunc(l.waiting, w, compareWaiters)
	if !found {
		l.waiting = slices.Insert(l.waiting, place, w)
	}
	return place
}

func (l *line) remove(w *waiter) {
	place, _ := slices.BinarySearchFunc(l.waiting, w, compareWaiters)
	l.waiting = slices.Delete(l.waiting, place, place+1)
	delete(l.byThread, w.thread)
}

// leave takes a thread out of the line for key, and reports whether Slack is limiting that.
func (p *pacer) leave(key string, thread outgoing.Thread) (isLimited bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.limited[key]
	if l != nil && l.byThread[thread] != nil {
		l.remove(l.byThread[thread])
	}
	return l != nil
}

// skipGap lets the next send to key go at once.
func (p *pacer) skipGap(key string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l := p.limited[key]; l != nil {
		l.next = time.Time{}
	}
}

// block stops all sends to key for a while. It never shortens an earlier wait.
func (p *pacer) block(key string, wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.limited == nil {
		p.limited = map[string]*line{}
	}
	l := p.limited[key]
	if l == nil {
		l = &line{burst: paceBurst, byThread: map[outgoing.Thread]*waiter{}, lastRound: map[claim]int{}}
		p.limited[key] = l
	}
	if until := time.Now().Add(wait); until.After(l.blocked) {
		l.blocked = until
	}
}
