package gate

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/tree"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// ADK normally shows a call to each BeforeToolCallback, any of which can stop it. This file calls those callbacks
// guards. The gate runs an approved call itself, from inside its own callback, so ADK never reaches the later ones.
// The gate therefore asks them itself, just before it runs the call.

// rootKey is the key of temporary session state that holds the agent which a run began with. A tool's context gives
// only the name of its agent, which is then looked up from this root.
const rootKey = session.KeyPrefixTemp + "mast_root"

func rememberRootAgent(ctx agent.InvocationContext) (*genai.Content, error) {
	return nil, ctx.Session().State().Set(rootKey, ctx.Agent())
}

// askGuards shows an approved call to the BeforeToolCallbacks of later plugins and of its agent, each with
// a copy of the arguments. If one returns a result or an error, or panics, the call must not run, and veto says why.
func (g *writeGate) askGuards(ctx agent.Context, t tool.Tool, call approval.Call) (veto error) {
	defer func() {
		if cause := recover(); cause != nil {
			veto = fmt.Errorf("the agent's own guard panicked: %v", cause)
		}
	}()
	value, _ := ctx.State().Get(rootKey)
	root, _ := value.(agent.Agent)
	if root == nil || root.FindAgent(call.Agent) == nil {
		return fmt.Errorf("the agent %s cannot be found, so its guards cannot be asked", call.Agent)
	}
	guards, err := tree.Guards(root.FindAgent(call.Agent))
	if err != nil {
		return err
	}
	// The plugins' guards go in front of the agent's, in the order in which the plugins are registered.
	for _, later := range slices.Backward(g.Later) {
		if guard := later.BeforeToolCallback(); guard != nil {
			guards = slices.Insert(slices.Clone(guards), 0, guard)
		}
	}
	for _, guard := range guards {
		argsCopy, err := approval.Normalize(call.Args)
		if err != nil {
			return err
		}
		answer, err := guard(ctx, t, argsCopy)
		if err == nil && answer != nil {
			err = errors.New(jsonval.Compact(answer))
		}
		if err != nil {
			return errors.New("the agent's own guard stopped it: " + calls.ClipError(err.Error()))
		}
	}
	return nil
}
