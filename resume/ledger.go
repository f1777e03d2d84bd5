package resume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/adk/v2/agent"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/work"
)

const resendDelay = 100 * time.Millisecond

// ledger is a run as the gate sees it. This is where "at most once" is kept.
type ledger struct{ *run }

// Propose audits denials and dry runs, and refuses a call that was settled since a person last wrote.
func (l ledger) Propose(ctx agent.Context, p gate.Proposal) (refusal error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.Fate == gate.FateRead {
		l.progress.using(p.Call.Tool)
	}
	secrets := l.maskFor(p)
	l.remember(secrets)
	digest := p.Call.Digest(l.ID)
	if fate := l.Settled[digest].Words; fate != "" && p.Fate == gate.FatePark {
		p.Fate, p.Reason = gate.FateDenied, "The same call "+fate+" since a person last wrote."
		refusal = fmt.Errorf("the same call %s. Do not propose it again, or try to get the same effect another way. Tell the user", fate)
	}
	l.proposals[ctx.FunctionCallID()] = p
	if p.Fate != gate.FateDenied && p.Fate != gate.FateDryRun {
		return nil
	}
	audit := work.Audit{Record: approval.Record{
		Time: l.now(), Event: approval.Event(p.Fate), Request: ctx.FunctionCallID(), Conversation: l.ID,
		Agent: p.Call.Agent, Server: p.Call.Server, Tool: p.Call.Tool, Actor: l.Turn.Requester,
		Args: secrets.Args(p.Call.Args), Reason: secrets.Text(p.Reason), Policy: l.cfg.Policy.Digest(),
	}}
	if !l.reported[digest] {
		l.reported[digest], audit.Lanes = true, []work.Lane{work.ThreadLane(l.ID)}
	}
	l.pending.Audit = append(l.pending.Audit, audit)
	return refusal
}

// Ending answers from what the store held, never from what a worker remembers.
func (l ledger) Ending(ctx agent.Context) (*approval.Ending, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.head == nil || l.head.CallID != ctx.FunctionCallID() {
		return nil, fmt.Errorf("no request is being answered for call %s", ctx.FunctionCallID())
	}
	return l.head.FullEnding(), nil
}

// Begin commits the intent to run, and lets the tool start only once every Redis replica holds that.
func (l ledger) Begin(ctx agent.Context, call approval.Call) (*approval.Ending, error) {
	r := l.head
	if call.Digest(r.Salt) != r.Digest() {
		return l.Finish(ctx, approval.Ending{State: approval.Lapsed, Reason: "The agent, server or tool is no longer the one that was approved."})
	}
	l.mu.Lock()
	l.claimed = !l.cancelIfStopping()
	claimed := l.claimed
	l.mu.Unlock()
	if !claimed {
		return nil, context.Canceled
	}
	claim := &change{now: l.now(), Commit: work.Commit{Lease: &l.lease, Attended: true, Before: r.Deadline, Barrier: true}}
	r.Move(approval.Running)
	claim.record(r, approval.EventStarted)
	giveUp := time.Now().Add(l.cfg.Store.LeaseLength())
	err := l.insist(ctx, claim, func() bool { return time.Now().Before(giveUp) })
	switch {
	case err == nil:
		l.progress.using(r.Call.Tool)
		return nil, nil
	case definite(err):
		return nil, l.stop(work.ErrStale)
	}
	// The claim may stand. Only its holder knows that nothing started, so only it can say so.
	r.Version = claim.Token
	return l.Finish(ctx, approval.Ending{State: approval.Lapsed, Reason: "Redis did not confirm the start in time, so the tool was not called."})
}

// Finish commits the outcome against the claim. It needs no lease: a worker that
// lost its lease still knows best, unless the request has been called unknown meanwhile.
func (l ledger) Finish(ctx agent.Context, e approval.Ending) (*approval.Ending, error) {
	r, c := l.head, &change{now: l.now(), Commit: work.Commit{Attended: true}}
	l.mu.Lock()
	seen := []any{r.Call.Args, r.Proposed, e.Result, e.Reason}
	r.Mask = l.mask().With(r.Mask).Learn(seen).Within(seen)
	l.mu.Unlock()
	c.end(r, approval.Ending{State: e.State, Reason: e.Reason, Result: e.Result})
	// Redis may be away for long. Hold the result until a lease after being told to stop.
	var giveUp time.Time
	patient := func() bool {
		select {
		case <-l.stopping:
			if giveUp.IsZero() {
				giveUp = time.Now().Add(l.cfg.Store.LeaseLength())
			}
			return time.Now().Before(giveUp)
		default:
			return true
		}
	}
	err := l.insist(ctx, c, patient)
	if errors.Is(err, work.ErrStale) && e.State.Started() {
		err = l.reportLate(ctx, c, patient)
	}
	if err != nil {
		return nil, l.stop(err)
	}
	return r.FullEnding(), nil
}

// reportLate deals with an outcome whose commit was refused. That commit may
// have gone through after all, longer ago than the store remembers tokens.
func (l ledger) reportLate(ctx context.Context, c *change, patient func() bool) error {
	stored, _, err := l.cfg.Store.Requests(context.WithoutCancel(ctx), l.head.ID)
	for ; err != nil && !errors.Is(err, work.ErrNotFound) && patient(); time.Sleep(resendDelay) {
		stored, _, err = l.cfg.Store.Requests(context.WithoutCancel(ctx), l.head.ID)
	}
	if err != nil || stored[0].Version == c.Token || stored[0].State != approval.Unknown {
		return cmp.Or(err, work.ErrStale)
	}
	late, record := &change{now: c.now}, l.head.EndRecord()
	record.Reason = fmt.Sprintf("The worker that ran it reports: %s. %s", record.Event, record.Reason)
	record.Event, record.Actor, record.Note = approval.EventLateResult, approval.Person{}, ""
	late.audit(l.head, record)
	return cmp.Or(l.insist(ctx, late, patient), work.ErrStale)
}

// insist sends the same commit again until its fate is known, or until patient says no.
func (l ledger) insist(ctx context.Context, c *change, patient func() bool) error {
	for {
		err := l.commit(context.WithoutCancel(ctx), c)
		if err == nil || definite(err) || !patient() {
			return err
		}
		time.Sleep(resendDelay)
	}
}

// definite reports whether an error means that nothing was written.
func definite(err error) bool {
	return errors.Is(err, work.ErrStale) || errors.Is(err, work.ErrLate) || errors.Is(err, work.ErrUnstorable)
}
