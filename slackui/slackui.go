// Package slackui is mastbot's face in Slack: cards, forms, the inbox, and the
// delivery of all that the store has to say. It knows nothing of ADK.
//
// Slack is only a projection of the store. Nothing is read back from a message,
// and a button carries no more than a request's ID and revision.
//
// Programs use it through the mastbot package.
package slackui

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

// Desk decides what people may do. A *resume.Service is one. It turns a person
// down with an *approval.Refusal; any other error means "not confirmed".
type Desk interface {
	Say(ctx context.Context, key, conversation, userID, text string) error
	Approve(ctx context.Context, click work.Click, note string) error
	Reject(ctx context.Context, click work.Click, note string) error
	Withdraw(ctx context.Context, click work.Click) error
	Pending(ctx context.Context, click work.Click) (*approval.Request, error)
	Read(ctx context.Context, click work.Click) (*approval.Request, error)
	Draft(ctx context.Context, click work.Click, args approval.Args) (*work.Draft, error)
	Edit(ctx context.Context, click work.Click, draftID, note string) error
	RecordFinding(ctx context.Context, click work.Click, finding string) error
	Awaiting(ctx context.Context, userID string, limit int) ([]*approval.Request, error)
}

// Store holds what is to be said. A *store.Store is one.
type Store interface {
	work.Source
	Commit(ctx context.Context, c *work.Commit) error
	Outgoing(ctx context.Context, lane work.Lane) (work.Outgoing, error)
	Roots(ctx context.Context, lanes ...work.Lane) ([]work.Place, error)
	Requests(ctx context.Context, ids ...string) ([]*approval.Request, time.Time, error)
	Mark(ctx context.Context, name string) (*work.Mark, error)
}

// UI answers what people do in Slack, and delivers to it.
type UI struct {
	client *Client
	desk   Desk
	store  Store
	log    *slog.Logger
	pace   pacer
	busy   sync.WaitGroup // what follows an acknowledgement
}

// New returns a UI. It hears from Slack through [UI.Listen] or [UI.ServeHTTP].
func New(client *Client, desk Desk, store Store, log *slog.Logger) *UI {
	return &UI{client: client, desk: desk, store: store, log: log}
}

const lanesAtOnce = 64

// Deliver sends cards and replies until ctx ends.
func (ui *UI) Deliver(ctx context.Context) {
	(&work.Pool{Source: ui.store, Queue: work.Lanes, Size: lanesAtOnce, Handle: ui.deliver, Log: ui.log}).Run(ctx)
}

// Wait returns once all that was acknowledged has been dealt with. Stop the intake first.
func (ui *UI) Wait() { ui.busy.Wait() }
