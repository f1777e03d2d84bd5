package gateway

import (
	"cmp"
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

const (
	// outputLimit is how much of an approved call's result is kept for its caller. The steps of a plan share it.
	outputLimit = 2 << 20
	// retryAfter is the pause before a call that cannot start yet is looked at again.
	retryAfter = time.Second
)

// Run runs the next approved call of the request or plan whose job it is given, whether or not its caller still waits.
func (g *Gateway) Run(ctx context.Context, lease work.Lease) (work.Reschedule, error) {
	leave := func() {} // gives back the call's places, once it has taken them
	defer func() { leave() }()
	turn, err := g.Requests.Take(ctx, lease, func(call approval.Call) (mustWait bool) {
		if g.Servers.Awaits(call.Server) || !g.takePlace(call) {
			return true
		}
		leave = func() {
			g.byServer.Give(call.Server)
			g.byCaller.Give(call.Caller)
		}
		return false
	})
	switch {
	// A Refusal here means that someone cannot be looked up just now.
	case errors.Is(err, requests.ErrNotReady), errors.As(err, new(*people.Refusal)):
		return work.Reschedule{After: retryAfter}, nil
	// The only calls of the hosted agent that come here are Undos.
	case turn.Attempt != nil && turn.Request.Origin == approval.FromAgent:
		err = g.RunAgentsUndo(ctx, lease, turn.Request, turn.Attempt)
	case turn.Attempt != nil:
		err = g.run(ctx, lease, turn.Request, turn.Attempt)
	}
	if turn.Plan == nil { // the plan has been deleted, or err says why it could not be read
		return work.Reschedule{Done: true}, err
	}
	// If the next step is pending, the commit that approves it makes the job due again.
	next := turn.Plan.Next()
	return work.Reschedule{Done: next == nil || next.State == approval.Pending, Seen: turn.Plan.Find(lease.Job).Version}, err
}

// takePlace counts a call against the running calls of its server and of its caller. If either is at its limit, it
// counts nothing and reports false.
func (g *Gateway) takePlace(call approval.Call) bool {
	if !g.byServer.Take(call.Server) {
		return false
	}
	if !g.byCaller.Take(call.Caller) {
		g.byServer.Give(call.Server)
		return false
	}
	return true
}

// Running counts the approved calls that are running, by server.
func (g *Gateway) Running() map[string]int { return g.byServer.Held() }

// run sends an approved call to its server, but only once it has claimed the request. The request lapses if the call
// no longer fits its tool. A call that has been claimed is not cut short when ctx ends.
func (g *Gateway) run(ctx context.Context, lease work.Lease, r *approval.Request, attempt *requests.Attempt) error {
	who := upstream.WhoMakes(r.Call)
	t, err := g.Servers.ToolFor(context.WithoutCancel(ctx), who, r.Call.Tool, func(server string) bool { return server == r.Call.Server })
	if t == nil {
		return attempt.Lapse(ctx, cmp.Or(err, calls.ToolGone(r.Call.Tool)).Error())
	} else if err := t.Check(ctx, who, r.Call.Args); err != nil {
		return attempt.Lapse(ctx, err.Error())
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	call := r.Call
	call.Server = t.Server()
	if claimed, err := attempt.Claim(ctx, call, requests.Conditions{Within: requests.LongestRun, Lease: &lease}); !claimed {
		return err
	}
	result, err := t.Call(context.WithoutCancel(ctx), who, json.RawMessage(jsonval.Compact(call.Args)), outputLimit/len(r.Steps))
	var value approval.Args
	if err == nil {
		value, err = result.Value()
		if !result.Cut {
			attempt.Keep(g.Mask.ScrubJSON(result.JSON))
		}
	}
	// The empty Mask adds no secrets to those that Finish knows already.
	return attempt.Finish(ctx, calls.Outcome(value, err), mask.Mask{})
}
