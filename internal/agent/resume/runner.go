package resume

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/platform"
	"google.golang.org/adk/v2/plugin"
	"google.golang.org/adk/v2/runner"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/upstream"
)

// This file sets up ADK's runner for one run, with the gate's plugins in front of every tool, and calls it.

type speakerKey struct{}

// Speaker returns the person whose message a run is working on, if a person wrote it.
func Speaker(ctx context.Context) (approval.Person, bool) {
	if person, _ := ctx.Value(speakerKey{}).(*approval.Person); person != nil {
		return *person, true
	}
	return approval.Person{}, false
}

// withRequester notes whom the agent works for, which may be nil. An MCP server that people sign in to then gets that
// person's account.
func withRequester(ctx context.Context, person *approval.Person) context.Context {
	if person != nil {
		ctx = upstream.WithPerson(ctx, person.SlackID)
	}
	return context.WithValue(ctx, speakerKey{}, person)
}

// gateConfig calls every tool mutating, so that only the policy can rule a call read-only. The gate's own log is
// discarded, since the bot logs and audits calls itself. judge rules on each new call, and ledger keeps an approved
// one from running twice.
func (cfg Config) gateConfig(judge gate.Gate, ledger gate.Ledger) gate.Config {
	return gate.Config{
		Policy:      gate.OnMutation(cfg.Policy.OnMutation()),
		ParkApplied: true, // A call that needs no card becomes a request too, so that it also runs at most once.
		Mutating:    func(string) bool { return true },
		Gate:        judge,
		Ledger:      ledger,
		Later:       cfg.Plugins, // ADK would not show an approved call to these, which follow the gate, so the gate does.
		Logger:      slog.New(slog.DiscardHandler),
	}
}

// callRunner sends input through ADK's runner, behind the gate, until the agent stops.
func (r *run) callRunner(ctx context.Context, input *genai.Content) error {
	w := r.worker
	judgeAndLedger := ledger{run: r}
	gatePlugins, err := gate.Plugins(w.cfg.gateConfig(judgeAndLedger, judgeAndLedger))
	if err != nil {
		return err
	}
	// This plugin keeps the turn within its limits on model requests and tokens, and deals with a reply that was cut short.
	turnPlugin, err := plugin.New(plugin.Config{
		Name:                "mast-turn",
		BeforeModelCallback: r.beforeModel,
		AfterModelCallback:  r.afterModel,
		BeforeAgentCallback: func(agent.Context) (*genai.Content, error) { // ADK has just started a goroutine for the agent
			growStack() // only for speed
			return nil, nil
		},
	})
	if err != nil {
		return err
	}
	adk, err := runner.New(runner.Config{
		AppName:         AppName,
		Agent:           w.cfg.Agent,
		SessionService:  safePointSessions{run: r}, // It stores the events at safe points, so the loop below only looks for errors.
		MemoryService:   w.cfg.Memory,
		ArtifactService: w.cfg.Artifacts,
		PluginConfig:    runner.PluginConfig{Plugins: slices.Concat(gatePlugins, []*plugin.Plugin{turnPlugin}, w.cfg.Plugins)},
	})
	if err != nil {
		return err
	}
	ctx = withRequester(ctx, r.requester)
	ctx = platform.WithTaskRunner(ctx, r.runTools)
	for event, err := range adk.Run(ctx, w.conv.User, w.conv.ID, input, agent.RunConfig{}) {
		if err != nil {
			return err
		}
		if event.ErrorCode != "" && (event.Content == nil || len(event.Content.Parts) == 0) {
			return fmt.Errorf("the model gave no answer: %s %s", event.ErrorCode, event.ErrorMessage)
		}
	}
	return nil
}

// runTools runs the calls of one model reply side by side, as ADK would. A panic in one aborts the run, which then
// stores nothing more. It does not crash the process.
func (r *run) runTools(ctx context.Context, tasks []func(context.Context)) {
	do := func(task func(context.Context)) {
		defer func() {
			if cause := recover(); cause != nil {
				_ = r.abort(fmt.Errorf("%w: %v", errPanic, cause))
			}
		}()
		task(ctx)
	}
	if len(tasks) == 1 { // this goroutine's stack has grown already, and a new one's would have to
		do(tasks[0])
		return
	}
	var all sync.WaitGroup
	for _, task := range tasks {
		all.Go(func() { do(task) })
	}
	all.Wait()
}
