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

type speakerKey struct{}

// Speaker returns the person whose message a run is working on, if a person wrote it.
func Speaker(ctx context.Context) (approval.Person, bool) {
	if person, _ := ctx.Value(speakerKey{}).(*approval.Person); person != nil {
		return *person, true
	}
	return approval.Person{}, false
}

// withSpeaker notes whom the agent works for. That may be nil.
func withSpeaker(ctx context.Context, person *approval.Person) context.Context {
	if person != nil {
		ctx = upstream.WithPerson(ctx, person.SlackID)
	}
	return context.WithValue(ctx, speakerKey{}, person)
}

// gateConfig calls every tool mutating, so that only the policy can rule a call read-only. The gate's own log is
// discarded, since the bot logs and audits calls itself.
func (cfg Config) gateConfig(judge gate.Gate, ledger gate.Ledger) gate.Config {
	return gate.Config{
		Policy: gate.OnMutation(cfg.Policy.OnMutation()), ParkApplied: true, Mutating: func(string) bool { return true }, Gate: judge, Ledger: ledger,
		Later: cfg.Plugins, Logger: slog.New(slog.DiscardHandler),
	}
}

// drive sends input through ADK's runner, behind the gate, until the agent stops.
func (r *run) drive(ctx context.Context, input *genai.Content) error {
	w := r.worker
	plugins, err := gate.Plugins(w.cfg.gateConfig(ledger{r}, ledger{r}))
	if err != nil {
		return err
	}
	pacing, err := plugin.New(plugin.Config{
		Name: "mast-turn", BeforeModelCallback: r.beforeModel, AfterModelCallback: r.afterModel,
		BeforeAgentCallback: func(agent.Context) (*genai.Content, error) { // ADK has just started a goroutine for the agent
			growStack()
			return nil, nil
		},
	})
	if err != nil {
		return err
	}
	adk, err := runner.New(runner.Config{
		AppName: AppName, Agent: w.cfg.Agent, SessionService: checkpoints{run: r}, MemoryService: w.cfg.Memory, ArtifactService: w.cfg.Artifacts,
		PluginConfig: runner.PluginConfig{Plugins: slices.Concat(plugins, []*plugin.Plugin{pacing}, w.cfg.Plugins)},
	})
	if err != nil {
		return err
	}
	ctx = withSpeaker(ctx, r.requester)
	for event, err := range adk.Run(platform.WithTaskRunner(ctx, r.runTools), w.conv.User, w.conv.ID, input, agent.RunConfig{}) {
		if err != nil {
			return err
		}
		if event.ErrorCode != "" && (event.Content == nil || len(event.Content.Parts) == 0) {
			return fmt.Errorf("the model gave no answer: %s %s", event.ErrorCode, event.ErrorMessage)
		}
	}
	return nil
}

// runTools runs a turn's calls side by side, as ADK would, but outlives a panic in one.
func (r *run) runTools(ctx context.Context, tasks []func(context.Context)) {
	do := func(task func(context.Context)) {
		defer func() {
			if cause := recover(); cause != nil {
				_ = r.stop(fmt.Errorf("%w: %v", errPanic, cause))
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
