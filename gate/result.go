package gate

import (
	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/tool"

	"github.com/mastbot/mastbot/internal/requests/calls"
)

// limitResultSize is the gate's AfterToolCallback. It cuts a tool's result or error if that is too large to store and
// to show to the model. It returns the result that replaces the tool's, or nil to leave that as it is. The unnamed
// parameter is the call's arguments.
func limitResultSize(ctx agent.Context, t tool.Tool, _, result map[string]any, err error) (map[string]any, error) {
	switch {
	case abortError(ctx.State()) != nil:
		// The gate is stopping the run. An empty result makes ADK skip the later callbacks.
		return map[string]any{}, nil
	case ctx.ToolConfirmation() != nil:
		// The call came with a verdict, so the gate ran it, and has cut its result already.
		return nil, nil
	case isHandOff(t):
		return nil, nil
	case err != nil && len(err.Error()) > calls.MaxResultBytes:
		// An error may be as large as a result. One that is larger is cut to MaxErrorLength, which is far less.
		return map[string]any{"error": calls.ClipError(err.Error()), "truncated": "The error was cut."}, nil
	case err != nil:
		return nil, nil
	case result == nil && t.IsLongRunning():
		// ADK runs a long-running tool again if it has no result, so it is given one.
		return map[string]any{"status": "started"}, nil
	}
	// Bound cuts a result that is too large or too deep. For a result that is not JSON, changed is false.
	bounded, changed, _ := calls.Bound(result)
	if changed {
		return bounded, nil
	}
	return nil, nil
}
