package mastbottest_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/functiontool"
	"google.golang.org/genai"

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

func TestARefundIsCheckedAndUndone(t *testing.T) {
	type amount struct {
		Cents int `json:"cents"`
	}
	var refunded, guarded atomic.Int64
	refund, _ := functiontool.New(functiontool.Config{Name: "refund"}, func(ctx agent.Context, a amount) (amount, error) {
		refunded.Add(int64(a.Cents))
		return a, ctx.State().Set("last_refund", a.Cents)
	})
	total, _ := functiontool.New(functiontool.Config{Name: "get_total"}, func(agent.Context, struct{}) (amount, error) {
		return amount{int(refunded.Load())}, nil
	})
	remembered := make(chan any, 10)
	support, _ := llmagent.New(llmagent.Config{
		Name: "support", Model: mastbottest.Proposing("refund", map[string]any{"cents": 1200}), Tools: []tool.Tool{refund, total},
		AfterAgentCallbacks: []agent.AfterAgentCallback{func(ctx agent.Context) (*genai.Content, error) {
			if last, err := ctx.State().Get("last_refund"); err == nil {
				remembered <- last
			}
			return nil, nil
		}},
		BeforeToolCallbacks: []llmagent.BeforeToolCallback{func(_ agent.Context, t tool.Tool, _ map[string]any) (map[string]any, error) {
			if t.Name() == "refund" {
				guarded.Add(1)
			}
			return nil, nil
		}},
	})
	team := mastbottest.Start(t, mastbot.Config{Agent: support, Policy: policy.Config{
		Approvers: map[string]string{"ana": "U0ANA"}, Defaults: policy.Terms{Channel: "C0SUPPORT"}, ReadOnly: []policy.Match{{Tools: []string{"get_total"}}},
		Rules: []policy.Rule{{
			Match:     policy.Match{Tools: []string{"refund"}, When: "args.cents > 0"},
			Postcheck: &policy.Postcheck{Tool: "get_total", Until: "result.cents >= args.cents"},
			Undo:      &policy.Undo{Tool: "refund", Args: "{'cents': -args.cents}"},
		}},
	}})

	team.Say("ana", "refund the late order")
	card := team.Card()
	card.Approve("ana")
	if card.Finding() != approval.CheckPassed || team.Answer() != "Done." || refunded.Load() != 1200 || fmt.Sprint(<-remembered) != "1200" {
		t.Fatal("it did not run once, or the session lost what the tool put there")
	}

	guardedBefore := guarded.Load()
	card.Undo("ana")
	undo := team.Card()
	undo.Approve("ana")
	if undo.Outcome() != approval.Succeeded || refunded.Load() != 0 || guarded.Load() == guardedBefore {
		t.Fatalf("after the Undo, %d cents are refunded, and the agent's own guard ran %d more times", refunded.Load(), guarded.Load()-guardedBefore)
	}
}
