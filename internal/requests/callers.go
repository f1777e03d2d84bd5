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

const (
	// reclaimFor is how long a caller whose answer was lost may ask for its own claim again.
	reclaimFor = time.Minute
	// waitedEvery is how often a card is told that its caller still waits. Each time costs an update in Slack.
	waitedEvery = 2 * time.Minute
	// hookWaitedEvery is how often a long wait stores that its hook is still there.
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
		reason = r.AskersEnding().Reason
	}
	return Conflict{r.State, reason}
}

// own loads a caller's request. Another's is work.ErrNotFound, like one that does not exist. So is an Undo, which
// keeps a caller's name but is a person's own request.
func (s *Service) own(ctx context.Context, caller, id string) (*approval.Request, approval.Plan, time.Time, error) {
	r, plan, now, err := s.load(ctx, id)
	if err == nil && (r.Call.Caller != caller || r.Undoing != nil) {
		return nil, nil, now, fmt.Errorf("request %s: %w", id, work.ErrNotFound)
	}
	return r, plan, now, err
}

// Wait blocks until a caller's request is one that until accepts, and returns it. If ctx ends
// first, it returns only the ID and the last seen state, with no error, so that a waiter takes little memory.
// With a ctx that has ended already, it reads the whole request once.
func (s *Service) Wait(ctx context.Context, caller, id string, until func(*approval.Request) bool) (*approval.Request, error) {
	changed, stop := s.cfg.Store.Watch(id)
	defer stop()
	for announce := true; ; {
		var r *approval.Request
		var err error
		queue.Aside(func() { r, err = s.look(ctx, caller, id, until, announce) })
		if err != nil || until(r) || ctx.Err() != nil {
			return r, err
		}
		var again <-chan time.Time
		if r.Origin == approval.FromHook {
			again = time.After(hookWaitedEvery)
		}
		brief := &approval.Request{Summary: approval.Summary{ID: id, State: r.State}}
		if r.Ending.IsChecking() {
			brief.Ending = &approval.Ending{State: r.State, Postcheck: r.Ending.Postcheck}
		}
		select {
		case <-changed:
			announce = again != nil // only a hook must keep showing that it is there
		case <-again:
			announce = true
		case <-ctx.Done():
			return brief, nil
		}
	}
}

// hookWaits holds when a hook last waited for a request, by the request's ID. It is kept apart from the request,
// each change of which costs an update in Slack.
var hookWaits = work.Kind[time.Time]{Prefix: "waited:", Life: 5 * time.Minute}

// look reads a request for Wait. With announce, and if the wait will block, it stores that the caller is still there.
// That may fail, since the next wait tries again.
func (s *Service) look(ctx context.Context, caller, id string, until func(*approval.Request) bool, announce bool) (*approval.Request, error) {
	r, _, now, err := s.own(context.WithoutCancel(ctx), caller, id)
	if err != nil || until(r) || ctx.Err() != nil || !announce || r.Outside == nil {
		return r, err
	}
	commit := &work.Commit{Label: work.LabelDelivery}
	// Saving the request redraws its card, so that is done rarely. In between, only a hook's wait is stored.
	if r.State == approval.Pending && now.Sub(r.Outside.Waited) > waitedEvery {
		r.Outside.Waited = now
		s.Change(commit, now).save(r)
	} else if r.Origin != approval.FromHook || now.Sub(r.Outside.Waited) < time.Second {
		return r, nil
	} else if waited, err := hookWaits.Read(ctx, s.cfg.Store, id); err == nil {
		waited.Data = now
		waited.Save(commit)
	}
	_ = s.cfg.Store.Commit(ctx, commit)
	return r, nil
}

