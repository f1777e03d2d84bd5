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

// ledger implements gate.Gate and gate.Ledger for one run, and so joins the gate to the policy and the store.
//
// For a new call, the gate calls Judge and then Propose. For a parked call that is being answered, it asks for the
// Ending. If there is none yet, it calls Begin, runs the tool, and calls Finish.
//
// A run answers at most one parked call, which run.answering holds.
type ledger struct{ run *run }

// Judge is the policy's ruling, given who asked and when.
func (l ledger) Judge(call approval.Call) approval.Ruling {
	w := l.run.worker
	return w.cfg.Policy.Judge(call.AskedBy(l.run.requester, w.now()))
}

// Propose is told what the gate has decided about a new call, and keeps that in the run's proposals. It logs reads,
// and audits denials and dry runs. It refuses to park a call during a freeze. It also refuses one that is blocked,
// such as a repeat of a rejected call. The agent reads the refusal.
func (l ledger) Propose(ctx agent.Context, p gate.Proposal) (refusal error) {
	r, w := l.run, l.run.worker
	var frozen string
	var err error
	switch p.Decision {
	case gate.DecisionRead: // A read runs at once, with no commit that would notice a stop.
		err = r.checkStop(ctx)
	case gate.DecisionPark:
		frozen, err = r.freezeOf(ctx, p.Call)
	}
	if err != nil {
		return r.abort(err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// Find the secrets in the arguments, by the configured names of secret keys and by the tool's schema. The
	// conversation remembers them, so that they are masked wherever they appear later.
	callSecrets := mask.Mask{Keys: w.cfg.Mask.Keys}.LearnArgs(p.Call.Args, schema.Parse(p.Schema))
	w.rememberSecrets(callSecrets)
	if p.Decision == gate.DecisionRead {
		r.progress.unmute() // Show progress in the thread again, if a plan's card has been showing it instead.
		r.progress.using(p.Call.Tool)
		calls.LogRead(ctx, w.cfg.Log.With("conversation", w.conv.ID), p.Call, w.conv.Turn.Requester, w.secrets().With(callSecrets))
	} else {
		// The agent's answers must also hide all that a card would hide, even an ordinary word.
		w.rememberAllThatCardHides(callSecrets, p.Call.Args)
	}
	digest := p.Call.Digest(w.conv.ID)
	denial, isDenied := w.conv.Blocked.Check(frozen, digest, w.now())
	if isDenied && p.Decision == gate.DecisionPark {
		p.Decision = gate.DecisionDenied
		p.Reason = denial.Reason
		refusal = errors.New(denial.Reason + " " + denial.Advice)
	}
	r.proposals[ctx.FunctionCallID()] = p
	if p.Decision != gate.DecisionDenied && p.Decision != gate.DecisionDryRun {
		return nil
	}

	// This call never becomes a request, so its audit record is written here.
	judgement := calls.Judgement{Decision: p.Decision, Reason: p.Reason}
	audit := work.Audit{Record: calls.RecordWithoutRequest(judgement, p.Call, r.requester, w.secrets().With(callSecrets))}
	audit.Time = w.now()
	audit.Request = ctx.FunctionCallID()
	audit.Conversation = w.conv.ID
	audit.Policy = w.cfg.Policy.Digest()
	if !r.reported[digest] { // Every repeat is audited, but the Slack thread is told only once in a run.
		r.reported[digest] = true
		audit.Threads = []outgoing.Thread{w.thread()}
	}
	r.nextCommit.Audit = append(r.nextCommit.Audit, audit)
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
	// These keys exist during a freeze of everything, and of some scope. Each is the only one of its kind, so its ID is "".
	r.nextCommit.RequireAbsent = append(r.nextCommit.RequireAbsent, work.Freeze.Key(""), work.NarrowFreezes.Key(""))
	return "", nil
}

// Ending returns how the parked call ended, or nil if it has not. It answers from the request as the store held it,
// never from what a worker remembers.
func (l ledger) Ending(ctx agent.Context) (*approval.Ending, error) {
	a := l.run.answering
	if a == nil || a.request.CallID != ctx.FunctionCallID() {
		return nil, fmt.Errorf("no request is being answered for call %s", ctx.FunctionCallID())
	}
	return a.request.FullEnding(), nil
}

// Begin claims the request in the store, unless the run is being cancelled or someone has said stop. The tool may
// run only if both results are nil. If the request lapses instead of being claimed, Begin returns that ending.
func (l ledger) Begin(_ agent.Context, call approval.Call) (*approval.Ending, error) {
	r, a := l.run, l.run.answering
	// From here until the session has the call's ending, a shutdown does not interrupt the run. It is too late for that
	// if a shutdown has begun already, or if the worker has lost its lease on the conversation.
	if !r.shieldFromShutdown() {
		return nil, context.Canceled
	}
	claimed, err := a.attempt.Claim(r.leaseCtx, call, requests.Conditions{
		Within:    requests.LongestRun,              // With no outcome by then, the request ends unknown.
		Lease:     &r.worker.lease,                  // This worker must still hold the conversation.
		AbsentKey: work.Stops.Key(r.worker.conv.ID), // This key exists if someone has said stop.
	})
	if err != nil {
		return nil, r.abort(err)
	}
	if claimed {
		r.progress.using(call.Tool)
	}
	return a.request.FullEnding(), nil
}

// Finish commits the outcome, and returns what the agent is to be told. If a postcheck follows, it aborts the run
// instead. A later run then tells the agent of the outcome and the finding together.
func (l ledger) Finish(ctx agent.Context, e approval.Ending) (*approval.Ending, error) {
	r, a := l.run, l.run.answering
	r.mu.Lock()
	secrets := r.worker.conv.Mask
	r.mu.Unlock()
	if err := a.attempt.Finish(r.leaseCtx, e, secrets); err != nil {
		return nil, r.abort(err)
	}
	if a.request.Ending.IsChecking() {
		return nil, r.abortForPostcheck(ctx)
	}
	return a.request.FullEnding(), nil
}
