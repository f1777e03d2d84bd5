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

// This file turns the calls that await a verdict at the end of a run into stored requests.
//
// Parking a call leaves three things in the run's events. The model makes the call. An event then lists the call's ID
// in its RequestedToolConfirmations. Last, ADK makes a call of its own, the confirmation, which wraps the original.
// Answering that confirmation is how the call is resumed.

// park opens a request for each call in r.unsavedEvents that the gate or a tool has asked a confirmation for. It only
// adds to r.nextCommit, and does not send that. It returns the plan, or nil if there is none.
func (r *run) park(ctx context.Context) approval.Plan {
	w := r.worker
	opening := requests.Opening{
		Origin:       approval.FromAgent,
		Conversation: w.conv.ID,
		Secrets:      w.conv.Mask, // the secrets met so far, which a call may repeat
	}
	var reply []*genai.FunctionCall // the calls of the model's latest reply
	asked := map[string]bool{}      // the calls that await a confirmation, by ID; a model cannot forge this
	for _, event := range r.unsavedEvents {
		// What the model wrote beside its calls is shown on the cards as its reason.
		opening.Purpose = strings.TrimSpace(opening.Purpose + "\n" + modelText(event))
		for id := range event.Actions.RequestedToolConfirmations {
			asked[id] = true
		}
		var eventCalls []*genai.FunctionCall
		for _, part := range parts(event) {
			call := part.FunctionCall
			if call != nil && call.Name != toolconfirmation.FunctionCallName { // The model has called a tool.
				eventCalls = append(eventCalls, call)
				reply = eventCalls
				continue
			}
			original, err := toolconfirmation.OriginalCallFrom(call) // This fails for a part that is not a confirmation.
			if err == nil && asked[original.ID] {
				delete(asked, original.ID)
				opening.Calls = append(opening.Calls, r.parkedCall(call.ID, original.ID, reply))
			}
		}
	}
	if len(opening.Calls) == 0 {
		return nil
	}
	turn := w.conv.Turn
	opening.Requester = turn.Requester
	// The quotations are prose, so they also hide what earlier cards hid, which opening.Secrets leaves out.
	secrets := w.secrets()
	opening.Asked = secrets.Text(turn.Asked)
	opening.Purpose = secrets.Markdown(opening.Purpose)
	// If the epoch has grown since the turn's message, Redis may have lost an earlier run of this turn. The calls then get
	// a card even under apply.
	opening.Doubted = turn.Epoch < w.epoch
	opening.Epoch = w.epoch
	opening.Direct = turn.Direct // whether it was asked in a direct or group message
	plan := w.cfg.Requests.Open(ctx, r.nextCommit, w.now(), opening)
	turn.Plan = plan[0].PlanIDs()
	turn.NextPlanStep = 0
	turn.Failures = 0 // parking is progress, so failed tries are counted afresh
	w.conv.Requests = append(w.conv.Requests, turn.Plan...)
	// The authors of held messages are told again that they wait, as their Withdraw button was for the previous plan.
	w.conv.HeldNotified = 0
	return plan
}

// parkedCall describes a parked call as the gate saw it, and says whether it needs a person or must lapse.
// confirmation is the ID of ADK's call that asks for the verdict. reply is all the calls that it was proposed with.
func (r *run) parkedCall(confirmation, callID string, reply []*genai.FunctionCall) requests.NewCall {
	seen := r.proposals[callID]
	conv := r.worker.conv
	parked := requests.NewCall{Call: seen.Call, Schema: seen.Schema, CallID: callID, Confirmation: confirmation}
	// Two kinds of call get a card even under apply. One is a read that the gate did not park, but whose tool asked for
	// a confirmation itself. The other is any call of an unvetted turn, in which the agent may be following an app or
	// someone who may not talk to it.
	isRead := seen.Decision != gate.DecisionPark
	parked.NeedsPerson = isRead || conv.Turn.Unvetted
	// A request with an Obstacle lapses as soon as it is made. One obstacle is that the call is blocked.
	parked.Obstacle = conv.Blocked.Reason(seen.Call.Digest(conv.ID), r.worker.now())
	// Another is that an earlier call of the reply, on which this one may depend, will not run.
	position := slices.IndexFunc(reply, func(call *genai.FunctionCall) bool { return call.ID == callID })
	for _, earlier := range reply[:max(position, 0)] {
		proposal, judged := r.proposals[earlier.ID]
		namesNoTool := !judged // The gate never sees a call of a tool that does not exist.
		// The gate parks every change that may run, even under apply. So one that it did not park was refused.
		isUnparkedChange := proposal.Mutating && proposal.Decision != gate.DecisionPark
		// A call of a missing tool may have been meant as a change. It is no obstacle to a read.
		if isUnparkedChange || (namesNoTool && !isRead) {
			parked.Obstacle = fmt.Sprintf("An earlier call in the same reply (%s) was denied.", earlier.Name)
			break
		}
	}
	return parked
}
