package mastbottest_test

import (
	"testing"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/functiontool"

	"github.com/mastbot/mastbot"
	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/mastbottest"
	"github.com/mastbot/mastbot/policy"
)

func TestARefundParksIsApprovedAndRunsOnce(t *testing.T) {
	type order struct {
		Cents int `json:"cents"`
	}
	refunded := make(chan int, 10)
	refund, _ := functiontool.New(functiontool.Config{Name: "refund"}, func(_ agent.Context, o order) (order, error) {
		refunded <- o.Cents
		return o, nil
	})
	support, _ := llmagent.New(llmagent.Config{Name: "support", Model: mastbottest.Proposing("refund", map[string]any{"cents": 1200}), Tools: []tool.Tool{refund}})
	team := mastbottest.Start(t, mastbot.Config{
		Agent:  support,
		Policy: policy.Config{Approvers: map[string]string{"ana": "U0ANA"}, Defaults: policy.Terms{Channel: "C0SUPPORT"}},
	})

	team.Say("ana", "refund the late order")
	card := team.Card()
	if len(refunded) != 0 {
		t.Fatal("it ran unasked")
	}
	card.Edit("ana", map[string]string{"cents": "600"})
	if card.Outcome() != approval.Succeeded || team.Answer() != "Done." || len(refunded) != 1 || <-refunded != 600 {
		t.Fatal("it did not run once, as edited")
	}

	team.Say("ana", "and again")
	card = team.Card()
	card.Reject("ana", "once is enough")
	if card.Outcome() != approval.Rejected || len(refunded) != 0 {
		t.Fatal("it ran after a rejection")
	}
}
