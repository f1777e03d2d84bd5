package resume

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/adk/v2/tool/toolconfirmation"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/work"
)

// lookupRetry is how long an approved call waits when Slack cannot confirm its voters.
const lookupRetry = time.Second

// advancePlan moves a parked turn on. Requests are decided in any order, but
// run, and are told to the agent, in the order proposed.
func (w *worker) advancePlan(ctx context.Context) (*work.Rest, error) {
	plan, _, err := w.cfg.Store.Requests(ctx, w.Turn.Plan...)
	if err != nil {
		return nil, err
	}
	head, c := plan[w.Turn.Next], w.change()
	if head.State == approval.Running { // not this worker's claim, so nobody will hear how it went
		c.end(head, approval.Ending{State: approval.Unknown, Reason: "The bot stopped, or lost touch with Redis, while the call was running."})
	}
	if i := slices.IndexFunc(w.Inbox, func(m work.Message) bool { return m.Resolves }); i >= 0 {
		c.withdraw(plan, approval.Ending{Reason: w.Inbox[i].Text})
	}
	c.lapseFollowers(plan)
	if head.State == approval.Approved && c.empty() && w.backingOff() == nil {
		if err := w.recheck(ctx, c, head); errors.As(err, new(*approval.Refusal)) {
			return &work.Rest{For: lookupRetry}, nil
		} else if err != nil {
			return nil, err
		}
	}
	if head.State == approval.Pending {
		for ; w.Notified < len(w.Inbox); w.Notified++ {
			c.notify(w.ID, work.Notice{Kind: work.Held, Request: head.ID, Person: w.Inbox[w.Notified].Author})
		}
	}
	switch {
	case !c.empty():
		return nil, w.commit(ctx, c)
	case head.State == approval.Pending:
		return &work.Rest{Done: true}, nil
	case w.backingOff() != nil:
		return w.backingOff(), nil
	}
	r := w.newRun()
	r.head = head
	r.withdrawn = slices.ContainsFunc(plan, func(r *approval.Request) bool { return r.State == approval.Withdrawn })
	r.skipModel = r.withdrawn || w.Turn.Next < len(plan)-1
	return r.do(ctx, answerTo(head))
}

// lapseFollowers ends each request that an earlier one has taken the ground from under.
func (c *change) lapseFollowers(plan []*approval.Request) {
	for i, r := range plan {
		for j, earlier := range plan[:i] {
			if r.State != approval.Pending && r.State != approval.Approved {
				break
			}
			if fate := undermines(earlier, r); fate != "" {
				c.lapse(r, fmt.Sprintf("Step %d (%s) %s.", j+1, earlier.Call.Tool, fate))
			}
		}
	}
}

func undermines(earlier, r *approval.Request) string {
	switch earlier.State {
	case approval.Expired, approval.Lapsed, approval.Failed:
		return string(earlier.State)
	case approval.Unknown:
		return "ended with its outcome unknown"
	case approval.Withdrawn:
		return "was withdrawn"
	}
	switch {
	case len(r.Votes) == 0 || earlier.Changed.Before(r.Votes[0].At):
		return ""
	case earlier.State == approval.Rejected:
		return "was rejected after this step got its first approval"
	}
	return "was edited after this step got its first approval"
}

// answerTo builds the message that resumes a request's call. For a request that
// has ended it only wakes the outbox, which answers from the store.
func answerTo(r *approval.Request) *genai.Content {
	verdict := gate.Verdict{Verdict: gate.OutcomeReject}
	deciders := r.Voters()
	if r.State == approval.Approved || r.State.Started() {
		verdict.Verdict, verdict.Approver = gate.OutcomeApprove, gate.Unattended
		if r.Proposed != nil {
			verdict.Verdict, verdict.Args, deciders = gate.OutcomeEdit, r.Call.Args, []approval.Person{r.Editor}
		}
	} else {
		deciders, verdict.Note = r.Ending.By, r.Ending.Note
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

// heard notes in c that the log now has a request's ending.
func (w *worker) heard(c *change, r *approval.Request) {
	c.Unchanged = append(c.Unchanged, r)
	w.Turn.Next++
	w.remember(r.Mask)
	if w.Settled == nil {
		w.Settled = map[string]work.Settlement{}
	}
	fate := map[approval.State]string{
		approval.Rejected: "was rejected", approval.Expired: "expired", approval.Unknown: "ended with its outcome unknown",
	}[r.State]
	if proposed := r.Call; r.Proposed != nil {
		if proposed.Args = r.Proposed; proposed.Digest(w.ID) != r.Call.Digest(w.ID) {
			w.Settled[proposed.Digest(w.ID)] = work.Settlement{Words: "was replaced by a person's edit", At: r.Changed}
		}
	}
	if fate != "" {
		w.Settled[r.Call.Digest(w.ID)] = work.Settlement{Words: fate, At: r.Ended}
	}
}
