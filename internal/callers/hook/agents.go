package hook

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/wire"
	"github.com/mastbot/mastbot/internal/text/shell"
)

// Agent describes how one coding agent runs its hooks, and what it expects of them.
type Agent struct {
	Name string
	// DefaultWait is how long to wait for a verdict. It is less than the agent's default limit on a hook, since past that
	// limit the agent would run the call.
	DefaultWait time.Duration

	// before and after name the agent's events on each side of a tool call.
	before string
	after  []string
	// turnEnd is the event at the end of a turn, for an agent that says nothing of a command that it leaves running.
	turnEnd string
	// isGateway reports whether a call is to a tool of mastbot's gateway, which asks for approval itself.
	isGateway func(event) bool
	// allow returns the output that lets a call run. notice is for the model, and may be "".
	allow func(p wire.Permission, notice string) approval.Args
	// noticeAfterCall is set if the model can be told something only after the call.
	noticeAfterCall bool
	// ending reads how a call ended from an event that names no error.
	ending func(event) ending
	// typesIntoShell is set if the agent can send a running command more input, and no hook sees that.
	typesIntoShell bool
	// merges is set if the agent merges edited arguments into the original ones, so that an edit cannot remove one.
	merges bool
	// settings returns what connects the agent to the bot at url.
	settings func(url string) []File
}

// Agents lists the coding agents that the hook supports.
var Agents = []Agent{{
	Name: "claude-code", DefaultWait: 9 * time.Minute, before: "PreToolUse", after: []string{"PostToolUse", "PostToolUseFailure"},
	isGateway: namedForGateway, allow: allowWithInput, settings: claudeSettings, ending: claudeEnding,
}, {
	Name: "codex", DefaultWait: 9 * time.Minute, before: "PreToolUse", after: []string{"PostToolUse"},
	isGateway: namedForGateway, allow: allowWithInput, settings: codexSettings, ending: codexEnding, typesIntoShell: true, turnEnd: "Stop",
}, {
	Name: "gemini-cli", DefaultWait: 50 * time.Second, before: "BeforeTool", after: []string{"AfterTool"}, noticeAfterCall: true, merges: true,
	isGateway: func(e event) bool { return e.MCP.Server == gatewayName },
	allow: func(p wire.Permission, _ string) approval.Args {
		answer := approval.Args{"decision": "allow"}
		if p.EditedBy != "" {
			answer["hookSpecificOutput"] = approval.Args{"hookEventName": "BeforeTool", "tool_input": p.Args}
		}
		return answer
	},
	settings: geminiSettings, ending: geminiEnding,
}}

// Find returns the agent that has the given name.
func Find(name string) (Agent, error) {
	if i := slices.IndexFunc(Agents, func(a Agent) bool { return a.Name == name }); i >= 0 {
		return Agents[i], nil
	}
	return Agent{}, fmt.Errorf("%q is not claude-code, codex or gemini-cli", name)
}

// refusal says why a call must not run whatever anyone decides, or is nil.
func (a Agent) refusal(tool string, args approval.Args) error {
	command, _ := args["command"].(string)
	if !a.typesIntoShell || tool != "Bash" {
		return nil
	}
	if program := shell.InteractiveProgram(command); program != "" {
		return fmt.Errorf("not run: %s would take commands from its standard input, where nobody could approve them. Give it a script or a command to run", program)
	}
	return nil
}

// namedForGateway reports whether a tool's name shows that it is the gateway's. A name with a further pair of
// underscores does not count, since it could belong to a server such as "mastbot__other".
func namedForGateway(e event) bool {
	tool, ours := strings.CutPrefix(e.Tool, "mcp__"+gatewayName+"__")
	return ours && !strings.Contains(tool, "__") && !strings.HasPrefix(tool, "_")
}

// allowWithInput lets a call of Claude Code or Codex run, with the approved arguments in place of its own.
func allowWithInput(p wire.Permission, notice string) approval.Args {
	answer := approval.Args{"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": p.Args}
	if notice != "" {
		answer["additionalContext"] = notice
	}
	return approval.Args{"hookSpecificOutput": answer}
}
