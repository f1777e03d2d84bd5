package store

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// This file translates a work.Commit into a script, which is a list of checks and writes for one atomic call of
// lua/commit.lua. The methods of script only add steps, and nothing reaches Redis until Store.runScript. If a check
// fails there, nothing is written. To wake a job is to make it due on its queue, so that a worker takes it.

// Commit applies c whole or not at all. On success, the requests, conversation and progress in c have their
// new versions. After an error for which work.NotWritten is false, c may have been applied. Send the same c
// again to find out: Redis recognises its token for two minutes.
func (s *Store) Commit(ctx context.Context, c *work.Commit) error {
	sc := s.scriptFor(c)
	// A nearly full Redis refuses what begins something, such as a request, so that verdicts and results still fit.
	if c.NewWork && s.fullnessAfterAdding(ctx, sc.size()) >= nearlyFull {
		return work.ErrFull
	}
	return s.runScript(ctx, sc)
}

// OnAudit sets a function to be called with each audit record that this Store has committed. Call OnAudit
// before any commit.
func (s *Store) OnAudit(observe func(approval.Record)) { s.observe = observe }

// scriptFor translates c into the steps of commit.lua. It gives c a token if c has none.
func (s *Store) scriptFor(c *work.Commit) *script {
	c.Token = cmp.Or(c.Token, work.NewToken())
	sc := s.newScript(c.Label, c.Token)
	sc.deadline = c.Deadline
	sc.mustBeDurable = c.WaitForRedisReplicas
	sc.expectPreconditions(c)
	// A commit that helps to recover from a suspected loss of commits applies only while that same loss is suspected.
	if suspicion := c.Recovering; suspicion != nil {
		sc.expect(guardKey, suspicionField, suspicion.ID)
		sc.raiseTo(auditSeqKey, suspicion.LastAudit) // so that the numbers of lost audit records are not used again
	}
	if !c.Restored.IsZero() {
		// A restore from a backup counts as a rewind. The numbering of audit records jumps to its time in Unix
		// milliseconds, which is higher than the number of any lost record.
		restored := millis(c.Restored)
		sc.do("HSET", guardKey, epochField, restored, rewindField, restored)
		sc.raiseTo(auditSeqKey, restored)
	}
	// The first check that fails decides the error, so the values come before the messages. A message that is sent
	// again then fails on the value that says it has been seen, even if its inbox is full.
	sc.writeValues(c.Values)
	sc.writeRequests(c)
	sc.writeConversation(c, s.lossDetector.current().epoch)
	sc.writeOutgoing(c)
	if c.Release != nil {
		sc.release(*c.Lease, *c.Release)
	}
	sc.onSuccess(func() { s.afterCommit(c) })
	return sc
}

// expectPreconditions adds the checks that c asks for: of its lease, the freezes, the epoch and absent values.
func (sc *script) expectPreconditions(c *work.Commit) {
	if c.Lease != nil {
		sc.expectLease(*c.Lease)
	}
	if c.RequireUnfrozen != nil { // even an empty list checks for a freeze of everything
		sc.expectNoFreeze()
	}
	for _, scope := range c.RequireUnfrozen {
		sc.expectNotFrozen(scope)
	}
	if c.Epoch != nil {
		epoch := "" // epoch 0 is stored as no field, which reads as ""
		if *c.Epoch != 0 {
			epoch = strconv.FormatInt(*c.Epoch, 10)
		}
		sc.expect(guardKey, epochField, epoch)
	}
	for _, name := range c.RequireAbsent {
		sc.expect(valueKey(name), versionField, "") // only a missing record has no version
	}
}

// afterCommit tells the rest of this process about a commit that has succeeded.
func (s *Store) afterCommit(c *work.Commit) {
	for _, audit := range c.Audit {
		s.observe(audit.Record)
	}
	if c.Conversation != nil {
		s.savePrefetchHint(c.Conversation)
	}
	isFreeze := func(v work.RawValue) bool {
		key := valueKey(v.Key)
		return key == freezeKey || key == narrowFreezesKey
	}
	if slices.ContainsFunc(c.Values, isFreeze) {
		s.lossDetector.wakeGuard() // this replica's Guard copies the new freeze now, to put it back after a rewind
	}
}

// endsPlan lists the endings that can come of running a step, and that keep the later steps from running.
var endsPlan = []approval.State{approval.Failed, approval.Unknown, approval.Lapsed}

// writeRequests checks, saves and deletes the requests that c names, and wakes the jobs that follow.
func (sc *script) writeRequests(c *work.Commit) {
	for _, r := range c.RequireUnchanged {
		sc.expect(requestKey(r.ID), versionField, r.Version)
	}
	for _, r := range c.Requests {
		sc.saveRequest(r)
		sc.wakePlan(c, r)
		if r.Ending.IsChecking() {
			sc.wake(work.Postchecks, r.ID)
		}
		if len(r.Deferred) > 0 {
			sc.wake(work.Deferred, r.ID)
		}
	}
	for _, id := range c.DeleteRequests {
		sc.do("DEL", requestKey(id))
		sc.cancel(work.Timers, id)
		sc.deleteThread(outgoing.ForCard(id))
	}
}

