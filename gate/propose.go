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
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/schema"
)

var verdictFormat = sync.OnceValue(func() map[string]any {
	format, _ := decode[map[string]any](VerdictSchema())
	return format
})

// beforeTool is where every call enters the gate. A nil result with no error lets ADK run the tool.
func (g *writeGate) beforeTool(ctx agent.Context, t tool.Tool, args map[string]any) (map[string]any, error) {
	if ctx.ToolConfirmation() != nil {
		return g.resume(ctx, t, args)
	}
	if isHandOff(t) {
		return nil, nil
	}
	p := g.propose(ctx, t, args)
	if err := g.Ledger.Propose(ctx, p); err != nil {
		p.Decision = DecisionNotRun
		p.Reason = err.Error()
	}
	if p.Decision != DecisionRead {
		g.log(ctx, string(p.Decision), p.Call, p.Schema, "reason", p.Reason)
	}
	switch p.Decision {
	case DecisionRead, DecisionApply: // with ParkApplied, which the bot sets, a call that policy applies is parked instead
		return nil, nil
	case DecisionPark:
		if err := g.park(ctx, p.Call); err != nil {
			return nil, err
		}
	}
	return calls.Judgement{Decision: p.Decision, Reason: p.Reason}.Report(p.Call), nil
}

func (g *writeGate) propose(ctx agent.Context, t tool.Tool, args map[string]any) Proposal {
	p := Proposal{Schema: tree.SchemaOf(t)}
	var invalid error
	p.Call, invalid = callOf(ctx, t, args)
	if invalid == nil {
		invalid = schema.Parse(p.Schema).Validate(p.Call.Args)
	}
	ruling := g.judge(p.Call)
	p.Mutating = ruling.Class != approval.ReadOnly
	j := calls.Judge(invalid, ruling, string(g.onMutation(ruling)))
	// afterModel leaves a reason here if the call's place in the model's reply keeps it from running.
	notRun, _ := ctx.State().Get(notRunKeyPrefix + ctx.FunctionCallID())
	if notRun != nil && j.Decision != calls.Invalid && j.Decision != calls.Denied {
		j = calls.Judgement{Decision: calls.NotRun, Reason: jsonval.Text(notRun)}
	}
	p.Decision = j.Decision
	p.Reason = j.Reason
	return p
}

func (g *writeGate) park(ctx agent.Context, call approval.Call) error {
	key := call.ShortKey()
	return ctx.RequestConfirmation("Approve "+key+"?", Request{
		Tool: call.Tool, Args: call.Args, Key: key, Policy: string(g.Policy), Agent: call.Agent, Verdict: verdictFormat(),
	})
}

// callOf describes a call, with a private copy of its arguments.
func callOf(ctx agent.Context, t tool.Tool, args map[string]any) (call approval.Call, err error) {
	call = approval.Call{Origin: approval.FromAgent, Agent: ctx.AgentName(), Server: tree.ServerOf(t), Tool: t.Name()}
	call.Args, err = approval.Normalize(args)
	return call, err
}

// log writes one line about a call, with secrets masked. declared is the tool's input schema. key and text are one
// more attribute of the line.
func (g *writeGate) log(ctx agent.Context, event string, call approval.Call, declared json.RawMessage, key, text string) {
	if !g.Logger.Enabled(ctx, slog.LevelInfo) {
		return
	}
	secrets := mask.Mask{}.LearnArgs(call.Args, schema.Parse(declared))
	g.Logger.InfoContext(ctx, "write gate: "+event, "call", CallKey(call.Tool, secrets.Args(call.Args)),
		"call_id", ctx.FunctionCallID(), "session", ctx.SessionID(), key, secrets.Around(call.Args).Text(text))
}
