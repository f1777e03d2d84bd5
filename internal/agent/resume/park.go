package resume

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/adk/v2/tool/toolconfirmation"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/requests"
)

// park opens a request for each call that the gate or a tool has asked a confirmation
// for, as part of the pending commit. It returns the plan, or nil if there is none.
func (r *run) park(ctx context.Context) approval.Plan {
	w := r.worker
	opening := requests.Opening{
		Origin: approval.FromAgent, Conversation: w.conv.ID, Secrets: w.conv.Mask,
	}
	var reply []*genai.FunctionCall // the calls of the model's latest reply
	asked := map[string]bool{}      // the calls that await a confirmation, by ID; a model cannot forge this
	for _, event := range r.staged {
		opening.Purpose = strings.TrimSpace(opening.Purpose + "\n" + said(event))
		for id := range event.Actions.RequestedToolConfirmations {
			asked[id] = true
		}
		var own []*genai.FunctionCall
		for _, part := range parts(event) {
			if call := part.FunctionCall; call != nil && call.Name != toolconfirmation.FunctionCallName {
				own = append(own, call)
				reply = own
			} else if original, err := toolconfirmation.OriginalCallFrom(call); err == nil && asked[original.ID] {
				delete(asked, original.ID)
				opening.Calls = append(opening.Calls, r.proposal(call.ID, original.ID, reply))
			}
		}
	}
	if len(opening.Calls) == 0 {
		return nil
	}
	turn := w.conv.Turn
	opening.Requester = turn.Requester
	opening.Asked = turn.Asked
	opening.Doubted = turn.Epoch < w.epoch // Redis may have lost an earlier run of this turn
	opening.Epoch = w.epoch
	opening.Direct = turn.Direct
	plan := w.cfg.Requests.Open(ctx, r.pending, w.now(), opening)
	turn.Plan = plan[0].PlanIDs()
	turn.Next = 0
	turn.Failures = 0
	w.conv.Requests = append(w.conv.Requests, turn.Plan...)
	w.conv.Notified = 0 // tell the authors of held messages again, as their Withdraw button was for the previous plan
	return plan
}

// proposal describes a parked call as the gate saw it. confirmation is the ID of ADK's call that asks for the verdict.
// reply is all the calls that it was proposed with.
func (r *run) proposal(confirmation, callID string, reply []*genai.FunctionCall) requests.NewCall {
	seen := r.proposals[callID]
	conv := r.worker.conv
	p := requests.NewCall{Call: seen.Call, Schema: seen.Schema, CallID: callID, Confirmation: confirmation}
	// Two kinds of call get a card even under apply: a read that asks for confirmation by itself, and any call of a
	// turn that quotes an app or someone who may not talk to the agent.
	p.NeedsPerson = seen.Decision != gate.DecisionPark || conv.Turn.Unvetted
	p.Obstacle = conv.Blocked.Reason(seen.Call.Digest(conv.ID), r.worker.now())
	own := slices.IndexFunc(reply, func(call *genai.FunctionCall) bool { return call.ID == callID })
	for _, earlier := range reply[:max(own, 0)] {
		before, judged := r.proposals[earlier.ID]
		// If the gate never saw an earlier call, that call named a tool that does not exist. This one then
		// lapses, unless it needs a person anyway. It always lapses if an earlier change was not parked.
		if !judged && !p.NeedsPerson || before.Mutating && before.Decision != gate.DecisionPark {
			p.Obstacle = fmt.Sprintf("An earlier call in the same reply (%s) was denied.", earlier.Name)
			break
		}
	}
	return p
}
