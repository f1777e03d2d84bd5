package gate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/toolconfirmation"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/tree"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/schema"
)

// This file is the second half of a parked call's life. When a verdict arrives, ADK makes the call again with the
// verdict as its tool confirmation. The gate checks everything once more, has the Ledger record that the call begins,
// runs the tool itself, and has the Ledger record the ending.

// resume handles the verdict on a parked call, and returns the result for the agent. A call that has already ended
// is answered from the Ledger, and does not run again.
func (g *writeGate) resume(ctx agent.Context, t tool.Tool, args map[string]any) (map[string]any, error) {
	// The plugin from [NewOutbox] answers such a call before the gate sees it, but that plugin may not be registered.
	ending, err := g.Ledger.Ending(ctx)
	if ending == nil && err == nil {
		ending, err = g.runOnce(ctx, t, args)
	}
	return answerWithEnding(ctx, t, args, ending, err)
}

// onToolError ends a parked call whose tool no longer exists. ADK reports such a call as an error, with a stand-in for
// the tool that cannot be run, and does not call beforeTool. It also answers a hand-off that afterModel renamed. Any other
// error is left as it is.
func (g *writeGate) onToolError(ctx agent.Context, t tool.Tool, args map[string]any, _ error) (map[string]any, error) {
	_, toolExists := t.(tree.Runnable)
	switch {
	case toolExists:
		return nil, nil
	case ctx.ToolConfirmation() != nil:
		return g.resume(ctx, t, args)
	case whyNotRun(ctx) != "":
		judgement := calls.Judgement{Decision: DecisionNotRun, Reason: whyNotRun(ctx)}
		return judgement.Report(approval.Call{Tool: t.Name(), Args: args}), nil
	}
	return nil, nil
}

// runOnce acts on a verdict, and runs the tool if the verdict, policy and the Ledger all allow it. A verdict
// that is unreadable or refused ends the call as lapsed. Only the Ledger's errors are returned.
func (g *writeGate) runOnce(ctx agent.Context, t tool.Tool, args map[string]any) (*approval.Ending, error) {
	verdict, verdictErr := DecodeVerdict(ctx.ToolConfirmation())
	call, argsErr := callOf(ctx, t, args)
	finish := func(call approval.Call, ending approval.Ending) (*approval.Ending, error) {
		g.log(ctx, string(ending.State), call, tree.SchemaOf(t), slog.String("approver", verdict.Approver))
		return g.Ledger.Finish(ctx, ending)
	}
	var by []approval.Person
	if verdict.Approver != "" {
		by = []approval.Person{{Name: verdict.Approver}}
	}
	switch {
	case verdictErr != nil:
		return finish(call, lapsed(verdictErr))
	case verdict.Verdict == OutcomeReject:
		return finish(call, approval.Ending{State: approval.Rejected, By: by, Note: verdict.Note})
	case argsErr != nil:
		return finish(call, lapsed(argsErr))
	}
	call, refusal := g.recheck(ctx, t, call, verdict)
	if refusal != nil {
		return finish(call, lapsed(refusal))
	}

	instead, err := g.Ledger.Begin(ctx, call)
	if instead != nil || err != nil { // the Ledger does not let the call run
		return instead, err
	}
	toolCtx := ctx
	if verdict.Approver == Unattended {
		toolCtx = unconfirmed{ctx}
	}
	ending := runTool(toolCtx, t, call.Args)
	ending.By = by
	ending.Note = verdict.Note
	if verdict.Verdict == OutcomeEdit {
		ending.Edited = call.Args
		ending.Editor = by[0] // recheck refuses an edit with no approver
	}
	return finish(call, ending)
}

// lapsed is the ending of a call that does not run, because of cause.
func lapsed(cause error) approval.Ending {
	return approval.Ending{State: approval.Lapsed, Reason: cause.Error()}
}

// recheck checks an approved or edited call against its tool, the policy and the agent's own BeforeToolCallbacks, as
// they all are now. It returns the call to run, which after an edit has the verdict's arguments. An error says why the
// call may not run.
func (g *writeGate) recheck(ctx agent.Context, t tool.Tool, call approval.Call, verdict Verdict) (approval.Call, error) {
	_, toolExists := t.(tree.Runnable)
	isEdit := verdict.Verdict == OutcomeEdit
	switch {
	case !toolExists:
		return call, calls.ToolGone(t.Name())
	case verdict.Scope != ScopeOnce:
		return call, fmt.Errorf("the scope %q was refused: an approval covers one call", verdict.Scope)
	case isEdit && strings.TrimSpace(verdict.Approver) == "":
		return call, errors.New("the edit was refused: it names no approver")
	case !isTheParkedCall(ctx, call):
		return call, errors.New("this is not the call that was parked")
	}
	if err := checkGatable(t); err != nil {
		return call, err
	}
	if isEdit {
		var err error
		if call.Args, err = approval.Normalize(verdict.Args); err != nil {
			return call, err
		}
	}
	declared := schema.Parse(tree.SchemaOf(t))
	if problem := declared.Unusable(); problem != nil && isEdit {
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
	ruling := g.judge(call)
	switch {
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

// unconfirmed is the context for a call that policy approved and no person did, so that its approver is [Unattended].
// It hides the verdict from the tool, which must not take that for a person's confirmation.
type unconfirmed struct{ agent.Context }

func (unconfirmed) ToolConfirmation() *toolconfirmation.ToolConfirmation { return nil }

func (unconfirmed) RequestConfirmation(string, any) error {
	return fmt.Errorf("%w: the tool asks for a person's confirmation, which on_mutation: apply cannot give", approval.ErrNotStarted)
}

// runTool calls the tool once, on its own copy of the arguments. A panic makes the outcome unknown.
// t must be a tree.Runnable, which recheck has made sure of.
func runTool(ctx agent.Context, t tool.Tool, args approval.Args) (outcome approval.Ending) {
	defer func() {
		if cause := recover(); cause != nil {
			reason := fmt.Sprintf("panic in tool %q: %v", t.Name(), cause)
			outcome = approval.Ending{State: approval.Unknown, Reason: reason, ToolGaveReason: true}
		}
	}()
	argsCopy, err := approval.Normalize(args)
	if err != nil {
		return lapsed(err)
	}
	result, err := t.(tree.Runnable).Run(ctx, argsCopy)
	return calls.Outcome(result, err)
}
