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

	// beforeEvent and afterEvents name the agent's events on each side of a tool call.
	beforeEvent string
	afterEvents []string
	// turnEndEvent names the event that comes when the coding agent has finished answering a prompt. It is set only for
	// an agent that sends no event after a command which it leaves running.
	turnEndEvent string
	// isGateway reports whether a call is to a tool of mastbot's gateway, which asks for approval itself.
	isGateway func(event) bool
	// allow returns the JSON object that the hook prints to let a call run. p is the bot's reply to the claim, with the
	// approved arguments. notice is for the model, and may be "".
	allow func(p wire.Permission, notice string) approval.Args
	// noticeAfterCall is set if the model can be told something only after the call.
	noticeAfterCall bool
	// ending reads how a call ended, from an event that shows no error. It knows the agent's own signs of failure.
	ending func(event) ending
	// typesIntoShell is set if the agent can send a running command more input, and no hook sees that.
	typesIntoShell bool
	// mergesArgs is set if the agent merges edited arguments into the original ones, so that an edit cannot remove one.
	mergesArgs bool
	// settings returns what to add to the agent's settings files, to connect it to the bot at url.
	settings func(url string) []File
}

// Agents lists the coding agents that the hook supports.
var Agents = []Agent{{
	Name:        "claude-code",
	DefaultWait: 9 * time.Minute,
	beforeEvent: "PreToolUse",
	afterEvents: []string{"PostToolUse", "PostToolUseFailure"},
	isGateway:   namedForGateway,
	allow:       allowWithInput,
	ending:      claudeEnding,
	settings:    claudeSettings,
}, {
	Name:           "codex",
	DefaultWait:    9 * time.Minute,
	beforeEvent:    "PreToolUse",
	afterEvents:    []string{"PostToolUse"},
	turnEndEvent:   "Stop",
	isGateway:      namedForGateway,
	allow:          allowWithInput,
	ending:         codexEnding,
	typesIntoShell: true,
	settings:       codexSettings,
}, {
	Name:            "gemini-cli",
	DefaultWait:     50 * time.Second,
	beforeEvent:     "BeforeTool",
	afterEvents:     []string{"AfterTool"},
	isGateway:       func(e event) bool { return e.MCP.Server == gatewayName },
	allow:           allowInGemini,
	noticeAfterCall: true,
	ending:          geminiEnding,
	mergesArgs:      true,
	settings:        geminiSettings,
}}

// Find returns the agent that has the given name.
func Find(name string) (Agent, error) {
	if i := slices.IndexFunc(Agents, func(a Agent) bool { return a.Name == name }); i >= 0 {
		return Agents[i], nil
	}
	return Agent{}, fmt.Errorf("%q is not claude-code, codex or gemini-cli", name)
}

// refuseInteractive returns an error for a command that reads further commands from its input, such as a bare shell, if
// the agent could type into it. Such a call must not run, whatever anyone decides.
func (a Agent) refuseInteractive(tool string, args approval.Args) error {
	command, _ := args["command"].(string)
	if !a.typesIntoShell || tool != "Bash" {
		return nil
	}
	if program := shell.InteractiveProgram(command); program != "" {
		return fmt.Errorf("not run: %s would take commands from its standard input, where nobody could approve them. Give it a script or a command to run", program)
	}
	return nil
}

// namedForGateway reports whether a tool's name shows that it is the gateway's. Claude Code and Codex name an MCP tool
// mcp__SERVER__TOOL, and gatewayName is "mastbot". A name with a further pair of underscores does not count,
// since it could belong to a server such as "mastbot__other".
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

// allowInGemini lets a call of Gemini CLI run, with the approved arguments if they were edited. It drops the notice,
// which Gemini CLI takes only after the call.
func allowInGemini(p wire.Permission, _ string) approval.Args {
	answer := approval.Args{"decision": "allow"}
	if p.EditedBy != "" {
		answer["hookSpecificOutput"] = approval.Args{"hookEventName": "BeforeTool", "tool_input": p.Args}
	}
	return answer
}
