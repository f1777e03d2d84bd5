package hook

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/wire"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file is what the hook does before a coding agent's tool call. Unless its copy of the policy says that the call
// needs neither a card nor a record, it asks the bot, waits for the verdict and claims the request. Any error blocks the
// call, and its text goes to the model.

// before returns nil if a call needs no request, or is approved and claimed.
func (h *Hook) before(ctx context.Context, e event) error {
	ctx, cancel := context.WithTimeout(ctx, h.Wait)
	defer cancel()
	if err := h.Agent.refuseInteractive(e.Tool, e.Input); err != nil {
		return err
	}
	rules, err := h.loadPolicy(ctx)
	if err != nil {
		return fmt.Errorf("not run: %w", err)
	}
	// Reading the surroundings runs git, so it is done only when they are needed.
	readOnce := sync.OnceValue(func() surroundings { return readSurroundings(ctx, e) })
	place := func() approval.Place { return readOnce().place }
	if rules.needsNoRequest(approval.Call{Tool: e.Tool, Args: e.Input, Dir: e.Dir}, place) {
		return nil
	}
	q := wire.Question{Tool: e.Tool, Args: e.Input, Dir: e.Dir}
	if !rules.isOfEarlierRelease() { // an earlier release of the bot would refuse these fields
		q.Place = readOnce().place
		q.Files = readOnce().files
	}
	// Questions with the same key get the same request. The key is a digest of the call, so if the hook is installed twice,
	// both runs share one card and one claim. A call that has no ID cannot be told from a repeat, so it gets a random one.
	callID := cmp.Or(e.CallID, rand.Text())
	q.Key = approval.Digest(e.Session, []any{e.Turn, callID, q})
	return h.ask(ctx, e, q, readOnce())
}

// ask asks the bot about a call, and returns nil if the call may run. If the call has a request, ask waits for its verdict
// and claims it. If any of that fails, ask tries to end the request.
//
// shown is the call's surroundings when it was asked about. The request lapses if they differ once it is approved.
func (h *Hook) ask(ctx context.Context, e event, q wire.Question, shown surroundings) error {
	ctx, agentIsGone := whileAgentLives(ctx)
	var answer wire.Answer
	err := h.callWithRetry(ctx, http.MethodPost, "/requests", q, &answer)
	switch {
	case err != nil:
		return fmt.Errorf("not run: %w", err)
	case answer.State == wire.ReadOnly, answer.State == wire.LeftToAgent:
		return nil
	case answer.ID == "": // the policy stopped the call, so it has no request
		judgement := calls.Judgement{Decision: calls.Decision(answer.State), Reason: answer.Reason}
		return errors.New(calls.ReportText(judgement.Report(approval.Call{Tool: e.Tool})))
	}
	lapseReason := ""
	err = h.awaitVerdict(ctx, answer)
	if err == nil {
		lapseReason = shown.changes(readSurroundings(ctx, e))
		if lapseReason != "" {
			err = fmt.Errorf("not run: %s Make the call again if it is still right", lapseReason)
		}
	}
	if agentIsGone() {
		err = errors.New("not run: the agent has gone")
	}
	if err == nil {
		// The nonce comes from the key, so that a second run of the hook for this call makes the same claim.
		err = h.claim(ctx, e, ticket{Request: answer.ID, Nonce: approval.Digest("nonce", q.Key)})
	}
	if err != nil { // nothing will run it now, so its card must not stay open
		h.endRequest(ctx, answer.ID, lapseReason)
	}
	return err
}

// endRequest tries once to withdraw a request, even if ctx has ended. With a lapseReason, the request lapses instead.
func (h *Hook) endRequest(ctx context.Context, id, lapseReason string) {
	path := "/requests/" + id
	if lapseReason != "" {
		path += "?lapse=" + url.QueryEscape(lapseReason)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyUpWithin)
	defer cancel()
	_ = h.client.Do(ctx, http.MethodDelete, path, nil, new(wire.Request))
}

