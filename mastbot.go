// Package mastbot puts a person between an ADK agent and production. Give [New] your agent, a policy, Redis and
// Slack, and then call [Bot.Run]. People talk to the agent by mention or direct message.
//
// By default, each call that the policy does not name as read-only is parked, and posted as a card with Approve, Edit
// and Reject. An approved call runs at most once, whatever fails. The card's thread holds the audit record. Any
// number of identical replicas may share one Redis.
//
// Package mastbottest tests an agent behind the bot with no Slack or Redis. For less than the whole bot,
// [github.com/mastbot/mastbot/gate] and [github.com/mastbot/mastbot/store] each work alone.
package mastbot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/artifact"
	"google.golang.org/adk/v2/memory"
	"google.golang.org/adk/v2/plugin"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/resume"
	"github.com/mastbot/mastbot/internal/agent/tree"
	"github.com/mastbot/mastbot/internal/auditlog"
	"github.com/mastbot/mastbot/internal/callers/gateway"
	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/config/environ"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/upstream"
	"github.com/mastbot/mastbot/internal/upstream/signin"
	"github.com/mastbot/mastbot/internal/work/queue"
	"github.com/mastbot/mastbot/mcptools"
	"github.com/mastbot/mastbot/policy"
	"github.com/mastbot/mastbot/slackui"
	"github.com/mastbot/mastbot/store"
)

// Config sets up a Bot. [FromEnv] fills in the credentials, addresses and storage settings. Add an Agent and a
// Policy.
type Config struct {
	// Agent is an LLM agent, with any model, whose sub-agents are all in ADK's chat mode or all in its task mode.
	// It may be nil if the Policy has callers, which are other agents or scripts that ask for approval.
	Agent agent.Agent
	// Plugins run after mastbot's own. Their BeforeToolCallbacks see each approved call, and can stop it but not change it.
	Plugins []*plugin.Plugin
	// Memory and Artifacts are given to the agent's tools.
	Memory    memory.Service
	Artifacts artifact.Service
	// ContextTokens is the most that one request to the model may hold. The default is 100,000.
	ContextTokens int
	Policy        policy.Config
	// Servers is the MCP servers, if there are any. Callers reach their tools through the gateway.
	Servers *mcptools.Set
	Slack   slackui.Credentials
	Redis   store.Options
	// Volatile accepts a Redis that could lose writes in a crash, or whose settings for that cannot be checked.
	Volatile bool
	// Listen is the address for health, metrics, the API and Slack over HTTP. The default is 127.0.0.1:8080.
	// With NoListen, serve [Bot.Handler] yourself.
	Listen string
	// URL is where callers reach the bot. Personal tokens, with which people connect their own agents, need it. So do MCP
	// servers that take OAuth.
	URL string
	// APIToken is the bearer token for /v1/tasks and /v1/alertmanager, which give the Agent a task or an alert over HTTP.
	// Setting it turns those on.
	APIToken string
	// Secrets are values to mask wherever they appear, besides the credentials above.
	Secrets []string
	// LeaveProcessOpen turns off a protection on Linux. By default, New blanks the secrets in the process's original
	// environment, and keeps debuggers and core dumps out. That stops a tool which reads files from reading the secrets.
	LeaveProcessOpen bool
	// Retention is how long a finished conversation is kept. The default is 30 days. Audit records stay.
	Retention time.Duration
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// NoListen is the Listen of a bot that is mounted on a program's own HTTP server.
const NoListen = "none"

// Bot is one replica: one running copy of mastbot. Make one with [New], and start it with [Bot.Run].
type Bot struct {
	log        *slog.Logger
	store      *store.Store
	guard      *store.Guard
	servers    *upstream.Set
	checkTools func(context.Context) error // checks the policy against the tools that are known so far
	slack      *slackui.Client
	workers    []*queue.Pool // serve every queue of jobs except the deliveries to Slack
	senders    *queue.Pool   // delivers to Slack; it stops after the workers, to send what they last did
	ui         *slackui.UI
	gateway    *gateway.Gateway
	requests   *requests.Service
	signIn     *signin.Service
	chain      *auditlog.Chain
	server     *http.Server
	endWaits   func()       // answers the callers that are waiting on a request
	listener   net.Listener // nil under NoListen
	channels   []string     // where cards go
	serving    atomic.Bool  // set once Slack can reach the bot, or the wait for that is over; cleared on stopping
}

// New checks the configuration, connects to Redis and Slack, and starts to listen. An error names what to fix. It is
// not an error if Slack cannot be reached, since Run keeps trying it. Call Run next, or else Close.
func New(ctx context.Context, cfg Config) (_ *Bot, err error) {
	b := &Bot{log: maskedLogger(cmp.Or(cfg.Logger, slog.Default()), cfg.mask())}
	defer func() {
		if err != nil {
			b.Close()
		}
	}()
	if !cfg.LeaveProcessOpen {
		b.shieldProcess(cfg.mask())
	}
	if version := tree.LinkedADK(); version != tree.TestedADK && version != "" {
		b.log.Warn("this version of ADK is untested, and might run a tool without asking mastbot", "version", version, "tested", tree.TestedADK)
	}
	rules, err := b.preparePolicy(ctx, cfg)
	if err != nil {
		return nil, err
	}
	// A sign-in needs a secure URL for the browser, and OAuth needs the key that seals people's tokens in the store.
	if err := config.CheckSignIn(rules, b.servers, cfg.URL, cfg.Redis.Key); err != nil {
		return nil, err
	}
	b.slack, err = slackui.Connect(ctx, cfg.Slack)
	if errors.Is(err, slackui.ErrUnreachable) {
		b.log.Error("starting without Slack, which will be tried until it answers", "error", err)
	} else if err != nil {
		return nil, err
	}
	b.store, err = store.Open(ctx, cfg.Redis)
	if err != nil {
		return nil, err
	}
	if err := b.takeOwnershipOfStore(ctx); err != nil {
		return nil, err
	}
	if cfg.Listen != NoListen {
		b.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(cfg.Listen, "127.0.0.1:8080"))
		if err != nil {
			return nil, fmt.Errorf("%w; set MASTBOT_LISTEN to a free host:port", err)
		}
	}
	b.channels = rules.Channels()
	b.wire(cfg, rules)
	// Join checks that Redis is durable, and makes later commits wait whenever Redis may have lost writes.
	if err := b.guard.Join(ctx); err != nil {
		return nil, err
	}
	_ = b.recordPolicyAndFreezeScopes(ctx) // Run tries again
	return b, nil
}

