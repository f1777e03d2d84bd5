package resume

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/adk/v2/tool/toolconfirmation"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/plaintext"
)

const (
	maxPurposeLength = 600
	previewTimeout   = 15 * time.Second
)

// park adds a request for each confirmation among the staged events, the gate's
// or a tool's own, to the pending commit. It reports whether there were any.
func (r *run) park(ctx context.Context) bool {
	var plan []*approval.Request
	turns := map[*approval.Request][]*genai.FunctionCall{} // the model turn that each call was part of
	var turn []*genai.FunctionCall
	purpose := ""
	for _, event := range r.staged {
		purpose = strings.TrimSpace(purpose + "\n" + said(event))
		var calls []*genai.FunctionCall
		for _, part := range parts(event) {
			if call := part.FunctionCall; call != nil && call.Name != toolconfirmation.FunctionCallName {
				calls = append(calls, call)
				turn = calls
			} else if original, err := toolconfirmation.OriginalCallFrom(call); err == nil {
				plan = append(plan, r.request(call.ID, original, event.Author))
				turns[plan[len(plan)-1]] = turn
			}
		}
	}
	if len(plan) == 0 {
		return false
	}
	r.Turn.Plan, r.Turn.Next, r.Turn.Failures = nil, 0, 0
	r.Notified = 0 // a held message's Withdraw button was for the plan before
	var steps []approval.Step
	for _, request := range plan {
		r.Turn.Plan = append(r.Turn.Plan, request.ID)
		steps = append(steps, approval.Step{Request: request.ID, Tool: request.Call.Tool})
	}
	r.Requests = append(r.Requests, r.Turn.Plan...)

	obstacles := make([]string, len(plan))
	var previews sync.WaitGroup
	for i, request := range plan {
		request.Plan, request.Purpose = steps, plaintext.Clip(r.mask().Markdown(purpose), maxPurposeLength)
		if obstacles[i] = r.setTerms(request, turns[request]); obstacles[i] == "" && request.Terms.Channel != "" {
			previews.Go(func() {
				request.Preview = r.preview(ctx, request.Call, request.Salt, r.mask().With(request.Mask), previewTimeout)
			})
		}
	}
	previews.Wait()

	c := r.pending
	c.now = r.now()
	for i, request := range plan {
		request.Created = c.now.Add(time.Duration(i) * time.Microsecond) // keeps lists in the proposed order
		request.Deadline = c.now.Add(request.Terms.ExpireAfter)
		seat(request, nil)
		c.record(request, approval.EventRequested)
		if obstacles[i] != "" {
			c.lapse(request, obstacles[i])
		} else if request.Terms.Channel == "" {
			request.Move(approval.Approved)
		}
	}
	c.lapseFollowers(plan)
	return true
}

func (r *run) request(confirmation string, original *genai.FunctionCall, agent string) *approval.Request {
	p, seen := r.proposals[original.ID]
	if !seen {
		p.Call = approval.Call{Agent: agent, Tool: original.Name, Args: original.Args}
	}
	return &approval.Request{
		ID: strings.ToLower(rand.Text()[:12]), Conversation: r.ID, CallID: original.ID, Confirmation: confirmation,
		Call: p.Call, Schema: p.Schema, Salt: rand.Text(), Mask: r.maskFor(p),
		Requester: r.Turn.Requester, State: approval.Pending, Revision: 1,
	}
}

// setTerms gives a request its terms, and returns why it cannot go ahead, if so.
func (r *run) setTerms(request *approval.Request, turn []*genai.FunctionCall) string {
	terms, denial := r.cfg.Policy.Terms(request.Call)
	if denial != nil {
		return "Policy denies it: " + denial.Error()
	}
	// A read that asks for confirmation by itself gets a card even under apply.
	if r.onMutation() == gate.OnMutationApply && r.proposals[request.CallID].Fate == gate.FatePark {
		terms = approval.Terms{Rule: gate.Unattended, Policy: terms.Policy, ExpireAfter: terms.ExpireAfter}
	}
	request.Terms = terms
	own := slices.IndexFunc(turn, func(call *genai.FunctionCall) bool { return call.ID == request.CallID })
	for _, earlier := range turn[:max(own, 0)] {
		// Ahead of a call that the gate parked, one that it never saw named a tool that does not exist.
		if p, seen := r.proposals[earlier.ID]; !seen && r.proposals[request.CallID].Fate == gate.FatePark || p.Mutating && p.Fate != gate.FatePark {
			return fmt.Sprintf("An earlier call in its turn (%s) was denied.", earlier.Name)
		}
	}
	return ""
}
