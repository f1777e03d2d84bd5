package requests

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/queue"
)

const resendDelay = 100 * time.Millisecond

const (
	// LongestRun is how long a tool that mastbot calls may take before its request
	// ends unknown. A worker that dies is noticed far sooner, when its lease runs out.
	LongestRun = 24 * time.Hour
	// RunnerLost is the reason for the outcome of a call whose worker died.
	RunnerLost = "The bot stopped, or lost touch with Redis, while the call was running."
)

// Attempt is one runner's try at an approved request that has passed its recheck. Of all
// the attempts on one request, at most one is told to run the call.
//
// Its methods outlast their context: when that ends, they keep trying for one more lease.
type Attempt struct {
	service *Service
	request *approval.Request
	// scopes are those whose freeze keeps the call from starting.
	scopes []string
	// inverse is the call that would undo this one, or nil.
	inverse *approval.Inverse
	// storeTime and localTime are the store's clock and this machine's, read at one moment.
	storeTime, localTime time.Time
}

// Conditions are what a claim depends on.
type Conditions struct {
	// Within is how long the outcome may take before the request ends unknown.
	Within time.Duration
	// Lease, if set, is the runner's job, which it must still hold.
	Lease *work.Lease
	// Unless, if set, is the key of a stored value that must not exist.
	Unless string
	// nonce is the digest of the random text that a caller sends with its claim, and again with its report. It is ""
	// if mastbot runs the call.
	nonce string
}

func (a *Attempt) change(commit *work.Commit) Change {
	return a.service.Change(commit, a.storeTime.Add(time.Since(a.localTime)))
}

// Claim commits the intent to run call. It reports true only once every Redis replica holds that commit. The
// runner must then run the call once, and call Finish.
//
// After false, the runner must not run the call. False with no error means that the request has lapsed.
// work.ErrStale means that the request has changed, or that a condition or its deadline no longer holds.
func (a *Attempt) Claim(ctx context.Context, call approval.Call, on Conditions) (bool, error) {
	r := a.request
	if call.Digest(r.Salt) != r.Digest() {
		return false, a.Lapse(ctx, "The agent, server or tool is no longer the one that was approved.")
	}
	commit := &work.Commit{Label: work.LabelClaim, Token: work.NewToken(), Lease: on.Lease, Before: r.Deadline, Barrier: true, SkipWake: true, Unfrozen: a.scopes}
	if on.Unless != "" {
		commit.Absent = []string{on.Unless}
	}
	c := a.change(commit)
	c.move(r, approval.Running)
	r.Claim = &approval.Claim{Token: commit.Token, At: c.now, Deadline: c.now.Add(on.Within), Nonce: on.nonce}
	r.CheckWithin = a.service.cfg.Policy.Postchecker(r.Call).Within()
	r.Inverse = a.inverse
	c.audit(r, c.record(r, approval.EventStarted, approval.Person{}))

	retryCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), a.service.cfg.Store.LeaseLength())
	defer cancel()
	err := a.commitWithRetry(retryCtx, commit)
	switch {
	case err == nil:
		return true, nil
	case errors.Is(err, work.ErrFrozen):
		r.State = approval.Approved // the claim was not stored, so take it back in memory too
		r.Claim = nil
		return false, a.Lapse(ctx, frozenBeforeStart)
	case work.NotWritten(err):
		return false, work.ErrStale
	}
	// The claim may have been stored. Only this runner knows that nothing started, so it lapses the request.
	// A caller's claim is left alone: the caller may have sent it again, and been told to run the call.
	if on.nonce != "" {
		return false, err
	}
	r.Version = commit.Token // so the lapse commits only if the claim was stored
	return false, a.Lapse(ctx, "Redis did not confirm the start in time, so the tool was not called.")
}

// Keep has Finish store an MCP result for the request's caller.
func (a *Attempt) Keep(output json.RawMessage) { a.request.Output = output }

// Lapse ends the request, for a runner that has not started its call.
func (a *Attempt) Lapse(ctx context.Context, reason string) error {
	return a.Finish(ctx, approval.Ending{State: approval.Lapsed, Reason: reason}, mask.Mask{})
}

