// Package inbound answers what people do in Slack: messages, clicks, forms and the /mastbot command.
//
// It decides nothing itself. A vote goes to the requests service, and a message to the agent's intake. Both are
// stored before Slack gets its acknowledgement. Slack sends an unacknowledged message again, but not a click.
//
// Start at [Receiver], and then read inbound.go.
package inbound

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/mastbot/mastbot/slackui/internal/client"
	"github.com/mastbot/mastbot/slackui/internal/deliver"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/intake"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/upstream/signin"
	"github.com/mastbot/mastbot/internal/work"
)

// Store is what a Receiver reads and writes. A *store.Store is one.
type Store interface {
	work.ValueReader
	deliver.ProgressReader
	Commit(ctx context.Context, c *work.Commit) error
	// Card returns the masked view of the card that shows the request with this ID.
	Card(ctx context.Context, request string) (*approval.Card, error)
	// Peek reads the hosted agent's conversation with this ID, and only the first of the messages that wait in it.
	Peek(ctx context.Context, id string) (work.Snapshot, error)
}

// Config sets up a Receiver.
type Config struct {
	Client   *client.Client
	Requests *requests.Service
	// Intake is nil for a bot with no hosted agent.
	Intake *intake.Intake
	Store  Store
	Tokens *tokens.Registry
	SignIn *signin.Service
	// URL is where callers reach the bot. If it is "", the slash command hands out no personal tokens.
	URL string
	Log *slog.Logger
}

// Receiver answers what people do in Slack. It hears of that through [Receiver.Listen] or [Receiver.ServeHTTP].
type Receiver struct {
	Config
	lastQueued *lru.Cache[string, time.Time] // when each card, by its ID, was last queued to be drawn again
	background sync.WaitGroup                // the goroutines that do what is left after an acknowledgement
}

// NewReceiver returns a Receiver. It does no I/O and starts nothing.
func NewReceiver(cfg Config) *Receiver {
	lastQueued, _ := lru.New[string, time.Time](1024) // It fails only for a size below 1.
	return &Receiver{Config: cfg, lastQueued: lastQueued}
}

// Wait returns once all that was acknowledged has been dealt with. Stop listening first.
func (rcv *Receiver) Wait() { rcv.background.Wait() }
