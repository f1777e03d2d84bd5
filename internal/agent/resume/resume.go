// Package resume drives the hosted agent's conversations. It runs a turn, and parks it on a plan, which is the
// calls of one model reply that need approval. It then resumes the turn with each call's ending.
//
// A worker always starts from what the store holds, so any replica can take over after a crash. An approved call is
// claimed in the store before it runs. One whose worker died is ended, and never run again.
//
// Start at [Driver.Converse], and then read worker.doNext and run.execute. Programs use this package through the
// mastbot package, which wires it to Redis and Slack.
package resume

import (
	"context"
	"log/slog"
	"time"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/artifact"
	"google.golang.org/adk/v2/memory"
	"google.golang.org/adk/v2/plugin"
	"google.golang.org/adk/v2/session"

	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/agent/tree"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
)

// AppName is the ADK app name of every session.
const AppName = "mastbot"

// Store is where conversations live, each with an ADK session that holds its history. A *store.Store is one.
type Store interface {
	Commit(ctx context.Context, c *work.Commit) error
	// Conversation reads a conversation, its waiting messages and its plan. The session is nil unless it could be read
	// in the same round trip.
	Conversation(ctx context.Context, app, id string) (work.Snapshot, session.Session, error)
	work.ValueReader
	// Forget applies c, and deletes a conversation and its session in the same commit.
	Forget(ctx context.Context, app string, conv *conversation.Conversation, c *work.Commit) error
	// Session loads a session, or returns an empty one.
	Session(ctx context.Context, app, user, id string) (session.Session, error)
	// Stage adds an event to a session in memory only.
	Stage(sess session.Session, event *session.Event) error
	// CommitSession applies c, and stores the staged events in the same commit.
	CommitSession(ctx context.Context, sess session.Session, c *work.Commit) error
}

// Config sets up a Driver. Only Mask, ContextTokens, Plugins, Memory and Artifacts may be left out.
type Config struct {
	// Agent must have passed gate.CheckAgent.
	Agent    agent.Agent
	Policy   *policy.Policy
	Store    Store
	Requests *requests.Service
	People   people.Finder
	Log      *slog.Logger
	// Mask knows the bot's own credentials, and the configured secret keys.
	Mask mask.Mask
	// ServerIsStarting reports whether an MCP server has yet to list its tools. An approved call to it waits until it has.
	ServerIsStarting func(server string) bool
	// Plugins, Memory and Artifacts are passed to ADK's runner. The Plugins come after the gate.
	Plugins   []*plugin.Plugin
	Memory    memory.Service
	Artifacts artifact.Service
	// Brief gathers the context of a person's message, such as its files. For a reply in a channel, it adds the
	// thread's messages after the Slack timestamp since.
	Brief func(ctx context.Context, post conversation.Post, since string) conversation.Brief
	// OnTokens is called with the token counts of each model reply that has them.
	OnTokens func(input, cached, output int)
	// ContextTokens is the most that one model request may hold. Zero means DefaultContextTokens.
	ContextTokens int
	// Retention is how long a finished conversation is kept.
	Retention time.Duration
}

// Driver runs the conversations that this replica's workers lease. It keeps no state outside the Store.
type Driver struct {
	cfg Config
}

// New returns a Driver. It works only while a pool of workers passes the jobs of the queue work.Conversations to
// [Driver.Converse].
func New(cfg Config) *Driver {
	tree.MakeSafeForConcurrentRuns(cfg.Agent)
	return &Driver{cfg}
}

// Converse moves a conversation on until it must wait, and says when its job is next due. Each round of the loop
// starts from the store, so taking over from a dead replica is no different from carrying on.
func (d *Driver) Converse(ctx context.Context, lease work.Lease) (work.Reschedule, error) {
	growStack() // only for speed
	for ctx.Err() == nil {
		w, err := loadWorker(ctx, d.cfg, lease)
		if err != nil {
			return work.Reschedule{}, err
		}
		next, err := w.doNext(ctx)
		if err != nil {
			return work.Reschedule{}, err
		}
		if next != nil { // the conversation must wait; nil means that there is more to do now
			// If the store turns out to hold another version of the conversation, the job is due again at once.
			next.SeenVersion = w.conv.Version
			return *next, nil
		}
	}
	return work.Reschedule{}, ctx.Err()
}
