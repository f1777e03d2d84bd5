package resume

import (
	"cmp"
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

// maxSteps is the most requests to the model that one turn may make.
const maxSteps = 50

var (
	errTooManySteps = fmt.Errorf("the agent took %d steps without finishing, which is the limit for one message", maxSteps)
	errPanic        = errors.New("a tool panicked")
)

// run is one call of ADK's runner: for a message, for the answer to one parked
// call, or to carry on from the log. It holds the state behind that runner's session service and its gate's ledger.
type run struct {
	worker    *worker
	answering *answering       // nil unless the run answers a parked call
	requester *approval.Person // nil if no person began the turn
	progress  *progress
	leased    context.Context // ends on shutdown, or when the lease is lost
	cancel    context.CancelFunc

	mu        sync.Mutex               // ADK calls in from several goroutines
	pending   *work.Commit             // what the next checkpoint commits
	taken     int                      // how many messages began the run
	staged    []*session.Event         // the events since the last checkpoint
	proposals map[string]gate.Proposal // by call ID
	reported  map[string]bool          // digests of the refused calls that the thread knows of
	spoke     bool                     // the agent has said something
	stopped   error                    // why the run stores no more: a store error, a panic, a stop or a postcheck
}

// answering is the parked call that a run resumes.
type answering struct {
	request *approval.Request
	attempt *requests.Attempt // nil if the request had ended already
	phase   phase
	then    sequel
	// changes holds what the tool changed in the session, if the run then stopped for a postcheck.
	changes *session.Event
}

// phase is how far the answer to a parked call has got.
type phase int

const (
	notBegun  phase = iota
	protected       // the tool may be running, so the run is not interrupted
	inSession       // the session has the call's ending
)

// sequel is what follows once the session has a call's ending.
type sequel int

const (
	askModel sequel = iota
	nextStep        // the agent has more endings to hear first
	endTurn         // the plan was withdrawn, or the turn stopped
)

func (w *worker) newRun() *run {
	return &run{worker: w, pending: w.newCommit(), proposals: map[string]gate.Proposal{}, reported: map[string]bool{}}
}

// do runs the agent, and commits where it stops. A nil input carries on from the session's log. An approved
// call that has started is never interrupted. A failure of the model or a tool goes to r.fail, and is not
// returned.
func (r *run) do(ctx context.Context, input *genai.Content) (next *work.Reschedule, err error) {
	if err := r.worker.loadSession(ctx); err != nil {
		return nil, err
	}
	runCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	r.leased = ctx
	r.cancel = cancel
	r.requester = r.worker.conv.Turn.Requester
	defer context.AfterFunc(ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.cancelIfStopping()
	})()
	// Progress starts muted for a step of a longer plan, if a card shows that step.
	r.progress = r.showProgress(runCtx, r.answering != nil && r.answering.request.HasCard() && len(r.worker.plan) > 1)
	err = r.drive(runCtx, input)
	r.progress.stop()

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped == nil && runCtx.Err() != nil {
		return nil, runCtx.Err()
	}
	if err == nil && r.answering != nil && r.answering.phase != inSession {
		err = errors.New("the agent did not take up its parked call")
	}
	if err == nil && r.stopped == nil {
		next, err = r.conclude(runCtx)
		if r.stopped == nil {
			return next, err
		}
	}
	if storeTrouble(r.stopped) {
		return nil, r.stopped
	}
	return nil, r.fail(ctx, cmp.Or(r.stopped, err))
}

// storeTrouble reports whether a run was stopped by the store, a person or a postcheck. None of those counts against
// the turn's retries.
func storeTrouble(cause error) bool {
	return cause != nil && !errors.Is(cause, errPanic) && !errors.Is(cause, work.ErrUnstorable)
}

// stop keeps the run from storing anything more, and returns cause.
func (r *run) stop(cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = cause
	return cause
}

// protect keeps the run from being interrupted until the session has the parked
// call's ending. It reports false if the run has been told to stop already.
func (r *run) protect() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leased.Err() != nil {
		r.cancel()
		return false
	}
	r.answering.phase = protected
	return true
}

// cancelIfStopping cancels the run after a shutdown or a lost lease, unless an approved call may be running.
// The caller holds r.mu.
func (r *run) cancelIfStopping() {
	if r.leased.Err() != nil && (r.answering == nil || r.answering.phase != protected) {
		r.cancel()
	}
}

// skipsModel reports whether the model is not to be asked just now. A run that answers a parked call asks it only
// once the session has that call's ending, and only if the sequel is askModel.
func (r *run) skipsModel() bool {
	return r.answering != nil && (r.answering.phase != inSession || r.answering.then != askModel)
}

// conclude commits the end of a run that went well: a park, an answer, or one step of a plan.
// If the conversation must then wait, the same commit ends its lease.
func (r *run) conclude(ctx context.Context) (*work.Reschedule, error) {
	w := r.worker
	r.speak()
	var next *work.Reschedule
	switch plan := r.park(ctx); {
	case plan == nil && r.skipsModel(): // the checkpoint after the call's ending has stored everything
		return nil, nil
	case plan == nil:
		if !r.spoke {
			r.pending.Notify(w.thread(), outgoing.Notice{Kind: outgoing.GaveUp, Text: "the agent finished without an answer"})
		}
		w.conv.Turn = nil
		next = &work.Reschedule{After: w.cfg.Retention, Committed: true}
	case plan[0].State == approval.Pending:
		next = &work.Reschedule{Done: true, Committed: true}
	}
	// Messages that are waiting need another step now. One that came after the inbox was read has woken the job itself.
	if len(w.inbox) > 0 {
		next = nil
	}
	r.pending.Release = next
	return next, r.checkpoint(ctx)
}
