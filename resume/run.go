package resume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/model"
	"google.golang.org/adk/v2/platform"
	"google.golang.org/adk/v2/plugin"
	"google.golang.org/adk/v2/runner"
	"google.golang.org/adk/v2/session"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/work"
)

const maxSteps = 50

var (
	errTooManySteps = fmt.Errorf("the agent took %d steps without finishing, which is the limit for one message", maxSteps)
	errPanic        = errors.New("a tool panicked")
)

// run is one call of ADK's runner: for a message, for the answer to one parked
// call, or to carry on from the log. It is that runner's session service and its gate's ledger.
type run struct {
	*worker
	session   session.Session
	head      *approval.Request // the request being answered, if any
	skipModel bool              // the agent has more endings to hear first, or the turn is over
	withdrawn bool
	progress  *progress
	stopping  <-chan struct{} // closed on shutdown, or when the lease is lost
	cancel    context.CancelFunc

	mu        sync.Mutex // ADK calls in from several goroutines
	pending   *change
	staged    []*session.Event
	proposals map[string]gate.Proposal // by call ID
	reported  map[string]bool          // digests of the refused calls that the thread knows of
	claimed   bool                     // a tool is running, or its result is not yet in the log
	heardHead bool                     // the log has head's ending
	answered  bool
	stopped   error // from the store, or from a tool's panic; nothing more is stored after it
}

func (w *worker) newRun() *run {
	return &run{worker: w, pending: w.change(), proposals: map[string]gate.Proposal{}, reported: map[string]bool{}}
}

// do runs the agent, and commits where it stops. An approved call that has started is never interrupted.
func (r *run) do(ctx context.Context, input *genai.Content) (rest *work.Rest, err error) {
	if r.session, err = r.cfg.Store.Session(ctx, AppName, r.Owner, r.ID); err != nil {
		return nil, err
	}
	runCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	r.stopping, r.cancel = ctx.Done(), cancel
	defer context.AfterFunc(ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.cancelIfStopping()
	})()
	r.progress = r.showProgress(runCtx, r.ID)
	err = r.drive(runCtx, input)
	r.progress.stop()

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped == nil && runCtx.Err() != nil {
		return nil, runCtx.Err()
	}
	if err == nil && r.head != nil && !r.heardHead {
		err = errors.New("the agent did not take up its parked call")
	}
	if err == nil && r.stopped == nil {
		if rest, err = r.conclude(runCtx); r.stopped == nil {
			return rest, err
		}
	}
	if storeTrouble(r.stopped) {
		return nil, r.stopped
	}
	return nil, r.fail(ctx, cmp.Or(r.stopped, err))
}

// storeTrouble reports whether a run was stopped by the store, which does not count against the turn's retries.
func storeTrouble(cause error) bool {
	return cause != nil && !errors.Is(cause, errPanic) && !errors.Is(cause, work.ErrUnstorable)
}

// runTools runs a turn's calls side by side, as ADK would, but outlives a panic in one.
func (r *run) runTools(ctx context.Context, calls []func(context.Context)) {
	var all sync.WaitGroup
	for _, call := range calls {
		all.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					_ = r.stop(fmt.Errorf("%w: %v", errPanic, cause))
				}
			}()
			call(ctx)
		})
	}
	all.Wait()
}

func (r *run) stop(cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = cause
	return cause
}

func (r *run) cancelIfStopping() bool {
	select {
	case <-r.stopping:
		if !r.claimed {
			r.cancel()
		}
		return true
	default:
		return false
	}
}

func (r *run) drive(ctx context.Context, input *genai.Content) error {
	// Under apply the gate still parks, and the request approves itself: that way it too runs at most once.
	onMutation := gate.OnMutationRequireApproval
	if r.onMutation() == gate.OnMutationDryRun {
		onMutation = gate.OnMutationDryRun
	}
	plugins, err := gate.Plugins(gate.Config{
		Policy: onMutation, Mutating: func(string) bool { return true }, Gate: r.cfg.Policy, Ledger: ledger{r},
		Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	pacing, err := plugin.New(plugin.Config{Name: "mast-turn", BeforeModelCallback: r.beforeModel})
	if err != nil {
		return err
	}
	adk, err := runner.New(runner.Config{
		AppName: AppName, Agent: r.cfg.Agent, SessionService: checkpoints{run: r},
		PluginConfig: runner.PluginConfig{Plugins: append(plugins, pacing)},
	})
	if err != nil {
		return err
	}
	for event, err := range adk.Run(platform.WithTaskRunner(ctx, r.runTools), r.Owner, r.ID, input, agent.RunConfig{}) {
		if err != nil {
			return err
		}
		if event.ErrorCode != "" && (event.Content == nil || len(event.Content.Parts) == 0) {
			return fmt.Errorf("the model gave no answer: %s %s", event.ErrorCode, event.ErrorMessage)
		}
	}
	return nil
}

func (r *run) beforeModel(ctx agent.Context, _ *model.LLMRequest) (*model.LLMResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.stopped != nil || ctx.Err() != nil:
		return nil, errors.Join(r.stopped, ctx.Err())
	case r.skipModel || r.head != nil && !r.heardHead:
		return &model.LLMResponse{}, nil
	case r.Turn.Steps >= maxSteps:
		return nil, errTooManySteps
	}
	r.Turn.Steps++
	r.progress.using("")
	return nil, nil
}

// conclude commits the end of a run that went well: a park, an answer, or one step of a plan.
func (r *run) conclude(ctx context.Context) (*work.Rest, error) {
	r.speak()
	parked := r.park(ctx)
	switch {
	case parked:
	case r.skipModel:
		return nil, nil
	default:
		if !r.answered {
			r.pending.notify(r.ID, work.Notice{Kind: work.Stopped, Text: "the agent finished without an answer"})
		}
		r.Turn = nil
	}
	plan := r.pending.Requests
	if err := r.checkpoint(ctx); err != nil || len(r.Inbox) > 0 {
		return nil, err
	}
	// What follows is known without loading it again. Anything that came meanwhile has woken the job.
	switch {
	case !parked:
		return r.idle(ctx)
	case plan[0].State == approval.Pending:
		return &work.Rest{Done: true}, nil
	}
	return nil, nil
}
