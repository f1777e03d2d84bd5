package requests

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/queue"
)

// This file holds what a caller can do with a request after Ask has made it: wait for it, or withdraw it. A hook or a
// script runs its call itself, between Claim and Finish. The gateway runs a call for its client, starting with RecheckNext.

const (
	// reclaimFor is how long a caller whose answer was lost may ask for its own claim again.
	reclaimFor = time.Minute
	// waitedEvery is how often a pending request is saved to show on its card that its caller still waits. Each time
	// costs an update in Slack.
	waitedEvery = 2 * time.Minute
	// hookWaitedEvery is how often Wait stores that a hook still waits. Without that, a timer withdraws its request.
	hookWaitedEvery = 20 * time.Second
)

// Conflict is the error for what a request's state does not allow.
type Conflict struct {
	State  approval.State
	Reason string
}

func (c Conflict) Error() string {
	return strings.TrimSpace("the request's state is " + string(c.State) + ". " + c.Reason)
}

// conflict returns a Conflict. An empty reason is replaced by why the request ended, if it has.
func conflict(r *approval.Request, reason string) Conflict {
	if r.Ending != nil && reason == "" {
		reason = r.AskersEnding().Reason // with its secrets masked
	}
	return Conflict{State: r.State, Reason: reason}
}

// loadOwn reads one of a caller's requests, its plan and the store's clock. The request is the plan's own element, so a
// change to a step of the plan shows in it. Another caller's request gives work.ErrNotFound, like one that does not exist.
// So does an Undo, which keeps the caller's name but belongs to the person who proposed it.
func (s *Service) loadOwn(ctx context.Context, caller, id string) (*approval.Request, approval.Plan, time.Time, error) {
	r, plan, now, err := s.load(ctx, id)
	if err == nil && (r.Call.Caller != caller || r.Undoing != nil) {
		return nil, nil, now, fmt.Errorf("request %s: %w", id, work.ErrNotFound)
	}
	return r, plan, now, err
}

// Wait blocks until a caller's request meets the condition until, and returns that request.
//
// If ctx ends first, there is no error. The result is then a stub with only the ID, the last state seen and any
// postcheck under way, since the whole request is not kept in memory while Wait blocks. With a ctx that has ended
// already, Wait reads the request once and returns all of it.
func (s *Service) Wait(ctx context.Context, caller, id string, until func(*approval.Request) bool) (*approval.Request, error) {
	changed, stop := s.cfg.Store.Watch(id)
	defer stop()
	noteWaiting := true
	for {
		var r *approval.Request
		var err error
		// The read runs on another goroutine, so that this one's stack stays small while it blocks.
		queue.OnOwnStack(func() { r, err = s.readForWait(ctx, caller, id, until, noteWaiting) })
		if err != nil || until(r) || ctx.Err() != nil {
			return r, err
		}
		// Only a hook must keep showing that it is there. For any other caller, heartbeat is nil and never fires.
		isHook := r.Origin == approval.FromHook
		var heartbeat <-chan time.Time
		if isHook {
			heartbeat = time.After(hookWaitedEvery)
		}
		stub := &approval.Request{Summary: approval.Summary{ID: id, State: r.State}}
		if r.Ending.IsChecking() {
			stub.Ending = &approval.Ending{State: r.State, Postcheck: r.Ending.Postcheck}
		}
		select {
		case <-changed:
			noteWaiting = isHook
		case <-heartbeat:
			noteWaiting = true
		case <-ctx.Done():
			return stub, nil
		}
	}
}

// hookWaits holds when a hook last waited for a request, by the request's ID. It is kept apart from the request,
// each change of which costs an update in Slack.
var hookWaits = work.Kind[time.Time]{Prefix: "waited:", Life: 5 * time.Minute}

// readForWait reads a request for Wait, even if ctx has ended. If noteWaiting is set and Wait is going to block, it
// also stores that the caller is still there.
func (s *Service) readForWait(
	ctx context.Context, caller, id string, until func(*approval.Request) bool, noteWaiting bool,
) (*approval.Request, error) {
	r, _, now, err := s.loadOwn(context.WithoutCancel(ctx), caller, id)
	if err != nil {
		return r, err
	}
	willBlock := !until(r) && ctx.Err() == nil
	if willBlock && noteWaiting && r.CallerActivity != nil { // a request of the hosted agent has no CallerActivity
		s.storeStillWaiting(ctx, r, now)
	}
	return r, nil
}

