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
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// rootKey holds the agent that a run began with. A tool's context does not lead to its agent.
const rootKey = session.KeyPrefixTemp + "mast_root"

func noteRoot(ctx agent.InvocationContext) (*genai.Content, error) {
	return nil, ctx.Session().State().Set(rootKey, ctx.Agent())
}

// askGuards shows an approved call to the BeforeToolCallbacks of later plugins and of its agent, each with
// a copy of the arguments. One that answers, fails or panics stops the call.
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
	for _, later := range slices.Backward(g.Later) {
		if guard := later.BeforeToolCallback(); guard != nil {
			guards = slices.Insert(slices.Clone(guards), 0, guard)
		}
	}
	for _, guard := range guards {
		own, err := approval.Normalize(call.Args)
		if err != nil {
			return err
		}
		answer, err := guard(ctx, t, own)
		if err == nil && answer != nil {
			err = errors.New(jsonval.Compact(answer))
		}
		if err != nil {
			return errors.New("the agent's own guard stopped it: " + plaintext.Clip(err.Error(), calls.MaxErrorLength))
		}
	}
	return nil
}
