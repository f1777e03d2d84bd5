package resume

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/adk/v2/tool/toolconfirmation"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// lookupRetry is how long an approved call waits when Slack cannot confirm its voters, or its server has yet to answer.
const lookupRetry = time.Second

// advancePlan moves a parked turn on. Requests are decided in any order, but
// run, and are told to the agent, in the order proposed.
func (w *worker) advancePlan(ctx context.Context) (*work.Reschedule, error) {
	head := w.plan[w.conv.Turn.Next]
	switch commit := w.tidyPlan(head); {
	case !commit.Empty():
		return nil, w.cfg.Store.Commit(ctx, commit)
	case head.State == approval.Pending && len(w.untoldNews()) > 0: // it is too soon to tell the thread of more alerts
		return &work.Reschedule{After: time.Second}, nil
	case head.State == approval.Pending, head.Ending.IsChecking() && !w.conv.Turn.Stopped:
		return &work.Reschedule{Done: true}, nil // the verdict or the postcheck's finding wakes the job
	case w.backingOff():
		return w.untilRetry(), nil
	case head.State == approval.Approved && w.cfg.Awaited(head.Call.Server):
		return &work.Reschedule{After: lookupRetry}, nil
	}
	r := w.newRun()
	r.answering = &answering{request: head}
	if head.State == approval.Approved {
		attempt, err := w.cfg.Requests.Recheck(ctx, w.plan, head.ID, w.now())
		if errors.As(err, new(*people.Refusal)) {
			return &work.Reschedule{After: lookupRetry}, nil
		} else if attempt == nil { // the call has lapsed, or the recheck failed
			return nil, err
		}
		r.answering.attempt = attempt
	}
	switch {
	case len(w.plan.In(approval.Withdrawn)) > 0, w.conv.Turn.Stopped:
		r.answering.then = endTurn
	case w.conv.Turn.Next < len(w.plan)-1, w.lease.Reserved:
		r.answering.then = nextStep
	}
	next, err := r.do(ctx, answerTo(head))
	if changes := r.answering.changes; changes != nil {
		return nil, w.keepChanges(ctx, changes)
	}
	return next, err
}

// tidyPlan returns a commit of what must happen before head is answered. It is usually empty.
// head is the first request whose ending the agent has yet to hear.
func (w *worker) tidyPlan(head *approval.Request) *work.Commit {
	commit := w.newCommit()
	change := w.cfg.Requests.Change(commit, w.now())
	// A call that is still running was claimed by another worker, which has since lost the lease.
	change.EndRunning(w.plan, requests.RunnerLost)
	if i := slices.IndexFunc(w.inbox, func(m conversation.Message) bool { return m.Resolves }); i >= 0 {
		change.Withdraw(w.plan, approval.Ending{Reason: w.inbox[i].Text})
	}
	change.LapseFollowers(w.plan)
	if news := w.untoldNews(); head.State == approval.Pending && len(news) > 0 && w.now().After(w.conv.ToldAt.Add(news[0].Gap)) {
		w.tellNews(commit, outgoing.ForCard(head.Card()))
	}
	// A message waits in the inbox while the turn is parked. Its author is told so once.
	for ; head.State == approval.Pending && w.conv.Notified < len(w.inbox); w.conv.Notified++ {
		if author := w.inbox[w.conv.Notified].Author; author != nil {
			commit.Notify(w.thread(), outgoing.Notice{Kind: outgoing.Held, Request: head.ID, Person: *author})
			if head.HasCard() {
				commit.Notify(outgoing.ForCard(head.Card()), outgoing.Notice{Kind: outgoing.CardSought})
			}
		}
	}
	for ; head.Ending.IsChecking() && !w.conv.Turn.Stopped && w.conv.Notified < len(w.inbox); w.conv.Notified++ {
		if author := w.inbox[w.conv.Notified].Author; author != nil {
			commit.Notify(w.thread(), outgoing.Notice{Kind: outgoing.HeldForCheck, Text: w.conv.ID, Person: *author})
		}
	}
	return commit
}

// answerTo builds the message that resumes a request's call. For a request that has ended, nothing runs: the plugin
// from [gate.NewOutbox] answers the call with its stored outcome.
func answerTo(r *approval.Request) *genai.Content {
	verdict := gate.Verdict{Verdict: gate.OutcomeReject}
	deciders := r.Voters()
	if r.State == approval.Approved || r.State.Started() {
		verdict.Verdict = gate.OutcomeApprove
		verdict.Approver = gate.Unattended // replaced below, unless no person voted
		if r.Proposed != nil {             // a person edited the call
			verdict.Verdict = gate.OutcomeEdit
			verdict.Args = r.Call.Args
			deciders = []approval.Person{r.Editor}
		}
	} else {
		deciders = r.Ending.By
		verdict.Note = r.Ending.Note
	}
	if len(deciders) > 0 {
		verdict.Approver = deciders[len(deciders)-1].String()
	}
	return functionResponse(r.Confirmation, toolconfirmation.FunctionCallName, gate.ConfirmationResponse(verdict))
}

func functionResponse(id, name string, body map[string]any) *genai.Content {
	return &genai.Content{Role: genai.RoleUser, Parts: []*genai.Part{{
		FunctionResponse: &genai.FunctionResponse{ID: id, Name: name, Response: body},
	}}}
}

// noteEnding moves the turn past r, once the session has r's ending. It makes commit fail if r has changed
// since it was read.
func (w *worker) noteEnding(commit *work.Commit, r *approval.Request) {
	commit.Unchanged = append(commit.Unchanged, r)
	w.conv.Turn.Next++
	if w.conv.Parked() == nil && w.conv.Notified > 0 {
		commit.Notify(w.thread(), outgoing.Notice{Kind: outgoing.Released})
	}
	w.remember(r.Mask)
	if r.Proposed != nil {
		w.rememberCard(r.Mask, r.Call.Args)
	}
	proposed := r.Call
	if r.Proposed != nil {
		proposed.Args = r.Proposed
	}
	// If the call was rejected, edited, expired or ended unknown, the agent may not repeat it until a person writes.
	w.conv.Blocked.Add(r, proposed.Digest(w.conv.ID), r.Call.Digest(w.conv.ID), len(w.inbox))
}
