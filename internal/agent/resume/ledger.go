package resume

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/adk/v2/agent"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/schema"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// ledger implements gate.Gate and gate.Ledger for one run.
type ledger struct{ run *run }

// Judge is the policy's ruling, given who asked and when.
func (l ledger) Judge(call approval.Call) approval.Ruling {
	w := l.run.worker
	return w.cfg.Policy.Judge(call.AskedBy(l.run.requester, w.now()))
}

// Propose logs reads, and audits denials and dry runs. It refuses to park a call during a freeze. It also refuses one
// that is blocked, such as a repeat of a rejected call.
func (l ledger) Propose(ctx agent.Context, p gate.Proposal) (refusal error) {
	r, w := l.run, l.run.worker
	var frozen string
	var err error
	switch p.Decision {
	case gate.DecisionRead:
		err = r.checkStop(ctx)
	case gate.DecisionPark:
		frozen, err = r.freezeOf(ctx, p.Call)
	}
	if err != nil {
		return r.stop(err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	own := mask.Mask{Keys: w.cfg.Mask.Keys}.LearnArgs(p.Call.Args, schema.Parse(p.Schema)) // the secrets in this call's arguments
	w.remember(own)
	if p.Decision != gate.DecisionRead {
		w.rememberCard(own, p.Call.Args)
	}
	if p.Decision == gate.DecisionRead {
		r.progress.unmute()
		r.progress.using(p.Call.Tool)
		calls.LogRead(ctx, w.cfg.Log.With("conversation", w.conv.ID), p.Call, w.conv.Turn.Requester, w.secrets().With(own))
	}
	digest := p.Call.Digest(w.conv.ID)
	if bar, barred := w.conv.Blocked.Check(frozen, digest, w.now()); barred && p.Decision == gate.DecisionPark {
		p.Decision = gate.DecisionDenied
		p.Reason = bar.Reason
		refusal = errors.New(bar.Reason + " " + bar.Advice)
	}
	r.proposals[ctx.FunctionCallID()] = p
	if p.Decision != gate.DecisionDenied && p.Decision != gate.DecisionDryRun {
		return nil
	}
	audit := work.Audit{Record: calls.RecordWithoutRequest(calls.Judgement{Decision: p.Decision, Reason: p.Reason}, p.Call, r.requester, w.secrets().With(own))}
	audit.Time = w.now()
	audit.Request = ctx.FunctionCallID()
	audit.Conversation = w.conv.ID
	audit.Policy = w.cfg.Policy.Digest()
	if !r.reported[digest] {
		r.reported[digest] = true
		audit.Threads = []outgoing.Thread{w.thread()}
	}
	r.pending.Audit = append(r.pending.Audit, audit)
	return refusal
}

// freezeOf says who froze approvals for a new call, or is "" if nobody did. If nothing was frozen when the run began,
// it does not ask the store. The commit that parks the call then fails if a freeze has come since, and the run is repeated.
func (r *run) freezeOf(ctx context.Context, call approval.Call) (string, error) {
	w := r.worker
	if w.hasFreeze {
		return w.cfg.Requests.Frozen(ctx, call.AskedBy(r.requester, w.now()))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending.Absent = append(r.pending.Absent, work.Freeze.Key(""), work.NarrowFreezes.Key(""))
	return "", nil
}

// Ending answers from what the store held, never from what a worker remembers.
func (l ledger) Ending(ctx agent.Context) (*approval.Ending, error) {
	a := l.run.answering
	if a == nil || a.request.CallID != ctx.FunctionCallID() {
		return nil, fmt.Errorf("no request is being answered for call %s", ctx.FunctionCallID())
	}
	return a.request.FullEnding(), nil
}

// Begin claims the request in the store, unless the run has been told to stop. The tool may run only if both
// results are nil.
func (l ledger) Begin(_ agent.Context, call approval.Call) (*approval.Ending, error) {
	r, a := l.run, l.run.answering
	if !r.protect() {
		return nil, context.Canceled
	}
	claimed, err := a.attempt.Claim(r.leased, call, requests.Conditions{Within: requests.LongestRun, Lease: &r.worker.lease, Unless: work.Stops.Key(r.worker.conv.ID)})
	if err != nil {
		return nil, r.stop(err)
	}
	if claimed {
		r.progress.using(call.Tool)
	}
	return a.request.FullEnding(), nil
}

// Finish commits the outcome.
func (l ledger) Finish(ctx agent.Context, e approval.Ending) (*approval.Ending, error) {
	r, a := l.run, l.run.answering
	r.mu.Lock()
	secrets := r.worker.conv.Mask
	r.mu.Unlock()
	if err := a.attempt.Finish(r.leased, e, secrets); err != nil {
		return nil, r.stop(err)
	}
	if a.request.Ending.IsChecking() {
		return nil, r.stopForPostcheck(ctx)
	}
	return a.request.FullEnding(), nil
}
