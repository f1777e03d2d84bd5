package gate_test

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/agent/workflowagent"
	"google.golang.org/adk/v2/agent/workflowagents/loopagent"
	"google.golang.org/adk/v2/agent/workflowagents/parallelagent"
	"google.golang.org/adk/v2/agent/workflowagents/sequentialagent"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/agenttool"
	"google.golang.org/adk/v2/tool/functiontool"
	"google.golang.org/adk/v2/tool/geminitool"
	"google.golang.org/adk/v2/tool/mcptoolset"
	"google.golang.org/adk/v2/workflow"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/gate"
)

type toolset []tool.Tool

func (toolset) Name() string                                       { return "mine" }
func (t toolset) Tools(agent.ReadonlyContext) ([]tool.Tool, error) { return t, nil }

// wrapped hides another toolset's type.
type wrapped struct{ tool.Toolset }

func adkMCP(s *stage) tool.Toolset {
	server := mcp.NewServer(&mcp.Implementation{Name: "s"}, nil)
	server.AddTool(&mcp.Tool{Name: "remote", InputSchema: args{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		s.count("remote", nil)
		return &mcp.CallToolResult{}, nil
	})
	near, far := mcp.NewInMemoryTransports()
	connection := must(server.Connect(s.t.Context(), far, nil))
	s.t.Cleanup(func() { _ = connection.Close() })
	return must(mcptoolset.New(mcptoolset.Config{Transport: near}))
}

func (s *stage) helper() agent.Agent { return s.agent(llmagent.Config{Name: "helper"}, scale12) }

func (s *stage) streamer() tool.Tool {
	return must(functiontool.NewStreaming(functiontool.Config{Name: "stream"}, func(agent.Context, args) iter.Seq2[string, error] {
		s.count("stream", nil)
		return func(func(string, error) bool) {}
	}))
}

func TestShapesThatSkipTheGateAreRefusedByName(t *testing.T) {
	root := func(s *stage, c llmagent.Config) agent.Agent {
		return s.agent(c, call("helper", args{"request": "go"}))
	}
	flow := func(s *stage) agent.Config { return agent.Config{Name: "flow", SubAgents: []agent.Agent{s.helper()}} }
	sub := func(s *stage, name string, mode llmagent.Mode) agent.Agent {
		return s.agent(llmagent.Config{Name: name, Mode: mode}, scale12)
	}
	for name, c := range map[string]struct {
		named string
		build func(*stage) agent.Agent
	}{
		"agent tool": {`"helper"`, func(s *stage) agent.Agent {
			return root(s, llmagent.Config{Tools: []tool.Tool{agenttool.New(s.helper(), nil)}})
		}},
		"agent tool in a toolset": {`"helper"`, func(s *stage) agent.Agent {
			return root(s, llmagent.Config{Toolsets: []tool.Toolset{toolset{agenttool.New(s.helper(), nil)}}})
		}},
		"streaming tool": {`"stream"`, func(s *stage) agent.Agent { return root(s, llmagent.Config{Tools: []tool.Tool{s.streamer()}}) }},
		"built-in tool": {`"google_search"`, func(s *stage) agent.Agent {
			return root(s, llmagent.Config{Tools: []tool.Tool{geminitool.GoogleSearch{}}})
		}},
		"built-in tool in the request": {`"CodeExecution"`, func(s *stage) agent.Agent {
			return root(s, llmagent.Config{GenerateContentConfig: &genai.GenerateContentConfig{Tools: []*genai.Tool{{CodeExecution: &genai.ToolCodeExecution{}}}}})
		}},
		"mcptoolset": {"mcptoolset", func(s *stage) agent.Agent {
			return root(s, llmagent.Config{Toolsets: []tool.Toolset{tool.FilterToolset(adkMCP(s), tool.AllowedToolsPredicate(nil))}})
		}},
		"wrapped mcptoolset": {`"remote"`, func(s *stage) agent.Agent {
			return root(s, llmagent.Config{Toolsets: []tool.Toolset{wrapped{tool.WithConfirmation(adkMCP(s), true, nil)}}})
		}},
		"sequential": {`"flow"`, func(s *stage) agent.Agent {
			return must(sequentialagent.New(sequentialagent.Config{AgentConfig: flow(s)}))
		}},
		"parallel": {`"flow"`, func(s *stage) agent.Agent { return must(parallelagent.New(parallelagent.Config{AgentConfig: flow(s)})) }},
		"loop under an LLM": {`"flow"`, func(s *stage) agent.Agent {
			return root(s, llmagent.Config{SubAgents: []agent.Agent{must(loopagent.New(loopagent.Config{AgentConfig: flow(s)}))}})
		}},
		"workflow": {`"flow"`, func(s *stage) agent.Agent {
			node := must(workflow.NewAgentNode(s.helper(), workflow.NodeConfig{}))
			return must(workflowagent.New(workflowagent.Config{Name: "flow", Edges: []workflow.Edge{{From: workflow.Start, To: node}}}))
		}},
		"single turn": {`"helper"`, func(s *stage) agent.Agent {
			return root(s, llmagent.Config{SubAgents: []agent.Agent{sub(s, "helper", llmagent.ModeSingleTurn)}})
		}},
		"chat beside task": {`"helper"`, func(s *stage) agent.Agent {
			return root(s, llmagent.Config{SubAgents: []agent.Agent{sub(s, "chat", llmagent.ModeChat), sub(s, "helper", llmagent.ModeTask)}})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			_, err := s.use(c.build(s), must(gate.Plugins(config()))...).send(genai.NewContentFromText("go", genai.RoleUser))
			if !errors.Is(err, gate.ErrUnsupported) || !strings.Contains(err.Error(), c.named) || s.asked > 0 {
				t.Fatalf("after %d model calls: %v", s.asked, err)
			}
			s.ran()
		})
	}
}

var transfer = call("transfer_to_agent", args{"agent_name": "helper"})

func TestSubAgentsParkAndResume(t *testing.T) {
	for mode, handOff := range map[llmagent.Mode]*genai.Part{llmagent.ModeChat: transfer, llmagent.ModeTask: call("helper", args{"request": "go"})} {
		s := newStage(t)
		helper := s.agent(llmagent.Config{Name: "helper", Mode: mode}, scale12)
		s.use(s.agent(llmagent.Config{SubAgents: []agent.Agent{helper}}, handOff), must(gate.Plugins(config()))...)
		s.answer(s.ask()[0], approve)
		s.ran("scale(replicas=12)")
	}
}

func TestAHandOffBesideAMutationIsPutOffAndTheModelIsTold(t *testing.T) {
	for mode, handOff := range map[llmagent.Mode]*genai.Part{llmagent.ModeChat: transfer, llmagent.ModeTask: call("helper", args{"request": "go"})} {
		s := newStage(t)
		signed := &genai.Part{FunctionCall: handOff.FunctionCall, ThoughtSignature: []byte("signature")}
		helper := s.agent(llmagent.Config{Name: "helper", Mode: mode}, call("scale", args{"replicas": 99}))
		parked := s.use(s.agent(llmagent.Config{SubAgents: []agent.Agent{helper}}, signed, scale12), must(gate.Plugins(config()))...).ask()
		if parts := s.session().Events().At(1).Content.Parts; len(parked) != 1 || string(parts[0].ThoughtSignature) != "signature" {
			t.Fatalf("%s: %d parked, from %d calls", mode, len(parked), len(parts))
		}
		if heard := string(must(json.Marshal(s.session().Events().At(2).Content))); !strings.Contains(heard, "Hand over again afterwards") {
			t.Errorf("%s: the model heard %s", mode, heard)
		}
		s.answer(parked[0], approve)
		s.ran("scale(replicas=12)")
	}
}

func TestAToolNamedLikeAHandOffIsStillGated(t *testing.T) {
	s := newStage(t)
	s.use(s.agent(llmagent.Config{Tools: []tool.Tool{s.handTool("finish_task", args{})}}, call("finish_task", nil)), must(gate.Plugins(config()))...)
	if len(s.ask()) != 1 {
		t.Fatal("it was not parked")
	}
	s.ran()
}
