// Command library is a team's own ADK agent, with its own Go tools, behind Slack approvals.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/model/gemini"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/functiontool"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot"
	"github.com/mastbot/mastbot/policy"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	support, err := newAgent(ctx)
	if err != nil {
		return err
	}
	cfg, err := mastbot.FromEnv() // Slack's tokens and REDIS_URL
	if err != nil {
		return err
	}
	cfg.Agent = support
	cfg.Policy = policy.Config{
		Approvers: map[string]string{"ana": "U0ANA00001"}, // a name for the audit log, and that person's Slack member ID
		// A refund of more than 50000 cents is refused, and nobody is asked. When is a CEL expression, in which args
		// is the call's arguments.
		Deny: []policy.Deny{{
			Match:  policy.Match{Tools: []string{"refund"}, When: "args.cents > 50000"},
			Reason: "Finance handles these.",
		}},
		// Every other call needs approval. This rule adds an Undo button to the card of a refund. The button
		// proposes a call of cancel_refund. Args is CEL that makes that call's arguments from those of the refund.
		Rules: []policy.Rule{{
			Match: policy.Match{Tools: []string{"refund"}},
			Undo:  &policy.Undo{Tool: "cancel_refund", Args: "{'order': args.order, 'cents': args.cents}"},
		}},
		Defaults: policy.Terms{Channel: "C0APPROVE01"}, // where cards go
	}
	bot, err := mastbot.New(ctx, cfg)
	if err != nil {
		return err
	}
	return bot.Run(ctx)
}

type refund struct {
	Order string `json:"order"`
	Cents int    `json:"cents" jsonschema:"The amount to pay back"`
}

// newAgent is what the team already has. Nothing in it knows of mastbot, and any model.LLM will do.
func newAgent(ctx context.Context) (agent.Agent, error) {
	llm, err := gemini.NewModel(ctx, "gemini-3.8-flash", &genai.ClientConfig{}) // reads GEMINI_API_KEY
	if err != nil {
		return nil, err
	}
	refunds, err := functiontool.New(functiontool.Config{Name: "refund", Description: "Refund part or all of an order."},
		func(_ agent.Context, r refund) (refund, error) {
			fmt.Printf("refunded %d cents on order %s\n", r.Cents, r.Order)
			return r, nil
		})
	if err != nil {
		return nil, err
	}
	cancellations, err := functiontool.New(functiontool.Config{Name: "cancel_refund", Description: "Take a refund back before it is paid."},
		func(_ agent.Context, r refund) (refund, error) {
			fmt.Printf("cancelled the refund of %d cents on order %s\n", r.Cents, r.Order)
			return r, nil
		})
	if err != nil {
		return nil, err
	}
	return llmagent.New(llmagent.Config{Name: "support", Model: llm, Tools: []tool.Tool{refunds, cancellations}})
}
