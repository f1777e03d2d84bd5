// Package deliver brings Slack up to date with the store: it posts and redraws cards, and posts replies.
//
// Messages of one thread go out in order, from one replica at a time. A crash can repeat a message. A failed one
// is tried again, unless Slack will never take it or it only shows progress. No failure holds up a vote or a call.
//
// Start at [Deliverer.Deliver].
package deliver

import (
	"context"
	"iter"
	"log/slog"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/client"
)

// Store holds what is to be said. A *store.Store is one.
type Store interface {
	work.ValueReader
	ProgressReader
	Commit(ctx context.Context, c *work.Commit) error
	Outgoing(ctx context.Context, thread outgoing.Thread) (outgoing.Batch, error)
	Card(ctx context.Context, request string) (*approval.Card, error)
	// Peek reads a conversation and the first message of its inbox.
	Peek(ctx context.Context, id string) (work.Snapshot, error)
	OpenRequests(ctx context.Context) iter.Seq2[*approval.Request, error]
	// ReportLoss begins the recovery from a rewind that a card in Slack has shown.
	ReportLoss(ctx context.Context) error
}

// Deliverer posts and updates messages. Every exported field is required.
type Deliverer struct {
	Client   *client.Client
	Store    Store
	Requests *requests.Service
	// Channel is where announcements go, which are the notices that concern everyone.
	Channel string
	// CardChannels lists the channels that the policy can send a card to. They are read for signs of a rewind.
	CardChannels []string
	Log          *slog.Logger

	pace pacer // spaces out the sends that Slack has rate-limited
}
