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

// This file handles a tool call from a caller whose token has been checked. A read is relayed to its server, and a
// refusal is sent at once. A call that needs approval becomes a request, and is returned as a waitingCall, which wait.go
// answers later. So a function here that returns a nil *waitingCall has sent the answer already.
//
// Throughout, the parameter named to has the JSON-RPC call, and writes its answer. holder is the caller who sent it.

// keepAliveEvery is how often a caller is sent a sign that its call still waits, during its hold.
const keepAliveEvery = 10 * time.Second

// answerCall handles one call, either to one of the gateway's own three tools or to a tool of a server.
func (g *Gateway) answerCall(ctx context.Context, to *reply, holder tokens.Holder) *waitingCall {
	args := to.rpc.Params.Arguments
	requestID, _ := args["id"].(string) // only for waitTool and withdrawTool
	switch to.rpc.Params.Name {
	case waitTool:
		// The attempt only numbers the waits. If this one runs out, its answer tells the agent the next number.
		attempt, _ := args["attempt"].(float64)
		nextAttempt := max(int(attempt), 1) + 1
		return g.waitAgain(ctx, to, holder, requestID, nextAttempt)
	case withdrawTool:
		if _, err := g.Requests.WithdrawOwn(ctx, holder.Name, requestID); err != nil {
			to.sendError(g.explain(err))
			return nil
		}
		_ = to.sendResult(toolResult{Content: []json.RawMessage{blockOf("It is withdrawn. Whatever had not started will not run.")}})
		return nil
	case planTool:
		return g.askPlan(ctx, to, holder)
	}
	t, whyNot := g.findTool(ctx, holder, to.rpc.Params.Name)
	if t == nil {
		to.sendError("Not run: " + whyNot)
		return nil
	}
	// MCP repeats parts of a call in HTTP headers. A proxy may have admitted the call by those, so they must match its body.
	if name := wrongHeader(to, t); name != "" {
		to.sendHeaderMismatch(name)
		return nil
	}
	call, reason := newCall(holder, t, args)
	return g.ask(ctx, to, holder, t, requests.Question{Calls: []requests.NewCall{call}, Reason: reason})
}

// findTool returns the named tool, or else nil and an explanation for the agent. A tool on a server that the caller
// may not use is reported as if it did not exist.
func (g *Gateway) findTool(ctx context.Context, holder tokens.Holder, name string) (_ *upstream.Tool, whyNot string) {
	t, err := g.Servers.ToolFor(ctx, holder.Who(), name, holder.MayUse)
	switch {
	case t != nil:
		return t, ""
	case err != nil && !errors.Is(err, upstream.ErrNotSignedIn):
		return nil, jsonval.StringOrJSON(g.Mask.HideKnownValues(err.Error()))
	}
	// The tool may be on a server that cannot be reached or needs a sign-in, so the agent is told of any such server.
	missingServers := g.Servers.Absences(ctx, holder.Who(), holder.MayUse)
	return nil, strings.TrimSpace(fmt.Sprintf("there is no tool named %q. %s", plaintext.Clip(name, 100), missingServers))
}

// newCall returns a caller's call to a tool. The agent gives its reason in an argument that the gateway adds to the
// tool, mastbot_reason. newCall takes that out of args, unless the tool itself declares an argument of that name.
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
func (g *Gateway) ask(ctx context.Context, to *reply, holder tokens.Holder, t *upstream.Tool, q requests.Question) *waitingCall {
	// A requests.Hold notes that this connection waits for a request. holder.Hold is how long it may wait.
	hold := g.Requests.NewHold(holder.Name, holder.Hold)
	q.Hold = hold
	// Asking fills in the caller's settings, owner and proof of identity.
	answer, err := g.Requests.Ask(ctx, holder.Asking(q))
	to.rpc.Params.Arguments = nil // frees their memory, since the call may wait for a long time
	switch {
	case err != nil:
		to.sendError(g.explain(err))
	case answer.Decision == calls.Read:
		g.relayRead(ctx, to, t, answer.Call)
	case answer.Request == nil: // the call is invalid, denied or a dry run
		to.sendError(calls.ReportText(answer.Report(answer.Call)))
	default:
		return &waitingCall{
			to:          to,
			caller:      holder.Name,
			limit:       holder.Hold,
			hold:        hold,
			requestID:   answer.Request.ID,
			state:       answer.Request.State,
			nextAttempt: 1,
			preface:     repeatNotice(answer),
		}
	}
	g.endHold(ctx, hold)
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

// waitAgain begins another wait for a request that was still open.
func (g *Gateway) waitAgain(ctx context.Context, to *reply, holder tokens.Holder, id string, nextAttempt int) *waitingCall {
	hold := g.Requests.NewHold(holder.Name, holder.Hold)
	if err := hold.Resume(ctx, id); err != nil {
		g.Log.Warn("cannot note that a caller waits", "request", id, "error", err)
	}
	return &waitingCall{to: to, caller: holder.Name, limit: holder.Hold, hold: hold, requestID: id, nextAttempt: nextAttempt}
}

// endHold records that a caller has stopped waiting, and has collected no outcome.
func (g *Gateway) endHold(ctx context.Context, hold *requests.Hold) {
	g.endHoldCollecting(ctx, hold, nil)
}

// endHoldCollecting records that a caller has stopped waiting, and was sent the outcomes of the collected requests.
// It does so even if ctx has ended. Only a hold's first end counts, and a failure is only logged.
func (g *Gateway) endHoldCollecting(ctx context.Context, hold *requests.Hold, collected approval.Plan) {
	if err := hold.End(context.WithoutCancel(ctx), collected); err != nil {
		g.Log.Warn("cannot note that a caller has stopped waiting", "error", err)
	}
}

// relayRead sends a read-only call to its server, with the arguments that policy judged. It passes the result on as the
// server wrote it, less the bot's own credentials.
func (g *Gateway) relayRead(ctx context.Context, to *reply, t *upstream.Tool, call approval.Call) {
	if !g.reads.Take(call.Caller) { // Take counts one more read for the caller, unless it is at its limit
		to.sendError(fmt.Sprintf("Not run: %d of your reads are waiting for their servers, which is the limit. Try again when some have ended.", readsPerCaller))
		return
	}
	defer g.reads.Release(call.Caller)
	in := upstream.Input{
		Args: json.RawMessage(jsonval.Compact(call.Args)),
		// These two are set if the call answers an earlier result that asked for more input.
		State:     to.rpc.Params.State,
		Responses: to.rpc.Params.Responses,
	}
	result, err := t.Fetch(ctx, upstream.WhoMakes(call), in)
	switch {
	case err != nil:
		to.sendError(jsonval.StringOrJSON(g.Mask.HideKnownValues(err.Error())))
	case !to.wantsResultType && result.AsksForInput(): // "input required" is a resultType, which this client does not know
		to.sendError("The server asked for further input, which needs a client of MCP's revision 2026-07-28.")
	case result.Cut: // it was too large to be read whole
		to.sendError(fmt.Sprintf("The result is %d bytes, and the limit is 16 MiB. Ask for less.", result.Size))
	default:
		// send adds a resultType if the client wants one and the result has none.
		_ = to.send(g.Mask.HideKnownValuesInJSON(result.JSON), result.HasResultType)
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
