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

// This file moves on a turn that is parked on a plan. The plan's head is the first request whose ending the agent has
// yet to hear. Once the head is decided, a run answers its parked call. That calls the tool if the head is approved,
// and gives the agent the ending in any case.

// lookupRetry is the wait after someone could not be looked up in Slack, or while an approved call's server is starting.
const lookupRetry = time.Second

// advancePlan moves a parked turn on. Requests are decided in any order. But they run, and the agent hears of them, in
// the order proposed. It returns a Reschedule when the conversation must wait. With nil and no error, its caller loads
// the conversation again and goes on.
func (w *worker) advancePlan(ctx context.Context) (*work.Reschedule, error) {
	head := w.plan[w.conv.Turn.NextPlanStep]
	upkeep := w.planUpkeep(head)
	if !upkeep.Empty() {
		return nil, w.cfg.Store.Commit(ctx, upkeep)
	}
	switch {
	case head.State == approval.Pending && len(w.untoldAlertNews()) > 0: // it is too soon to tell the thread of more alerts
		return &work.Reschedule{After: time.Second}, nil
	case head.State == approval.Pending, head.Ending.IsChecking() && !w.conv.Turn.Stopped:
		return &work.Reschedule{Done: true}, nil // the verdict or the postcheck's finding wakes the job
	case w.isTooSoonToRetryTurn():
		return w.untilRetry(), nil
	case head.State == approval.Approved && w.cfg.ServerIsStarting(head.Call.Server):
		return &work.Reschedule{After: lookupRetry}, nil
	}
	r := w.newRun()
	r.answering = &answering{request: head}
	if head.State == approval.Approved {
		attempt, err := w.cfg.Requests.Recheck(ctx, w.plan, head.ID, w.now())
		if errors.As(err, new(*people.Refusal)) { // Someone, such as a voter, cannot be looked up just now.
			return &work.Reschedule{After: lookupRetry}, nil
		}
		if attempt == nil { // the call has lapsed, or the recheck failed
			return nil, err
		}
		r.answering.attempt = attempt
	}
	// Choose what the run does once the session has the head's ending.
	switch {
	case len(w.plan.In(approval.Withdrawn)) > 0, w.conv.Turn.Stopped:
		r.answering.afterEnding = endTurn
	case w.conv.Turn.NextPlanStep < len(w.plan)-1:
		r.answering.afterEnding = leaveTurnOpen
	case w.lease.OnlyApprovedCalls: // Asking the model is left to another worker.
		r.answering.afterEnding = leaveTurnOpen
	default:
		r.answering.afterEnding = askModel
	}
	next, err := r.execute(ctx, answerTo(head))
	// If the run stopped to wait for a postcheck, what the tool changed in the ADK session has yet to be saved.
	if changes := r.answering.sessionChanges; changes != nil {
		return nil, w.saveSessionChanges(ctx, changes)
	}
	return next, err
}

// planUpkeep returns a commit of what must happen before head is answered. It ends the steps that can no longer run,
// and tells the thread of news and of held messages. It is usually empty.
func (w *worker) planUpkeep(head *approval.Request) *work.Commit {
	commit := w.newCommit()
	change := w.cfg.Requests.Change(commit, w.now())
	// A call that is still running was claimed by another worker, which has since lost the lease. It ends unknown.
	change.EndRunning(w.plan, requests.RunnerLost)
	// If the alerts that led to the plan have resolved, it is withdrawn.
	if i := slices.IndexFunc(w.inbox, func(m conversation.Message) bool { return m.Resolves }); i >= 0 {
		change.Withdraw(w.plan, approval.Ending{Reason: w.inbox[i].Text})
	}
	change.LapseBlockedSteps(w.plan)
	// The inbox may hold news that alerts have changed. That goes under the pending card too, at most once in each
	// NewsInterval.
	news := w.untoldAlertNews()
	if head.State == approval.Pending && len(news) > 0 && w.now().After(w.conv.ToldAt.Add(news[0].NewsInterval)) {
		w.tellAlertNews(commit, outgoing.ForCard(head.Card()))
	}
	w.tellHeld(commit, head)
	return commit
}

// tellHeld adds a notice to commit for each person whose message waits in the inbox, while head awaits a verdict or a
// postcheck. Each message gets one such notice.
func (w *worker) tellHeld(commit *work.Commit, head *approval.Request) {
	awaitsVerdict := head.State == approval.Pending
	awaitsPostcheck := head.Ending.IsChecking() && !w.conv.Turn.Stopped
	if !awaitsVerdict && !awaitsPostcheck {
		return
	}
	for ; w.conv.HeldNotified < len(w.inbox); w.conv.HeldNotified++ {
		author := w.inbox[w.conv.HeldNotified].Author
		switch {
		case author == nil: // No person wrote it.
		case awaitsVerdict:
			commit.Notify(w.thread(), outgoing.Notice{Kind: outgoing.Held, Request: head.ID, Person: *author})
			if head.HasCard() {
				commit.Notify(outgoing.ForCard(head.Card()), outgoing.Notice{Kind: outgoing.RepostIfDeleted})
			}
		default:
			commit.Notify(w.thread(), outgoing.Notice{Kind: outgoing.HeldForCheck, Text: w.conv.ID, Person: *author})
		}
	}
}

// answerTo builds the message that resumes a request's call. For a request that has ended, nothing runs: the plugin
// from [gate.NewOutbox] answers the call with its stored outcome.
func answerTo(r *approval.Request) *genai.Content {
	verdict := gate.Verdict{Verdict: gate.OutcomeReject}
	deciders := r.Voters()
	if r.State == approval.Approved || r.State.MayHaveRun() {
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
	// ADK parks a call by asking for a confirmation. r.Confirmation is the ID of that question.
	return functionResponse(r.Confirmation, toolconfirmation.FunctionCallName, gate.ConfirmationResponse(verdict))
}

func functionResponse(id, name string, body map[string]any) *genai.Content {
	return &genai.Content{Role: genai.RoleUser, Parts: []*genai.Part{{
		FunctionResponse: &genai.FunctionResponse{ID: id, Name: name, Response: body},
	}}}
}

// advancePast moves the turn past r, once the session has r's ending. It makes commit fail if r has changed
// since it was read.
func (w *worker) advancePast(commit *work.Commit, r *approval.Request) {
	commit.RequireUnchanged = append(commit.RequireUnchanged, r)
	w.conv.Turn.NextPlanStep++
	if w.conv.Parked() == nil && w.conv.HeldNotified > 0 {
		// The plan is over, so the messages that were held for it wait no longer.
		commit.Notify(w.thread(), outgoing.Notice{Kind: outgoing.Released})
	}
	w.rememberSecrets(r.Mask) // so that the conversation goes on hiding them after the request has ended
	proposed := r.Call
	if r.Proposed != nil { // A person edited the call, and these are the agent's original arguments.
		w.rememberAllThatCardHides(r.Mask, r.Call.Args)
		proposed.Args = r.Proposed
	}
	// If the call was rejected, edited, expired or ended unknown, the agent may not repeat it until a person writes.
	// The messages that already wait were written before this ending, so they do not count.
	alreadyWaiting := len(w.inbox)
	w.conv.Blocked.Add(r, proposed.Digest(w.conv.ID), r.Call.Digest(w.conv.ID), alreadyWaiting)
}
