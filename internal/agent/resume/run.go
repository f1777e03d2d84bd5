package resume

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"google.golang.org/adk/v2/session"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// This file has the life of a run. A turn takes one run for its message, and one more for each parked call, to give the
// agent that call's ending. An approved call's tool is called during that run.
//
// A run stores its work at safe points, from which a later run could go on. At each, it commits the session's new events
// along with nextCommit.

// maxModelRequests is the most requests to the model that one turn may make.
const maxModelRequests = 50

var (
	errTooManySteps = fmt.Errorf("the agent took %d steps without finishing, which is the limit for one message", maxModelRequests)
	errPanic        = errors.New("a tool panicked")
)

// run is one call of ADK's runner: for a message, to answer one parked call, or to carry on from the session's stored
// events. It holds the state behind that runner's session service and its gate's ledger.
type run struct {
	worker    *worker
	answering *answering         // nil unless the run answers a parked call
	requester *approval.Person   // nil if no person began the turn
	progress  *progress          // tells the Slack thread that the agent is working
	leaseCtx  context.Context    // ends on shutdown, or when the lease is lost
	cancel    context.CancelFunc // interrupts ADK's runner

	mu            sync.Mutex               // ADK calls in from several goroutines
	nextCommit    *work.Commit             // what is committed at the next safe point
	taken         int                      // how many messages of the inbox began the run
	unsavedEvents []*session.Event         // the events since the last safe point
	proposals     map[string]gate.Proposal // what the gate decided about each new call, by call ID
	reported      map[string]bool          // digests of the refused calls that the Slack thread was told of
	spoke         bool                     // the agent has said something
	abortErr      error                    // why the run stores no more: a store error, a panic, a stop or a postcheck
}

// answering is the parked call that a run resumes.
type answering struct {
	request     *approval.Request
	attempt     *requests.Attempt // claims the call and records its outcome; nil if the request had ended already
	phase       phase
	afterEnding followUp
	// sessionChanges holds what the tool changed in the session, if the run then stopped for a postcheck.
	sessionChanges *session.Event
}

// phase is how far the answer to a parked call has got.
type phase int

const (
	notBegun  phase = iota
	protected       // the tool may be running, so the run is not interrupted
	inSession       // the session has the call's ending
)

// followUp is what follows once the session has a call's ending.
type followUp int

const (
	askModel      followUp = iota
	leaveTurnOpen          // the agent has more endings to hear first, or this worker is kept for approved calls and may not ask the model
	endTurn                // the plan was withdrawn, or the turn stopped
)

func (w *worker) newRun() *run {
	return &run{worker: w, nextCommit: w.newCommit(), proposals: map[string]gate.Proposal{}, reported: map[string]bool{}}
}

// execute runs the agent, and commits where it stops. A nil input carries on from the session's stored events. An
// approved call that has started is never interrupted. A failure of the model or a tool is not returned: the turn is
// scheduled for another try, or given up.
//
// next says when the conversation is due again. It is nil if the worker is to carry on with the conversation at once.
func (r *run) execute(ctx context.Context, input *genai.Content) (next *work.Reschedule, err error) {
	if err := r.worker.loadSession(ctx); err != nil {
		return nil, err
	}
	// The end of ctx does not reach the runner directly, since an approved call may be running. It is passed on by
	// cancelIfLeaseEnded, once that is safe.
	runCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	r.leaseCtx = ctx
	r.cancel = cancel
	r.requester = r.worker.conv.Turn.Requester
	stopWatching := context.AfterFunc(ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.cancelIfLeaseEnded()
	})
	defer stopWatching()
	// The card of a step of a longer plan shows how far that plan has got, so the thread need not.
	muted := r.answering != nil && r.answering.request.HasCard() && len(r.worker.plan) > 1
	r.progress = r.startProgress(runCtx, muted)
	err = r.callRunner(runCtx, input)
	r.progress.stop()

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.abortErr == nil && runCtx.Err() != nil { // The bot is shutting down, or the lease was lost.
		return nil, runCtx.Err()
	}
	if err == nil && r.answering != nil && r.answering.phase != inSession {
		err = errors.New("the agent did not take up its parked call")
	}
	if err == nil && r.abortErr == nil {
		next, err = r.conclude(runCtx)
		if r.abortErr == nil { // conclude sets it if its commit fails.
			return next, err
		}
	}
	if isInterruption(r.abortErr) {
		return nil, r.abortErr
	}
	if r.abortErr != nil {
		err = r.abortErr
	}
	return nil, r.retryOrGiveUp(ctx, err)
}

// isInterruption reports whether a run was aborted by the store, a person or a postcheck. None of those counts against
// the turn's retries. A panic does count, and so does a commit that cannot be encoded.
func isInterruption(cause error) bool {
	return cause != nil && !errors.Is(cause, errPanic) && !errors.Is(cause, work.ErrUnstorable)
}

// abort keeps the run from storing anything more, and returns cause.
func (r *run) abort(cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abortErr = cause
	return cause
}

// shieldFromShutdown keeps the run from being interrupted until the session has the parked call's ending. After a
// shutdown or a lost lease, it cancels the run instead and reports false.
func (r *run) shieldFromShutdown() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leaseCtx.Err() != nil {
		r.cancel()
		return false
	}
	r.answering.phase = protected
	return true
}

// cancelIfLeaseEnded cancels the run after a shutdown or a lost lease, unless an approved call may be running.
// The caller holds r.mu.
func (r *run) cancelIfLeaseEnded() {
	if r.leaseCtx.Err() != nil && (r.answering == nil || r.answering.phase != protected) {
		r.cancel()
	}
}

// skipsModel reports whether the model is not to be asked just now. A run that answers a parked call asks it only
// once the session has that call's ending, and only if the follow-up is askModel.
func (r *run) skipsModel() bool {
	return r.answering != nil && (r.answering.phase != inSession || r.answering.afterEnding != askModel)
}

// conclude commits the end of a run that went well: a park, an answer, or one step of a plan.
// If the conversation must then wait, the same commit ends its lease, and the result has Committed set so that the
// lease is not ended twice. The caller holds r.mu.
func (r *run) conclude(ctx context.Context) (*work.Reschedule, error) {
	w := r.worker
	r.queueAnswers() // what the model wrote, for Slack
	var next *work.Reschedule
	plan := r.park(ctx) // nil if no call needs approval; its requests join r.nextCommit
	switch {
	case plan == nil && r.skipsModel(): // the save after the call's ending has stored everything
		return nil, nil
	case plan == nil: // The turn is over. The conversation is next due when it is to be deleted.
		if !r.spoke {
			r.nextCommit.Notify(w.thread(), outgoing.Notice{Kind: outgoing.GaveUp, Text: "the agent finished without an answer"})
			// A failed turn may be tried again, and could then repeat a change. So after a parked call, silence is no failure.
			w.conv.Failed = len(w.conv.Turn.Plan) == 0
		}
		w.conv.Turn = nil
		next = &work.Reschedule{After: w.cfg.Retention, Committed: true}
	case plan[0].State == approval.Pending: // In any other state, the plan goes on at once.
		// The job is done until a verdict makes it due again.
		next = &work.Reschedule{Done: true, Committed: true}
	}
	// If messages are still waiting, the worker carries on now. One that came after the inbox was read has woken the job itself.
	if len(w.inbox) > 0 {
		next = nil
	}
	r.nextCommit.Release = next
	return next, r.saveProgress(ctx)
}
