package mastbot_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/artifact"
	"google.golang.org/adk/v2/memory"
	"google.golang.org/adk/v2/plugin"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/functiontool"
	"google.golang.org/adk/v2/tool/loadartifactstool"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot"
	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/mastbottest"
	"github.com/mastbot/mastbot/models"
	"github.com/mastbot/mastbot/policy"
)

var onlyAna = policy.Config{Approvers: map[string]string{"ana": rig.Ana}, Defaults: policy.Terms{Channel: rig.Approvals}}

func TestAProgramKeepsItsPluginsAndServices(t *testing.T) {
	t.Parallel()
	var allowed atomic.Bool
	guard := must(plugin.New(plugin.Config{Name: "guard", BeforeToolCallback: func(agent.Context, tool.Tool, map[string]any) (map[string]any, error) {
		if !allowed.Load() {
			return nil, errors.New("not in office hours")
		}
		return nil, nil
	}}))
	report := must(functiontool.New(functiontool.Config{Name: "report"}, func(ctx agent.Context, _ struct{}) (struct{}, error) {
		_, saveErr := ctx.Artifacts().Save(ctx, "report.txt", genai.NewPartFromText("all well"))
		_, searchErr := ctx.SearchMemory(ctx, "earlier reports")
		return struct{}{}, errors.Join(saveErr, searchErr)
	}))
	root := must(llmagent.New(llmagent.Config{Name: "a", Model: mastbottest.Proposing("report", nil), Tools: []tool.Tool{report, loadartifactstool.New()}}))
	if _, err := mastbot.New(t.Context(), mastbot.Config{Agent: root, Policy: onlyAna}); !strings.Contains(fmt.Sprint(err), "needs Config.Artifacts") {
		t.Fatal(err)
	}
	team := mastbottest.Start(t, mastbot.Config{
		Agent: root, Policy: onlyAna, Plugins: []*plugin.Plugin{guard}, Artifacts: artifact.InMemoryService(), Memory: memory.InMemoryService(),
	})
	for _, want := range []approval.State{approval.Lapsed, approval.Succeeded} {
		team.Say("ana", "report")
		card := team.Card()
		card.Approve("ana")
		if card.Outcome() != want {
			t.Fatalf("it %s, want %s", card.Outcome(), want)
		}
		allowed.Store(true)
	}
}

func TestABotFromAFileIsMountedOnAProgramsOwnServer(t *testing.T) {
	w := rig.New(t, rig.Options{HTTP: true, Binary: "none"})
	for _, entry := range w.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	cfg := must(mastbot.Load(t.Context(), w.File))
	defer cfg.Servers.Close()
	llm := must(models.New(t.Context(), models.Config{Provider: models.OpenAI, Model: "any", BaseURL: w.Model.URL}))
	cfg.Agent, cfg.Logger = must(llmagent.New(llmagent.Config{Name: "a", Model: llm, Toolsets: []tool.Toolset{cfg.Servers}})), slog.New(slog.DiscardHandler)

	unused := must(mastbot.New(t.Context(), cfg))
	unused.Close()
	w.Must(must(net.Listen("tcp", unused.Addr().String())).Close())

	cfg.Listen = mastbot.NoListen
	bot := must(mastbot.New(t.Context(), cfg))
	own := httptest.NewServer(http.StripPrefix("/bot", bot.Handler()))
	defer own.Close()
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- bot.Run(ctx) }()
	w.Slack.SetEndpoints(own.URL + "/bot/slack/events")
	thread := w.Ask(rig.Ana, rig.Call("step", rig.Args{"name": "a"}))
	w.Click(rig.Ana, w.Card(1), "Approve")
	w.Finished(thread)
	w.Ran("step(name=a)")
	stop()
	w.Must(<-stopped)
}
