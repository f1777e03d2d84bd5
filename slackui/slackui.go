// Package slackui is mastbot's Slack interface. It answers messages, clicks and forms, and it posts the cards and
// replies that the store has queued. It knows nothing of ADK.
//
// The store holds the truth, and Slack only shows it. A button names a request and the version of its card, and
// never carries a call's arguments. What is read back from a message can end a request, but never approve one.
//
// A program needs only [Credentials] from here, and leaves the rest to the mastbot package. This package joins the
// parts under internal. Start at [New].
package slackui

import (
	"context"
	"log/slog"

	"github.com/mastbot/mastbot/internal/agent/intake"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/upstream/signin"
	"github.com/mastbot/mastbot/slackui/internal/client"
	"github.com/mastbot/mastbot/slackui/internal/deliver"
	"github.com/mastbot/mastbot/slackui/internal/inbound"
)

// Credentials say how to reach Slack: a BotToken, and either an AppToken for Socket Mode or a
// SigningSecret for HTTP. APIURL replaces the base of Slack's Web API. Spaces around a value are ignored.
type Credentials = client.Credentials

// Client is an authenticated connection to Slack's Web API.
type Client = client.Client

// ErrUnreachable is wrapped by the error for a Slack that does not answer.
var ErrUnreachable = client.ErrUnreachable

// EmailScope is needed, besides [Scopes], if people's agents present an issuer's JWT. The bot finds the person in Slack
// by the email address in it.
const EmailScope = client.EmailScope

// ThreadsAtOnce is how many cards, conversations and channels one replica delivers to at a time.
const ThreadsAtOnce = client.ThreadsAtOnce

// Connect checks the credentials with Slack. If the error wraps [ErrUnreachable], the Client is still returned,
// and works once Slack answers. With any other error the Client is nil.
func Connect(ctx context.Context, credentials Credentials) (*Client, error) {
	return client.Connect(ctx, credentials)
}

// ConnectForLookups is Connect for a command that only looks things up. Its calls wait out Slack's rate limits.
func ConnectForLookups(ctx context.Context, credentials Credentials) (*Client, error) {
	return client.ConnectForLookups(ctx, credentials)
}

// Scopes maps each bot scope that mastbot needs to what it needs it for.
func Scopes() map[string]string { return client.Scopes() }

// Optional reports whether the bot can work without a scope, at the cost of the features that need it.
func Optional(scope string) bool { return client.Optional(scope) }

// Store is what a UI reads and writes. A *store.Store is one.
type Store interface {
	inbound.Store
	deliver.Store
}

// Config sets up a UI.
type Config struct {
	Client   *Client
	Requests *requests.Service
	// Intake is nil for a bot with no hosted agent.
	Intake *intake.Intake
	Store  Store
	Tokens *tokens.Registry
	SignIn *signin.Service
	// URL is where callers reach the bot. If it is "", the slash command hands out no personal tokens.
	URL string
	// Channel is where announcements go, such as those of a freeze or a checkpoint.
	Channel string
	// CardChannels lists the channels where cards can go. They are searched for signs that Redis lost data.
	CardChannels []string
	Log          *slog.Logger
}

// UI handles both directions of the traffic with Slack. It receives through Listen or ServeHTTP. It sends only
// while a worker pool serves work.Deliveries with Deliver.
type UI struct {
	*inbound.Receiver
	*deliver.Deliverer
}

// New returns a UI. It does no I/O and starts nothing.
func New(cfg Config) *UI {
	return &UI{
		Receiver: inbound.NewReceiver(inbound.Config{
			Client:   cfg.Client,
			Requests: cfg.Requests,
			Intake:   cfg.Intake,
			Store:    cfg.Store,
			Tokens:   cfg.Tokens,
			SignIn:   cfg.SignIn,
			URL:      cfg.URL,
			Log:      cfg.Log,
		}),
		Deliverer: &deliver.Deliverer{
			Client:       cfg.Client,
			Requests:     cfg.Requests,
			Store:        cfg.Store,
			Channel:      cfg.Channel,
			CardChannels: cfg.CardChannels,
			Log:          cfg.Log,
		},
	}
}
