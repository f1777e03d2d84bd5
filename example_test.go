package mastbot_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"maps"
	"slices"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/functiontool"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot"
	"github.com/mastbot/mastbot/internal/standin/embedded"
	"github.com/mastbot/mastbot/internal/standin/scripted"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/policy"
	"github.com/mastbot/mastbot/slackui"
)

// An agent with one Go tool, behind Slack approvals. So that it runs anywhere,
// the model, Slack and Redis are stand-ins; examples/library has real ones.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	type refundArgs struct {
		Cents int `json:"cents"`
	}
	refund, _ := functiontool.New(functiontool.Config{Name: "refund"}, func(_ agent.Context, a refundArgs) (refundArgs, error) {
		fmt.Println("refunded", a.Cents)
		stop()
		return a, nil
	})
	llm := scripted.Proposing(genai.NewPartFromFunctionCall("refund", map[string]any{"cents": 1200}))

	cfg, closeStandIns := standIns(ctx) // in production: mastbot.FromEnv()
	defer closeStandIns()
	cfg.Agent, _ = llmagent.New(llmagent.Config{Name: "support", Model: llm, Tools: []tool.Tool{refund}})
	cfg.Policy = policy.Config{
		Approvers: map[string]string{"ana": "U0ANA"},
		Defaults:  policy.Terms{Channel: "C0SUPPORT"},
	}
	bot, err := mastbot.New(ctx, cfg)
	if err == nil {
		err = bot.Run(ctx)
	}
	if err != nil {
		log.Print(err)
	}
	// Output:
	// Approval needed: refund cents=1200
	// refunded 1200
}

// standIns starts a Redis, and a Slack in which ana asks for a refund and approves it.
func standIns(ctx context.Context) (cfg mastbot.Config, stop func()) {
	slack, _ := slacksim.Start(slices.Collect(maps.Keys(slackui.Scopes())))
	slack.SetUser(slacksim.User{ID: "U0ANA"})
	slack.SetChannel(slacksim.Channel{ID: "C0SUPPORT"})
	cards := func() []slacksim.Message {
		return slack.Messages(func(m slacksim.Message) bool { return m.Blocks.Buttons() != nil })
	}
	go func() {
		_ = slack.Wait(ctx, func() bool { return slack.Sockets() > 0 })
		_, _ = slack.As("U0ANA").Say("C0SUPPORT", "", "@mastbot refund the late order")
		if slack.Wait(ctx, func() bool { return len(cards()) > 0 }) == nil {
			fmt.Println(cards()[0].Text)
			_ = slack.As("U0ANA").Click(cards()[0], "Approve")
		}
	}()
	redisURL, stopRedis, _ := embedded.Start()
	cfg.Slack = slackui.Credentials{BotToken: slack.BotToken, AppToken: slack.AppToken, APIURL: slack.URL}
	cfg.Redis.URL, cfg.Volatile, cfg.Listen, cfg.Logger = redisURL, true, "127.0.0.1:0", slog.New(slog.DiscardHandler)
	return cfg, func() { slack.Close(); stopRedis() }
}
