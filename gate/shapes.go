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

// ErrUnsupported is wrapped by the error for an agent or tool on which ADK would
// skip the gate, run an approved call twice, or fail to resume.
var ErrUnsupported = errors.New("cannot be gated")

func unsupported(kind, name, why string) error {
	return fmt.Errorf("%s %q %w: %s", kind, name, ErrUnsupported, why)
}

// CheckAgent accepts an LLM agent whose sub-agents are all in chat mode or all
// in task mode, with tools that the gate can stop. The gate makes this check on
// each message; call it at start to fail sooner. The tools inside a toolset are
// checked before each model call.
func CheckAgent(root agent.Agent) error {
	var subMode llmagent.Mode
	for i, a := range tree.All(root) {
		llm, ok := tree.Open(a)
		if !ok {
			return unsupported("agent", a.Name(), "it is not an LLM agent, and workflow, sequential, parallel, loop, remote and custom agents cannot wait for a verdict")
		}
		mode := cmp.Or(*llm.Mode, llmagent.ModeChat)
		if i > 0 { // the root comes first, and its mode may differ from the others
			subMode = cmp.Or(subMode, mode)
		}
		switch {
		case mode == llmagent.ModeSingleTurn:
			return unsupported("agent", a.Name(), "a single-turn agent cannot wait for a verdict; use task mode")
		case i > 0 && mode != subMode:
			return unsupported("agent", a.Name(), "with both chat and task sub-agents, ADK gives a verdict to the wrong agent; use one mode")
		}
		for _, t := range *llm.Tools {
			if err := checkTool(t); err != nil {
				return err
			}
		}
		for _, set := range *llm.Toolsets {
			if strings.HasPrefix(tree.Origin(set), "tool/mcptoolset.") {
				return unsupported("toolset", set.Name(), retries)
			}
		}
	}
	return nil
}

// These are reasons why a tool cannot be gated.
const (
	retries = "ADK's mcptoolset sends a call again after a lost connection; use mastbot's mcptools"
	builtIn = "the model's provider runs it, out of the gate's sight"
)

// testedKinds are ADK's own tools that are known to ask plugins, or never to be called.
var testedKinds = regexp.MustCompile(`^tool/(functiontool|exitlooptool|exampletool|loadartifactstool|loadmemorytool|preloadmemorytool|skilltoolset)[./]`)

func checkRun(ctx agent.InvocationContext, _ *genai.Content) (*genai.Content, error) {
	return nil, CheckAgent(ctx.Agent())
}

func checkTool(t tool.Tool) error {
	switch origin := tree.Origin(t); {
	case strings.HasPrefix(origin, "tool/agenttool."):
		return unsupported("tool", t.Name(), "an agent wrapped as a tool runs its own tools without plugins; make it a sub-agent")
	case strings.HasPrefix(origin, "tool/mcptoolset."):
		return unsupported("tool", t.Name(), retries)
	case strings.HasPrefix(origin, "tool/geminitool."):
		return unsupported("tool", t.Name(), builtIn)
	case origin != "" && !isHandOff(t) && !testedKinds.MatchString(origin):
		return unsupported("tool", t.Name(), "it is a kind of ADK tool that mastbot does not know ("+origin+"), which might run without asking plugins")
	}
	if _, streams := t.(streaming); streams {
		return unsupported("tool", t.Name(), "ADK runs streaming tools without asking plugins")
	}
	return nil
}

// checkRequest refuses a request to the model that offers a tool which ADK would run without asking the gate.
func checkRequest(req *model.LLMRequest) error {
	for _, value := range req.Tools {
		if t, ok := value.(tool.Tool); ok {
			if err := checkTool(t); err != nil {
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
		for field, value := range reflect.ValueOf(*t).Fields() {
			if field.Name != "FunctionDeclarations" && !value.IsZero() {
				return unsupported("built-in tool", field.Name, builtIn)
			}
		}
	}
	return nil
}

// isHandOff reports whether t is one of ADK's own tools for passing control.
// It goes by type, since any server can name a tool transfer_to_agent.
func isHandOff(t any) bool {
	switch tree.Origin(t) {
	case "internal/llminternal.TransferToAgentTool", "internal/llminternal.setModelResponseTool",
		"internal/workflowinternal.FinishTaskTool", "internal/workflowinternal.TaskAgentTool":
		return true
	}
	return false
}

type streaming interface {
	RunStream(ctx agent.Context, args any) iter.Seq2[string, error]
}
