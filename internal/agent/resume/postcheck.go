package resume

import (
	"context"
	"fmt"
	"maps"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/session"

	"github.com/mastbot/mastbot/internal/work"
)

// The agent hears of a call and of its postcheck together. So a run ends when its call has run, and holds no worker
// while that is checked. A later run answers the call from its stored ending, as one does after a crash.

// errChecking wraps work.ErrStale, so that the job is taken up again at once and no failure is counted.
var errChecking = fmt.Errorf("the call is being checked: %w", work.ErrStale)

// abortForPostcheck ends a run whose call has just run. An aborted run stores no more events, so this sets aside what
// the tool changed in the session's state and artifacts.
func (r *run) abortForPostcheck(ctx agent.Context) error {
	if actions := ctx.Actions(); len(actions.StateDelta)+len(actions.ArtifactDelta) > 0 {
		event := session.NewEvent(ctx, ctx.InvocationID())
		event.Author = ctx.AgentName()
		event.Branch = ctx.Branch()
		event.Actions.StateDelta = maps.Clone(actions.StateDelta)
		event.Actions.ArtifactDelta = maps.Clone(actions.ArtifactDelta)
		r.answering.sessionChanges = event // passed to saveSessionChanges once the run has returned
	}
	return r.abort(errChecking)
}

// saveSessionChanges stores what abortForPostcheck set aside. It loads the conversation and its session afresh, so that the
// aborted run's other events are not stored too.
func (w *worker) saveSessionChanges(ctx context.Context, changes *session.Event) error {
	ctx = context.WithoutCancel(ctx)
	fresh, err := loadWorker(ctx, w.cfg, w.lease)
	if err != nil {
		return err
	}
	if err := fresh.loadSession(ctx); err != nil {
		return err
	}
	if err := w.cfg.Store.Stage(fresh.session, changes); err != nil {
		return err
	}
	commit := fresh.newCommit()
	commit.RequireAbsent = nil // The tool has run, so drop the usual condition that nobody has said stop.
	return w.cfg.Store.CommitSession(ctx, fresh.session, commit)
}
