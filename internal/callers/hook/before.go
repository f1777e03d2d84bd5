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

// before returns nil if a call needs no request, or is approved and claimed.
func (h *Hook) before(ctx context.Context, e event) error {
	ctx, cancel := context.WithTimeout(ctx, h.Wait)
	defer cancel()
	if err := h.Agent.refusal(e.Tool, e.Input); err != nil {
		return err
	}
	rules, err := h.policy(ctx)
	if err != nil {
		return fmt.Errorf("not run: %w", err)
	}
	look := sync.OnceValue(func() surroundings { return lookAround(ctx, e) })
	if rules.passes(approval.Call{Tool: e.Tool, Args: e.Input, Dir: e.Dir}, func() approval.Place { return look().place }) {
		return nil
	}
	q := wire.Question{Tool: e.Tool, Args: e.Input, Dir: e.Dir}
	if !rules.isOfEarlierRelease() { // an earlier release of the bot would refuse these fields
		q.Place = look().place
		q.Files = look().files
	}
	// Two copies of the hook get the same key for one call, and so share its card and its claim.
	q.Key = approval.Digest(e.Session, []any{e.Turn, cmp.Or(e.CallID, rand.Text()), q})
	return h.ask(ctx, e, q, look())
}

// ask takes a call to the bot, and lets it through if that says so. If it gives up on a request, it tries to end that.
// shown is the surroundings when the call was asked about. The request lapses if they differ once it is approved.
func (h *Hook) ask(ctx context.Context, e event, q wire.Question, shown surroundings) error {
	ctx, agentIsGone := whileAgentLives(ctx)
	var answer wire.Answer
	switch err := h.callWithRetry(ctx, http.MethodPost, "/requests", q, &answer); {
	case err != nil:
		return fmt.Errorf("not run: %w", err)
	case answer.State == wire.ReadOnly, answer.State == wire.LeftToAgent:
		return nil
	case answer.ID == "": // the policy stopped the call, so it has no request
		return errors.New(calls.Words(calls.Judgement{Decision: calls.Decision(answer.State), Reason: answer.Reason}.Report(approval.Call{Tool: e.Tool})))
	}
	ending := "/requests/" + answer.ID // the path to DELETE if the call is not to run
	err := h.awaitVerdict(ctx, answer)
	if err == nil {
		if changed := shown.changes(lookAround(ctx, e)); changed != "" {
			ending += "?lapse=" + url.QueryEscape(changed)
			err = fmt.Errorf("not run: %s Make the call again if it is still right", changed)
		}
	}
	if agentIsGone() {
		err = errors.New("not run: the agent has gone")
	}
	if err == nil {
		err = h.claim(ctx, e, ticket{Request: answer.ID, Nonce: approval.Digest("nonce", q.Key)})
	}
	if err != nil { // nothing will run it now, so its card must not stay open
		tidy, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyUpWithin)
		defer cancel()
		_ = h.client.Do(tidy, http.MethodDelete, ending, nil, new(wire.Request))
	}
	return err
}

// awaitVerdict returns nil once a request is approved, or another copy of the hook has claimed it.
// Otherwise its error tells the model why the call did not run.
func (h *Hook) awaitVerdict(ctx context.Context, answer wire.Answer) error {
	r := wire.Request{State: approval.State(answer.State)}
	// An answer that is neither pending nor approved is read once too, since it does not say who ended the request.
	for first := true; r.State == approval.Pending || first && r.State != approval.Approved; first = false {
		if err := h.callWithRetry(ctx, http.MethodGet, "/requests/"+answer.ID+"?wait="+pollFor.String(), nil, &r); ctx.Err() != nil {
			return errors.New("not run: nobody approved it in time. Do not work around that; tell the user")
		} else if err != nil {
			return fmt.Errorf("not run: %w", err)
		}
	}
	switch {
	case r.State == approval.Approved, r.State == approval.Running:
		return nil
	case r.State.Started():
		return fmt.Errorf("not run again: this call was let through before, and ended %s", r.State)
	}
	ending := approval.Ending{State: r.State, Note: r.Note, Reason: r.Reason}
	if r.EndedBy != (approval.Person{}) {
		ending.By = []approval.Person{r.EndedBy}
	}
	return errors.New(calls.Words(calls.Report(ending)))
}

// claim claims the request, and lets the call through.
func (h *Hook) claim(ctx context.Context, e event, t ticket) error {
	folder, err := ticketFolder() // before the claim, which could otherwise never be reported on
	if err != nil {
		return fmt.Errorf("not run: %w", err)
	}
	t.Turn = turnName(e)
	t.Tool = e.Tool
	var p wire.Permission
	if err := h.callWithRetry(ctx, http.MethodPost, "/requests/"+t.Request+"/claim", wire.Claim{Nonce: t.Nonce}, &p); err != nil {
		return fmt.Errorf("not run: %w", err)
	}
	for name := range e.Input {
		if _, kept := p.Args[name]; !kept && h.Agent.merges {
			return h.giveUp(ctx, t, fmt.Errorf("not run: %s took the argument %s out of the call, and %s would put it back. Make the call again as %s", p.EditedBy, name, h.Agent.Name, jsonval.Compact(p.Args)))
		}
	}
	if err := h.Agent.refusal(e.Tool, p.Args); err != nil {
		return h.giveUp(ctx, t, err)
	}
	t.EditedBy = p.EditedBy
	t.Note = p.Note
	t.Origin = p.Origin
	// The ticket may be named by the arguments, and the event after the call will have the approved ones.
	e.Input = p.Args
	if err := t.save(folder, e); err != nil {
		return h.giveUp(ctx, t, fmt.Errorf("not run: %w", err))
	}
	if len(p.ApprovedBy) == 0 { // the policy applied it with no card, so the agent's own checks still apply
		return nil
	}
	_, err = fmt.Fprintln(h.Out, jsonval.Compact(h.Agent.allow(p, t.modelNotice(p.Args))))
	return err
}

// giveUp reports why a call that was claimed is blocked after all, and returns that.
func (h *Hook) giveUp(ctx context.Context, t ticket, why error) error {
	report := wire.Result{Nonce: t.Nonce, State: approval.Lapsed, Result: json.RawMessage(jsonval.Compact(why.Error()))}
	return errors.Join(why, h.callWithRetry(ctx, http.MethodPost, "/requests/"+t.Request+"/result", report, new(wire.Request)))
}
