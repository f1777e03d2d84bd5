package hook

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/api"
)

// Agent is one coding agent's way with hooks.
type Agent struct {
	Name string
	// DefaultWait ends before the agent's own default limit on a hook, past which it would run the call.
	DefaultWait time.Duration

	before    string
	after     []string
	isGateway func(event) bool
	allow     func(p api.Permission, aside string) approval.Args
	// hearsAfter is set if the model can be told something only after the call.
	hearsAfter bool
	// noStatus names the tool for which the agent passes on the output, and not whether it failed.
	noStatus string
	// merges is set if the agent lays an edit over the model's arguments, so that none can be taken out.
	merges   bool
	settings func(url string) []File
	// changes and reads are its tools' names.
	changes, reads []string
}

// Agents lists those that have a hook.
var Agents = []Agent{{
	Name: "claude-code", DefaultWait: 9 * time.Minute, before: "PreToolUse", after: []string{"PostToolUse", "PostToolUseFailure"},
	isGateway: namedForGateway, allow: allowWithInput, settings: claudeSettings,
	changes: []string{"Bash", "Edit", "Write", "NotebookEdit", "WebFetch", "mcp__*"},
	reads:   []string{"Read", "Glob", "Grep", "WebSearch", "ToolSearch", "TodoWrite", "Task*", "Agent", "Skill", "AskUserQuestion", "*PlanMode"},
}, {
	Name: "codex", DefaultWait: 9 * time.Minute, before: "PreToolUse", after: []string{"PostToolUse"},
	isGateway: namedForGateway, allow: allowWithInput, settings: codexSettings, noStatus: "Bash",
	changes: []string{"Bash", "apply_patch", "mcp__*"},
	reads:   []string{"update_plan", "view_image"},
}, {
	Name: "gemini-cli", DefaultWait: 50 * time.Second, before: "BeforeTool", after: []string{"AfterTool"}, hearsAfter: true, merges: true,
	isGateway: func(e event) bool { return e.MCP.Server == gatewayName },
	allow: func(p api.Permission, _ string) approval.Args {
		answer := approval.Args{"decision": "allow"}
		if p.EditedBy != "" {
			answer["hookSpecificOutput"] = approval.Args{"hookEventName": "BeforeTool", "tool_input": p.Args}
		}
		return answer
	},
	settings: geminiSettings,
	changes:  []string{"run_shell_command", "write_file", "replace", "web_fetch", "mcp_*"},
	reads:    []string{"read_file", "read_many_files", "list_directory", "glob", "grep_search", "google_web_search", "write_todos"},
}}

// Find returns the agent with a name.
func Find(name string) (Agent, error) {
	if i := slices.IndexFunc(Agents, func(a Agent) bool { return a.Name == name }); i >= 0 {
		return Agents[i], nil
	}
	return Agent{}, fmt.Errorf("%q is not claude-code, codex or gemini-cli", name)
}

// namedForGateway goes by the tool's name, in which a further pair of underscores could be the end of another server's.
func namedForGateway(e event) bool {
	tool, ours := strings.CutPrefix(e.Tool, "mcp__"+gatewayName+"__")
	return ours && !strings.Contains(tool, "__") && !strings.HasPrefix(tool, "_")
}

func allowWithInput(p api.Permission, aside string) approval.Args {
	answer := approval.Args{"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": p.Args}
	if aside != "" {
		answer["additionalContext"] = aside
	}
	return approval.Args{"hookSpecificOutput": answer}
}
