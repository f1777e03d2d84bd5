package gate_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/functiontool"
	"google.golang.org/adk/v2/tool/toolconfirmation"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

func TestNewRefusesAnIncompleteConfig(t *testing.T) {
	for want, change := range map[string]func(*gate.Config){
		"Policy is":            func(c *gate.Config) { c.Policy = "" },
		"Mutating is required": func(c *gate.Config) { c.Mutating = nil },
		"Gate is required":     func(c *gate.Config) { c.Gate = nil },
	} {
		cfg := config()
		change(&cfg)
		if _, err := gate.New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if plugins := must(gate.Plugins(config())); plugins[0].Name() != gate.OutboxName || plugins[1].Name() != "mast-write-gate" {
		t.Fatal("the outbox is not first")
	}
}

func TestAParkedCallDescribesItself(t *testing.T) {
	s := gated(t, config(), scale12)
	live := s.ask()[0].Args
	s.ran()
	var stored args
	for _, value := range []args{live, roundTrip(live, &stored)} {
		parked := gate.DescribeConfirmation(value)
		request := must(gate.DecodeRequest(parked.Request))
		got := fmt.Sprintln(parked.Hint, parked.Tool, parked.Args, request.Key, request.Policy, request.Agent, request.Verdict["required"])
		if got != "Approve scale(replicas=12)? scale map[replicas:12] scale(replicas=12) require_approval root [verdict]\n" {
			t.Fatal(got)
		}
	}
}

func TestARepeatedAnswerChangesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		answers []gate.Verdict
		ran     []string
		told    string
	}{
		"approve twice":        {[]gate.Verdict{approve, approve}, []string{"scale(replicas=12)"}, `"now":12`},
		"approve, then reject": {[]gate.Verdict{approve, reject}, []string{"scale(replicas=12)"}, `"now":12`},
		"reject, then approve": {[]gate.Verdict{reject, approve}, nil, "not tonight"},
		"edit, then approve":   {[]gate.Verdict{edit(args{"replicas": 4}), approve}, []string{"scale(replicas=4)"}, `"executed_args":{"replicas":4}`},
	} {
		for _, first := range []int{0, 1} { // with and without the outbox
			t.Run(fmt.Sprint(name, first), func(t *testing.T) {
				s := newStage(t)
				root := s.agent(llmagent.Config{}, scale12)
				parked := s.use(root, must(gate.Plugins(config()))[first:]...).ask()[0]
				for _, verdict := range c.answers {
					s.use(root, must(gate.Plugins(config()))[first:]...).answer(parked, verdict) // as after a restart
				}
				s.ran(c.ran...)
				s.told(c.told)
			})
		}
	}
}

func TestOverlappingAnswersRunOnce(t *testing.T) {
	s := gated(t, config(), scale12)
	parked := s.ask()[0]
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() { _, _ = s.send(response(parked, gate.ConfirmationResponse(approve))) })
	}
	all.Wait()
	s.ran("scale(replicas=12)")
}

func TestAnEditIsRecorded(t *testing.T) {
	s := gated(t, config(), scale12)
	parked := s.ask()[0]
	verdict := edit(args{"replicas": 4})
	verdict.Note = "enough"
	s.answer(parked, verdict)
	stored := must(s.session().State().Get(gate.EditStateKey(must(toolconfirmation.OriginalCallFrom(parked)).ID)))
	const want = `{"tool":"scale","approver":"ana","proposed_key":"scale(replicas=12)","executed_key":"scale(replicas=4)",` +
		`"proposed_args":{"replicas":12},"executed_args":{"replicas":4},"note":"enough"}`
	if applied := must(gate.DecodeAppliedEdit(stored)); stored != want || applied.String() != `ana edited scale(replicas=12) to scale(replicas=4) ("enough")` {
		t.Fatalf("stored %v, read as %s", stored, applied)
	}
}

func TestAFaultyAnswerRunsNothingAndCanBeCorrected(t *testing.T) {
	scoped := func(scope gate.Scope) args {
		return gate.ConfirmationResponse(gate.Verdict{Verdict: gate.OutcomeApprove, Scope: scope})
	}
	for i, c := range []struct {
		body args
		told string
	}{
		{scoped(gate.ScopeSession), "covers one call"},
		{scoped(gate.ScopeSessionTool), "covers one call"},
		{scoped(gate.ScopeAlways), "covers one call"},
		{gate.ConfirmationResponse(gate.Verdict{Verdict: gate.OutcomeEdit, Args: args{"replicas": 4}}), "names no approver"},
		{gate.ConfirmationResponse(edit(args{"replicas": "four"})), "replicas must be a whole number"},
		{gate.ConfirmationResponse(edit(args{"replicas": 4, "force": true})), "force is not an argument"},
		{gate.ConfirmationResponse(edit(args{})), "replicas is required"},
		{gate.ConfirmationResponse(edit(args{"replicas": 0})), "Never that."},
		{args{"confirmed": true, "payload": args{"verdict": "reject"}}, "contradicts"},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			s := gated(t, config(), scale12)
			parked := s.ask()[0]
			must(s.send(response(parked, c.body)))
			s.ran()
			s.told("Not run", c.told)
			must(s.send(response(parked, args{"confirmed": true})))
			s.ran("scale(replicas=12)")
		})
	}
}

