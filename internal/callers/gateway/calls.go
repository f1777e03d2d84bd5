package gateway

import (
	"cmp"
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
	"github.com/mastbot/mastbot/internal/work/queue"
)

const keepAliveEvery = 10 * time.Second

// call answers one tool call, or returns what it must wait for. A tool on a server that the caller may not use is reported as if it did not exist.
func (g *Gateway) call(ctx context.Context, to *reply, holder tokens.Holder) *waiting {
	name := to.rpc.Params.Name
	args := to.rpc.Params.Arguments
	id, _ := args["id"].(string)
	switch t := g.Servers.Tool(name); {
	case name == waitTool:
		attempt, _ := args["attempt"].(float64)
		return g.resume(ctx, to, holder, id, max(int(attempt), 1)+1)
	case name == withdrawTool:
		if _, err := g.Requests.WithdrawOwn(ctx, holder.Name, id); err != nil {
			to.refuse(g.explain(err))
			return nil
		}
		_ = to.sendResult(toolResult{Content: []json.RawMessage{blockOf("It is withdrawn, and will not run.")}})
	case t == nil || !holder.MayUse(t.Server()):
		words := fmt.Sprintf("Not run: there is no tool named %q. %s", plaintext.Clip(name, 100), g.Servers.Absences(holder.MayUse))
		to.refuse(strings.TrimSpace(words))
	default:
		return g.ask(ctx, to, holder, t)
	}
	return nil
}

// ask has policy judge a call. It then runs a read, reports a refusal, or returns the request to wait for.
func (g *Gateway) ask(ctx context.Context, to *reply, holder tokens.Holder, t *upstream.Tool) *waiting {
	hold := g.Requests.NewHold(holder.Name, holder.Hold)
	call := approval.Call{Origin: approval.FromGateway, Caller: holder.Name, Server: t.Server(), Tool: t.Name(), Args: to.rpc.Params.Arguments}
	a, err := g.Requests.Ask(ctx, requests.Question{Call: call, Token: holder.Digest, Hold: hold, Schema: t.Schema, Requester: holder.Owner})
	to.rpc.Params.Arguments = nil // a held call need not keep them
	switch {
	case err != nil:
		to.refuse(g.explain(err))
	case a.Decision == calls.Read:
		g.read(ctx, to, t, a.Call)
	case a.Request == nil:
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

// endHold records that a caller has stopped waiting, even if ctx has ended. collected is the request whose outcome
// the caller was sent, or nil. A failure is only logged.
func (g *Gateway) endHold(ctx context.Context, hold *requests.Hold, collected *approval.Request) {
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
	result, err := t.Fetch(ctx, call.Caller, in)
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

// waiting is a call that waits for a request's outcome.
type waiting struct {
	to     *reply
	caller string
	limit  time.Duration // on the wait
	hold   *requests.Hold
	id     string
	// nextAttempt is the number of the wait to ask for if the request stays open.
	nextAttempt int
	// preface, if set, begins the answer.
	preface string
}

// wait answers with a request's outcome. It answers "not yet" if the caller's hold time runs out first, or the bot
// stops.
func (g *Gateway) wait(ctx context.Context, w *waiting) {
	defer g.endHold(ctx, w.hold, nil)
	held, cancel := context.WithTimeout(ctx, w.limit)
	defer cancel()
	defer context.AfterFunc(g.Open, cancel)()
	var r *approval.Request
	var err error
	for r == nil || !r.State.Ended() && held.Err() == nil {
		queue.Aside(func() { w.to.keepAlive("Waiting for a person to approve request " + w.id) })
		interval, cancel := context.WithTimeout(held, keepAliveEvery)
		r, err = g.Requests.Wait(interval, w.caller, w.id, approval.State.Ended)
		cancel()
		if errors.Is(err, work.ErrNotFound) {
			w.to.refuse(g.explain(err))
			return
		} else if err != nil && !queue.Sleep(held, time.Second) {
			r = new(approval.Request)
		}
	}
	g.endWait(ctx, w, r)
}

// endWait answers a held call with its request as it stands.
func (g *Gateway) endWait(ctx context.Context, w *waiting, r *approval.Request) {
	if !r.State.Ended() {
		g.endHold(ctx, w.hold, nil) // first, so that a repeat which follows the answer at once joins the request
		w.to.refuse(w.preface + notYet(w.id, r.State, w.nextAttempt))
		return
	}
	if w.to.sendResult(outcome(r, w.preface)) == nil && ctx.Err() == nil && r.State.Started() {
		g.endHold(ctx, w.hold, r)
	}
}

// notYet tells a caller that its request is still open, and how to wait again. state is "" if it could not be read.
func notYet(id string, state approval.State, attempt int) string {
	words := cmp.Or(map[approval.State]string{
		approval.Pending:  "This call has not run yet: it waits for a person's approval.",
		approval.Approved: "This call has not run yet: it is approved, and about to start.",
		approval.Running:  "This call is approved, and is still running.",
	}[state], "What has become of this call cannot be read just now.")
	return fmt.Sprintf(`%s Do not repeat it, or work around it. Its request ID is %s. Call %s with {"id": %[2]q, "attempt": %[4]d} for its result, or %s to withdraw it.`,
		words, id, waitTool, attempt, withdrawTool)
}

// outcome returns the result for a request that has ended. That is the tool's own result if there is nothing to add.
// Otherwise mastbot's explanation, such as an edit or a note, comes first, and the result has no structured content.
func outcome(r *approval.Request, preface string) (result toolResult) {
	e := *r.FullEnding()
	// A result that does not say how the call ended, such as one that asks for input, cannot stand alone.
	hasOutput := json.Unmarshal(r.Output, &result) == nil && result.IsError == (e.State != approval.Succeeded)
	if hasOutput && e.Edited == nil && e.Note == "" && preface == "" {
		result.Content = append([]json.RawMessage{}, result.Content...)
		return result
	}
	if e.Edited != nil {
		e.Edited = r.Mask.Args(e.Edited)
	}
	if hasOutput {
		e.Result = nil
		e.Reason = ""
	}
	words := preface + calls.Words(calls.Report(e))
	if result.Structured != nil && (len(result.Content) == 0 || result.IsError) {
		result.Content = append(result.Content, blockOf(string(result.Structured)))
	}
	return toolResult{Content: append([]json.RawMessage{blockOf(words)}, result.Content...), IsError: e.State != approval.Succeeded}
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