// storeStillWaiting stores that a request's caller is waiting for it now. It ignores errors, since the next wait tries again.
func (s *Service) storeStillWaiting(ctx context.Context, r *approval.Request, now time.Time) {
	commit := &work.Commit{Label: work.LabelDelivery}
	sinceSaved := now.Sub(r.CallerActivity.Waited)
	// Saving the request redraws its card, so that is done rarely. In between, only a hook's wait is stored.
	switch {
	case r.State == approval.Pending && sinceSaved > waitedEvery:
		r.CallerActivity.Waited = now
		s.Change(commit, now).save(r)
	case r.Origin == approval.FromHook && sinceSaved >= time.Second:
		waited, err := hookWaits.Read(ctx, s.cfg.Store, r.ID)
		if err == nil {
			waited.Data = now
			waited.Save(commit)
		}
	default:
		return
	}
	_ = s.cfg.Store.Commit(ctx, commit)
}

// OwnPlan returns all the steps of the plan that one of a caller's requests belongs to.
func (s *Service) OwnPlan(ctx context.Context, caller, id string) (approval.Plan, error) {
	_, plan, _, err := s.loadOwn(ctx, caller, id)
	return plan, err
}

// WithdrawOwn withdraws a caller's own request, and every other step of its plan that has not started. Withdrawing it
// again is no error. The error is a [Conflict] if all of them have started, or have ended in another way.
func (s *Service) WithdrawOwn(ctx context.Context, caller, id string) (*approval.Request, error) {
	return s.endOwn(ctx, caller, id, approval.Ending{State: approval.Withdrawn, Reason: "Its caller withdrew it."})
}

// LapseOwn is WithdrawOwn for a caller that has found a reason why the call must not run.
func (s *Service) LapseOwn(ctx context.Context, caller, id, reason string) (*approval.Request, error) {
	return s.endOwn(ctx, caller, id, approval.Ending{State: approval.Lapsed, Reason: plaintext.Clip(reason, maxQuoteLength)})
}

// endOwn gives the ending e to each step that has not started, in the plan of a caller's request.
func (s *Service) endOwn(ctx context.Context, caller, id string, e approval.Ending) (*approval.Request, error) {
	for {
		r, plan, now, err := s.loadOwn(ctx, caller, id)
		if err != nil || r.State == e.State {
			return r, err
		}
		commit := &work.Commit{Label: work.LabelVerdict, WaitForRedisReplicas: true}
		s.Change(commit, now).endUnstarted(plan, e)
		if commit.Empty() {
			return r, conflict(r, "It cannot be withdrawn.")
		}
		err = s.cfg.Store.Commit(ctx, commit)
		if !errors.Is(err, work.ErrStale) {
			return r, err
		}
	}
}

// Claim lets a caller run its approved call once. The caller may run it only if the error is nil. nonce names
// the attempt: a caller that lost the answer may claim again with the same nonce for up to a minute. The error
// is a [Conflict] if the request cannot be claimed.
func (s *Service) Claim(ctx context.Context, caller, id, nonce string) (*approval.Request, error) {
	settings, _ := s.cfg.Policy.Caller(caller) // Recheck lapses the request of a caller that policy no longer has
	for {
		r, plan, now, err := s.loadOwn(ctx, caller, id)
		switch {
		case err != nil:
			return nil, err
		case !r.Origin.CallerRuns():
			return nil, conflict(r, "The gateway runs it.")
		case r.State == approval.Running:
			return r, s.claimAgain(ctx, r, nonce, now)
		case r.State != approval.Approved:
			return nil, conflict(r, "")
		}
		attempt, err := s.Recheck(ctx, plan, id, now)
		if errors.Is(err, ErrNotReady) {
			return nil, conflict(r, "A step before it has not ended yet, or is still being checked.")
		}
		claimed := false
		if attempt != nil { // the recheck passed
			// With no report within ReportWithin, the request ends unknown. A claim that succeeds also updates r.
			conditions := Conditions{Within: settings.ReportWithin, nonce: approval.Digest(r.Salt, nonce)}
			claimed, err = attempt.Claim(ctx, r.Call, conditions)
		}
		failed := err != nil && !errors.Is(err, work.ErrStale)
		if claimed || failed {
			return r, err
		}
		// The request has lapsed or changed. The next round reads it again, and answers for its new state.
	}
}