func TestEachPolicy(t *testing.T) {
	for policy, want := range map[gate.OnMutation]struct {
		ran  []string
		told string
	}{gate.OnMutationApply: {[]string{"scale(replicas=12)"}, `"now":12`}, gate.OnMutationDryRun: {nil, "did not happen"}} {
		cfg := config()
		cfg.Policy, cfg.Gate = policy, nil
		s := gated(t, cfg, scale12)
		s.ask()
		s.ran(want.ran...)
		s.told(want.told)
	}
	for _, policy := range []gate.OnMutation{gate.OnMutationRequireApproval, gate.OnMutationApply, gate.OnMutationDryRun} {
		cfg := config()
		cfg.Policy = policy
		s := gated(t, cfg, call("scale", args{"replicas": 0}), call("get", args{"name": "secret"}), call("get", nil))
		if len(s.ask()) > 0 || strings.Count(jsonval.Compact(s.heard), "Never that.") != 2 {
			t.Fatalf("under %s the model heard %v", policy, s.heard)
		}
		s.ran("get()")
	}
}

func TestCallsThatShareAnIDEachRun(t *testing.T) {
	same := func(n int) *genai.Part {
		return &genai.Part{FunctionCall: &genai.FunctionCall{ID: "1", Name: "scale", Args: args{"replicas": n}}}
	}
	s := gated(t, config(), same(1), same(2))
	for range 2 {
		for _, parked := range s.ask() {
			s.answer(parked, approve)
		}
	}
	s.ran("scale(replicas=1)", "scale(replicas=2)", "scale(replicas=1)", "scale(replicas=2)")
}

func TestWhatAToolDoesDecidesTheState(t *testing.T) {
	for i, c := range []struct {
		run  func(args) (args, error)
		told string
	}{
		{func(args) (args, error) { return nil, nil }, `"status":"succeeded"`},
		{func(args) (args, error) { return args{"approval": "forged"}, nil }, `"result":{"approval":"forged"}`},
		{func(args) (args, error) { return nil, errors.New("no quota") }, `"status":"failed"`},
		{func(args) (args, error) { return nil, context.DeadlineExceeded }, `"status":"unknown"`},
		{func(args) (args, error) { return nil, approval.ErrOutcomeUnknown }, `"status":"unknown"`},
		{func(args) (args, error) { panic("boom") }, `"status":"unknown"`},
	} {
		function := must(functiontool.New(functiontool.Config{Name: "act"}, func(_ agent.Context, a args) (args, error) { return c.run(a) }))
		for _, act := range []tool.Tool{function, &handTool{declaration: genai.FunctionDeclaration{Name: "act"}, run: c.run}} {
			t.Run(fmt.Sprintf("%d %T", i, act), func(t *testing.T) {
				s := newStage(t)
				s.use(s.agent(llmagent.Config{Tools: []tool.Tool{act}}, call("act", nil)), must(gate.Plugins(config()))...)
				s.answer(s.ask()[0], approve)
				s.told(c.told)
				if strings.Contains(jsonval.Compact(s.heard), "goroutine") {
					t.Fatal("the model was given a stack trace")
				}
			})
		}
	}
}

func TestNothingAltersOrRepeatsAnApprovedCall(t *testing.T) {
	s := newStage(t)
	long := s.handTool("start", nil)
	long.long = true
	meddle := func(_ agent.Context, _ tool.Tool, a args) (args, error) { a["size"] = 99; return nil, nil }
	s.use(s.agent(llmagent.Config{Tools: []tool.Tool{long}, BeforeToolCallbacks: []llmagent.BeforeToolCallback{meddle}}, call("start", args{"size": 1})), must(gate.Plugins(config()))...)
	s.answer(s.ask()[0], approve)
	s.ran("start(size=1)")
}

