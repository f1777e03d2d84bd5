// Package slackui is mastbot's face in Slack: cards, forms, the inbox, and the
// delivery of all that the store has to say. It knows nothing of ADK.
//
// Slack is only a projection of the store. What is read back from a message can only end requests,
// and a button carries no more than a request's ID and its card's version.
//
// Programs use it through the mastbot package.
package slackui

import (
	"context"
	"iter"
	"log/slog"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/intake"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// Store holds what is to be said. A *store.Store is one.
type Store interface {
	Commit(ctx context.Context, c *work.Commit) error
	Outgoing(ctx context.Context, l outgoing.Thread) (outgoing.Batch, error)
	Progress(ctx context.Context, threads ...outgoing.Thread) ([]*outgoing.Progress, error)
	Card(ctx context.Context, request string) (*approval.Card, error)
	Peek(ctx context.Context, id string) (work.Snapshot, error)
	work.ValueReader
	OpenRequests(ctx context.Context) iter.Seq2[*approval.Request, error]
	ReportLoss(ctx context.Context) error
}

// Config sets up a UI. Intake is nil for a bot with no agent, and URL may be "".
type Config struct {
	Client   *Client
	Requests *requests.Service
	Intake   *intake.Intake
	Store    Store
	Tokens   *tokens.Registry
	// URL is where callers reach the bot.
	URL string
	// Channel is where announcements go.
	Channel string
	// CardChannels lists where cards can go.
	CardChannels []string
	Log          *slog.Logger
}

// UI answers what people do in Slack, and delivers to it.
type UI struct {
	client       *Client
	requests     *requests.Service
	intake       *intake.Intake
	store        Store
	tokens       *tokens.Registry
	url          string
	channel      string
	cardChannels []string
	log          *slog.Logger
	pace         pacer
	askedAfter   *lru.Cache[string, time.Time] // when each card was last looked for
	busy         sync.WaitGroup                // what follows an acknowledgement
}

// New returns a UI. It hears from Slack through [UI.Listen] or [UI.ServeHTTP], and
// speaks while a pool serves work.Deliveries with [UI.Deliver].
func New(cfg Config) *UI {
	askedAfter, _ := lru.New[string, time.Time](1024)
	return &UI{askedAfter: askedAfter, client: cfg.Client, requests: cfg.Requests, intake: cfg.Intake, store: cfg.Store,
		tokens: cfg.Tokens, url: cfg.URL, channel: cfg.Channel, cardChannels: cfg.CardChannels, log: cfg.Log}
}

// ThreadsAtOnce is how many threads one replica delivers to at a time.
const ThreadsAtOnce = 64

// Wait returns once all that was acknowledged has been dealt with. Stop the intake first.
func (ui *UI) Wait() { ui.busy.Wait() }
