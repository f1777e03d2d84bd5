package mastbot

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/alerts"
	"github.com/mastbot/mastbot/internal/agent/intake"
	"github.com/mastbot/mastbot/internal/agent/resume"
	"github.com/mastbot/mastbot/internal/auditlog"
	"github.com/mastbot/mastbot/internal/callers/api"
	"github.com/mastbot/mastbot/internal/callers/gateway"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/metrics"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/upstream/signin"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/queue"
	"github.com/mastbot/mastbot/policy"
	"github.com/mastbot/mastbot/slackui"
	"github.com/mastbot/mastbot/store"
)

// How many jobs of each kind one replica does at a time. A turn that waits for a verdict does not count.
const (
	conversationsAtOnce = 128
	approvedAtOnce      = 64 // on top of conversationsAtOnce, so that no approved call waits for a model
	deferredAtOnce      = 64 // requests whose clicks wait for Slack to say who clicked
	timersAtOnce        = 16
	postchecksAtOnce    = 64 // one that waits for its next read does not count
)

// wire builds the parts of the bot around its store, its Slack client and its MCP servers, and stores them in b. New
// calls it once. Nothing runs until Run is called.
func (b *Bot) wire(cfg Config, rules *policy.Policy) {
	secrets := cfg.mask().With(mask.Mask{Keys: rules.SecretKeys()})
	retention := cmp.Or(cfg.Retention, requests.DefaultRetention)
	peopleFinder := people.Finder{Policy: rules, Directory: b.slack, Log: b.log}
	b.signIn = &signin.Service{Store: b.store, People: peopleFinder, Servers: b.servers, URL: cfg.URL, Log: b.log}
	b.servers.UseCredentials(b.signIn)
	// Someone who has left, or is now a guest or an outsider, loses their sign-ins. b.signIn's own copy of peopleFinder
	// lacks this callback, but every part that is built below gets it.
	peopleFinder.OnBarred = func(person string) { go b.signIn.Forget(context.Background(), person) }
	tokenRegistry := tokens.New(b.store, peopleFinder, b.slack)
	counters := metrics.New(b.store, b.connections)
	requestService := requests.New(requests.Config{
		Policy:    rules,
		Store:     b.store,
		People:    peopleFinder,
		Reader:    reader{servers: b.servers, agent: cfg.Agent},
		Tokens:    tokenRegistry,
		Log:       b.log,
		Mask:      secrets,
		Retention: retention,
	})
	// A caller's idle session with a server stays while it has an open request there.
	b.servers.KeepIdleSessionsWhile(requestService.HasOpen)
	b.requests = requestService
	var messages *intake.Intake // stores messages for the hosted agent, and stays nil if there is none
	if cfg.Agent != nil {
		messages = &intake.Intake{Policy: rules, Store: b.store, People: peopleFinder, Mask: secrets}
	}
	b.ui = slackui.New(slackui.Config{
		Client:       b.slack,
		Requests:     requestService,
		Intake:       messages,
		Store:        b.store,
		Tokens:       tokenRegistry,
		SignIn:       b.signIn,
		URL:          cfg.URL,
		Channel:      rules.Channel(),
		CardChannels: rules.Channels(),
		Log:          b.log,
	})
	b.guard = &store.Guard{Store: b.store, Volatile: cfg.Volatile, Recover: requestService.Recover, AskSlack: b.ui.ShowsLoss, Log: b.log}
	b.chain = &auditlog.Chain{Store: b.store, Signer: auditlog.NewSigner(cfg.Redis.Key), Log: b.log}
	var untilStopping context.Context // its end answers the callers that are waiting
	untilStopping, b.endWaits = context.WithCancel(context.Background())
	b.gateway = gateway.New(gateway.Config{
		Policy:        rules,
		Requests:      requestService,
		Servers:       b.servers,
		Tokens:        tokenRegistry,
		Mask:          secrets,
		URL:           cfg.URL,
		UntilStopping: untilStopping,
		Log:           b.log,
		// A bot with no agent cannot run the Undo of an agent's call. With an agent, this is replaced below.
		RunAgentsUndo: func(ctx context.Context, _ work.Lease, _ *approval.Request, attempt *requests.Attempt) error {
			return attempt.Lapse(ctx, "The bot no longer hosts an agent.")
		},
	})

	b.senders = b.newPool(work.Deliveries, slackui.ThreadsAtOnce, b.ui.Deliver)
	b.workers = []*queue.Pool{
		b.newPool(work.Calls, gateway.CallsAtOnce, b.gateway.Run),
		b.newPool(work.Deferred, deferredAtOnce, requestService.JudgeDeferred),
		b.newPool(work.Postchecks, postchecksAtOnce, requestService.Postcheck),
		b.newPool(work.Timers, timersAtOnce, requestService.FireTimer),
	}
	if cfg.Agent != nil {
		driver := resume.New(resume.Config{
			Agent:            cfg.Agent,
			Policy:           rules,
			Store:            b.store,
			Requests:         requestService,
			People:           peopleFinder,
			Plugins:          cfg.Plugins,
			Memory:           cfg.Memory,
			Artifacts:        cfg.Artifacts,
			Brief:            b.ui.Brief, // gathers a message's context from Slack, such as its files and its thread
			OnTokens:         counters.CountTokens,
			ContextTokens:    cfg.ContextTokens,
			ServerIsStarting: b.servers.HasYetToListTools,
			Log:              b.log,
			Mask:             secrets,
			Retention:        retention,
		})
		b.gateway.RunAgentsUndo = driver.RunUndo
		conversations := b.newPool(work.Conversations, conversationsAtOnce, driver.Converse)
		conversations.Reserve = approvedAtOnce
		b.workers = append(b.workers, conversations)
	}

	b.store.OnAudit(func(r approval.Record) {
		b.log.Info(string(r.Event),
			"request", r.Request, "conversation", r.Conversation, "caller", r.Caller, "tool", r.Tool, "actor", r.Actor.String())
		counters.Observe(r)
	})
	b.server = &http.Server{
		Handler: api.Handler(api.Config{
			Policy:        rules,
			Token:         cfg.APIToken,
			Intake:        messages,
			Alerts:        &alerts.Receiver{Intake: messages},
			Tokens:        tokenRegistry,
			Requests:      requestService,
			Gateway:       b.gateway,
			Slack:         b.ui,
			Metrics:       counters,
			Ready:         b.ready,
			UntilStopping: untilStopping,
			Log:           b.log,
			// These serve people's sign-ins to MCP servers, and tell an MCP client where to get a token for the gateway.
			Mounted: map[string]http.Handler{
				"/oauth/":                  b.signIn.Handler(),
				gateway.MetadataPath:       b.gateway.Metadata(),
				gateway.MetadataPath + "/": b.gateway.Metadata(),
			},
		}),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
	}
}

// newPool makes the workers that serve one queue of jobs, size at a time.
func (b *Bot) newPool(q work.Queue, size int, handle queue.Handler) *queue.Pool {
	return &queue.Pool{Source: b.store, Queue: q, Size: size, Handle: handle, Log: b.log}
}

// connections tells the metrics how the bot's links to Slack and to the MCP servers are doing.
func (b *Bot) connections() metrics.Connections {
	slack := b.slack.Health()
	return metrics.Connections{
		SlackUp: slack.Up,
		Sockets: slack.Sockets,
		Dropped: slack.Dropped, // messages that Slack refused for good
		Servers: b.servers.Up(),
		Running: b.gateway.Running(), // approved calls under way, by server
	}
}