// shieldProcess blanks the secrets in /proc/PID/environ, and keeps debuggers out. A failure is only logged.
func (b *Bot) shieldProcess(secrets mask.Mask) {
	holdsSecret := func(entry string) bool { return secrets.Text(entry) != entry }
	if err := environ.Shield(holdsSecret); err != nil {
		b.log.Warn("a tool that reads files may be able to read the bot's environment", "error", err)
	}
}

// recordPolicyAndFreezeScopes records the policy in the audit log, if it is new, and stores the names of the servers,
// rules and callers that can be frozen.
func (b *Bot) recordPolicyAndFreezeScopes(ctx context.Context) error {
	return b.requests.RecordPolicyAndFreezeScopes(ctx, b.serverNames())
}

// Addr is where the bot listens. It is nil under NoListen.
func (b *Bot) Addr() net.Addr {
	if b.listener == nil {
		return nil
	}
	return b.listener.Addr()
}

// Handler serves /healthz, /readyz, /metrics, /slack/events, /mcp, /v1, /oauth and /.well-known.
// The bot must also be running.
func (b *Bot) Handler() http.Handler { return b.server.Handler }

// Close releases a bot that is not running. Run does so by itself when it returns.
func (b *Bot) Close() {
	if b.listener != nil {
		_ = b.listener.Close()
	}
	if b.slack != nil {
		b.slack.Close()
	}
	if b.store != nil {
		_ = b.store.Close()
	}
}

// Speaker returns the person whose message the agent is working on, given the context of a tool or a callback.
// It reports false for a task, an alert or a preview.
func Speaker(ctx context.Context) (approval.Person, bool) { return resume.Speaker(ctx) }
