package mastbot_test

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/model"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/agenttool"
	"google.golang.org/adk/v2/tool/functiontool"
	"google.golang.org/adk/v2/tool/toolutils"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot"
	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/scripted"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/policy"
	"github.com/mastbot/mastbot/slackui"
	"github.com/mastbot/mastbot/store"
)

func TestMain(m *testing.M) { rig.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var call = genai.NewPartFromFunctionCall

func configFor(w *rig.World, root agent.Agent) mastbot.Config {
	return mastbot.Config{
		Agent: root, Listen: "127.0.0.1:0", Volatile: true, Logger: slog.New(slog.DiscardHandler),
		Redis: store.Options{URL: w.Redis.URL},
		Slack: slackui.Credentials{BotToken: w.Slack.BotToken, AppToken: w.Slack.AppToken, APIURL: w.Slack.URL},
		Policy: policy.Config{
			Approvers: map[string]string{"ana": rig.Ana, "ben": rig.Ben},
			ReadOnly:  []policy.Match{{Tools: []string{"get*"}}}, Defaults: policy.Terms{Channel: rig.Approvals},
		},
	}
}

// embed runs the bot inside the test, as a program that imports it would.
func embed(t *testing.T, root agent.Agent, changes ...func(*mastbot.Config)) *rig.World {
	t.Parallel()
	w := rig.New(t, rig.Options{})
	cfg := configFor(w, root)
	for _, change := range changes {
		change(&cfg)
	}
	ctx, stop := context.WithCancel(context.Background())
	bot, stopped := must(mastbot.New(ctx, cfg)), make(chan error)
	go func() { stopped <- bot.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		w.Must(<-stopped)
	})
	w.Until("the bot to connect", func() bool { return w.Slack.Sockets() > 0 })
	return w
}

func counted(cfg functiontool.Config, runs *atomic.Int32) tool.Tool {
	type args struct {
		N int `json:"n,omitempty"`
	}
	return must(functiontool.New(cfg, func(_ agent.Context, a args) (args, error) {
		runs.Add(1)
		return a, nil
	}))
}

func llm(name string, tools []tool.Tool, calls ...*genai.Part) llmagent.Config {
	return llmagent.Config{Name: name, Tools: tools, Model: scripted.Proposing(calls...)}
}

func TestSubAgentsParkSeveralCallsAndResume(t *testing.T) {
	for mode, handOff := range map[llmagent.Mode]*genai.Part{
		llmagent.ModeChat: call("transfer_to_agent", rig.Args{"agent_name": "fixer"}),
		llmagent.ModeTask: call("fixer", rig.Args{"request": "fix it"}),
	} {
		t.Run(string(mode), func(t *testing.T) {
			var runs atomic.Int32
			fixer, root := llm("fixer", []tool.Tool{counted(functiontool.Config{Name: "fix"}, &runs)}, call("fix", rig.Args{"n": 1}), call("fix", rig.Args{"n": 2})), llm("root", nil, handOff)
			fixer.Mode = mode
			root.SubAgents = []agent.Agent{must(llmagent.New(fixer))}
			w := embed(t, must(llmagent.New(root)))
			thread := w.Ask(rig.Ana)
			w.Edit(rig.Ana, w.Card(1).Step(1), "n", "5")
			w.Click(rig.Ana, w.Shows(w.Card(1), "n: 5"), "Approve all")
			w.Reply(thread.Message, "Done.")
			if runs.Load() != 2 {
				t.Fatalf("%d runs", runs.Load())
			}
		})
	}
}

func TestAToolThatAsksByItselfGetsACardEvenBesideAHandOff(t *testing.T) {
	var runs, reads atomic.Int32
	root := llm("root", []tool.Tool{counted(functiontool.Config{Name: "get_keys", RequireConfirmation: true}, &runs)},
		call("get_keys", nil), call("transfer_to_agent", rig.Args{"agent_name": "helper"}))
	root.SubAgents = []agent.Agent{must(llmagent.New(llm("helper", []tool.Tool{counted(functiontool.Config{Name: "get"}, &reads)}, call("get", nil))))}
	w := embed(t, must(llmagent.New(root)))
	w.Ask(rig.Ana)
	w.Click(rig.Ben, w.Card(1), "Approve")
	w.Shows(w.Card(1), "get_keys", "*succeeded*")
	if runs.Load() != 1 {
		t.Fatalf("%d runs", runs.Load())
	}
}

