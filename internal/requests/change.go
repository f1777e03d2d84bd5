package requests

import (
	"fmt"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// Change holds the parts from which every change to a request is built: moving it to a state, ending it, and auditing
// that. Its methods write nothing. They alter the requests that they are given, and add them to a commit, which
// whoever made the Change then sends. So after a failed commit, read the requests again.
type Change struct {
	commit *work.Commit
	now    time.Time // the store's clock, which dates all that the Change does
	// These two go into the audit records of what a person does. Both are zero if no person is acting.
	via           approval.Surface // where the person acted, such as Slack or the API
	slackNotAsked bool
}

// Change begins a change as part of commit, which it does not send. now is the store's clock.
func (s *Service) Change(commit *work.Commit, now time.Time) Change {
	return Change{commit: commit, now: now}
}

// move changes a request's state. An illegal move is a bug, and panics.
func (c Change) move(r *approval.Request, to approval.State) {
	if !r.State.CanBecome(to) {
		panic(fmt.Sprintf("request %s cannot go from %s to %s", r.ID, r.State, to))
	}
	r.State = to
	c.save(r)
}

// save adds r to the commit, once. The commit holds the pointer, so later changes to r are stored too.
func (c Change) save(r *approval.Request) {
	if !slices.Contains(c.commit.Requests, r) {
		c.commit.Requests = append(c.commit.Requests, r)
	}
}

// requireUnchanged makes the commit fail if any open step of the plan has changed since it was read.
func (c Change) requireUnchanged(plan approval.Plan) {
	for _, r := range plan {
		if !r.State.Ended() && !slices.Contains(c.commit.Requests, r) {
			c.commit.RequireUnchanged = append(c.commit.RequireUnchanged, r)
		}
	}
}

// record returns the audit record of an event in a request's life, to be passed to audit. The actor is zero unless a
// person caused the event.
func (c Change) record(r *approval.Request, event approval.Event, actor approval.Person) approval.Record {
	record := r.Record(event, c.now, actor)
	if actor != (approval.Person{}) {
		record.Via, record.Unchecked = c.via, c.slackNotAsked
	}
	return record
}

// auditEvent audits an event that no person caused, and whose record needs nothing added.
func (c Change) auditEvent(r *approval.Request, event approval.Event) {
	c.audit(r, c.record(r, event, approval.Person{}))
}

// audit adds a record to the commit. Its event decides whether it is also reported under the card, in the
// conversation, in both or in neither.
func (c Change) audit(r *approval.Request, record approval.Record) {
	var threads []outgoing.Thread
	switch record.Event {
	case approval.EventRequested, approval.EventRevealed, approval.EventStarted, approval.EventRefused:
		// These are only in the audit log.
	case approval.EventApproved, approval.EventEdited, approval.EventReminded, approval.EventEscalated, approval.EventPaged:
		threads = append(threads, outgoing.ForCard(r.Card()))
	default: // an ending, a postcheck's finding, or a result that came after an unknown outcome
		if r.Origin == approval.FromAgent {
			threads = append(threads, outgoing.ForConversation(r.Conversation))
		}
		if r.HasCard() {
			threads = append(threads, outgoing.ForCard(r.Card()))
		}
	}
	c.commit.Audit = append(c.commit.Audit, work.Audit{Record: record, Threads: threads})
}

// end moves a request to a final state and audits that. If the call may have run, the ending is given its voters
// and their notes.
func (c Change) end(r *approval.Request, e approval.Ending) {
	if e.State == approval.Unknown && appliedForHook(r) {
		e.State = approval.Unreported
	}
	c.move(r, e.State)
	if e.State.MayHaveRun() {
		e.By = r.Voters()
		e.Note = r.Notes()
	}
	c.recordEnding(r, e)
}

// appliedForHook reports whether a request came from a hook, and policy let it through with no card. A coding agent often
// drops such a call without a report, as when its user interrupts it, and no person waits to hear of it. So it ends
// as unreported, and never as unknown. Nor does it count towards its caller's limit of open requests.
func appliedForHook(r *approval.Request) bool {
	return r.Origin == approval.FromHook && r.Authority == approval.ByPolicy
}

// recordEnding sets and audits the ending of a request that is already in its final state. If the call may have run
// and has a postcheck, the postcheck's time starts now.
func (c Change) recordEnding(r *approval.Request, e approval.Ending) {
	r.Ended = c.now
	hasPostcheck := r.CheckWithin > 0
	if e.State.MayHaveRun() && hasPostcheck {
		e.Postcheck = &approval.Postcheck{Deadline: c.now.Add(r.CheckWithin)}
	}
	if e.State != approval.Succeeded {
		r.Inverse = nil // only a call that succeeded can be undone
	}
	r.Ending = &e
	record := r.EndRecord()
	if !e.State.MayHaveRun() && len(e.By) > 0 { // a person has just rejected or withdrawn it
		record.Via, record.Unchecked = c.via, c.slackNotAsked
	}
	if e.State == approval.Rejected {
		record.Waited = c.now.Sub(r.Created).Seconds()
	}
	c.save(r)
	c.audit(r, record)
}

// lapse ends one request as lapsed. [Change.Lapse] does that for a whole plan.
func (c Change) lapse(r *approval.Request, reason string) {
	c.end(r, approval.Ending{State: approval.Lapsed, Reason: reason})
}

// Withdraw ends the steps of a plan that have not started, with the reason or the person that e gives.
func (c Change) Withdraw(plan approval.Plan, e approval.Ending) {
	e.State = approval.Withdrawn
	c.endUnstarted(plan, e)
}

// endUnstarted gives an ending to each step of a plan that has not started.
func (c Change) endUnstarted(plan approval.Plan, e approval.Ending) {
	for _, r := range plan {
		if r.State.Stoppable() {
			c.end(r, e)
		}
	}
}

// EndRunning ends a running step as unknown. Call it only when whoever claimed that step can no longer be heard from.
func (c Change) EndRunning(plan approval.Plan, reason string) {
	for _, r := range plan.In(approval.Running) {
		c.end(r, approval.Ending{State: approval.Unknown, Reason: reason})
	}
}

// Lapse ends a plan's pending and approved steps as lapsed, for the reason given.
func (c Change) Lapse(plan approval.Plan, reason string) {
	c.endUnstarted(plan, approval.Ending{State: approval.Lapsed, Reason: reason})
}

// Forget deletes requests that have ended. Their audit records stay.
func (c Change) Forget(ids ...string) {
	c.commit.DeleteRequests = append(c.commit.DeleteRequests, ids...)
}
