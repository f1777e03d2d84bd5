package gate

import (
	"fmt"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/plugin"
	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/tool"
)

// NewOutbox builds the plugin that answers a call which has already ended with
// what happened then. It runs nothing. Pass the write gate's Ledger, or nil if
// that has none.
func NewOutbox(ledger Ledger) (*plugin.Plugin, error) {
	if ledger == nil {
		ledger = &stateLedger{}
	}
	return plugin.New(plugin.Config{
		Name: OutboxName,
		BeforeToolCallback: func(ctx agent.Context, t tool.Tool, args map[string]any) (map[string]any, error) {
			if ctx.ToolConfirmation() == nil { // a new call has no ending, so it goes on to the write gate
				return nil, nil
			}
			ending, err := ledger.Ending(ctx)
			return tell(ctx, t, args, ending, err)
		},
	})
}

// abortKey marks a run that must store nothing more. Returning an error from a
// tool callback would not do: ADK stores it as the call's result, which uses up
// the approval.
const abortKey = session.KeyPrefixTemp + "mast_abort"

// abort makes the run fail with cause at its next event or model call. Its results suit a tool callback.
func abort(ctx agent.Context, cause error) (map[string]any, error) {
	return map[string]any{}, ctx.State().Set(abortKey, cause)
}

func aborted(state session.ReadonlyState) error {
	value, _ := state.Get(abortKey)
	if cause, ok := value.(error); ok {
		return fmt.Errorf("gate: the run was stopped: %w", cause)
	}
	return nil
}

func dropIfAborted(ctx agent.InvocationContext, _ *session.Event) (*session.Event, error) {
	return nil, aborted(ctx.Session().State())
}
