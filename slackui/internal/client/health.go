package client

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mastbot/mastbot/internal/work/queue"
)

// checkEvery is how often Watch tries the bot token, once Slack has said who the bot is.
const checkEvery = 15 * time.Second

// health is the part of a Client from which [Client.Health] is read.
type health struct {
	tokenWorks atomic.Bool  // Slack took the bot token when it was last asked
	Sockets    atomic.Int64 // open Socket Mode connections, counted by package inbound
	Dropped    atomic.Int64 // messages given up on, counted by package deliver
}

// Health is how the bot stands with Slack.
type Health struct {
	// Up is set if Slack takes the bot token and, in Socket Mode, this replica has a connection.
	Up bool
	// Sockets counts the open Socket Mode connections.
	Sockets int64
	// Dropped counts the messages that Slack refused for good.
	Dropped int64
}

// Health returns the last known state, and does no I/O.
func (c *Client) Health() Health {
	sockets := c.Sockets.Load()
	canReceive := sockets > 0 || !c.UsesSocket()
	return Health{Up: c.tokenWorks.Load() && canReceive, Sockets: sockets, Dropped: c.Dropped.Load()}
}

// Watch tries the bot token from time to time until ctx ends, and logs what changes.
// It calls identified once, as soon as Slack has said who the bot is. Until then it tries every second.
func (c *Client) Watch(ctx context.Context, log *slog.Logger, identified func()) {
	identified = sync.OnceFunc(identified)
	if strings.HasPrefix(c.credentials.BotToken, "xoxe.") { // Such tokens come from an app with token rotation.
		log.Warn("SLACK_BOT_TOKEN expires within hours, and nothing renews it; turn token rotation off for the app")
	}
	last := "" // sums up the previous try; "" before the first
	for {
		pause := time.Second
		if knowsWhoItIs := c.self.Load() != nil; knowsWhoItIs {
			identified()
			pause = checkEvery
		}
		if !queue.Sleep(ctx, pause) {
			return
		}
		_, err := c.authenticate(ctx) // This sets c.tokenWorks, and on success c.self.
		current := fmt.Sprint(err != nil, ErrorCode(err))
		switch {
		case current == last, ctx.Err() != nil: // Nothing has changed, or the bot is stopping.
		case Classify(err) == BadToken:
			log.Error("Slack refuses SLACK_BOT_TOKEN, so no card can be posted or answered; replace it", "error", err)
		case err != nil:
			log.Error("cannot reach Slack", "error", err)
		case last != "":
			log.Info("Slack answers again")
		}
		last = current
	}
}