// Finish commits how the call ended, or that it lapsed before its claim. secrets are those that the result may
// repeat. Finish needs no lease, since a runner that lost its lease still knows the outcome.
//
// If the request has ended unknown meanwhile, it stays unknown. The outcome is then added to the audit log,
// and the error is work.ErrStale.
func (a *Attempt) Finish(ctx context.Context, e approval.Ending, secrets mask.Mask) error {
	r := a.request
	claimed := r.State == approval.Running
	if e.Result != nil {
		e.Result, _ = a.service.cfg.Mask.Scrub(e.Result).(approval.Args)
	}
	e.Reason = jsonval.Text(a.service.cfg.Mask.Scrub(e.Reason))
	// The request keeps only the secrets that occur in its own call or outcome.
	seen := []any{r.Call.Args, r.Proposed, e.Result, e.Reason}
	r.Mask = a.service.cfg.Mask.With(secrets).With(r.Mask).Learn(seen).Within(seen)
	commit := &work.Commit{Label: work.LabelOutcome, SkipWake: true}
	ending := approval.Ending{State: e.State, Reason: e.Reason, ToolGaveReason: e.ToolGaveReason, Result: e.Result, ExitStatus: e.ExitStatus}
	if e.State.Started() && a.service.isPrivate(r) {
		ending.PrivateBytes = new(e.OutputBytes())
	}
	a.change(commit).end(r, ending)

	// Redis may be down for a long time. Keep trying to store the result until one lease after ctx ends.
	retryCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(a.service.cfg.Store.LeaseLength(), cancel) })()
	err := a.commitWithRetry(retryCtx, commit)
	if errors.Is(err, work.ErrStale) && claimed {
		return cmp.Or(a.reportLate(retryCtx, commit.Token), work.ErrStale)
	}
	if err == nil && e.State.Started() {
		if err := a.service.reviewCardsAfter(retryCtx, r); err != nil {
			a.service.cfg.Log.WarnContext(ctx, "cannot look for the cards that a call has outdated", "request", r.ID, "error", err)
		}
	}
	return err
}

// isPrivate reports whether only whoever asked may see what comes of a request's call.
func (s *Service) isPrivate(r *approval.Request) bool {
	return (r.Origin != approval.FromAgent || r.Direct || r.RunsAsAsker) && !s.cfg.Policy.ShowsResult(r.Call)
}

// reportLate audits an outcome whose commit was refused, if the stored request lacks one. It writes nothing if
// the request has token as its version. The commit then did go through, longer ago than the store remembers
// tokens.
func (a *Attempt) reportLate(retryCtx context.Context, token string) error {
	r := a.request
	stored, _, _, err := a.service.load(context.WithoutCancel(retryCtx), r.ID)
	for err != nil && !errors.Is(err, work.ErrNotFound) && queue.Sleep(retryCtx, resendDelay) {
		stored, _, _, err = a.service.load(context.WithoutCancel(retryCtx), r.ID)
	}
	if err != nil || stored.Version == token || !stored.State.LacksOutcome() {
		return err
	}
	record := r.EndRecord()
	record.Reason = fmt.Sprintf("The worker that ran it reports: %s. %s", record.Event, record.Reason)
	record.Event = approval.EventLateResult
	record.Actor = approval.Person{}
	record.Note = ""
	record.Checking = false
	commit := &work.Commit{Label: work.LabelOutcome}
	a.change(commit).audit(r, record)
	return a.commitWithRetry(retryCtx, commit)
}

// commitWithRetry sends the same commit again until its result is known, or until retryCtx ends.
func (a *Attempt) commitWithRetry(retryCtx context.Context, commit *work.Commit) error {
	for {
		err := a.service.cfg.Store.Commit(context.WithoutCancel(retryCtx), commit)
		if err == nil || work.NotWritten(err) || !queue.Sleep(retryCtx, resendDelay) {
			return err
		}
	}
}
