package gate

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"regexp"
	"strings"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/model"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/internal/agent/tree"
)

// The gate works only where ADK asks plugins before it runs a tool, and can resume a call after a verdict. This file
// refuses the kinds of agent and tool for which that does not hold, so that none of them can run a call unasked.

// ErrUnsupported is wrapped by the error for an agent or tool on which ADK would skip the gate, run an approved call
// twice, or fail to resume.
var ErrUnsupported = errors.New("cannot be gated")

func unsupported(kind, name, why string) error {
	return fmt.Errorf("%s %q %w: %s", kind, name, ErrUnsupported, why)
}

// CheckAgent accepts an LLM agent whose sub-agents are all in chat mode or all in task mode, with tools that the gate
// can stop. The gate makes this check on each message; call it at start to fail sooner. The tools inside a toolset are
// checked before each model call.
//
// The modes are ADK's (llmagent.Mode). A chat agent has the conversation transferred to it, and a task agent is given
// one task to finish.
func CheckAgent(root agent.Agent) error {
	var firstSubAgentMode llmagent.Mode
	for i, a := range tree.All(root) {
		llm, isLLMAgent := tree.AsLLM(a) // llm points at the agent's private settings
		if !isLLMAgent {
			return unsupported("agent", a.Name(),
				"it is not an LLM agent, and workflow, sequential, parallel, loop, remote and custom agents cannot wait for a verdict")
		}
		mode := cmp.Or(*llm.Mode, llmagent.ModeChat)
		isSubAgent := i > 0 // the root comes first, and its mode may differ from the others
		if isSubAgent {
			firstSubAgentMode = cmp.Or(firstSubAgentMode, mode)
		}
		switch {
		case mode == llmagent.ModeSingleTurn:
			return unsupported("agent", a.Name(), "a single-turn agent cannot wait for a verdict; use task mode")
		case isSubAgent && mode != firstSubAgentMode:
			return unsupported("agent", a.Name(), "with both chat and task sub-agents, ADK gives a verdict to the wrong agent; use one mode")
		}
		for _, t := range *llm.Tools {
			if err := checkGatable(t); err != nil {
				return err
			}
		}
		for _, set := range *llm.Toolsets {
			if strings.HasPrefix(tree.ADKType(set), "tool/mcptoolset.") {
				return unsupported("toolset", set.Name(), whyNotMCPToolset)
			}
		}
	}
	return nil
}

const (
	whyNotMCPToolset = "ADK's mcptoolset sends a call again after a lost connection; use mastbot's mcptools"
	whyNotBuiltIn    = "the model's provider runs it, out of the gate's sight"
)

// testedKinds matches the ADK types of the tools that are known to ask plugins, or that only add to the prompt and are
// never called. A type is written as its package within ADK and its name, such as "tool/agenttool.agentTool".
var testedKinds = regexp.MustCompile(`^tool/(functiontool|exitlooptool|exampletool|loadartifactstool|loadmemorytool|preloadmemorytool|skilltoolset)[./]`)

// refuseUngatableAgent is called with each message from a user, and fails the run if CheckAgent does.
func refuseUngatableAgent(ctx agent.InvocationContext, _ *genai.Content) (*genai.Content, error) {
	return nil, CheckAgent(ctx.Agent())
}

// checkGatable returns an error for a tool that could run without the gate being asked, or could run a call twice.
func checkGatable(t tool.Tool) error {
	adkType := tree.ADKType(t) // "" for a tool that is not one of ADK's own
	switch {
	case strings.HasPrefix(adkType, "tool/agenttool."):
		return unsupported("tool", t.Name(), "an agent wrapped as a tool runs its own tools without plugins; make it a sub-agent")
	case strings.HasPrefix(adkType, "tool/mcptoolset."):
		return unsupported("tool", t.Name(), whyNotMCPToolset)
	case strings.HasPrefix(adkType, "tool/geminitool."):
		return unsupported("tool", t.Name(), whyNotBuiltIn)
	case adkType != "" && !isHandOff(t) && !testedKinds.MatchString(adkType):
		return unsupported("tool", t.Name(),
			"it is a kind of ADK tool that mastbot does not know ("+adkType+"), which might run without asking plugins")
	}
	if _, streams := t.(streaming); streams {
		return unsupported("tool", t.Name(), "ADK runs streaming tools without asking plugins")
	}
	return nil
}

// checkOfferedTools refuses a request to the model that offers a tool which ADK would run without asking the gate.
func checkOfferedTools(req *model.LLMRequest) error {
	for _, value := range req.Tools {
		if t, ok := value.(tool.Tool); ok {
			if err := checkGatable(t); err != nil {
				return err
			}
		}
	}
	if req.Config == nil {
		return nil
	}
	for _, t := range req.Config.Tools {
		if t == nil {
			continue
		}
		// Every field of a genai.Tool but FunctionDeclarations turns on a tool that the provider runs, such as a search.
		for field, value := range reflect.ValueOf(*t).Fields() {
			if field.Name != "FunctionDeclarations" && !value.IsZero() {
				return unsupported("built-in tool", field.Name, whyNotBuiltIn)
			}
		}
	}
	return nil
}

// isHandOff reports whether t is one of ADK's own tools for passing control to another agent, or for giving a final answer.
// It goes by type, since any server can name a tool transfer_to_agent.
func isHandOff(t any) bool {
	switch tree.ADKType(t) {
	case "internal/llminternal.TransferToAgentTool",
		"internal/llminternal.setModelResponseTool",
		"internal/workflowinternal.FinishTaskTool",
		"internal/workflowinternal.TaskAgentTool":
		return true
	}
	return false
}

// streaming is a tool that yields its result in pieces.
type streaming interface {
	RunStream(ctx agent.Context, args any) iter.Seq2[string, error]
}
