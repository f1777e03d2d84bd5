package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/upstream"
	"github.com/mastbot/mastbot/internal/work"
)

// This file runs the gateway's approved calls. The commit that approves a request queues a job, and a worker on any
// replica passes that job to Run. The outcome is stored with the request, where the waiting caller reads it (wait.go).

const (
	// outputLimit is how much of an approved call's result is kept for its caller. The steps of a plan share it.
	outputLimit = 2 << 20
	// retryAfter is the pause before a call that cannot start yet is looked at again.
	retryAfter = time.Second
)

// Run does the job of a request, or of a plan: it runs the next call if that is approved, whether or not its caller
// still waits. It returns when the job is next due.
func (g *Gateway) Run(ctx context.Context, lease work.Lease) (work.Reschedule, error) {
	releaseSlots := func() {} // replaced once the call has taken its slots
	defer func() { releaseSlots() }()
	// An approved call must wait if its server has yet to list its tools, or if too many calls are running.
	takeSlotsOrWait := func(call approval.Call) (mustWait bool) {
		if g.Servers.HasYetToListTools(call.Server) || !g.takeSlots(call) {
			return true
		}
		releaseSlots = func() {
			g.runningByServer.Release(call.Server)
			g.runningByCaller.Release(call.Caller)
		}
		return false
	}
	// step.Request is the first step that has not ended. If it is approved, RecheckNext calls takeSlotsOrWait, and gives
	// ErrNotReady if the call must wait. step.Attempt is set only if the step has passed its recheck.
	step, err := g.Requests.RecheckNext(ctx, lease, takeSlotsOrWait)
	switch {
	// A Refusal here means that someone cannot be looked up just now.
	case errors.Is(err, requests.ErrNotReady), errors.As(err, new(*people.Refusal)):
		return work.Reschedule{After: retryAfter}, nil
	// The only calls of the hosted agent that come here are Undos.
	case step.Attempt != nil && step.Request.Origin == approval.FromAgent:
		err = g.RunAgentsUndo(ctx, lease, step.Request, step.Attempt)
	case step.Attempt != nil:
		err = g.claimAndRun(ctx, lease, step.Request, step.Attempt)
	}
	if step.Plan == nil { // the plan has been deleted, or err says why it could not be read
		return work.Reschedule{Done: true}, err
	}
	next := step.Plan.Next()
	firstStep := step.Plan.Find(lease.Job) // a plan's job has the ID of its first step
	return work.Reschedule{
		// If the next step is pending, the commit that approves it makes the job due again.
		Done: next == nil || next.State == approval.Pending,
		// If the store holds another version of that step, the job is due again at once.
		SeenVersion: firstStep.Version,
	}, err
}

// takeSlots takes one of the server's slots for running calls, and one of the caller's. If either has none free, it
// takes nothing and reports false.
func (g *Gateway) takeSlots(call approval.Call) bool {
	if !g.runningByServer.Take(call.Server) {
		return false
	}
	if !g.runningByCaller.Take(call.Caller) {
		g.runningByServer.Release(call.Server)
		return false
	}
	return true
}

// Running counts the approved calls that are running, by server.
func (g *Gateway) Running() map[string]int { return g.runningByServer.Held() }

// claimAndRun claims an approved request, sends its call to the server, and stores the outcome. The request lapses if
// its tool has gone, or the call no longer fits that tool. A call that has been claimed is not cut short when ctx ends.
func (g *Gateway) claimAndRun(ctx context.Context, lease work.Lease, r *approval.Request, attempt *requests.Attempt) error {
	who := upstream.WhoMakes(r.Call)
	isApprovedServer := func(server string) bool { return server == r.Call.Server }
	tool, err := g.Servers.ToolFor(context.WithoutCancel(ctx), who, r.Call.Tool, isApprovedServer)
	if tool == nil {
		if err == nil {
			err = calls.ToolGone(r.Call.Tool)
		}
		return attempt.Lapse(ctx, err.Error())
	}
	if err := tool.Check(ctx, who, r.Call.Args); err != nil {
		return attempt.Lapse(ctx, err.Error())
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	call := r.Call
	call.Server = tool.Server() // Claim lapses the request if this is not the call that was approved
	// The claim is given only while the lease is held. With no outcome within LongestRun, the request ends unknown.
	claimed, err := attempt.Claim(ctx, call, requests.Conditions{Within: requests.LongestRun, Lease: &lease})
	if !claimed {
		return err // nil if the request has lapsed
	}
	args := json.RawMessage(jsonval.Compact(call.Args))
	result, err := tool.Call(context.WithoutCancel(ctx), who, args, outputLimit/len(r.Steps))
	var value approval.Args // the result as a JSON object, in the form that an agent is given
	if err == nil {
		value, err = result.Value()
		if !result.Cut { // a result within the limit is also stored as its server wrote it, for the caller
			attempt.SetOutput(g.Mask.HideKnownValuesInJSON(result.JSON))
		}
	}
	// The empty Mask adds no secrets to those that Finish knows already.
	return attempt.Finish(ctx, calls.Outcome(value, err), mask.Mask{})
}
