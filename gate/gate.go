// Package gate stops an ADK agent's mutating tool calls until someone decides. It is a pair of runner plugins,
// and needs neither Slack nor Redis. The write gate sees each call before it runs, and validates it, refuses
// it, lets it through as a read, or parks it. A parked call is an ADK tool confirmation in the session log, so
// it outlives the process. The other plugin is the outbox, which is registered first. If a verdict arrives for a
// call that has already ended, the outbox answers with what happened the first time.
//
// The gate runs an approved call itself, so that nothing can alter the arguments afterwards. The agent's own
// BeforeToolCallbacks see a copy of that call first. One that returns a result or an error stops it, and what
// one changes is ignored.
//
// Start at [Plugins], and register them with any runner. Find parked calls with [DescribeConfirmation], and
// answer each with [ConfirmationResponse]. Always drain the runner's iterator: the confirmation comes after an
// event that reports itself as final.
package gate

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"google.golang.org/adk/v2/plugin"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
)

// The plugins' registered names.
const (
	PluginName = "mast-write-gate"
	OutboxName = "mast-outbox"
)

// OnMutation is what happens to a mutating call that policy does not deny.
type OnMutation string

// The three policies. A deny holds under each.
const (
	// OnMutationRequireApproval parks the call until a verdict arrives.
	OnMutationRequireApproval OnMutation = "require_approval"
	// OnMutationApply runs the call without asking.
	OnMutationApply OnMutation = "apply"
	// OnMutationDryRun runs nothing, and tells the agent so.
	OnMutationDryRun OnMutation = "dry_run"
)

// Valid reports whether p is one of the three. The empty string is not, so that a missing value cannot come to mean
// different things in different places.
func (p OnMutation) Valid() bool {
	return p == OnMutationRequireApproval || p == OnMutationApply || p == OnMutationDryRun
}

// Gate judges calls, as proposed and again as approved. A *policy.Policy is one.
type Gate interface {
	Judge(approval.Call) approval.Ruling
}

// Config sets up the write gate.
type Config struct {
	// Policy says what to do with a mutating call. It is required. A ruling's own setting replaces it, unless it is dry_run.
	Policy OnMutation
	// Mutating reports whether a tool may change something, and is required. A call is a read if this
	// returns false or if Gate rules it read-only.
	Mutating func(toolName string) bool
	// Gate rules on each call. It is required under OnMutationRequireApproval, and optional otherwise.
	Gate Gate
	// Ledger keeps an approved call from running twice, across processes and crashes. Without one, a marker in session
	// state stops a repeated answer. But a crash between the tool and its result, or two processes answering at once,
	// can then run a call twice.
	Ledger Ledger
	// ParkApplied parks the calls that OnMutationApply would run at once. Whoever answers parked calls then
	// answers these as [Unattended], without asking anyone. That way the Ledger holds them to one run too.
	ParkApplied bool
	// Later lists the plugins that are registered after the gate. ADK would not show them an approved
	// call, so the gate asks their BeforeToolCallbacks as it does the agent's own.
	Later []*plugin.Plugin
	// Logger gets a line for each decision, with secrets masked. The default is slog.Default().
	Logger *slog.Logger
}

// writeGate holds the plugin's callbacks.
type writeGate struct {
	Config
	// Both maps are keyed by an agent's and a tool's name (an agentTool), and filled before each model call. They let
	// the gate judge the calls in a model's reply, which name their tools only.
	handOffs sync.Map // holds true for each tool that passes control to another agent
	servers  sync.Map // holds the name of each tool's MCP server, or ""
}

// New builds the write gate. Register it after [NewOutbox]: ADK takes the first answer that a plugin gives, and a call
// that has ended must not be judged anew.
func New(cfg Config) (*plugin.Plugin, error) {
	switch {
	case !cfg.Policy.Valid():
		return nil, fmt.Errorf("gate: Policy is %q; want require_approval, apply or dry_run", cfg.Policy)
	case cfg.Mutating == nil:
		return nil, errors.New("gate: Mutating is required")
	case cfg.Gate == nil && cfg.Policy == OnMutationRequireApproval:
		return nil, errors.New("gate: Gate is required under require_approval")
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.Default()
	}
	if cfg.Ledger == nil {
		cfg.Ledger = &stateLedger{}
	}
	g := &writeGate{Config: cfg}
	return plugin.New(plugin.Config{
		Name:                  PluginName,
		OnUserMessageCallback: refuseUngatableAgent,
		BeforeRunCallback:     rememberRootAgent, // so that an agent's own callbacks can be found from its name
		BeforeModelCallback:   g.beforeModel,
		AfterModelCallback:    g.afterModel,
		BeforeToolCallback:    g.beforeTool,
		AfterToolCallback:     limitResultSize,
		OnToolErrorCallback:   g.onToolError,
		OnEventCallback:       failIfAborted, // lets a tool callback fail the run, with nothing more stored
	})
}

// Plugins builds the outbox and the write gate, in the order to register them.
func Plugins(cfg Config) ([]*plugin.Plugin, error) {
	gate, err := New(cfg)
	if err != nil {
		return nil, err
	}
	outbox, err := NewOutbox(cfg.Ledger)
	return []*plugin.Plugin{outbox, gate}, err
}

// CallKey renders a call on one line, as tool(a=1, name=web), with long values cut. Deny patterns are matched against
// the uncut form.
func CallKey(name string, args map[string]any) string {
	return approval.Call{Tool: name, Args: args}.ShortKey()
}

// onMutation says what the gate does with a mutating call. The ruling's own setting replaces Config.Policy, unless
// that is dry_run. With ParkApplied, it never returns OnMutationApply.
func (g *writeGate) onMutation(ruling approval.Ruling) OnMutation {
	mode := OnMutation(calls.OnMutation(string(g.Policy), ruling.OnMutation))
	if mode == OnMutationApply && g.ParkApplied {
		return OnMutationRequireApproval
	}
	return mode
}

// judge returns the Gate's ruling, with a Class that is always Denied, ReadOnly or Mutating. Any other class,
// such as LeftToAgent, is treated as Mutating.
func (g *writeGate) judge(call approval.Call) approval.Ruling {
	ruling := approval.Ruling{Class: approval.Mutating}
	if g.Gate != nil {
		ruling = g.Gate.Judge(call)
	}
	switch {
	case ruling.Class == approval.Denied: // a deny holds even for a read
	case ruling.Class == approval.ReadOnly || !g.Mutating(call.Tool):
		ruling.Class = approval.ReadOnly
	default:
		ruling.Class = approval.Mutating
	}
	return ruling
}