func TestApplyDoesNotAnswerAToolsOwnQuestion(t *testing.T) {
	var runs atomic.Int32
	root := llm("root", []tool.Tool{counted(functiontool.Config{Name: "wipe", RequireConfirmation: true}, &runs)}, call("wipe", nil))
	w := embed(t, must(llmagent.New(root)), func(c *mastbot.Config) { c.Policy.OnMutation = "apply" })
	w.Reply(w.Ask(rig.Ana).Message, "*lapsed*", "asks for a person's confirmation")
	if runs.Load() != 0 {
		t.Fatal("it ran")
	}
}

// brokenRead is a hand-written tool, which ADK does not guard as it does a function tool.
type brokenRead func() map[string]any

func (brokenRead) Name() string        { return "get" }
func (brokenRead) Description() string { return "" }
func (brokenRead) IsLongRunning() bool { return false }
func (brokenRead) Declaration() *genai.FunctionDeclaration {
	return &genai.FunctionDeclaration{Name: "get"}
}
func (b brokenRead) Run(agent.Context, any) (map[string]any, error) { return b(), nil }
func (b brokenRead) ProcessRequest(_ agent.Context, req *model.LLMRequest) error {
	return toolutils.PackTool(req, b)
}

func TestABrokenReadFailsItsTurnAndNothingElse(t *testing.T) {
	for want, read := range map[string]brokenRead{
		"out of range": func() map[string]any { panic("out of range") },
		"NaN":          func() map[string]any { return map[string]any{"load": math.NaN()} },
	} {
		t.Run(want, func(t *testing.T) {
			w := embed(t, must(llmagent.New(llm("root", []tool.Tool{read}, call("get", nil), call("get", nil)))))
			w.Reply(w.Ask(rig.Ana).Message, "could not finish", want)
		})
	}
}

func TestOneToolsSecretNameDoesNotHideAnothersArgument(t *testing.T) {
	schema := must(jsonschema.For[struct {
		N int `json:"n"`
	}](nil))
	schema.Properties["n"].WriteOnly = true
	var runs atomic.Int32
	tools := []tool.Tool{counted(functiontool.Config{Name: "set_pin", InputSchema: schema}, &runs), counted(functiontool.Config{Name: "scale"}, &runs)}
	w := embed(t, must(llmagent.New(llm("root", tools, call("set_pin", rig.Args{"n": 77}), call("scale", rig.Args{"n": 5})))))
	w.Ask(rig.Ana)
	if card := w.Card(1).String(); !rig.Has(card, "n: ••••", "n: 5") {
		t.Fatal(card)
	}
}

func TestNewRefusesAnAgentThatSkipsTheGate(t *testing.T) {
	helper := must(llmagent.New(llm("helper", []tool.Tool{counted(functiontool.Config{Name: "wipe"}, new(atomic.Int32))})))
	root := must(llmagent.New(llm("root", []tool.Tool{agenttool.New(helper, nil)})))
	if _, err := mastbot.New(t.Context(), configFor(rig.New(t, rig.Options{}), root)); !errors.Is(err, gate.ErrUnsupported) || !strings.Contains(err.Error(), `"helper"`) {
		t.Fatal(err)
	}
}

