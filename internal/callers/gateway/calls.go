package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/upstream"
	"github.com/mastbot/mastbot/internal/work"
)

// keepAliveEvery is how often a held caller is sent a sign that its call still waits.
const keepAliveEvery = 10 * time.Second

// call answers one tool call and returns nil, or else returns what the call must wait for.
func (g *Gateway) call(ctx context.Context, to *reply, holder tokens.Holder) *waiting {
	args := to.rpc.Params.Arguments
	id, _ := args["id"].(string)
	switch to.rpc.Params.Name {
	case waitTool:
		// The attempt only numbers the waits. If this one runs out, its answer tells the agent the next number.
		attempt, _ := args["attempt"].(float64)
		return g.resume(ctx, to, holder, id, max(int(attempt), 1)+1)
	case withdrawTool:
		if _, err := g.Requests.WithdrawOwn(ctx, holder.Name, id); err != nil {
			to.refuse(g.explain(err))
			return nil
		}
		_ = to.sendResult(toolResult{Content: []json.RawMessage{blockOf("It is withdrawn. Whatever had not started will not run.")}})
		return nil
	case planTool:
		return g.plan(ctx, to, holder)
	}
	t, absence := g.find(ctx, holder, to.rpc.Params.Name)
	if t == nil {
		to.refuse("Not run: " + absence)
		return nil
	}
	if name := wrongHeader(to, t); name != "" {
		to.failHeader(name)
		return nil
	}
	call, reason := newCall(holder, t, args)
	return g.ask(ctx, to, holder, t, requests.Question{Calls: []requests.NewCall{call}, Reason: reason})
}

// find returns a caller's tool, or else says why it has none. A tool on a server that the caller may not use is
// reported as if it did not exist.
func (g *Gateway) find(ctx context.Context, holder tokens.Holder, name string) (_ *upstream.Tool, absence string) {
	t, err := g.Servers.ToolFor(ctx, holder.Who(), name, holder.MayUse)
	switch {
	case t != nil:
		return t, ""
	case err != nil && !errors.Is(err, upstream.ErrNotSignedIn):
		return nil, jsonval.Text(g.Mask.Scrub(err.Error()))
	}
	absences := g.Servers.Absences(ctx, holder.Who(), holder.MayUse)
	return nil, strings.TrimSpace(fmt.Sprintf("there is no tool named %q. %s", plaintext.Clip(name, 100), absences))
}

// newCall returns a caller's call to a tool. It takes the agent's reason out of args, unless the tool has an argument of that name.
func newCall(holder tokens.Holder, t *upstream.Tool, args approval.Args) (_ requests.NewCall, reason string) {
	if given, has := args[reasonArgument]; has && !declaresReason(t) {
		reason, _ = given.(string)
		delete(args, reasonArgument)
	}
	call := approval.Call{Origin: approval.FromGateway, Caller: holder.Name, Server: t.Server(), Tool: t.Name(), Args: args}
	return requests.NewCall{Call: call, Schema: t.Schema}, reason
}

// ask has policy judge a call or a plan. It then runs a read, reports a refusal, or returns the request to wait for.
// t is the tool of a lone call. It is nil for a plan, which is never passed through as a read.
func (g *Gateway) ask(ctx context.Context, to *reply, holder tokens.Holder, t *upstream.Tool, q requests.Question) *waiting {
	hold := g.Requests.NewHold(holder.Name, holder.Hold)
	q.Hold = hold
	a, err := g.Requests.Ask(ctx, holder.Asking(q))
	to.rpc.Params.Arguments = nil // a held call need not keep them
	switch {
	case err != nil:
		to.refuse(g.explain(err))
	case a.Decision == calls.Read:
		g.read(ctx, to, t, a.Call)
	case a.Request == nil: // the call is invalid, denied or a dry run
		to.refuse(calls.Words(a.Report(a.Call)))
	default:
		return &waiting{to: to, caller: holder.Name, limit: holder.Hold, hold: hold, id: a.Request.ID, nextAttempt: 1, preface: repeatNotice(a)}
	}
	g.endHold(ctx, hold, nil)
	return nil
}

// repeatNotice tells a caller that its call was taken for an earlier one, and is "" if it was not.
func repeatNotice(a requests.Answer) string {
	switch {
	case !a.Earlier:
		return ""
	case len(a.Request.Steps) > 1:
		return fmt.Sprintf("The same plan was made before, so this joined it (request %s). No step runs twice.\n", a.Request.ID)
	case a.Request.State.Ended():
		return fmt.Sprintf("This call was not run again. What follows is the stored outcome of the same call, request %s.\n", a.Request.ID)
	}
	return fmt.Sprintf("The same call was open already, so this one joined request %s, which runs at most once.\n", a.Request.ID)
}

// resume begins another wait for a request that was still open.
func (g *Gateway) resume(ctx context.Context, to *reply, holder tokens.Holder, id string, nextAttempt int) *waiting {
	hold := g.Requests.NewHold(holder.Name, holder.Hold)
	if err := hold.Resume(ctx, id); err != nil {
		g.Log.Warn("cannot note that a caller waits", "request", id, "error", err)
	}
	return &waiting{to: to, caller: holder.Name, limit: holder.Hold, hold: hold, id: id, nextAttempt: nextAttempt}
}

// endHold records that a caller has stopped waiting, even if ctx has ended. collected holds the requests whose outcomes
// the caller was sent, or is nil. A failure is only logged.
func (g *Gateway) endHold(ctx context.Context, hold *requests.Hold, collected approval.Plan) {
	if err := hold.End(context.WithoutCancel(ctx), collected); err != nil {
		g.Log.Warn("cannot note that a caller has stopped waiting", "error", err)
	}
}

// read sends the arguments as policy judged them, and passes the result on as its server wrote it.
func (g *Gateway) read(ctx context.Context, to *reply, t *upstream.Tool, call approval.Call) {
	if !g.reads.Take(call.Caller) {
		to.refuse(fmt.Sprintf("Not run: %d of your reads are waiting for their servers, which is the limit. Try again when some have ended.", readsPerCaller))
		return
	}
	defer g.reads.Give(call.Caller)
	in := upstream.Input{Args: json.RawMessage(jsonval.Compact(call.Args)), State: to.rpc.Params.State, Responses: to.rpc.Params.Responses}
	result, err := t.Fetch(ctx, upstream.WhoMakes(call), in)
	switch {
	case err != nil:
		to.refuse(jsonval.Text(g.Mask.Scrub(err.Error())))
	case !to.typed && result.AsksForInput():
		to.refuse("The server asked for further input, which needs a client of MCP's revision 2026-07-28.")
	case result.Cut:
		to.refuse(fmt.Sprintf("The result is %d bytes, and the limit is 16 MiB. Ask for less.", result.Size))
	default:
		_ = to.send(g.Mask.ScrubJSON(result.JSON), result.Typed)
	}
}

// explain returns what a caller is told about an error. An unexpected error is logged, and its text is not passed on.
func (g *Gateway) explain(err error) string {
	switch {
	case errors.Is(err, work.ErrNotFound):
		return "You have no request with that ID."
	case errors.Is(err, requests.ErrTooMany), errors.Is(err, work.ErrFull):
		return "Not run: " + err.Error() + "."
	case errors.As(err, new(requests.Conflict)):
		return "Nothing changed: " + err.Error()
	}
	g.Log.Warn("a caller's call was not confirmed", "error", err)
	return "Not confirmed: mastbot could not be sure that this was stored. Send the same call again at once, which cannot make it run twice unasked."
}
