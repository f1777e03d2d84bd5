package resume

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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
		if err := w.clear(ctx, c, head); errors.As(err, new(*approval.Refusal)) {
			return &work.Rest{For: lookupRetry}, nil
		} else if err != nil {
			return nil, err
		}
	}
	if head.State == approval.Pending {
		for ; w.Told < len(w.Inbox); w.Told++ {
			c.notify(w.ID, work.Notice{Kind: work.Held, Request: head.ID, Person: w.Inbox[w.Told].Author})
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

// clear checks an approved request once more, under the configuration and the
// world as they are now, and lapses it in c if it may no longer run.
func (w *worker) clear(ctx context.Context, c *change, r *approval.Request) error {
	terms, denial := w.cfg.Policy.Terms(r.Call)
	switch {
	case c.endIfOverdue(r):
		return nil
	case denial != nil:
		c.lapse(r, "Policy now denies it: "+denial.Error())
		return nil
	case len(r.Votes) == 0:
		if w.cfg.Policy.OnMutation() != string(gate.OnMutationApply) {
			c.lapse(r, "Policy no longer applies calls without approval.")
		}
		return nil
	}
	p, err := w.panel(ctx, r, terms)
	if err != nil {
		return err
	}
	t, err := w.tally(ctx, p, r.Votes)
	if err != nil {
		return err
	}
	if approval.Unfilled(terms.Seats, t.voices) > 0 {
		c.lapse(r, shortOfVotes(t.void))
	} else if moved := w.pinMoved(ctx, r); ctx.Err() != nil {
		return ctx.Err()
	} else if moved != "" {
		c.lapse(r, moved)
	}
	r.Terms.Rule, r.Terms.Policy = terms.Rule, terms.Policy
	return nil
}

func shortOfVotes(void []approval.Person) string {
	if len(void) == 0 {
		return "Policy now needs approvals that it does not have."
	}
	var names []string
	for _, person := range void {
		names = append(names, person.String())
	}
	return strings.Join(names, " and ") + " approved it, but may no longer approve."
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