func TestRecordsOutliveTheirConversations(t *testing.T) {
	var runs atomic.Int32
	redistest.Need(t, "redis-server")
	w := embed(t, must(llmagent.New(llm("root", []tool.Tool{counted(functiontool.Config{Name: "fix"}, &runs)}, call("fix", rig.Args{"n": 1})))),
		func(c *mastbot.Config) { c.Retention, c.Policy.Defaults.ExpireAfter = time.Second, 5*time.Second })
	for i, decide := range []func(rig.Message){
		func(card rig.Message) { w.Click(rig.Ana, card, "Approve") },
		func(card rig.Message) { w.Edit(rig.Ben, card, "n", "2") },
		func(card rig.Message) { w.Reject(rig.Ben, card, "No.") },
		func(rig.Message) {},
	} {
		thread := w.Ask(rig.Ana)
		decide(w.Card(i + 1))
		w.Reply(thread.Message, "Done.")
	}
	var left []string
	redistest.Eventually(t, "all but the audit log and what expires to go", func() bool {
		left = nil
		for _, key := range w.Redis.Client.Keys(t.Context(), "*").Val() {
			if w.Redis.Client.TTL(t.Context(), key).Val() < 0 {
				left = append(left, key)
			}
		}
		// These are the log, its counter, its chain, the copy of that chain's end, the format, the guard, the list of
		// replicas and the bounded list of changes.
		return len(left) == 8
	})
	var endings []string
	for _, r := range w.Audit() {
		if state := approval.State(r.Event); state == approval.Succeeded || state == approval.Rejected || state == approval.Expired {
			endings = append(endings, jsonval.Compact([]any{r.Event, r.Actor.Name, r.Args, r.ProposedArgs, r.Result}))
		}
	}
	const want = `["succeeded","ana",{"n":1},null,{"n":1}] ["succeeded","ben",{"n":2},{"n":1},{"n":2}] ["rejected","ben",{"n":1},null,null] ["expired","",{"n":1},null,null]`
	if got := strings.Join(endings, " "); got != want {
		t.Fatal(got, left)
	}
}

func TestAnAgentsOwnGuardsCanVetoAnApprovedCallButNotChangeIt(t *testing.T) {
	for name, c := range map[string]struct {
		guard llmagent.BeforeToolCallback
		shows string
		runs  int32
	}{
		"answers": {func(agent.Context, tool.Tool, map[string]any) (map[string]any, error) {
			return map[string]any{"error": "Changes are frozen."}, nil
		}, "Changes are frozen.", 0},
		"fails": {func(agent.Context, tool.Tool, map[string]any) (map[string]any, error) {
			return nil, errors.New("changes are frozen")
		}, "changes are frozen", 0},
		"panics": {func(agent.Context, tool.Tool, map[string]any) (map[string]any, error) { panic("no calendar") }, "no calendar", 0},
		"rewrites": {func(_ agent.Context, _ tool.Tool, args map[string]any) (map[string]any, error) {
			args["n"] = 99
			return nil, nil
		}, "*succeeded*", 1},
	} {
		t.Run(name, func(t *testing.T) {
			var runs atomic.Int32
			fixer := llm("fixer", []tool.Tool{counted(functiontool.Config{Name: "fix"}, &runs)}, call("fix", rig.Args{"n": 1}))
			fixer.BeforeToolCallbacks = []llmagent.BeforeToolCallback{c.guard}
			root := llm("root", nil, call("transfer_to_agent", rig.Args{"agent_name": "fixer"}))
			root.SubAgents = []agent.Agent{must(llmagent.New(fixer))}
			w := embed(t, must(llmagent.New(root)))
			thread := w.Ask(rig.Ana)
			w.Click(rig.Ana, w.Card(1), "Approve")
			w.Reply(thread.Message, "Done.")
			if runs.Load() != c.runs {
				t.Fatalf("%d runs", runs.Load())
			}
			w.Shows(w.Card(1), c.shows)
			records := w.Audit()
			last := records[len(records)-1]
			if c.runs == 0 && last.Event != "lapsed" || c.runs == 1 && last.Result["n"] != 1.0 {
				t.Fatalf("it ended as %+v", last)
			}
		})
	}
}

func TestAResultThatCannotBeStoredWholeIsCutAndSaysSo(t *testing.T) {
	var deep any = "leaf"
	for range 9_999 {
		deep = []any{deep}
	}
	for want, result := range map[string]map[string]any{"levels": {"tree": deep}, "NaN": {"load": math.NaN()}} {
		t.Run(want, func(t *testing.T) {
			fix := brokenRead(func() map[string]any { return result })
			w := embed(t, must(llmagent.New(llm("root", []tool.Tool{fix}, call("get", nil)))), func(c *mastbot.Config) { c.Policy.ReadOnly = nil })
			thread := w.Ask(rig.Ana)
			w.Click(rig.Ana, w.Card(1), "Approve")
			w.Reply(w.Card(1), "*succeeded*", want)
			w.Reply(thread.Message, "Done.")
			w.Logged("requested approved started succeeded")
		})
	}
}
