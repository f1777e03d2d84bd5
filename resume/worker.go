package resume

import (
	"context"
	"maps"
	"time"

	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/work"
)

// worker takes one step of a conversation, from what the store held a moment ago.
// After any error it is thrown away, so it changes its copy freely.
type worker struct {
	*Service
	work.Snapshot
	lease  work.Lease
	loaded time.Time // when Snapshot.Now was, on this machine's clock
}

// converse moves a conversation on until it must wait. Every step starts from
// the store, so taking over from a dead replica is no different from carrying on.
func (s *Service) converse(ctx context.Context, lease work.Lease) (work.Rest, error) {
	for ctx.Err() == nil {
		w, err := s.load(ctx, lease)
		if err != nil {
			return work.Rest{}, err
		}
		rest, err := w.step(ctx)
		if err != nil {
			return work.Rest{}, err
		}
		if rest != nil {
			rest.Seen = w.Version
			return *rest, nil
		}
	}
	return work.Rest{}, ctx.Err()
}

func (s *Service) load(ctx context.Context, lease work.Lease) (*worker, error) {
	snapshot, err := s.cfg.Store.Conversation(ctx, lease.Job)
	return &worker{s, snapshot, lease, time.Now()}, err
}

func (w *worker) now() time.Time { return w.Now.Add(time.Since(w.loaded)) }

// change begins a commit that saves the conversation, provided that the lease still holds.
func (w *worker) change() *change {
	return &change{now: w.now(), Commit: work.Commit{Lease: &w.lease, Attended: true, Conversation: w.Conversation}}
}

// step does the next thing. It returns a Rest when the conversation must wait.
func (w *worker) step(ctx context.Context) (*work.Rest, error) {
	switch {
	case w.Turn == nil && len(w.Inbox) == 0:
		return w.idle(ctx)
	case w.Turn == nil:
		return w.takeMessage(ctx)
	case w.Turn.Next < len(w.Turn.Plan):
		return w.advancePlan(ctx)
	case w.backingOff() != nil:
		return w.backingOff(), nil
	}
	return w.newRun().do(ctx, nil)
}

func (w *worker) backingOff() *work.Rest {
	if !w.Now.Before(w.Turn.RetryAt) {
		return nil
	}
	return &work.Rest{For: w.Turn.RetryAt.Sub(w.Now)}
}

func (w *worker) idle(ctx context.Context) (*work.Rest, error) {
	if w.Version == "" {
		return &work.Rest{Done: true}, nil
	}
	if left := w.Active.Add(w.cfg.Retention).Sub(w.now()); left > 0 {
		return &work.Rest{For: left}, nil
	}
	return nil, w.cfg.Store.Forget(ctx, w.lease, AppName, w.Conversation)
}

func (w *worker) takeMessage(ctx context.Context) (*work.Rest, error) {
	m := w.Inbox[0]
	w.Inbox, w.Notified, w.Active = w.Inbox[1:], max(w.Notified-1, 0), w.Now
	if w.Owner == "" {
		if w.Owner = m.Author.SlackID; w.Owner == "" {
			w.Owner = w.ID // tasks share no user: state
		}
	}
	if m.Resolves {
		c := w.change()
		c.Take = true
		c.notify(w.ID, work.Notice{Kind: work.Resolved})
		return nil, w.commit(ctx, c)
	}
	maps.DeleteFunc(w.Settled, func(_ string, fate work.Settlement) bool { return fate.At.Before(m.At) })
	w.Turn, w.Failed = &work.Turn{Requester: m.Author}, false
	r := w.newRun()
	r.pending.Take = true
	return r.do(ctx, genai.NewContentFromText(m.Text, genai.RoleUser))
}
