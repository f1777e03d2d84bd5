package mastbot_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/functiontool"

	"github.com/mastbot/mastbot"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/policy"
)

func TestAnUndoAsksTheGuardsOfTheAgentThatHasItsTool(t *testing.T) {
	var fixes, restores atomic.Int32
	root := llm("root", []tool.Tool{counted(functiontool.Config{Name: "fix"}, &fixes)}, call("fix", rig.Args{"n": 1}))
	dba := llm("dba", []tool.Tool{counted(functiontool.Config{Name: "restore"}, &restores)})
	dba.BeforeToolCallbacks = []llmagent.BeforeToolCallback{func(agent.Context, tool.Tool, map[string]any) (map[string]any, error) {
		return nil, errors.New("not during the sale")
	}}
	root.SubAgents = []agent.Agent{must(llmagent.New(dba))}
	w := embed(t, must(llmagent.New(root)), func(c *mastbot.Config) {
		c.Policy.Rules = []policy.Rule{{Match: policy.Match{Tools: []string{"fix"}}, Undo: &policy.Undo{Tool: "restore", Args: "{'n': 1}"}}}
	})
	w.Ask(rig.Ana)
	w.Click(rig.Ben, w.Card(1), "Approve")
	w.Click(rig.Ana, w.Shows(w.Card(1), "*succeeded*"), "Undo")
	w.Click(rig.Ben, w.Card(2), "Approve")
	w.Shows(w.Card(2), "*lapsed*", "not during the sale")
	if restores.Load() != 0 {
		t.Fatal("it ran")
	}
}

func TestAfterToolCallbacksSeeACheckedCallOnce(t *testing.T) {
	var fixes, reads, seen atomic.Int32
	root := llm("root", []tool.Tool{counted(functiontool.Config{Name: "fix"}, &fixes), counted(functiontool.Config{Name: "get"}, &reads)}, call("fix", rig.Args{"n": 1}))
	root.AfterToolCallbacks = []llmagent.AfterToolCallback{func(_ agent.Context, _ tool.Tool, _, result map[string]any, _ error) (map[string]any, error) {
		if result["approval"] != nil {
			seen.Add(1)
		} else if fixes.Load() > 0 {
			t.Errorf("after the run, a callback was given %v", result)
		}
		return nil, nil
	}}
	w := embed(t, must(llmagent.New(root)), func(c *mastbot.Config) {
		c.Policy.Rules = []policy.Rule{{Match: policy.Match{Tools: []string{"fix"}}, Postcheck: &policy.Postcheck{Tool: "get", Args: "{'n': 1}", Until: "result != null"}}}
	})
	thread := w.Ask(rig.Ana)
	w.Click(rig.Ben, w.Card(1), "Approve")
	w.Reply(thread.Message, "Done.")
	w.Shows(w.Card(1), "check *passed*")
	if fixes.Load() != 1 || seen.Load() != 1 {
		t.Fatalf("it ran %d times, and was seen %d times", fixes.Load(), seen.Load())
	}
}