// wakePlan wakes the job, if any, that must carry on with r's plan now that c saves r.
func (sc *script) wakePlan(c *work.Commit, r *approval.Request) {
	letsAStepRun := r.State == approval.Approved || r.Ending.Finding() == approval.CheckPassed
	endsCallersPlan := r.Origin != approval.FromAgent && len(r.Steps) > 1 && slices.Contains(endsPlan, r.State)
	isPartOfTurn := r.Origin == approval.FromAgent && !r.RunsAsJob()
	switch {
	case r.RunsAsJob() && letsAStepRun:
		// This is a gateway's call or an Undo. One job runs all of a plan's steps in order, and it has the ID of the first.
		sc.wake(work.Calls, r.Steps[0].Request)
	case endsCallersPlan:
		// The request's timer job ends the steps that depended on it.
		sc.wake(work.Timers, r.ID)
	case !isPartOfTurn, c.SkipWake:
		// No conversation waits for it, or the conversation's own worker is making this commit.
	case r.State == approval.Approved, r.State == approval.Rejected:
		// A rejection is as urgent as an approval, since a later step may be approved already.
		sc.wakeAhead(work.Conversations, r.Conversation, verdictHeadStart)
	default:
		sc.wakeAhead(work.Conversations, r.Conversation, personHeadStart)
	}
}

// saveRequest saves r, and keeps the indexes of requests up to date. It signals those who watch r, has its card
// drawn again, and sets or cancels its timer.
func (sc *script) saveRequest(r *approval.Request) {
	updateIndex := func(key string, belongs bool) {
		if belongs {
			sc.do("ZADD", key, r.Created.UnixMicro(), r.ID)
		} else {
			sc.do("ZREM", key, r.ID)
		}
	}
	// r.Listed names the indexes that r was in, and stored.Listed those that it is in from now on. The list is
	// stored with the request, so that the next save knows which indexes to take it out of.
	stored := *r
	stored.Listed = nil
	for _, seat := range r.Awaited() {
		stored.Listed = append(stored.Listed, seat.Role)
	}
	if r.Preview != nil && r.Preview.Subject != "" && r.State == approval.Pending {
		stored.Listed = append(stored.Listed, subjectIndex(r.Preview.Subject))
	}
	for _, name := range slices.Concat(r.Listed, stored.Listed) {
		updateIndex(awaitingKey(name), slices.Contains(stored.Listed, name))
	}
	sc.onSuccess(func() { r.Listed = stored.Listed })
	sc.save(requestKey(r.ID), &r.Version, sc.pack(&stored))
	updateIndex(openKey, !r.State.Ended())
	updateIndex(pendingKey, r.State == approval.Pending)
	sc.do("XADD", changesKey, "MAXLEN", "~", changesKept, "*", "id", r.ID) // Store.Watch follows this stream
	if r.HasCard() {
		sc.wake(work.Deliveries, string(outgoing.ForCard(r.Card())))
	}
	if due := r.Due(); due.IsZero() {
		sc.cancel(work.Timers, r.ID)
	} else {
		sc.wakeAt(work.Timers, r.ID, due)
	}
}

// writeConversation saves c's conversation, adds c's messages to their inboxes, and wakes the conversations that
// have something to act on. Each message is marked with epoch.
func (sc *script) writeConversation(c *work.Commit, epoch int64) {
	if conv := c.Conversation; conv != nil {
		sc.save(conversationKey(conv.ID), &conv.Version, sc.pack(conv))
		if c.TakeFromInbox > 0 {
			sc.do("LTRIM", inboxKey(conv.ID), c.TakeFromInbox, -1)
		}
	}
	for _, m := range c.Messages {
		isFromPerson := m.Author != nil
		if isFromPerson {
			sc.expectShorterThan(inboxKey(m.Conversation), conversation.MaxHeld)
		}
		m.Epoch = epoch
		if m.Sent.IsZero() {
			m.Sent = time.Now()
		}
		sc.push(inboxKey(m.Conversation), m)
		switch {
		case isFromPerson:
			sc.wakeAhead(work.Conversations, m.Conversation, personHeadStart)
		case m.NewsInterval > 0:
			// This is news of alerts, which the agent hears at most once in each NewsInterval. The short wait keeps a storm of
			// alerts from causing one read of the inbox for each.
			sc.wakeAt(work.Conversations, m.Conversation, time.Now().Add(m.NewsInterval/10))
		default:
			sc.wake(work.Conversations, m.Conversation)
		}
	}
	for _, id := range c.Stopping {
		sc.wakeAhead(work.Conversations, id, verdictHeadStart)
	}
}

// writeOutgoing saves how far a thread's delivery to Slack has got, and drops the notices that were sent. It then
// queues c's new notices, and appends c's audit records. Each record is also queued for the threads that report it.
func (sc *script) writeOutgoing(c *work.Commit) {
	if p := c.Progress; p != nil {
		sc.save(deliveryKey(p.Thread), &p.Version, sc.compress(p.State)) // State is JSON already
		for range c.Dequeue {
			sc.do("LPOP", noticesKey(p.Thread))
		}
	}
	for _, n := range c.Notices {
		sc.push(noticesKey(n.Thread), n)
		sc.wake(work.Deliveries, string(n.Thread))
	}
	for _, audit := range c.Audit {
		sc.appendAudit(audit.Record)
		for _, thread := range audit.Threads {
			sc.reportLastAudit(thread)
			sc.wake(work.Deliveries, string(thread))
		}
	}
}

// deleteThread deletes a thread's notices and progress. The commit fails with work.ErrUnsent if the thread
// still has a delivery job.
func (sc *script) deleteThread(thread outgoing.Thread) {
	sc.expectAllSent(thread)
	sc.do("DEL", noticesKey(thread))
	sc.do("DEL", deliveryKey(thread))
	sc.cancel(work.Deliveries, string(thread))
}
