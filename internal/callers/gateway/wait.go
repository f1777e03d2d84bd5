package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/queue"
)

// This file keeps a caller's connection open while its request waits for a verdict and runs, and then sends the outcome.
// It never runs a call: a worker does that (run.go), perhaps on another replica.

// waitingCall is a tool call whose answer is put off until a request has ended.
type waitingCall struct {
	to        *reply         // the HTTP response, which is still open
	caller    string         // the caller's name
	limit     time.Duration  // how long to wait at most
	hold      *requests.Hold // the stored note that the caller is waiting
	requestID string
	// state is the last known state of the request, or of the step that is awaited. It is "" if none is known.
	state approval.State
	// nextAttempt is the "attempt" that the agent is told to pass to waitTool, if the request is still open after limit.
	nextAttempt int
	// preface, if set, begins the answer. It says that the call repeated an earlier one, and was joined to its request.
	preface string
	// isPartlyDone is set once the wait has moved from requestID to another step of its plan.
	isPartlyDone bool
}

// wait answers with the outcome of a request, or of its whole plan, once that has settled. It answers "not yet" if the
// caller's hold runs out first, or the bot stops.
func (g *Gateway) wait(ctx context.Context, w *waitingCall) {
	defer g.endHold(ctx, w.hold) // this does nothing if the hold has been ended already
	held, cancel := context.WithTimeout(ctx, w.limit)
	defer cancel()
	stopWatching := context.AfterFunc(g.UntilStopping, cancel)
	defer stopWatching()
	awaitedID := w.requestID // moves on to each step that has not settled
	// The request is read at least once, even with no time left.
	for first := true; first || held.Err() == nil; first = false {
		// The write runs on another goroutine, so that this one keeps a small stack while it waits.
		queue.OnOwnStack(func() { w.to.keepAlive(w.progress()) })
		interval, cancel := context.WithTimeout(held, keepAliveEvery)
		r, err := g.Requests.Wait(interval, w.caller, awaitedID, (*approval.Request).Settled)
		cancel()
		plan := approval.Plan{r}
		if err == nil && r.Settled() && len(r.Steps) > 1 { // Steps lists every request of r's plan
			plan, err = g.Requests.OwnPlan(ctx, w.caller, w.requestID)
		}
		switch {
		case errors.Is(err, work.ErrNotFound):
			w.to.sendError(g.explain(err))
			return
		case err != nil: // the store cannot be read just now, so try again
			w.state = ""
			queue.Sleep(held, time.Second)
		case plan.Unsettled() == nil:
			g.handOver(ctx, w, plan)
			return
		default:
			unsettled := plan.Unsettled()
			awaitedID = unsettled.ID
			w.state = unsettled.State
		}
		w.isPartlyDone = awaitedID != w.requestID
	}
	// The hold ends before the answer is sent. While it lasts, a repeat of the call would make a new request, and
	// not join this one.
	g.endHold(ctx, w.hold)
	w.to.sendError(w.preface + w.notYet())
}

// handOver answers a waiting call with the outcomes of requests that have all settled. It records that the caller has
// collected them, but only if a step may have run, and the answer was sent while the caller was still there.
func (g *Gateway) handOver(ctx context.Context, w *waitingCall, plan approval.Plan) {
	var result toolResult
	if len(plan) == 1 {
		result = outcome(plan[0], w.preface)
	} else {
		result = planOutcome(plan, w.preface)
	}
	ran := slices.ContainsFunc(plan, func(r *approval.Request) bool { return r.State.MayHaveRun() })
	err := w.to.sendResult(result)
	if err == nil && ctx.Err() == nil && ran {
		g.endHoldCollecting(ctx, w.hold, plan)
	}
}

// progress tells a caller what its call waits for.
func (w *waitingCall) progress() string {
	if w.state == approval.Pending {
		return "Waiting for a person to approve request " + w.requestID
	}
	return "Waiting for the outcome of request " + w.requestID
}

// notYet tells a caller that its request is still open, and how to wait again.
func (w *waitingCall) notYet() string {
	state := w.state
	var words string
	switch {
	case w.isPartlyDone:
		words = "Some steps of this plan have ended, and the rest have not."
	case state.Ended():
		words = fmt.Sprintf("This call has ended as %s, and mastbot is checking whether it worked.", state)
	case state == approval.Pending:
		words = "This call has not run yet: it waits for a person's approval."
	case state == approval.Approved:
		words = "This call has not run yet: it is approved, and about to start."
	case state == approval.Running:
		words = "This call is approved, and is still running."
	default:
		words = "What has become of this call cannot be read just now."
	}
	return fmt.Sprintf(`%s Do not repeat it, or work around it. Its request ID is %s. Call %s with {"id": %[2]q, "attempt": %[4]d} for its result, or %s to withdraw it.`,
		words, w.requestID, waitTool, w.nextAttempt, withdrawTool)
}

// outcome returns the result for a request that has ended. That is the tool's own result if there is nothing to add.
// Otherwise mastbot's explanation, such as an edit or a note, comes first, and the result has no structured content.
func outcome(r *approval.Request, preface string) (result toolResult) {
	ending := *r.FullEnding() // a copy, which is not masked
	isError := ending.State != approval.Succeeded
	// r.Output is the tool's result as its server wrote it, if there is one.
	decodeErr := json.Unmarshal(r.Output, &result)
	// A result that does not say how the call ended, such as one that asks for input, cannot stand alone.
	hasOutput := decodeErr == nil && result.IsError == isError
	hasNothingToAdd := ending.Edited == nil && ending.Note == "" && ending.Postcheck == nil && preface == ""
	if hasOutput && hasNothingToAdd {
		result.Content = append([]json.RawMessage{}, result.Content...) // so that no content is encoded as [], and not null
		return result
	}
	if ending.Edited != nil {
		ending.Edited = r.Mask.Args(ending.Edited)
	}
	if hasOutput { // the tool's own content follows, so the explanation need not repeat it
		ending.Result = nil
		ending.Reason = ""
	}
	explanation := preface + calls.ReportText(calls.Report(ending))
	return toolResult{Content: append([]json.RawMessage{blockOf(explanation)}, result.allAsContent()...), IsError: isError}
}
