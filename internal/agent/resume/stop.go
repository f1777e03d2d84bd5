package resume

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// This file acts on a Stop, which is stored when someone asks the agent to stop. While one exists, the conversation's
// other commits and claims fail. Its worker then checks who asked, and deletes the Stop.

// errStopping ends a run, to be taken up again from its last safe point by a worker that sees the Stop.
var errStopping = fmt.Errorf("someone has said stop: %w", work.ErrStale)

// checkStop returns errStopping if someone has said stop. It then also aborts and cancels the run, unless an approved
// call may be running. Saves and claims make the same check as part of their commits.
func (r *run) checkStop(ctx context.Context) error {
	conversationID := r.worker.lease.Job
	stop, err := work.Stops.Read(ctx, r.worker.cfg.Store, conversationID)
	if err != nil || !stop.Exists() {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	callMayBeRunning := r.answering != nil && r.answering.phase == protected
	if !callMayBeRunning {
		r.abortErr = errStopping
		r.cancel()
	}
	return errStopping
}

// handleStop ends the turn if any of those who asked is an approver or its requester, and otherwise lets it go on.
// It returns a Reschedule only if it must wait to look someone up again, and the Stop then stays.
func (w *worker) handleStop(ctx context.Context) (*work.Reschedule, error) {
	commit := w.newCommit()
	commit.RequireAbsent = nil // other commits require that there is no Stop, and this one deletes it
	w.stop.Delete(commit)
	requester := work.Snapshot{Conversation: w.conv, Inbox: w.inbox}.Requester()
	var refused []approval.Person
	for _, person := range w.stop.Data.By {
		who, err := w.cfg.People.FindApproverOrRequester(ctx, person, requester)
		if err == nil {
			// Waiting messages that were sent before this person asked to stop are dropped.
			w.conv.StoppedAt = cmp.Or(w.stop.Data.At[person.SlackID], w.now())
			w.stopTurn(commit, who.Person)
			return nil, w.cfg.Store.Commit(ctx, commit)
		}
		if !people.CannotCheck.Is(err) {
			refused = append(refused, person)
		}
	}
	if len(refused) < len(w.stop.Data.By) { // someone could not be looked up, and may yet be allowed
		return &work.Reschedule{After: lookupRetry}, nil
	}
	for _, person := range refused {
		commit.Notify(w.thread(), outgoing.Notice{Kind: outgoing.StopRefused, Person: person})
	}
	return nil, w.cfg.Store.Commit(ctx, commit)
}

// stopTurn ends the turn. A parked turn has its plan withdrawn instead, and ends once the session records
// how each of its calls ended.
func (w *worker) stopTurn(commit *work.Commit, by approval.Person) {
	c := w.conv
	switch {
	case w.plan != nil: // the turn is parked on these requests
		change := w.cfg.Requests.Change(commit, w.now())
		change.Withdraw(w.plan, approval.Ending{By: []approval.Person{by}})
		c.Turn.Stopped = true
		c.Turn.RetryAt = time.Time{} // ends any wait after a failed try
	case c.Turn != nil:
		c.Turn = nil
	}
	c.NoteForNextMessage = by.String() + " told you to stop. Do not take that work up again unless you are asked to."
	commit.Notify(w.thread(), outgoing.Notice{Kind: outgoing.Stopped, Person: by})
}

// dropStopped takes the first message off the inbox unread, since it was sent before a stop. Its author is told. News of
// alerts is still posted in Slack, though the agent does not hear it. The inbox must not be empty.
func (w *worker) dropStopped(ctx context.Context) error {
	commit := w.newCommit()
	if author := w.inbox[0].Author; author != nil {
		commit.Notify(w.thread(), outgoing.Notice{Kind: outgoing.Dropped, Person: *author})
	}
	w.tellAlertNews(commit)
	w.takeFromInbox(commit, 1)
	return w.cfg.Store.Commit(ctx, commit)
}
