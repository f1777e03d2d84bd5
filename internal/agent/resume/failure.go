package resume

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"google.golang.org/adk/v2/session"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// This file decides what follows a run that the model or a tool has failed. The turn is tried again, perhaps with less
// of its history, or is given up.

const (
	maxRetries  = 5
	firstRetry  = time.Second // the wait after the first failure, which doubles after each further one
	maxHalvings = 5           // how often the context is halved for a provider that says a request is too long
)

// retryOrGiveUp goes back to what the turn last stored, and schedules another try or gives the turn up. It returns only
// the store's errors, and never cause. After nil, the worker loads the conversation again, and runs any turn that is
// still there once its RetryAt has come.
func (r *run) retryOrGiveUp(ctx context.Context, cause error) error {
	reason := plaintext.Clip(r.worker.secrets().Text(cause.Error()), 500)
	// The failed run has changed its worker's copy of the conversation. So start again from what the store holds.
	w, err := loadWorker(ctx, r.worker.cfg, r.worker.lease)
	if err != nil {
		return err
	}
	c := w.conv
	commit := w.newCommit()
	if w.stop != nil { // someone has asked to stop, which the worker handles next
		return nil
	}
	if c.Turn == nil && r.answering != nil { // the run was resuming a parked call, and its turn has ended already
		return nil
	}
	if c.Turn == nil { // not even its message could be stored
		c.Turn = &conversation.Turn{Failures: maxRetries} // with no retries left
		c.User = r.worker.conv.User
		commit.TakeFromInbox = r.taken // the messages that began the run
	}
	if tooLong(cause) && c.Halvings < maxHalvings {
		c.Halvings++
		w.cfg.Log.WarnContext(ctx, "the model refused the request as too long, so half is sent; lower context_tokens", "conversation", c.ID)
		return w.cfg.Store.Commit(ctx, commit)
	}
	refusal, _ := errors.AsType[genai.APIError](cause) // Its Code is 0 if the error is not the provider's.
	// A 400 may be caused by the history that was sent: the earlier turns, unless they were left out, and what came of
	// this turn's earlier requests to the model.
	sentHistory := !c.Turn.WithoutHistory || c.Turn.ModelRequests > 0
	mayBeHistory := refusal.Code == http.StatusBadRequest && sentHistory
	// If an earlier turn was given up for a 400 too, this one is tried again without the earlier turns.
	if mayBeHistory && c.ProviderRefused && !c.Turn.WithoutHistory {
		c.Turn.WithoutHistory = true
		w.cfg.Log.WarnContext(ctx, "the model refused a conversation again, so its earlier messages are left out", "conversation", c.ID, "error", reason)
		return w.cfg.Store.Commit(ctx, commit)
	}
	if c.Turn.Failures < maxRetries && !permanent(cause) {
		delay := max(firstRetry<<c.Turn.Failures, askedWait(cause))
		c.Turn.Failures++
		c.Turn.RetryAt = w.now().Add(delay)
		w.cfg.Log.WarnContext(ctx, "turn failed; it will be retried", "conversation", c.ID, "in", delay.String(), "error", reason)
		return w.cfg.Store.Commit(ctx, commit)
	}

	w.cfg.Log.ErrorContext(ctx, "turn given up", "conversation", c.ID, "error", reason)
	if err := w.loadSession(ctx); err != nil {
		return err
	}
	if err := w.closePlan(ctx, commit, reason); err != nil {
		return err
	}
	c.Turn = nil
	c.Failed = true
	c.ProviderRefused = c.ProviderRefused || refusal.Code == http.StatusBadRequest
	c.LastProgressAt = w.now() // the conversation's retention counts from here
	if tooLong(cause) {        // sending less did not help, so length was not the cause
		c.Halvings = 0
	}
	notice := outgoing.Notice{Kind: outgoing.GaveUp, Text: reason}
	// Writing to the agent again cannot mend a fault in how the bot is set up, such as a wrong key.
	providerRefusesSetup := refusal.Code != 0 && permanent(cause) && !mayBeHistory
	if providerRefusesSetup || errors.Is(cause, errors.ErrUnsupported) {
		notice.Kind = outgoing.NeedsOperator
	}
	commit.Notify(w.thread(), notice)
	return w.cfg.Store.CommitSession(ctx, w.session, commit)
}

// permanent reports whether trying again would fail the same way, as with a wrong key or model name.
func permanent(cause error) bool {
	if refusal, ok := errors.AsType[genai.APIError](cause); ok {
		codes := []int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}
		return slices.Contains(codes, refusal.Code)
	}
	lasting := []error{errTooManySteps, errPanic, work.ErrUnstorable, gate.ErrUnsupported, errors.ErrUnsupported}
	return slices.ContainsFunc(lasting, func(err error) bool { return errors.Is(cause, err) })
}

// closePlan ends the requests of a turn that cannot be resumed. It writes their endings into the session itself, with
// no run, so that the agent's next turn starts from the truth.
func (w *worker) closePlan(ctx context.Context, commit *work.Commit, reason string) error {
	if w.plan == nil {
		return nil
	}
	change := w.cfg.Requests.Change(commit, w.now())
	change.EndRunning(w.plan, reason) // A call that is running ends unknown.
	change.Lapse(w.plan, "The agent could not be resumed: "+reason)
	untold := w.plan[w.conv.Turn.NextPlanStep:] // the steps whose endings the session does not have yet
	for _, r := range untold {
		w.advancePast(commit, r)
		if err := w.stageEnding(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// stageEnding adds to the session the two events that resuming r's call would have added: the verdict, and the call's
// result. They are stored by the session's next commit.
func (w *worker) stageEnding(ctx context.Context, r *approval.Request) error {
	for parked := range w.session.Events().All() {
		// The event that parked the call lists r.Confirmation, the ID under which ADK waits for the verdict.
		if !slices.Contains(parked.LongRunningToolIDs, r.Confirmation) {
			continue
		}
		verdict := session.NewEvent(ctx, parked.InvocationID)
		result := session.NewEvent(ctx, parked.InvocationID)
		verdict.Author = "user"
		verdict.Content = answerTo(r)
		result.Author = parked.Author
		result.Content = functionResponse(r.CallID, r.Call.Tool, gate.Report(*r.FullEnding()))
		result.Branch = parked.Branch
		result.IsolationScope = parked.IsolationScope
		verdictErr := w.cfg.Store.Stage(w.session, verdict)
		resultErr := w.cfg.Store.Stage(w.session, result)
		if err := errors.Join(verdictErr, resultErr); err != nil {
			return err
		}
	}
	return nil
}