// awaitVerdict returns nil once a request is approved, or another copy of the hook has claimed it.
// Otherwise its error tells the model why the call did not run.
func (h *Hook) awaitVerdict(ctx context.Context, answer wire.Answer) error {
	r := wire.Request{State: approval.State(answer.State)}
	// A request that has ended already is read once too, since the answer does not say who ended it.
	mustRead := r.State != approval.Approved
	for mustRead {
		err := h.callWithRetry(ctx, http.MethodGet, "/requests/"+answer.ID+"?wait="+pollFor.String(), nil, &r)
		if ctx.Err() != nil {
			return errors.New("not run: nobody approved it in time. Do not work around that; tell the user")
		}
		if err != nil {
			return fmt.Errorf("not run: %w", err)
		}
		mustRead = r.State == approval.Pending
	}
	switch {
	case r.State == approval.Approved, r.State == approval.Running:
		return nil
	case r.State.MayHaveRun():
		return fmt.Errorf("not run again: this call was let through before, and ended %s", r.State)
	}
	ending := approval.Ending{State: r.State, Note: r.Note, Reason: r.Reason}
	if r.EndedBy != (approval.Person{}) {
		ending.By = []approval.Person{r.EndedBy}
	}
	return errors.New(calls.ReportText(calls.Report(ending)))
}

// claim claims an approved request, and saves the ticket that the hook after the call will report with. It then writes
// the output that tells the agent to run the approved arguments. t holds only the request's ID and the nonce so far.
func (h *Hook) claim(ctx context.Context, e event, t ticket) error {
	folder, err := ticketFolder() // before the claim, which could otherwise never be reported on
	if err != nil {
		return fmt.Errorf("not run: %w", err)
	}
	t.Turn = turnDigest(e)
	t.Tool = e.Tool
	var permission wire.Permission
	err = h.callWithRetry(ctx, http.MethodPost, "/requests/"+t.Request+"/claim", wire.Claim{Nonce: t.Nonce}, &permission)
	if err != nil {
		return fmt.Errorf("not run: %w", err)
	}
	// Some agents merge the approved arguments into the original ones, which would bring back one that an edit removed.
	for name := range e.Input {
		if _, kept := permission.Args[name]; !kept && h.Agent.mergesArgs {
			why := fmt.Errorf("not run: %s took the argument %s out of the call, and %s would put it back. Make the call again as %s",
				permission.EditedBy, name, h.Agent.Name, jsonval.Compact(permission.Args))
			return h.giveUp(ctx, t, why)
		}
	}
	// An edit may have made the command interactive.
	if err := h.Agent.refuseInteractive(e.Tool, permission.Args); err != nil {
		return h.giveUp(ctx, t, err)
	}
	t.EditedBy = permission.EditedBy
	t.Note = permission.Note
	t.Origin = permission.Origin
	// If the call has no ID, the ticket's file name is made from its arguments. The event after the call will have the
	// approved ones, and must give the same name.
	e.Input = permission.Args
	if err := t.save(folder, e); err != nil {
		return h.giveUp(ctx, t, fmt.Errorf("not run: %w", err))
	}
	// If the policy applied the call with no card, nothing is written, so that the agent still makes its own checks.
	if len(permission.ApprovedBy) == 0 {
		return nil
	}
	_, err = fmt.Fprintln(h.Out, jsonval.Compact(h.Agent.allow(permission, t.modelNotice(permission.Args))))
	return err
}

// giveUp tells the bot that a claimed call will not be started, so that its request lapses. It returns why, joined with
// any failure to tell the bot.
func (h *Hook) giveUp(ctx context.Context, t ticket, why error) error {
	report := wire.Result{Nonce: t.Nonce, State: approval.Lapsed, Result: json.RawMessage(jsonval.Compact(why.Error()))}
	return errors.Join(why, h.sendResult(ctx, t, report))
}
