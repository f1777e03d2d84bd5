package gate

import (
	"encoding/json"
	"log/slog"
	"sync"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/tool"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/tree"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/schema"
)

// This file is the first half of a call's way through the gate. The model has just proposed the call, and the gate lets
// it run, refuses it, or parks it. To park a call is to ask ADK for a tool confirmation, which a verdict answers later.

// verdictFormat is the JSON Schema of a verdict, as a map. It goes with each parked call, to tell a client how to answer.
var verdictFormat = sync.OnceValue(func() map[string]any {
	format, _ := decode[map[string]any](VerdictSchema())
	return format
})

// beforeTool is where every call enters the gate. A nil result with no error lets ADK run the tool. Any other result
// goes to the agent in place of the tool's.
func (g *writeGate) beforeTool(ctx agent.Context, t tool.Tool, args map[string]any) (map[string]any, error) {
	if ctx.ToolConfirmation() != nil { // the call was parked before, and now comes with its verdict
		return g.resume(ctx, t, args)
	}
	if isHandOff(t) {
		return nil, nil
	}
	p := g.decide(ctx, t, args)
	if err := g.Ledger.Propose(ctx, p); err != nil {
		p.Decision = DecisionNotRun
		p.Reason = err.Error()
	}
	if p.Decision != DecisionRead {
		g.log(ctx, string(p.Decision), p.Call, p.Schema, slog.String("reason", p.Reason))
	}
	switch p.Decision {
	case DecisionRead, DecisionApply:
		// Only a library user's own gate gets DecisionApply. The bot sets Config.ParkApplied, which turns it into DecisionPark.
		return nil, nil
	case DecisionPark:
		if err := g.park(ctx, p.Call); err != nil {
			return nil, err
		}
	}
	// Tell the agent why the call has not run.
	judgement := calls.Judgement{Decision: p.Decision, Reason: p.Reason}
	return judgement.Report(p.Call), nil
}

// decide checks a new call's arguments, asks policy about it, and returns what to do with it. It changes nothing.
func (g *writeGate) decide(ctx agent.Context, t tool.Tool, args map[string]any) Proposal {
	p := Proposal{Schema: tree.SchemaOf(t)}
	var argsErr error
	p.Call, argsErr = callOf(ctx, t, args)
	if argsErr == nil {
		argsErr = schema.Parse(p.Schema).Validate(p.Call.Args)
	}
	ruling := g.judge(p.Call)
	p.Mutating = ruling.Class != approval.ReadOnly
	judgement := calls.Judge(argsErr, ruling, string(g.onMutation(ruling)))
	p.Decision = judgement.Decision
	p.Reason = judgement.Reason
	isRefusedAnyway := p.Decision == DecisionInvalid || p.Decision == DecisionDenied // it then keeps its own reason
	if reason := whyNotRun(ctx); reason != "" && !isRefusedAnyway {
		p.Decision = DecisionNotRun
		p.Reason = reason
	}
	return p
}

// park asks ADK for a confirmation of the call.
func (g *writeGate) park(ctx agent.Context, call approval.Call) error {
	oneLine := call.ShortKey()
	return ctx.RequestConfirmation("Approve "+oneLine+"?", Request{
		Tool:    call.Tool,
		Args:    call.Args,
		Key:     oneLine,
		Policy:  string(g.Policy),
		Agent:   call.Agent,
		Verdict: verdictFormat(),
	})
}

// callOf describes a call, with a private copy of its arguments. If those are not JSON or are past the limits, it
// returns an error, and the call without them.
func callOf(ctx agent.Context, t tool.Tool, args map[string]any) (call approval.Call, err error) {
	call = approval.Call{Origin: approval.FromAgent, Agent: ctx.AgentName(), Server: tree.ServerOf(t), Tool: t.Name()}
	call.Args, err = approval.Normalize(args)
	return call, err
}

// log writes one line about a call, with secrets masked. declared is the tool's input schema, which can mark arguments
// as secret. detail is one more attribute of the line, and is masked too.
func (g *writeGate) log(ctx agent.Context, event string, call approval.Call, declared json.RawMessage, detail slog.Attr) {
	if !g.Logger.Enabled(ctx, slog.LevelInfo) {
		return
	}
	secrets := mask.Mask{}.LearnArgs(call.Args, schema.Parse(declared))
	// WithSecretsOf also hides a secret of the arguments that reads like an ordinary word, in case detail quotes it.
	g.Logger.InfoContext(ctx, "write gate: "+event,
		"call", CallKey(call.Tool, secrets.Args(call.Args)),
		"call_id", ctx.FunctionCallID(),
		"session", ctx.SessionID(),
		detail.Key, secrets.WithSecretsOf(call.Args).Text(detail.Value.String()))
}
