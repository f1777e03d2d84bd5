package gate_test

// These tests pin what ADK does without the gate. When one fails after an
// upgrade, the code that leans on that behaviour needs another look.

import (
	"errors"
	"fmt"
	"testing"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/model"
	"google.golang.org/adk/v2/plugin"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/agenttool"
	"google.golang.org/adk/v2/tool/toolconfirmation"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/agent/tree"
)

func before(f llmagent.BeforeToolCallback) *plugin.Plugin {
	return must(plugin.New(plugin.Config{Name: fmt.Sprintf("%p", &f), BeforeToolCallback: f}))
}

// naive parks every call, and leaves the answer to onResume.
func naive(onResume func() (args, error)) *plugin.Plugin {
	return before(func(ctx agent.Context, _ tool.Tool, _ args) (args, error) {
		if ctx.ToolConfirmation() != nil {
			return onResume()
		}
		return args{"status": "parked"}, ctx.RequestConfirmation("?", nil)
	})
}

func letThrough() (args, error) { return nil, nil }

func bare(t *testing.T, plugins ...*plugin.Plugin) *stage {
	s := newStage(t)
	return s.use(s.agent(llmagent.Config{}, scale12), plugins...)
}

func TestADKParksWithFourEventsAndResumesWithThree(t *testing.T) {
	s := bare(t, naive(letThrough))
	parked := s.ask()[0]
	events := s.session().Events()
	id := must(toolconfirmation.OriginalCallFrom(parked)).ID
	if _, asks := events.At(2).Actions.RequestedToolConfirmations[id]; events.Len() != 4 || !asks || !events.At(2).IsFinalResponse() ||
		events.At(3).LongRunningToolIDs[0] != parked.ID || parked.ID == id || s.asked != 1 {
		t.Fatalf("a park made %d events and %d model calls", events.Len(), s.asked)
	}
	s.answer(parked, approve)
	events = s.session().Events()
	if events.Len() != 7 || events.At(5).Content.Parts[0].FunctionResponse.ID != id {
		t.Fatalf("a resume left %d events", events.Len())
	}
	s.told(`[{"now":12}]`)
}

func TestADKRunsAToolOncePerAnswer(t *testing.T) {
	s := bare(t, naive(letThrough))
	parked := s.ask()[0]
	s.answer(parked, approve)
	s.answer(parked, approve)
	s.ran("scale(replicas=12)", "scale(replicas=12)")
}

func TestADKRunsAToolUnlessThePluginAnswers(t *testing.T) {
	s := bare(t, before(func(ctx agent.Context, _ tool.Tool, _ args) (args, error) {
		return nil, ctx.RequestConfirmation("?", nil)
	}))
	s.ask()
	s.ran("scale(replicas=12)")
}

func TestADKTakesTheFirstPluginsAnswer(t *testing.T) {
	s := bare(t, before(func(agent.Context, tool.Tool, args) (args, error) { return args{"from": "first"}, nil }), naive(letThrough))
	if len(s.ask()) > 0 {
		t.Fatal("the second plugin was asked")
	}
	s.told("first")
}

func TestADKStoresAPluginsErrorAsTheResult(t *testing.T) {
	s := bare(t, naive(func() (args, error) { return nil, errors.New("ledger down") }))
	s.answer(s.ask()[0], approve)
	s.told(`{"error":"ledger down"}`)
}

func TestADKRunsARejectedHandWrittenTool(t *testing.T) {
	s := newStage(t)
	s.use(s.agent(llmagent.Config{Tools: []tool.Tool{s.handTool("act", args{})}}, call("act", nil)), naive(letThrough))
	s.answer(s.ask()[0], reject)
	s.ran("act()")
}

func TestADKSkipsPluginsForAgentToolsAndStreams(t *testing.T) {
	s := newStage(t)
	s.use(s.agent(llmagent.Config{Tools: []tool.Tool{s.streamer()}}, call("stream", nil)), naive(letThrough)).ask()
	s.ran("stream()")

	s = newStage(t)
	s.use(s.agent(llmagent.Config{Tools: []tool.Tool{agenttool.New(s.helper(), nil)}}, call("helper", args{"request": "go"})), naive(letThrough))
	if parked, _ := s.send(response(s.ask()[0], args{"confirmed": true})); len(parked) > 0 {
		t.Fatal("the inner call was parked")
	}
	s.ran("scale(replicas=12)")
}

func TestADKSkipsTheModelForAnEmptyResponseAndCarriesOnFromNil(t *testing.T) {
	skip := false
	s := bare(t, naive(letThrough), must(plugin.New(plugin.Config{Name: "skip", BeforeModelCallback: func(agent.Context, *model.LLMRequest) (*model.LLMResponse, error) {
		return map[bool]*model.LLMResponse{true: {}}[skip], nil
	}})))
	parked := s.ask()[0]
	skip = true
	s.answer(parked, approve)
	if s.asked != 1 || s.session().Events().Len() != 6 {
		t.Fatalf("%d model calls, %d events", s.asked, s.session().Events().Len())
	}
	skip = false
	must(s.send((*genai.Content)(nil)))
	s.told(`[{"now":12}]`)
	s.ran("scale(replicas=12)")
}

func TestADKsAgentsCanBeOpened(t *testing.T) {
	s := newStage(t)
	llm, ok := tree.AsLLM(s.agent(llmagent.Config{Mode: llmagent.ModeChat, Toolsets: []tool.Toolset{toolset{}}}))
	if !ok || *llm.Mode != llmagent.ModeChat || len(*llm.Tools) != 2 || len(*llm.Toolsets) != 1 {
		t.Fatalf("%+v", llm)
	}
}