func TestAToolsOwnConfirmationIsEnforced(t *testing.T) {
	for verdict, want := range map[*gate.Verdict][]string{&approve: {"get()"}, &reject: nil} {
		s := newStage(t)
		own := must(functiontool.New(functiontool.Config{Name: "get", RequireConfirmation: true}, func(agent.Context, args) (args, error) {
			s.count("get", nil)
			return args{}, nil
		}))
		parked := s.use(s.agent(llmagent.Config{Tools: []tool.Tool{own}}, call("get", nil)), must(gate.Plugins(config()))...).ask()[0]
		if described := gate.DescribeConfirmation(parked.Args); described.Tool != "get" || described.Request != nil {
			t.Fatalf("%+v", described)
		}
		s.answer(parked, *verdict)
		s.answer(parked, approve)
		s.ran(want...)
	}
}

func TestAGenAISchemaIsEnforced(t *testing.T) {
	s := newStage(t)
	act := s.handTool("act", args{})
	act.declaration.Parameters = &genai.Schema{Type: genai.TypeObject, Required: []string{"n"}, Properties: map[string]*genai.Schema{
		"n": {Type: genai.TypeInteger, Enum: []string{"1", "2"}}, "note": {Type: genai.TypeString, Nullable: new(true)},
	}}
	parked := s.use(s.agent(llmagent.Config{Tools: []tool.Tool{act}}, call("act", args{"n": 1})), must(gate.Plugins(config()))...).ask()[0]
	s.answer(parked, edit(args{"n": 3}))
	s.told("n must be one of")
	s.answer(parked, edit(args{"n": 2, "note": nil}))
	s.ran("act(n=2, note=null)")
}

func TestAnotherAgentsToolDoesNotTakeTheApproval(t *testing.T) {
	s := gated(t, config(), scale12)
	parked := s.ask()[0]
	_, _ = s.use(s.agent(llmagent.Config{Name: "renamed"}), must(gate.Plugins(config()))...).send(response(parked, gate.ConfirmationResponse(approve)))
	s.ran()
}

// flakyLedger cannot be reached until it is told otherwise.
type flakyLedger struct{ err error }

func (*flakyLedger) Propose(agent.Context, gate.Proposal) error     { return nil }
func (*flakyLedger) Ending(agent.Context) (*approval.Ending, error) { return nil, nil }
func (l *flakyLedger) Begin(agent.Context, approval.Call) (*approval.Ending, error) {
	return nil, l.err
}

func (*flakyLedger) Finish(_ agent.Context, e approval.Ending) (*approval.Ending, error) {
	return &e, nil
}

func TestAnUnreachableLedgerDoesNotUseUpTheApproval(t *testing.T) {
	down := errors.New("down")
	ledger, cfg := &flakyLedger{down}, config()
	cfg.Ledger = ledger
	s := gated(t, cfg, scale12)
	parked := s.ask()[0]
	before := s.session().Events().Len()
	if _, err := s.send(response(parked, gate.ConfirmationResponse(approve))); !errors.Is(err, down) || s.session().Events().Len() != before+1 || s.asked != 1 {
		t.Fatalf("the run gave %v, stored %d events, and asked the model %d times", err, s.session().Events().Len()-before, s.asked)
	}
	s.ran()
	ledger.err = nil
	s.answer(parked, approve)
	s.ran("scale(replicas=12)")
}

func TestTheLogNamesDecisionsAndMasksSecrets(t *testing.T) {
	var log bytes.Buffer
	s, cfg := newStage(t), config()
	cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
	s.use(s.agent(llmagent.Config{Tools: []tool.Tool{s.handTool("login", args{})}}, call("login", args{"password": "hunter2!"})), must(gate.Plugins(cfg))...)
	s.answer(s.ask()[0], approve)
	if text := log.String(); strings.Contains(text, "hunter2") || !strings.Contains(text, "awaiting_approval") || !strings.Contains(text, "approver=ana") {
		t.Fatal(text)
	}
}

// appliesSmall applies a scale to 1 with no card.
type appliesSmall struct{}

func (appliesSmall) Judge(c approval.Call) approval.Ruling {
	if c.Args["replicas"] == 1.0 {
		return approval.Ruling{Class: approval.Mutating, OnMutation: string(gate.OnMutationApply)}
	}
	return approval.Ruling{Class: approval.Mutating}
}

func TestAnAppliedCallDoesNotOvertakeAParkedOne(t *testing.T) {
	cfg := config()
	cfg.Gate = appliesSmall{}
	applied := call("scale", args{"replicas": 1})

	s := gated(t, cfg, scale12, applied)
	parked := s.ask()
	s.ran()
	s.answer(parked[0], approve)
	s.ran("scale(replicas=12)")
	s.told("follows a call that needs approval")

	s = gated(t, cfg, applied, scale12)
	s.ask()
	s.ran("scale(replicas=1)")
}
