// Package resume takes verdicts and messages, and runs, parks, resumes and
// recovers an agent's turns. It is the one place where a verdict is accepted.
// It knows people by their Slack IDs, and nothing else of Slack.
//
// Programs use it through the mastbot package, which wires it to Redis and Slack.
package resume

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/session"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/agenttree"
	"github.com/mastbot/mastbot/internal/mask"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
)

// AppName is the ADK app name of every session.
const AppName = "mastbot"

// Store is where all state lives. A *store.Store is one.
type Store interface {
	work.Source
	Commit(ctx context.Context, c *work.Commit) error
	Requests(ctx context.Context, ids ...string) ([]*approval.Request, time.Time, error)
	OpenRequests(ctx context.Context) iter.Seq2[*approval.Request, error]
	Awaiting(ctx context.Context, roles []string) iter.Seq2[*approval.Request, error]
	Mark(ctx context.Context, name string) (*work.Mark, error)
	Conversation(ctx context.Context, id string) (work.Snapshot, error)
	Forget(ctx context.Context, l work.Lease, app string, c *work.Conversation) error
	Session(ctx context.Context, app, user, id string) (session.Session, error)
	Stage(sess session.Session, event *session.Event) error
	CommitSession(ctx context.Context, sess session.Session, c *work.Commit) error
}

// Directory says who people are.
type Directory interface {
	Member(ctx context.Context, userID string) (approval.Member, error)
	GroupMembers(ctx context.Context, userGroupID string) ([]string, error)
}

// Config sets up a Service. Only Mask, Retention and Observe may be left out.
type Config struct {
	// Agent must have passed gate.CheckAgent.
	Agent     agent.Agent
	Policy    *policy.Policy
	Store     Store
	Directory Directory
	Log       *slog.Logger
	// Mask knows the bot's own credentials.
	Mask mask.Mask
	// Retention is how long a finished conversation is kept. The default is 30 days.
	Retention time.Duration
	// Observe hears of each audit record that this replica commits.
	Observe func(approval.Record)
}

// Service is one replica's share of the work. Replicas keep nothing that the Store lacks.
type Service struct {
	cfg Config
}

func (s *Service) onMutation() gate.OnMutation { return gate.OnMutation(s.cfg.Policy.OnMutation()) }

// New returns a Service, which takes verdicts at once and acts on them during Run.
func New(cfg Config) *Service {
	agenttree.Settle(cfg.Agent)
	cfg.Mask = cfg.Mask.With(mask.Mask{Keys: cfg.Policy.SecretKeys()})
	cfg.Retention = cmp.Or(cfg.Retention, 30*24*time.Hour)
	return &Service{cfg}
}

// conversationsAtOnce bounds one replica's turns in progress. A parked turn takes no place.
const conversationsAtOnce = 128

// Run serves conversations and timers until ctx ends, then waits for running tools.
func (s *Service) Run(ctx context.Context) {
	var pools sync.WaitGroup
	for _, pool := range []*work.Pool{
		{Queue: work.Conversations, Size: conversationsAtOnce, Handle: s.converse},
		{Queue: work.Timers, Size: 16, Handle: s.fireTimer},
	} {
		pool.Source, pool.Log = s.cfg.Store, s.cfg.Log
		pools.Go(func() { pool.Run(ctx) })
	}
	pools.Wait()
}