// claimAgain returns nil if a running request's claim is recent, was made with this nonce, and still stands.
func (s *Service) claimAgain(ctx context.Context, r *approval.Request, nonce string, now time.Time) error {
	sameNonce := r.Claim.Nonce == approval.Digest(r.Salt, nonce)
	tooLate := now.Sub(r.Claim.At) > reclaimFor || now.After(r.Claim.Deadline)
	if !sameNonce || tooLate {
		return conflict(r, "It has been claimed already.")
	}
	// This commit changes nothing. It waits until the Redis replicas hold the claim, and it fails if the request has
	// changed since it was read, or is frozen.
	confirm := &work.Commit{Label: work.LabelClaim, WaitForRedisReplicas: true, RequireUnfrozen: s.freezeScopes(r), RequireUnchanged: approval.Plan{r}}
	err := s.cfg.Store.Commit(ctx, confirm)
	switch {
	case errors.Is(err, work.ErrFrozen):
		return conflict(r, frozenBeforeStart)
	case errors.Is(err, work.ErrStale):
		return conflict(r, "It has just ended.")
	}
	return err
}

// Finish records how a caller's own run ended. nonce must be the one that it claimed with. Reporting the same state again
// is no error. A report that comes after the request has ended unknown or unreported is only added to the audit log.
func (s *Service) Finish(ctx context.Context, caller, id, nonce string, e approval.Ending) (*approval.Request, error) {
	r, _, now, err := s.loadOwn(ctx, caller, id)
	switch {
	case err != nil:
		return nil, err
	case r.Claim == nil || r.Claim.Nonce != approval.Digest(r.Salt, nonce):
		return nil, conflict(r, "It was not claimed with this nonce.")
	case e.State == approval.Unreported && r.Origin != approval.FromHook:
		return nil, conflict(r, "Only a hook may leave a call unreported.")
	case r.State == e.State: // the report was sent again
		return r, nil
	case r.State == approval.Unreported && e.State == approval.Unknown:
		// This too was sent again. For a hook's call that had no card, unknown is stored as unreported.
		return r, nil
	case r.State.LacksOutcome():
		// The request has ended unknown or unreported, so this report is late. Put the copy in memory back as it was
		// when claimed. Attempt.Finish then finds its commit stale, and only audits the report.
		r.State = approval.Running
		r.Version = r.Claim.Token // the version that the claim's commit gave it
	case r.State != approval.Running:
		return nil, conflict(r, "Its outcome has been reported already.")
	}
	attempt := &Attempt{service: s, request: r, storeTime: now, localTime: time.Now()}
	err = attempt.Finish(ctx, e, mask.Mask{}) // no secrets beyond those that the request knows
	if !errors.Is(err, work.ErrStale) {
		return r, err
	}
	// The request was ended by something else first. Answer with what is stored.
	r, _, _, err = s.loadOwn(ctx, caller, id)
	return r, err
}

// NextStep is what [Service.RecheckNext] found to do next in a plan. A lone request is a plan of one step.
type NextStep struct {
	// Plan is nil if it has been deleted, or could not be read.
	Plan approval.Plan
	// Request is the first step that was open when the plan was read, or nil.
	Request *approval.Request
	// Attempt is set only if Request has passed its recheck, and can now be claimed.
	Attempt *Attempt
}

// RecheckNext begins a job of the queue work.Calls, whose ID is that of a plan's first step. It finds the plan's next step,
// and rechecks it if it is approved. It neither claims nor runs the call.
//
// Only the holder of the job runs these calls. So a step that RecheckNext finds running has lost its runner, and ends unknown.
// mustWait is asked before the recheck. If it reports true, as for a busy server, the error is ErrNotReady.
func (s *Service) RecheckNext(ctx context.Context, lease work.Lease, mustWait func(approval.Call) bool) (NextStep, error) {
	_, plan, now, err := s.load(ctx, lease.Job)
	if errors.Is(err, work.ErrNotFound) {
		return NextStep{}, nil
	} else if err != nil {
		return NextStep{}, err
	}
	next := NextStep{Plan: plan, Request: plan.Next()}
	switch {
	case next.Request == nil, next.Request.State == approval.Pending: // there is nothing to run now
	case next.Request.State == approval.Running:
		commit := &work.Commit{Label: work.LabelOutcome, Lease: &lease}
		s.Change(commit, now).EndRunning(plan, RunnerLost)
		err = s.cfg.Store.Commit(ctx, commit)
	case mustWait(next.Request.Call):
		err = ErrNotReady
	default:
		next.Attempt, err = s.Recheck(ctx, plan, next.Request.ID, now)
	}
	return next, err
}
