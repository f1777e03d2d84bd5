package gate_test

import (
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/model"
	"google.golang.org/adk/v2/plugin"
	"google.golang.org/adk/v2/runner"
	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/functiontool"
	"google.golang.org/adk/v2/tool/toolconfirmation"
	"google.golang.org/adk/v2/tool/toolutils"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/standin/scripted"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

type args = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	call    = genai.NewPartFromFunctionCall
	scale12 = call("scale", args{"replicas": 12})
	approve = gate.Verdict{Verdict: gate.OutcomeApprove, Approver: "ana"}
	reject  = gate.Verdict{Verdict: gate.OutcomeReject, Approver: "ana", Note: "not tonight"}
)

func edit(to args) gate.Verdict {
	return gate.Verdict{Verdict: gate.OutcomeEdit, Approver: "ana", Args: to}
}

// noZero denies scaling to zero, and reading secrets.
type noZero struct{}

func (noZero) Judge(c approval.Call) approval.Ruling {
	if c.Args["replicas"] == 0.0 || c.Args["name"] == "secret" {
		return approval.Ruling{Class: approval.Denied, Reason: "Never that."}
	}
	return approval.Ruling{Class: approval.Mutating}
}

func config() gate.Config {
	return gate.Config{
		Policy: gate.OnMutationRequireApproval, Gate: noZero{}, Logger: slog.New(slog.DiscardHandler),
		Mutating: func(name string) bool { return name != "get" },
	}
}

// stage is a plain ADK runner, with tools that count their runs.
type stage struct {
	t        *testing.T
	sessions session.Service
	runner   *runner.Runner

	mu    sync.Mutex
	runs  []string
	heard []args // the results that the model was last given
	asked int
}

func newStage(t *testing.T) *stage {
	s := &stage{t: t, sessions: session.InMemoryService()}
	must(s.sessions.Create(t.Context(), &session.CreateRequest{AppName: "app", UserID: "u", SessionID: "s"}))
	return s
}

func (s *stage) count(name string, a args) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs = append(s.runs, gate.CallKey(name, a))
}

func (s *stage) tools() []tool.Tool {
	type scaleArgs struct {
		Replicas int `json:"replicas"`
	}
	type getArgs struct {
		Name string `json:"name,omitempty"`
	}
	return []tool.Tool{
		must(functiontool.New(functiontool.Config{Name: "scale"}, func(_ agent.Context, a scaleArgs) (args, error) {
			s.count("scale", args{"replicas": a.Replicas})
			return args{"now": a.Replicas}, nil
		})),
		must(functiontool.New(functiontool.Config{Name: "get"}, func(agent.Context, getArgs) (args, error) {
			s.count("get", nil)
			return args{"found": true}, nil
		})),
	}
}

func (s *stage) model(calls ...*genai.Part) model.LLM {
	return scripted.Model(func(req *model.LLMRequest) []*genai.Part {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.heard, s.asked = scripted.Results(req), s.asked+1
		return scripted.Proposing(calls...)(req)
	})
}

// agent makes an agent that proposes calls. With no tools in c, it has the stage's.
func (s *stage) agent(c llmagent.Config, calls ...*genai.Part) agent.Agent {
	if c.Name == "" {
		c.Name = "root"
	}
	c.Model = s.model(calls...)
	if c.Tools == nil {
		c.Tools = s.tools()
	}
	return must(llmagent.New(c))
}

func (s *stage) use(root agent.Agent, plugins ...*plugin.Plugin) *stage {
	s.runner = must(runner.New(runner.Config{AppName: "app", Agent: root, SessionService: s.sessions, PluginConfig: runner.PluginConfig{Plugins: plugins}}))
	return s
}

// gated is a stage whose one agent proposes calls behind the gate.
func gated(t *testing.T, cfg gate.Config, calls ...*genai.Part) *stage {
	s := newStage(t)
	return s.use(s.agent(llmagent.Config{}, calls...), must(gate.Plugins(cfg))...)
}

// send runs one message to the end, and returns the confirmations that it left.
func (s *stage) send(content *genai.Content) (parked []*genai.FunctionCall, err error) {
	for event, runErr := range s.runner.Run(s.t.Context(), "u", "s", content, agent.RunConfig{}) {
		if runErr != nil {
			err = runErr
		} else if event.Content != nil {
			for _, part := range event.Content.Parts {
				if c := part.FunctionCall; c != nil && c.Name == toolconfirmation.FunctionCallName {
					parked = append(parked, c)
				}
			}
		}
	}
	return parked, err
}

func (s *stage) ask() []*genai.FunctionCall {
	return must(s.send(genai.NewContentFromText("go", genai.RoleUser)))
}

func response(parked *genai.FunctionCall, body args) *genai.Content {
	return &genai.Content{Role: genai.RoleUser, Parts: []*genai.Part{{
		FunctionResponse: &genai.FunctionResponse{ID: parked.ID, Name: parked.Name, Response: body},
	}}}
}

func (s *stage) answer(parked *genai.FunctionCall, v gate.Verdict) {
	must(s.send(response(parked, gate.ConfirmationResponse(v))))
}

func (s *stage) session() session.Session {
	return must(s.sessions.Get(s.t.Context(), &session.GetRequest{AppName: "app", UserID: "u", SessionID: "s"})).Session
}

func (s *stage) ran(want ...string) {
	s.t.Helper()
	if !slices.Equal(s.runs, want) {
		s.t.Fatalf("ran %q, want %q", s.runs, want)
	}
}

func (s *stage) told(parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if heard := jsonval.Compact(s.heard); !strings.Contains(heard, part) {
			s.t.Fatalf("the model was told %.600s, without %q", heard, part)
		}
	}
}

// handTool is a tool that, unlike a function tool, checks and recovers nothing.
type handTool struct {
	declaration genai.FunctionDeclaration
	long        bool
	run         func(args) (args, error)
}

func (h *handTool) Name() string                                 { return h.declaration.Name }
func (h *handTool) Description() string                          { return "" }
func (h *handTool) IsLongRunning() bool                          { return h.long }
func (h *handTool) Declaration() *genai.FunctionDeclaration      { return &h.declaration }
func (h *handTool) Run(_ agent.Context, given any) (args, error) { return h.run(given.(args)) }
func (h *handTool) ProcessRequest(_ agent.Context, req *model.LLMRequest) error {
	return toolutils.PackTool(req, h)
}

func (s *stage) handTool(name string, result args) *handTool {
	return &handTool{declaration: genai.FunctionDeclaration{Name: name}, run: func(a args) (args, error) {
		s.count(name, a)
		return result, nil
	}}
}
