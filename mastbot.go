// Package mastbot puts a person between an ADK agent and production.
//
// Give it your agent, a policy, Redis and Slack. People talk to the agent by
// mention or direct message. Each call that the policy does not name as read-only
// is parked and posted as a card with Approve, Edit and Reject. An approved call
// runs at most once, whatever fails, and the card's thread holds the audit record.
//
// Any number of identical replicas may share one Redis. For less than the whole
// bot, [github.com/mastbot/mastbot/gate] and [github.com/mastbot/mastbot/store]
// each work alone.
package mastbot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/adk/v2/agent"

	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/agenttree"
	"github.com/mastbot/mastbot/internal/queue"
	"github.com/mastbot/mastbot/internal/slackid"
	"github.com/mastbot/mastbot/policy"
	"github.com/mastbot/mastbot/slackui"
	"github.com/mastbot/mastbot/store"
)

// Config sets up a Bot. [FromEnv] fills in all but Agent and Policy.
type Config struct {
	// Agent is an LLM agent, with any model, whose sub-agents are all in chat mode or all in task mode.
	Agent  agent.Agent
	Policy policy.Config
	Slack  slackui.Credentials
	Redis  store.Options
	// Volatile accepts a Redis whose durability is lacking or cannot be checked.
	Volatile bool
	// Listen is the address for health, metrics, the API and Slack over HTTP. The default is 127.0.0.1:8080.
	Listen string
	// APIToken turns on /v1/tasks and /v1/alertmanager, for callers that present it.
	APIToken string
	// Secrets are values to mask wherever they appear, besides the credentials above.
	Secrets []string
	// Retention is how long a finished conversation is kept. The default is 30 days. Audit records stay.
	Retention time.Duration
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Bot is one replica.
type Bot struct {
	log      *slog.Logger
	store    *store.Store
	slack    *slackui.Client
	workers  []*queue.Pool
	couriers *queue.Pool // outlives the workers, to deliver what they last did
	ui       *slackui.UI
	server   *http.Server
	listener net.Listener
	channels []string    // where cards go
	hearing  atomic.Bool // Slack can reach the bot, and it is not stopping
}

// New checks the configuration, connects to Redis and Slack, and starts to
// listen. An error names what to fix. Call Run next, which releases all that.
func New(ctx context.Context, cfg Config) (_ *Bot, err error) {
	b := &Bot{log: maskedLogger(cmp.Or(cfg.Logger, slog.Default()), cfg.mask())}
	defer func() {
		if err != nil {
			b.close()
		}
	}()
	rules, err := checkAgent(ctx, cfg)
	if err != nil {
		return nil, err
	}
	if b.slack, err = slackui.Connect(ctx, cfg.Slack); err != nil {
		return nil, err
	}
	if b.store, err = store.Open(ctx, cfg.Redis); err != nil {
		return nil, err
	}
	if !cfg.Volatile {
		if err := b.store.CheckDurable(ctx); err != nil {
			return nil, err
		}
	}
	if b.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(cfg.Listen, "127.0.0.1:8080")); err != nil {
		return nil, fmt.Errorf("%w; set MASTBOT_LISTEN to a free host:port", err)
	}
	b.channels = rules.Channels()
	b.wire(cfg, rules)
	return b, nil
}

func checkAgent(ctx context.Context, cfg Config) (*policy.Policy, error) {
	if cfg.Agent == nil {
		return nil, errors.New("mastbot: Config.Agent is required")
	}
	rules, err := slackid.Compile(cfg.Policy)
	if err = errors.Join(err, gate.CheckAgent(cfg.Agent)); err != nil {
		return nil, err
	}
	tools, err := agenttree.Tools(ctx, cfg.Agent)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, t := range tools {
		names = append(names, t.Name())
	}
	return rules, rules.CheckTools(names)
}

// Addr is where the bot listens.
func (b *Bot) Addr() net.Addr { return b.listener.Addr() }

func (b *Bot) ready(ctx context.Context) error {
	if !b.hearing.Load() {
		return errors.New("not connected to Slack, or stopping")
	}
	return b.store.Ready(ctx)
}

// Run serves until ctx ends. It then takes no new work, lets running tools finish, and returns nil.
func (b *Bot) Run(ctx context.Context) error {
	defer b.close()
	if missing := b.slack.MissingScopes(); len(missing) > 0 {
		b.log.Warn("the Slack app lacks scopes; add them and reinstall it", "scopes", missing)
	}
	working, stop := context.WithCancel(ctx)
	defer stop()
	delivering, stopDelivery := context.WithCancel(context.WithoutCancel(ctx))
	var workers, rest sync.WaitGroup
	var socketErr, httpErr error
	for _, pool := range b.workers {
		workers.Go(func() { pool.Run(working) })
	}
	workers.Go(func() { b.warnOfChannels(working) })
	rest.Go(func() { b.couriers.Run(delivering) })
	rest.Go(func() {
		if err := b.server.Serve(b.listener); !errors.Is(err, http.ErrServerClosed) {
			httpErr = err
			stop()
		}
	})
	if b.hearing.Store(!b.slack.UsesSocket()); b.slack.UsesSocket() {
		workers.Go(func() {
			socketErr = b.ui.Listen(working, func() { b.hearing.Store(working.Err() == nil) })
			stop()
		})
	}
	b.log.Info("mastbot is running", "listen", b.Addr().String(), "slack", b.slack.Identity(), "socket_mode", b.slack.UsesSocket())

	<-working.Done()
	b.hearing.Store(false)
	b.log.Info("stopping; running tools may finish")
	workers.Wait()
	closing, cancel := context.WithTimeout(delivering, 5*time.Second)
	defer cancel()
	if b.server.Shutdown(closing) == nil {
		b.ui.Wait()
	}
	b.flush(closing)
	stopDelivery()
	rest.Wait()
	return errors.Join(socketErr, httpErr)
}

func (b *Bot) warnOfChannels(ctx context.Context) {
	for _, channel := range b.channels {
		if err := b.slack.CheckChannel(ctx, channel); err != nil && ctx.Err() == nil {
			b.log.Warn("cards cannot be posted", "channel", channel, "error", err)
		}
	}
}

// flush gives the last outcomes a moment to reach Slack. What is left waits in Redis.
func (b *Bot) flush(ctx context.Context) {
	for range 20 {
		if stats, err := b.store.Stats(ctx); err != nil || stats.Undelivered == 0 || !queue.Sleep(ctx, 50*time.Millisecond) {
			return
		}
	}
}

func (b *Bot) close() {
	if b.slack != nil {
		b.slack.Close()
	}
	if b.store != nil {
		_ = b.store.Close()
	}
}
