package mastbot

import (
	"cmp"
	"net/http"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agenttree"
	"github.com/mastbot/mastbot/internal/alerts"
	"github.com/mastbot/mastbot/internal/api"
	"github.com/mastbot/mastbot/internal/intake"
	"github.com/mastbot/mastbot/internal/mask"
	"github.com/mastbot/mastbot/internal/people"
	"github.com/mastbot/mastbot/internal/queue"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
	"github.com/mastbot/mastbot/resume"
	"github.com/mastbot/mastbot/slackui"
	"github.com/mastbot/mastbot/store"
)

// How many jobs of each kind one replica does at a time. A parked turn takes no place.
const (
	conversationsAtOnce = 128
	approvedAtOnce      = 64 // besides those, so that no approved call waits for a model
	clicksAtOnce        = 64
	timersAtOnce        = 16
)

// wire builds the parts of the bot around its store and its Slack client.
func (b *Bot) wire(cfg Config, rules *policy.Policy) {
	secrets := cfg.mask().With(mask.Mask{Keys: rules.SecretKeys()})
	retention := cmp.Or(cfg.Retention, requests.DefaultRetention)
	finder := people.Finder{Policy: rules, Directory: b.slack, Log: b.log}
	service := requests.New(requests.Config{
		Policy: rules, Store: b.store, People: finder, Reader: agenttree.Reader{Root: cfg.Agent},
		Log: b.log, Mask: secrets, Retention: retention,
	})
	messages := &intake.Intake{Policy: rules, Store: b.store, People: finder, Mask: secrets, Retention: retention}
	b.ui = slackui.New(slackui.Config{Client: b.slack, Requests: service, Intake: messages, Store: b.store, Channel: rules.Channel(), Log: b.log})
	b.guard = &store.Guard{Store: b.store, Volatile: cfg.Volatile, Settle: service.Settle, Log: b.log}

	metrics := api.NewMetrics(b.store, b.neighbours)
	driver := resume.New(resume.Config{
		Agent: cfg.Agent, Policy: rules, Store: b.store, Requests: service, People: finder,
		Brief: b.ui.Brief, Spent: metrics.Spent, ContextTokens: cfg.ContextTokens,
		Awaited: func(server string) bool { return b.servers.Awaited()[server] != nil },
		Log:     b.log, Mask: secrets, Retention: retention,
	})
	conversations := b.pool(work.Conversations, conversationsAtOnce, driver.Converse)
	conversations.Reserve = approvedAtOnce
	b.workers = []*queue.Pool{
		conversations,
		b.pool(work.Clicks, clicksAtOnce, service.JudgeStored),
		b.pool(work.Timers, timersAtOnce, service.FireTimer),
	}
	b.couriers = b.pool(work.Lanes, slackui.LanesAtOnce, b.ui.Deliver)

	b.store.OnAudit(func(r approval.Record) {
		b.log.Info(string(r.Event), "request", r.Request, "conversation", r.Conversation, "tool", r.Tool, "actor", r.Actor.String())
		metrics.Observe(r)
	})
	b.server = &http.Server{
		Handler: api.Handler(api.Config{
			Token: cfg.APIToken, Intake: messages, Alerts: &alerts.Receiver{Intake: messages},
			Slack: b.ui, Metrics: metrics, Ready: b.ready, Log: b.log,
		}),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 32 << 10,
	}
}

func (b *Bot) pool(q work.Queue, size int, handle queue.Handler) *queue.Pool {
	return &queue.Pool{Source: b.store, Queue: q, Size: size, Handle: handle, Log: b.log}
}

func (b *Bot) neighbours() api.Neighbours {
	slack := b.slack.Health()
	return api.Neighbours{SlackUp: slack.Up, Sockets: slack.Sockets, Dropped: slack.Dropped, Servers: b.servers.Up()}
}
