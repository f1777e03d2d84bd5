package resume

import (
	"context"
	"errors"
	"time"

	"google.golang.org/adk/v2/session"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// worker does the next thing that a conversation needs, from what the store held a moment ago. A worker is thrown away
// after that one thing, so it changes its copy freely.
type worker struct {
	cfg       Config
	lease     work.Lease
	conv      *conversation.Conversation
	inbox     []conversation.Message         // the messages that wait for a turn, oldest first
	plan      approval.Plan                  // the requests that the turn is parked on, or nil
	session   session.Session                // nil until it is needed, unless it came with the conversation
	epoch     int64                          // grows each time that Redis may have lost commits
	stop      *work.Value[conversation.Stop] // nil unless someone has asked to stop
	hasFreeze bool                           // something may be frozen
	// The store's clock and this machine's, when the conversation was read.
	storeTime, localTime time.Time
}

// loadWorker reads the conversation that the lease names, and returns a worker to do the next thing.
func loadWorker(ctx context.Context, cfg Config, lease work.Lease) (*worker, error) {
	snapshot, sess, err := cfg.Store.Conversation(ctx, AppName, lease.Job)
	return &worker{
		cfg:       cfg,
		lease:     lease,
		conv:      snapshot.Conversation,
		inbox:     snapshot.Inbox,
		plan:      snapshot.Plan,
		session:   sess,
		epoch:     snapshot.Epoch,
		stop:      snapshot.Stop,
		hasFreeze: snapshot.HasFreeze,
		storeTime: snapshot.Now,
		localTime: time.Now(),
	}, err
}

func (w *worker) loadSession(ctx context.Context) (err error) {
	if w.session == nil {
		w.session, err = w.cfg.Store.Session(ctx, AppName, w.conv.User, w.conv.ID)
	}
	return err
}

// now is the store's clock.
func (w *worker) now() time.Time { return w.storeTime.Add(time.Since(w.localTime)) }

// newCommit begins a commit that saves the conversation, provided that the lease still holds and nobody has said stop.
func (w *worker) newCommit() *work.Commit {
	return &work.Commit{
		Label:         work.LabelProgress,
		Lease:         &w.lease,
		SkipWake:      true, // The requests that it saves need not wake this conversation, which is at work already.
		Conversation:  w.conv,
		RequireAbsent: []string{work.Stops.Key(w.conv.ID)},
	}
}

// thread names the queue of what is to be posted in the conversation's Slack thread.
func (w *worker) thread() outgoing.Thread { return outgoing.ForConversation(w.conv.ID) }

// doNext does the next thing. It returns a Reschedule when the conversation must wait. With nil and no error,
// the caller loads the conversation again and goes on.
func (w *worker) doNext(ctx context.Context) (*work.Reschedule, error) {
	switch {
	case w.stop != nil:
		return w.handleStop(ctx)
	case w.conv.Turn == nil && len(w.inbox) == 0:
		return w.idle(ctx)
	case w.plan != nil:
		return w.advancePlan(ctx)
	case w.lease.OnlyApprovedCalls: // this lease is only for approved calls, and what is left needs the model
		return &work.Reschedule{}, nil // due again at once, for an ordinary worker
	// A message from before the last stop is dropped, unless it says that the conversation's alerts have resolved.
	case w.conv.Turn == nil && w.inbox[0].Sent.Before(w.conv.StoppedAt) && !w.inbox[0].Resolves:
		return nil, w.dropStopped(ctx)
	case w.conv.Turn == nil:
		return w.takeMessage(ctx)
	case w.isTooSoonToRetryTurn():
		return w.untilRetry(), nil
	}
	// The turn was interrupted, or has failed and is due for another try. With no input, it carries on from the
	// session's stored events.
	return w.newRun().execute(ctx, nil)
}

// isTooSoonToRetryTurn reports whether the turn has failed, and it is too soon to try again.
func (w *worker) isTooSoonToRetryTurn() bool { return w.storeTime.Before(w.conv.Turn.RetryAt) }

func (w *worker) untilRetry() *work.Reschedule {
	return &work.Reschedule{After: w.conv.Turn.RetryAt.Sub(w.storeTime)}
}

// idle waits out a finished conversation's retention, and then deletes it with its requests. The deletion is
// put off while anything is still to be sent to Slack.
func (w *worker) idle(ctx context.Context) (*work.Reschedule, error) {
	if w.conv.Version == "" { // it was never saved, or has been deleted
		return &work.Reschedule{Done: true}, nil
	}
	lastProgress := w.conv.LastProgressAt
	if left := lastProgress.Add(w.cfg.Retention).Sub(w.now()); left > 0 {
		return &work.Reschedule{After: left}, nil
	}
	commit := &work.Commit{Label: work.LabelProgress, Lease: &w.lease}
	change := w.cfg.Requests.Change(commit, w.now())
	change.Forget(w.conv.Requests...) // This adds the requests' deletion to commit.
	err := w.cfg.Store.Forget(ctx, AppName, w.conv, commit)
	if errors.Is(err, work.ErrUnsent) {
		return &work.Reschedule{After: min(w.cfg.Retention+time.Second, time.Hour)}, nil
	}
	return nil, err
}
