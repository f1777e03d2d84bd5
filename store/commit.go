package store

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// Commit applies c whole or not at all. On success, the requests, conversation and progress in c have their
// new versions. After an error for which work.NotWritten is false, c may have been applied. Send the same c
// again to find out: Redis recognises its token for two minutes.
func (s *Store) Commit(ctx context.Context, c *work.Commit) error {
	sc := s.scriptFor(c)
	if c.NewWork && s.fullnessWith(ctx, sc.size()) >= fullEnough {
		return work.ErrFull
	}
	return s.run(ctx, sc)
}

// OnAudit sets a function to be called with each audit record that this Store has committed. Call OnAudit
// before any commit.
func (s *Store) OnAudit(observe func(approval.Record)) { s.observe = observe }

// scriptFor translates c into the steps of commit.lua. It gives c a token if c has none.
func (s *Store) scriptFor(c *work.Commit) *script {
	c.Token = cmp.Or(c.Token, work.NewToken())
	sc := s.newScript(c.Label, c.Token)
	sc.deadline = c.Before
	sc.barrier = c.Barrier
	if c.Lease != nil {
		sc.holds(*c.Lease)
	}
	if c.Unfrozen != nil {
		sc.step(&sc.checks, "unfrozen", []string{freezeKey})
	}
	for _, scope := range c.Unfrozen {
		// The frozen scopes are stored one to a line, so the newlines make this match a whole scope.
		sc.step(&sc.checks, "unlisted", []string{narrowFreezesKey}, "\n"+scope+"\n")
	}
	// In the guard's hash, "era" is the epoch, "upset" is the token of a suspected loss, and "rewind" is when a loss
	// was last certain.
	if c.Epoch != nil { // epoch 0 is stored as no field, which reads as ""
		sc.expect(guardKey, "era", strings.TrimPrefix(strconv.FormatInt(*c.Epoch, 10), "0"))
	}
	for _, name := range c.Absent {
		sc.expect(valueKey(name), "v", "") // only a missing record has no version
	}
	if suspicion := c.Recovering; suspicion != nil {
		sc.expect(guardKey, "upset", suspicion.Token)
		sc.step(&sc.writes, "raise", []string{auditSeqKey}, suspicion.LastAudit)
	}
	if !c.Restored.IsZero() {
		sc.do("HSET", guardKey, "era", millis(c.Restored), "rewind", millis(c.Restored))
		sc.step(&sc.writes, "raise", []string{auditSeqKey}, millis(c.Restored))
	}
	sc.writeValues(c.Values) // first, so that a message which is sent again is known even if its inbox is full
	sc.writeRequests(c)
	sc.writeConversation(c, s.detector.view().epoch)
	sc.writeOutgoing(c)
	if c.Release != nil {
		sc.release(*c.Lease, *c.Release)
	}
	sc.saved = append(sc.saved, func() {
		for _, a := range c.Audit {
			s.observe(a.Record)
		}
		if c.Conversation != nil {
			s.noteShape(c.Conversation)
		}
		if slices.ContainsFunc(c.Values, func(v work.RawValue) bool { return valueKey(v.Key) == freezeKey || valueKey(v.Key) == narrowFreezesKey }) {
			s.detector.alert() // the guard copies the new freeze now, to put it back after a rewind
		}
	})
	return sc
}

// endsPlan lists the states in which a runner can leave a step, and after which no later step may run.
var endsPlan = []approval.State{approval.Failed, approval.Unknown, approval.Lapsed}

func (sc *script) writeRequests(c *work.Commit) {
	for _, r := range c.Unchanged {
		sc.expect(requestKey(r.ID), "v", r.Version)
	}
	for _, r := range c.Requests {
		sc.saveRequest(r)
		movesPlanOn := r.State == approval.Approved || r.Ending.Finding() == approval.CheckPassed
		isPartOfTurn := r.Origin == approval.FromAgent && !r.RunsAsJob()
		switch {
		case r.RunsAsJob() && movesPlanOn:
			sc.wake(work.Calls, r.Steps[0].Request) // one job runs a plan's steps, in order
		case r.Origin != approval.FromAgent && len(r.Steps) > 1 && slices.Contains(endsPlan, r.State):
			sc.wake(work.Timers, r.ID) // which ends the steps that depended on it
		case !isPartOfTurn, c.SkipWake: // no conversation waits for it
		case r.State == approval.Approved, r.State == approval.Rejected: // a step behind a rejected one may be approved
			sc.wakeAhead(work.Conversations, r.Conversation, approvedFirst)
		default:
			sc.wakeAhead(work.Conversations, r.Conversation, peopleFirst)
		}
		if r.Ending.IsChecking() {
			sc.wake(work.Postchecks, r.ID)
		}
		if len(r.Deferred) > 0 {
			sc.wake(work.Deferred, r.ID)
		}
	}
	for _, id := range c.Forgotten {
		sc.do("DEL", requestKey(id))
		sc.cancel(work.Timers, id)
		sc.deleteThread(outgoing.ForCard(id))
	}
}

