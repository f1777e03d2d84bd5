package gate

import (
	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/tool"

	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// afterTool cuts the result or error of a call that ADK ran, if it is too large. Returning nil leaves it as it is.
func afterTool(ctx agent.Context, t tool.Tool, _, result map[string]any, err error) (map[string]any, error) {
	switch {
	case aborted(ctx.State()) != nil: // the run is being stopped, and an empty result makes ADK skip later callbacks
		return map[string]any{}, nil
	case ctx.ToolConfirmation() != nil: // the gate ran it, and has bounded its result
	case isHandOff(t): // which only passes control to another agent
	case err != nil && len(err.Error()) > calls.MaxResultBytes:
		return map[string]any{"error": plaintext.Clip(err.Error(), calls.MaxErrorLength), "truncated": "The error was cut."}, nil
	case err != nil: // it is short enough already
	case result == nil && t.IsLongRunning():
		return map[string]any{"status": "started"}, nil // ADK reruns a long-running tool that has no result
	default:
		if result, changed, _ := calls.Bound(result); changed {
			return result, nil
		}
	}
	return nil, nil
}
