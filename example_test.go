package mastbot_test

import (
	"fmt"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/functiontool"

	"github.com/mastbot/mastbot"
	"github.com/mastbot/mastbot/mastbottest"
	"github.com/mastbot/mastbot/policy"
)

// An agent with one Go tool, behind Slack approvals. So that it runs anywhere,
// the model, Slack and Redis are stand-ins; examples/library has real ones.
func Example() {
	type refundArgs struct {
		Cents int `json:"cents"`
	}
	refund, _ := functiontool.New(functiontool.Config{Name: "refund"}, func(ctx agent.Context, a refundArgs) (refundArgs, error) {
		speaker, _ := mastbot.Speaker(ctx)
		fmt.Println("refunded", a.Cents, "for", speaker)
		return a, nil
	})
	var cfg mastbot.Config // in production: mastbot.FromEnv()
	cfg.Agent, _ = llmagent.New(llmagent.Config{
		Name: "support", Model: mastbottest.Proposing("refund", map[string]any{"cents": 1200}), Tools: []tool.Tool{refund},
	})
	cfg.Policy = policy.Config{
		Approvers: map[string]string{"ana": "U0ANA", "ben": "U0BEN"},
		Defaults:  policy.Terms{Channel: "C0SUPPORT"},
	}
	team := mastbottest.Start(nil, cfg) // in production: mastbot.New, and then Run
	defer team.Close()

	team.Say("ana", "refund the late order")
	card := team.Card()
	fmt.Println(card.Title)
	card.Approve("ben")
	fmt.Println(card.Outcome())
	// Output:
	// refund cents=1200
	// refunded 1200 for ana
	// succeeded
}