// saveRequest saves r, keeps the indexes in step with it, and wakes its card, timer and waiters.
func (sc *script) saveRequest(r *approval.Request) {
	index := func(key string, listed bool) {
		if listed {
			sc.do("ZADD", key, r.Created.UnixMicro(), r.ID)
		} else {
			sc.do("ZREM", key, r.ID)
		}
	}
	// Listed names the indexes of pending requests that r is in. It is stored, so that the next save can take r out.
	stored := *r
	stored.Listed = nil
	for _, seat := range r.Awaited() {
		stored.Listed = append(stored.Listed, seat.Role)
	}
	if p := r.Preview; p != nil && p.Subject != "" && r.State == approval.Pending {
		stored.Listed = append(stored.Listed, subjectList(p.Subject))
	}
	for _, role := range slices.Concat(r.Listed, stored.Listed) {
		index(awaitingKey(role), slices.Contains(stored.Listed, role))
	}
	sc.saved = append(sc.saved, func() { r.Listed = stored.Listed })
	sc.save(requestKey(r.ID), &r.Version, sc.pack(&stored))
	index(openKey, !r.State.Ended())
	index(pendingKey, r.State == approval.Pending)
	sc.do("XADD", changesKey, "MAXLEN", "~", changesKept, "*", "id", r.ID)
	if r.HasCard() {
		sc.wake(work.Deliveries, string(outgoing.ForCard(r.Card())))
	}
	if due := r.Due(); due.IsZero() {
		sc.cancel(work.Timers, r.ID)
	} else {
		sc.wakeAt(work.Timers, r.ID, due)
	}
}

func (sc *script) writeConversation(c *work.Commit, epoch int64) {
	if own := c.Conversation; own != nil {
		sc.save(conversationKey(own.ID), &own.Version, sc.pack(own))
		if c.Take > 0 {
			sc.do("LTRIM", inboxKey(own.ID), c.Take, -1)
		}
	}
	for _, m := range c.Messages {
		if m.Author != nil {
			sc.step(&sc.checks, "room", []string{inboxKey(m.Conversation)}, conversation.MaxHeld)
		}
		m.Epoch = epoch
		if m.Sent.IsZero() {
			m.Sent = time.Now()
		}
		sc.push(inboxKey(m.Conversation), m)
		switch {
		case m.Author != nil:
			sc.wakeAhead(work.Conversations, m.Conversation, peopleFirst)
		case m.Gap > 0: // news of alerts waits a little, so that a storm does not cause a read of the inbox for each
			sc.wakeAt(work.Conversations, m.Conversation, time.Now().Add(m.Gap/10))
		default:
			sc.wake(work.Conversations, m.Conversation)
		}
	}
	for _, id := range c.Stopping {
		sc.wakeAhead(work.Conversations, id, approvedFirst)
	}
}

func (sc *script) writeOutgoing(c *work.Commit) {
	if p := c.Progress; p != nil {
		sc.save(deliveryKey(p.Thread), &p.Version, sc.compress(p.State))
		for range c.Sent {
			sc.do("LPOP", noticesKey(p.Thread))
		}
	}
	for _, n := range c.Notices {
		sc.push(noticesKey(n.Thread), n)
		sc.wake(work.Deliveries, string(n.Thread))
	}
	for _, a := range c.Audit {
		sc.step(&sc.writes, "audit", []string{auditKey, auditSeqKey}, sc.sealer.seal(auditKey, sc.pack(a.Record)))
		for _, to := range a.Threads {
			sc.do("report", noticesKey(to)) // queues the number of the record that was just appended
			sc.wake(work.Deliveries, string(to))
		}
	}
}

// deleteThread deletes a thread's notices and progress. The commit fails with work.ErrUnsent if the thread
// still has a delivery job.
func (sc *script) deleteThread(thread outgoing.Thread) {
	sc.step(&sc.checks, "sent", []string{dueKey(work.Deliveries)}, string(thread))
	sc.do("DEL", noticesKey(thread))
	sc.do("DEL", deliveryKey(thread))
	sc.cancel(work.Deliveries, string(thread))
}
