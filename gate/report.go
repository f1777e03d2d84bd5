package gate

import (
	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/tool"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file tells the agent how a parked call ended. The gate gives that to ADK as the call's result.

// Report is the result that the agent is given for a call that ended as e.
func Report(e approval.Ending) map[string]any { return calls.Report(e) }

// answerWithEnding turns e and err, which come from the [Ledger], into what ADK's BeforeToolCallback returns. proposed
// is the arguments that the model gave.
//
// An error from the Ledger aborts the run. A nil Ending gives a nil result, so that ADK passes the call to the next
// callback. If the call ran with edited arguments, an [AppliedEdit] is also saved in session state.
func answerWithEnding(ctx agent.Context, t tool.Tool, proposed map[string]any, e *approval.Ending, err error) (map[string]any, error) {
	if err != nil {
		return abort(ctx, err)
	}
	if e == nil {
		return nil, nil
	}
	if e.Edited != nil && e.State.MayHaveRun() {
		edit := AppliedEdit{
			Tool:         t.Name(),
			Approver:     e.Editor.String(),
			Note:         e.Note,
			ProposedKey:  CallKey(t.Name(), proposed),
			ProposedArgs: proposed,
			ExecutedKey:  CallKey(t.Name(), e.Edited),
			ExecutedArgs: e.Edited,
		}
		if err := ctx.State().Set(EditStateKey(ctx.FunctionCallID()), jsonval.Compact(edit)); err != nil {
			return abort(ctx, err)
		}
	}
	return Report(*e), nil
}
