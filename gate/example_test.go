package gate_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/runner"
	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/functiontool"
	"google.golang.org/adk/v2/tool/toolconfirmation"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/standin/scripted"
)

// atMost20 is a Gate. A *policy.Policy is another.
type atMost20 struct{}

func (atMost20) Judge(call approval.Call) approval.Ruling {
	if replicas, _ := call.Args["replicas"].(float64); replicas > 20 {
		return approval.Ruling{Class: approval.Denied, Reason: "Too many."}
	}
	return approval.Ruling{Class: approval.Mutating}
}

// The gate alone, on a plain ADK runner: a call is parked, edited, and runs once though the answer comes twice.
func Example() {
	type scaleArgs struct {
		Replicas int `json:"replicas"`
	}
	scale, _ := functiontool.New(functiontool.Config{Name: "scale"}, func(_ agent.Context, a scaleArgs) (scaleArgs, error) {
		fmt.Println("scaled to", a.Replicas)
		return a, nil
	})
	llm := scripted.Proposing(genai.NewPartFromFunctionCall("scale", map[string]any{"replicas": 12})) // use your own model
	ops, _ := llmagent.New(llmagent.Config{Name: "ops", Model: llm, Tools: []tool.Tool{scale}})

	plugins, _ := gate.Plugins(gate.Config{
		Policy:   gate.OnMutationRequireApproval,
		Mutating: func(name string) bool { return name != "get_status" },
		Gate:     atMost20{},
		Logger:   slog.New(slog.DiscardHandler),
	})
	r, _ := runner.New(runner.Config{
		AppName: "ops", Agent: ops, SessionService: session.InMemoryService(), AutoCreateSession: true,
		PluginConfig: runner.PluginConfig{Plugins: plugins},
	})
	run := func(message *genai.Content) (parked *genai.FunctionCall) {
		for event, err := range r.Run(context.Background(), "user", "session", message, agent.RunConfig{}) {
			if err != nil {
				log.Fatal(err)
			}
			if c := event.Content.Parts[0].FunctionCall; c != nil && c.Name == toolconfirmation.FunctionCallName {
				parked = c
			}
		}
		return parked
	}

	parked := run(genai.NewContentFromText("We need more capacity.", genai.RoleUser))
	fmt.Println(gate.DescribeConfirmation(parked.Args).Hint)

	verdict := gate.Verdict{Verdict: gate.OutcomeEdit, Args: map[string]any{"replicas": 4}, Approver: "ana"}
	answer := genai.NewContentFromParts([]*genai.Part{{FunctionResponse: &genai.FunctionResponse{
		ID: parked.ID, Name: parked.Name, Response: gate.ConfirmationResponse(verdict),
	}}}, genai.RoleUser)
	run(answer)
	run(answer)
	// Output:
	// Approve scale(replicas=12)?
	// scaled to 4
}
