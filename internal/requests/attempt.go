package requests

import (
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

// resendDelay is the pause before a failed commit or read is sent to Redis again.
const resendDelay = 100 * time.Millisecond

const (
	// LongestRun is how long a tool that mastbot calls may take before its request ends unknown. A worker that dies is
	// noticed far sooner, when its lease runs out.
	LongestRun = 24 * time.Hour
	// RunnerLost is the reason for the outcome of a call whose worker died.
	RunnerLost = "The bot stopped, or lost touch with Redis, while the call was running."
)

// Attempt is one runner's try at an approved request that has passed its recheck. A runner is whoever makes the call:
// a worker of mastbot, or a caller that runs its own tool. It calls Claim, then the tool, and then Finish. Of all
// the attempts on one request, at most one is told to run the call.
//
// The methods do not stop when their context ends. Claim tries its commit for the length of one lease, and Finish tries
// until one lease after its context has ended.
type Attempt struct {
	service *Service
	request *approval.Request
	// scopes are those that the call is in, such as "server:db". A freeze of any of them keeps it from starting.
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
	// AbsentKey, if set, is the key of a stored value that must not exist, such as an order to stop the conversation.
	AbsentKey string
	// nonce is the salted digest of a caller's nonce. It is "" if mastbot runs the call.
	nonce string
}

// changeNow begins a Change at the store's present time, which it works out from this machine's clock.
func (a *Attempt) changeNow(commit *work.Commit) Change {
	return a.service.Change(commit, a.storeTime.Add(time.Since(a.localTime)))
}

// Claim commits the intent to run call, which must be the one that was approved. It reports true only once every Redis
// replica holds that commit. The runner must then run the call once, and call Finish.
//
// After false, the runner must not run the call. False with no error means that the request has lapsed.
// work.ErrStale means that the request has changed, or that a condition or its deadline no longer holds.
func (a *Attempt) Claim(ctx context.Context, call approval.Call, on Conditions) (bool, error) {
	r := a.request
	if call.Digest(r.Salt) != r.Digest() {
		return false, a.Lapse(ctx, "The agent, server or tool is no longer the one that was approved.")
	}
	commit := &work.Commit{
		Label:                work.LabelClaim,
		Token:                work.NewToken(), // becomes the request's version, and is chosen here so that the claim can keep it
		Lease:                on.Lease,
		Deadline:             r.Deadline,
		WaitForRedisReplicas: true,
		SkipWake:             true, // if a conversation waits for the call, its worker is this runner, and needs no waking
		RequireUnfrozen:      a.scopes,
	}
	if on.AbsentKey != "" {
		commit.RequireAbsent = []string{on.AbsentKey}
	}
	c := a.changeNow(commit)
	c.move(r, approval.Running)
	r.Claim = &approval.Claim{Token: commit.Token, At: c.now, Deadline: c.now.Add(on.Within), Nonce: on.nonce}
	r.CheckWithin = a.service.cfg.Policy.Postchecker(r.Call).Within() // the postcheck's time limit, or 0 if there is none
	r.Inverse = a.inverse
	c.auditEvent(r, approval.EventStarted)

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

// SetOutput sets the tool's raw MCP result, which the gateway hands to its client. Call it before Finish, which stores it.
func (a *Attempt) SetOutput(output json.RawMessage) { a.request.Output = output }

// Lapse ends the request as lapsed. Only a runner that has not started the call may use it.
func (a *Attempt) Lapse(ctx context.Context, reason string) error {
	return a.Finish(ctx, approval.Ending{State: approval.Lapsed, Reason: reason}, mask.Mask{})
}

// Finish commits how the call ended, or that it lapsed before its claim. secrets adds to the secrets that the
// request knows already, and may be empty. Finish needs no lease, since a runner that lost its lease still knows the outcome.
//
// If the request has ended unknown meanwhile, it stays unknown. The outcome is then added to the audit log,
// and the error is work.ErrStale.
func (a *Attempt) Finish(ctx context.Context, e approval.Ending, secrets mask.Mask) error {
	r := a.request
	claimed := r.State == approval.Running
	// The bot's own credentials are taken out of the outcome for good. Other secrets are masked when it is shown.
	if e.Result != nil {
		e.Result, _ = a.service.cfg.Mask.HideKnownValues(e.Result).(approval.Args)
	}
	e.Reason = jsonval.StringOrJSON(a.service.cfg.Mask.HideKnownValues(e.Reason))
	// The request keeps only the secrets that occur in its own call or outcome.
	seen := []any{r.Call.Args, r.Proposed, e.Result, e.Reason} // Proposed holds the arguments from before any edit
	r.Mask = a.service.cfg.Mask.With(secrets).With(r.Mask).Learn(seen).OnlyValuesIn([]any{seen, r.Call.ShownParts()})
	commit := &work.Commit{Label: work.LabelOutcome, SkipWake: true}
	// Only these parts of the ending are the runner's to give.
	ending := approval.Ending{
		State:          e.State,
		Reason:         e.Reason,
		ToolGaveReason: e.ToolGaveReason,
		Result:         e.Result,
		ExitStatus:     e.ExitStatus,
	}
	if e.State.MayHaveRun() && a.service.isPrivate(r) {
		ending.PrivateBytes = new(e.OutputBytes()) // everyone else is shown only this size
	}
	a.changeNow(commit).end(r, ending)

	// Redis may be down for a long time, so there is no time limit until ctx ends.
	retryCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stopWatching := context.AfterFunc(ctx, func() { time.AfterFunc(a.service.cfg.Store.LeaseLength(), cancel) })
	defer stopWatching()
	err := a.commitWithRetry(retryCtx, commit)
	if errors.Is(err, work.ErrStale) && claimed {
		if err := a.auditLateOutcome(retryCtx, commit.Token); err != nil {
			return err
		}
		return work.ErrStale
	}
	if err == nil && e.State.MayHaveRun() {
		if err := a.service.schedulePreviewsAfter(retryCtx, r); err != nil {
			a.service.cfg.Log.WarnContext(ctx, "cannot look for the cards that a call has outdated", "request", r.ID, "error", err)
		}
	}
	return err
}

// isPrivate reports whether only whoever asked may see what comes of a request's call.
func (s *Service) isPrivate(r *approval.Request) bool {
	// Only a call that the hosted agent made in a channel, with the bot's own account on its server, is public by default.
	privateByDefault := r.Origin != approval.FromAgent || r.Direct || r.RunsAsAsker
	return privateByDefault && !s.cfg.Policy.ShowsResult(r.Call)
}

// auditLateOutcome audits an outcome whose commit was refused as stale, if the stored request has ended unknown or unreported.
//
// token is that commit's. If it is the stored request's version, an earlier send of the commit did go through, and the
// resend came too late for the store to recognise it. Nothing is then written.
func (a *Attempt) auditLateOutcome(retryCtx context.Context, token string) error {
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
	// EndRecord names the last voter and their notes, and may promise a postcheck. None of that fits a late result.
	record.Actor = approval.Person{}
	record.Note = ""
	record.Checking = false
	commit := &work.Commit{Label: work.LabelOutcome}
	a.changeNow(commit).audit(r, record)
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
