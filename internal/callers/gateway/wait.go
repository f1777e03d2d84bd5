package gateway

import (
	"cmp"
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

// waiting is a call that waits for a request's outcome.
type waiting struct {
	to     *reply
	caller string
	limit  time.Duration  // on the wait
	hold   *requests.Hold // the stored note that the caller is waiting
	id     string         // of the request
	// nextAttempt is the number of the wait to ask for if the request stays open.
	nextAttempt int
	// preface, if set, begins the answer.
	preface string
	// isPartlyDone is set once the first step of its plan has ended.
	isPartlyDone bool
}

// wait answers with the outcome of a request, or of its whole plan. It answers "not yet" if the caller's hold time
// runs out first, or the bot stops.
func (g *Gateway) wait(ctx context.Context, w *waiting) {
	defer g.endHold(ctx, w.hold, nil)
	held, cancel := context.WithTimeout(ctx, w.limit)
	defer cancel()
	defer context.AfterFunc(g.Open, cancel)()
	var state approval.State
	// awaited moves on to each step that has not settled. The request is read at least once, even with no time left.
	for awaited, first := w.id, true; first || held.Err() == nil; first = false {
		// The write runs on another goroutine, so that this one keeps a small stack while it waits.
		queue.Aside(func() { w.to.keepAlive("Waiting for a person to approve request " + w.id) })
		interval, cancel := context.WithTimeout(held, keepAliveEvery)
		r, err := g.Requests.Wait(interval, w.caller, awaited, (*approval.Request).Settled)
		cancel()
		plan := approval.Plan{r}
		if err == nil && r.Settled() && len(r.Steps) > 1 {
			plan, err = g.Requests.OwnPlan(ctx, w.caller, w.id)
		}
		switch {
		case errors.Is(err, work.ErrNotFound):
			w.to.refuse(g.explain(err))
			return
		case err != nil: // the store cannot be read just now, so try again
			state = ""
			queue.Sleep(held, time.Second)
		case plan.Unsettled() == nil:
			g.handOver(ctx, w, plan)
			return
		default:
			awaited, state = plan.Unsettled().ID, plan.Unsettled().State
		}
		w.isPartlyDone = awaited != w.id
	}
	g.endHold(ctx, w.hold, nil) // first, so that a repeat which follows the answer at once joins the request
	w.to.refuse(w.preface + w.notYet(state))
}

// handOver answers a held call with the outcomes of requests that have all ended. It records them as collected only if
// a step may have run, and the answer was sent while the caller was still there.
func (g *Gateway) handOver(ctx context.Context, w *waiting, plan approval.Plan) {
	var result toolResult
	if len(plan) == 1 {
		result = outcome(plan[0], w.preface)
	} else {
		result = planOutcome(plan, w.preface)
	}
	ran := slices.ContainsFunc(plan, func(r *approval.Request) bool { return r.State.Started() })
	if w.to.sendResult(result) == nil && ctx.Err() == nil && ran {
		g.endHold(ctx, w.hold, plan)
	}
}

// notYet tells a caller that its request is still open, and how to wait again. state is "" if it could not be read.
func (w *waiting) notYet(state approval.State) string {
	words := cmp.Or(map[approval.State]string{
		approval.Pending:  "This call has not run yet: it waits for a person's approval.",
		approval.Approved: "This call has not run yet: it is approved, and about to start.",
		approval.Running:  "This call is approved, and is still running.",
	}[state], "What has become of this call cannot be read just now.")
	if state.Ended() {
		words = fmt.Sprintf("This call has ended as %s, and mastbot is checking whether it worked.", state)
	}
	if w.isPartlyDone {
		words = "Some steps of this plan have ended, and the rest have not."
	}
	return fmt.Sprintf(`%s Do not repeat it, or work around it. Its request ID is %s. Call %s with {"id": %[2]q, "attempt": %[4]d} for its result, or %s to withdraw it.`,
		words, w.id, waitTool, w.nextAttempt, withdrawTool)
}

// outcome returns the result for a request that has ended. That is the tool's own result if there is nothing to add.
// Otherwise mastbot's explanation, such as an edit or a note, comes first, and the result has no structured content.
func outcome(r *approval.Request, preface string) (result toolResult) {
	e := *r.FullEnding()
	// A result that does not say how the call ended, such as one that asks for input, cannot stand alone.
	hasOutput := json.Unmarshal(r.Output, &result) == nil && result.IsError == (e.State != approval.Succeeded)
	if hasOutput && e.Edited == nil && e.Note == "" && e.Postcheck == nil && preface == "" {
		result.Content = append([]json.RawMessage{}, result.Content...)
		return result
	}
	if e.Edited != nil {
		e.Edited = r.Mask.Args(e.Edited)
	}
	if hasOutput { // the tool's own content follows, so the explanation need not repeat it
		e.Result = nil
		e.Reason = ""
	}
	words := preface + calls.Words(calls.Report(e))
	if result.Structured != nil && (len(result.Content) == 0 || result.IsError) {
		result.Content = append(result.Content, blockOf(string(result.Structured)))
	}
	return toolResult{Content: append([]json.RawMessage{blockOf(words)}, result.Content...), IsError: e.State != approval.Succeeded}
}