// OwnPlan returns all the steps of the plan that one of a caller's requests belongs to.
func (s *Service) OwnPlan(ctx context.Context, caller, id string) (approval.Plan, error) {
	_, plan, _, err := s.own(ctx, caller, id)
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

func (s *Service) endOwn(ctx context.Context, caller, id string, e approval.Ending) (*approval.Request, error) {
	for {
		r, plan, now, err := s.own(ctx, caller, id)
		if err != nil || r.State == e.State {
			return r, err
		}
		commit := &work.Commit{Label: work.LabelVerdict, Barrier: true}
		s.Change(commit, now).stop(plan, e)
		if commit.Empty() {
			return r, conflict(r, "It cannot be withdrawn.")
		}
		if err := s.cfg.Store.Commit(ctx, commit); !errors.Is(err, work.ErrStale) {
			return r, err
		}
	}
}

// Claim lets a caller run its approved call once. The caller may run it only if the error is nil. nonce names
// the attempt: a caller that lost the answer may claim again with the same nonce for up to a minute. The error
// is a [Conflict] if the request cannot be claimed.
func (s *Service) Claim(ctx context.Context, caller, id, nonce string) (*approval.Request, error) {
	settings, _ := s.cfg.Policy.Caller(caller)
	for {
		r, plan, now, err := s.own(ctx, caller, id)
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
		if attempt != nil {
			claimed, err = attempt.Claim(ctx, r.Call, Conditions{Within: settings.ReportWithin, nonce: approval.Digest(r.Salt, nonce)})
		}
		// If the request lapsed or changed, the next round reads it again and answers for its new state.
		if claimed || err != nil && !errors.Is(err, work.ErrStale) {
			return r, err
		}
	}
}

// claimAgain returns nil if a running request's claim is recent, was made with this nonce, and still stands.
func (s *Service) claimAgain(ctx context.Context, r *approval.Request, nonce string, now time.Time) error {
	if r.Claim.Nonce != approval.Digest(r.Salt, nonce) || now.Sub(r.Claim.At) > reclaimFor || now.After(r.Claim.Deadline) {
		return conflict(r, "It has been claimed already.")
	}
	// The claim may not have reached the disk, or may have been given up since it was read.
	err := s.cfg.Store.Commit(ctx, &work.Commit{Label: work.LabelClaim, Barrier: true, Unfrozen: s.scopes(r), Unchanged: approval.Plan{r}})
	switch {
	case errors.Is(err, work.ErrFrozen):
		return conflict(r, frozenBeforeStart)
	case errors.Is(err, work.ErrStale):
		return conflict(r, "It has just ended.")
	}
	return err
}

// Finish records how a caller's own run ended. nonce must be the one that it claimed with. Reporting the same
// state again is no error. A report that comes after the request has ended unknown is added to the audit log,
// and the state stays unknown.
func (s *Service) Finish(ctx context.Context, caller, id, nonce string, e approval.Ending) (*approval.Request, error) {
	r, _, now, err := s.own(ctx, caller, id)
	switch {
	case err != nil:
		return nil, err
	case r.Claim == nil || r.Claim.Nonce != approval.Digest(r.Salt, nonce):
		return nil, conflict(r, "It was not claimed with this nonce.")
	case e.State == approval.Unreported && r.Origin != approval.FromHook:
		return nil, conflict(r, "Only a hook may leave a call unreported.")
	case r.State == e.State, r.State == approval.Unreported && e.State == approval.Unknown: // sent again
		return r, nil
	case r.State.LacksOutcome():
		// Go back to the request as it was claimed. Its commit then fails as stale, and the report is audited as late.
		r.State = approval.Running
		r.Version = r.Claim.Token
	case r.State != approval.Running:
		return nil, conflict(r, "Its outcome has been reported already.")
	}
	attempt := &Attempt{service: s, request: r, storeTime: now, localTime: time.Now()}
	if err := attempt.Finish(ctx, e, mask.Mask{}); !errors.Is(err, work.ErrStale) {
		return r, err
	}
	r, _, _, err = s.own(ctx, caller, id)
	return r, err
}

// Turn is what the gateway finds when it takes the job of a request, or of a plan. It is not a turn of the hosted agent.
type Turn struct {
	// Plan is nil if it has been deleted.
	Plan approval.Plan
	// Request is the first step that has not ended, or nil. Attempt is set if that is ready to be claimed.
	Request *approval.Request
	Attempt *Attempt
}

// Take begins the gateway's attempt on the next step of the plan whose job it holds. A request that it finds running
// has lost its runner, and ends unknown. The error is ErrNotReady if mustWait reports true for the approved call.
func (s *Service) Take(ctx context.Context, lease work.Lease, mustWait func(approval.Call) bool) (Turn, error) {
	_, plan, now, err := s.load(ctx, lease.Job)
	if errors.Is(err, work.ErrNotFound) {
		return Turn{}, nil
	}
	t := Turn{Plan: plan, Request: plan.Next()}
	switch {
	case err != nil, t.Request == nil, t.Request.State == approval.Pending: // there is nothing to run now
	case t.Request.State == approval.Running:
		commit := &work.Commit{Label: work.LabelOutcome, Lease: &lease}
		s.Change(commit, now).EndRunning(plan, RunnerLost)
		err = s.cfg.Store.Commit(ctx, commit)
	case mustWait(t.Request.Call):
		err = ErrNotReady
	default:
		t.Attempt, err = s.Recheck(ctx, plan, t.Request.ID, now)
	}
	return t, err
}
