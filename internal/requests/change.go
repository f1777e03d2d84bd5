package requests

import (
	"fmt"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// Change adds changes of requests to a commit, at one moment of the store's clock.
// It alters the requests that it is given, so after a failed commit read them again.
type Change struct {
	commit    *work.Commit
	now       time.Time
	via       approval.Surface // of the person who is acting, if one is
	unchecked bool             // Slack could not be asked about them
}

// Change begins a change as part of commit, which the caller sends.
func (s *Service) Change(commit *work.Commit, now time.Time) Change {
	return Change{commit: commit, now: now}
}

// move changes a request's state. An illegal move is a bug in the caller, and panics.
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
			c.commit.Unchanged = append(c.commit.Unchanged, r)
		}
	}
}

// record begins a record of an event in a request's life. The actor is zero unless a person caused it.
func (c Change) record(r *approval.Request, event approval.Event, actor approval.Person) approval.Record {
	record := r.Record(event, c.now, actor)
	if actor != (approval.Person{}) {
		record.Via, record.Unchecked = c.via, c.unchecked
	}
	return record
}

// audit adds a record to the commit. Its event decides whether it is also reported under the card, in the
// conversation, in both or in neither.
func (c Change) audit(r *approval.Request, record approval.Record) {
	var threads []outgoing.Thread
	switch record.Event {
	case approval.EventRequested, approval.EventRevealed, approval.EventStarted, approval.EventRefused: // in neither
	case approval.EventApproved, approval.EventEdited, approval.EventReminded, approval.EventEscalated, approval.EventPaged:
		threads = append(threads, outgoing.ForCard(r.Card()))
	default:
		if r.Origin == approval.FromAgent {
			threads = append(threads, outgoing.ForConversation(r.Conversation))
		}
		if r.HasCard() {
			threads = append(threads, outgoing.ForCard(r.Card()))
		}
	}
	c.commit.Audit = append(c.commit.Audit, work.Audit{Record: record, Threads: threads})
}

// end moves a request to a final state and audits that. If the call started, the ending is given its voters
// and their notes.
func (c Change) end(r *approval.Request, e approval.Ending) {
	if e.State == approval.Unknown && appliedForHook(r) {
		e.State = approval.Unreported
	}
	c.move(r, e.State)
	if e.State.Started() {
		e.By = r.Voters()
		e.Note = r.Notes()
	}
	c.close(r, e)
}

// appliedForHook reports whether policy let a coding agent's own call through. Agents often drop such a call, as when
// their user interrupts it, and no person waits to hear of it. So it never ends unknown, and never counts against its caller.
func appliedForHook(r *approval.Request) bool {
	return r.Origin == approval.FromHook && r.Authority == approval.ByPolicy
}

// close records the ending of a request that is already in its final state.
func (c Change) close(r *approval.Request, e approval.Ending) {
	r.Ended = c.now
	if e.State.Started() && r.CheckWithin > 0 {
		e.Postcheck = &approval.Postcheck{Deadline: c.now.Add(r.CheckWithin)}
	}
	if e.State != approval.Succeeded {
		r.Inverse = nil
	}
	r.Ending = &e
	record := r.EndRecord()
	if !e.State.Started() && len(e.By) > 0 { // a person has just rejected or withdrawn it
		record.Via, record.Unchecked = c.via, c.unchecked
	}
	if e.State == approval.Rejected {
		record.Waited = c.now.Sub(r.Created).Seconds()
	}
	c.save(r)
	c.audit(r, record)
}

func (c Change) lapse(r *approval.Request, reason string) {
	c.end(r, approval.Ending{State: approval.Lapsed, Reason: reason})
}

// Withdraw ends the steps of a plan that have not started, with the reason or the person that e gives.
func (c Change) Withdraw(plan approval.Plan, e approval.Ending) {
	e.State = approval.Withdrawn
	c.stop(plan, e)
}

// stop gives an ending to each step of a plan that has not started.
func (c Change) stop(plan approval.Plan, e approval.Ending) {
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
	c.stop(plan, approval.Ending{State: approval.Lapsed, Reason: reason})
}

// Forget deletes requests that have ended. Their audit records stay.
func (c Change) Forget(ids ...string) { c.commit.Forgotten = append(c.commit.Forgotten, ids...) }
