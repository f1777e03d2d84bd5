package gate

import (
	"fmt"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/plugin"
	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/tool"
)

// This file has two safeguards for an approved call. The outbox is a plugin that answers a call which has already
// ended from its recorded ending, so that a repeated verdict runs nothing. An abort stops a run whose Ledger has failed
// before ADK stores anything more, so that the same verdict can be sent again.

// NewOutbox builds the plugin that answers a call which has already ended with what happened then. It runs nothing.
// Pass the write gate's Ledger, or nil if that has none.
func NewOutbox(ledger Ledger) (*plugin.Plugin, error) {
	if ledger == nil {
		ledger = &stateLedger{} // reads endings from session state, where a gate with no Ledger records them
	}
	return plugin.New(plugin.Config{
		Name: OutboxName,
		BeforeToolCallback: func(ctx agent.Context, t tool.Tool, args map[string]any) (map[string]any, error) {
			if ctx.ToolConfirmation() == nil {
				// The call comes with no verdict, so it is new. A nil result passes it on to the write gate.
				return nil, nil
			}
			ending, err := ledger.Ending(ctx)
			// An error aborts the run. A call with no ending yet goes on to the write gate.
			return answerWithEnding(ctx, t, args, ending, err)
		},
	})
}

// abortKey is the key of temporary session state that marks a run which must store nothing more. It holds the cause.
// Returning an error from a tool callback would not do: ADK stores that as the call's result, which uses up the approval.
const abortKey = session.KeyPrefixTemp + "mast_abort"

// abort makes the run fail with cause at its next event or model call. A tool callback returns what abort returns.
// The result is empty but not nil, which keeps ADK from running the tool.
func abort(ctx agent.Context, cause error) (map[string]any, error) {
	return map[string]any{}, ctx.State().Set(abortKey, cause)
}

// abortError returns the error that the run must fail with, or nil if abort has not been called.
func abortError(state session.ReadonlyState) error {
	value, _ := state.Get(abortKey)
	if cause, ok := value.(error); ok {
		return fmt.Errorf("gate: the run was stopped: %w", cause)
	}
	return nil
}

// failIfAborted is called with each event before ADK stores it. After an abort, its error keeps the event from being stored.
func failIfAborted(ctx agent.InvocationContext, _ *session.Event) (*session.Event, error) {
	return nil, abortError(ctx.Session().State())
}
