package gate

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/toolconfirmation"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/tree"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/schema"
)

// resume handles the answer to a parked call.
func (g *writeGate) resume(ctx agent.Context, t tool.Tool, args map[string]any) (map[string]any, error) {
	ending, err := g.Ledger.Ending(ctx) // in case no outbox is registered
	if ending == nil && err == nil {
		ending, err = g.runOnce(ctx, t, args)
	}
	return tell(ctx, t, args, ending, err)
}

// onToolError ends a parked call whose tool has gone, which ADK reports without asking the gate.
func (g *writeGate) onToolError(ctx agent.Context, t tool.Tool, args map[string]any, _ error) (map[string]any, error) {
	if _, exists := t.(tree.Runnable); exists || ctx.ToolConfirmation() == nil {
		return nil, nil
	}
	return g.resume(ctx, t, args)
}

// runOnce acts on a verdict, and runs the tool if the verdict, policy and the Ledger all allow it. A verdict
// that is unreadable or refused ends the call as lapsed. Only the Ledger's errors are returned.
func (g *writeGate) runOnce(ctx agent.Context, t tool.Tool, args map[string]any) (*approval.Ending, error) {
	verdict, err := DecodeVerdict(ctx.ToolConfirmation())
	// The ending stays a rejection unless the switch below lapses or runs the call.
	ending := approval.Ending{State: approval.Rejected, Note: verdict.Note}
	if verdict.Approver != "" {
		ending.By = []approval.Person{{Name: verdict.Approver}}
	}
	call, invalid := callOf(ctx, t, args)
	if err == nil && verdict.Verdict != OutcomeReject {
		err = invalid
		if err == nil {
			call, err = g.admit(ctx, t, call, verdict)
		}
	}
	switch {
	case err != nil:
		ending = approval.Ending{State: approval.Lapsed, Reason: err.Error()}
	case verdict.Verdict != OutcomeReject:
		if earlier, err := g.Ledger.Begin(ctx, call); earlier != nil || err != nil {
			return earlier, err
		}
		if verdict.Verdict == OutcomeEdit {
			ending.Edited = call.Args
			ending.Editor = ending.By[0]
		}
		toolCtx := ctx
		if verdict.Approver == Unattended {
			toolCtx = unconfirmed{ctx}
		}
		outcome := run(toolCtx, t, call.Args)
		ending.State = outcome.State
		ending.Result = outcome.Result
		ending.Reason = outcome.Reason
		ending.ToolGaveReason = outcome.ToolGaveReason
	}
	g.log(ctx, string(ending.State), call, tree.SchemaOf(t), "approver", verdict.Approver)
	return g.Ledger.Finish(ctx, ending)
}

// admit returns the call that an approval or an edit lets run, or why none may.
func (g *writeGate) admit(ctx agent.Context, t tool.Tool, call approval.Call, verdict Verdict) (approval.Call, error) {
	_, exists := t.(tree.Runnable)
	switch {
	case !exists:
		return call, calls.ToolGone(t.Name())
	case verdict.Scope != ScopeOnce:
		return call, fmt.Errorf("the scope %q was refused: an approval covers one call", verdict.Scope)
	case verdict.Verdict == OutcomeEdit && strings.TrimSpace(verdict.Approver) == "":
		return call, errors.New("the edit was refused: it names no approver")
	case !asParked(ctx, call):
		return call, errors.New("this is not the call that was parked")
	}
	err := checkTool(t)
	if err == nil && verdict.Verdict == OutcomeEdit {
		call.Args, err = approval.Normalize(verdict.Args)
	}
	if err != nil {
		return call, err
	}
	declared := schema.Parse(tree.SchemaOf(t))
	if problem := declared.Unusable(); problem != nil && verdict.Verdict == OutcomeEdit {
		return call, fmt.Errorf("the edit was refused, as it cannot be checked: %w", problem)
	}
	if err := calls.Fit(call.Args, declared); err != nil {
		return call, err
	}
	if remote, ok := t.(changeable); ok {
		if err := remote.CheckArguments(ctx, call.Args); err != nil {
			return call, err
		}
	}
	switch ruling := g.judge(call); {
	case ruling.Class == approval.Denied:
		return call, fmt.Errorf("policy denies it: %s", ruling.Reason)
	case ruling.Class == approval.Mutating && g.onMutation(ruling) == OnMutationDryRun:
		return call, errors.New("policy is now dry_run")
	}
	return call, g.askGuards(ctx, t, call)
}

// changeable is a tool whose definition may have changed since it was declared, as an MCP server's may.
type changeable interface {
	CheckArguments(ctx context.Context, args approval.Args) error
}

// unconfirmed hides an [Unattended] verdict from a tool, which must not take it for a person's confirmation.
type unconfirmed struct{ agent.Context }

func (unconfirmed) ToolConfirmation() *toolconfirmation.ToolConfirmation { return nil }

func (unconfirmed) RequestConfirmation(string, any) error {
	return fmt.Errorf("%w: the tool asks for a person's confirmation, which on_mutation: apply cannot give", approval.ErrNotStarted)
}

// run calls the tool once, on its own copy of the arguments. A panic makes the outcome unknown.
func run(ctx agent.Context, t tool.Tool, args approval.Args) (outcome approval.Ending) {
	defer func() {
		if cause := recover(); cause != nil {
			outcome = approval.Ending{State: approval.Unknown, Reason: fmt.Sprintf("panic in tool %q: %v", t.Name(), cause), ToolGaveReason: true}
		}
	}()
	own, err := approval.Normalize(args)
	if err != nil {
		return approval.Ending{State: approval.Lapsed, Reason: err.Error()}
	}
	return calls.Outcome(t.(tree.Runnable).Run(ctx, own))
}
