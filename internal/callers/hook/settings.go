package hook

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file holds the settings that connect each coding agent to mastbot. They add the gateway as an MCP server, and
// run the hook around each tool call. A command prints them, or merges them into the agent's files (merge.go).
//
// They also let the agent call the gateway's tools without its own prompt, since the gateway asks in Slack. That is
// "permissions" in Claude Code, "default_tools_approval_mode" in Codex, and "trust" in Gemini CLI.

// The hook gives up after hookWait, a minute before the agent would. hookCommand spells the same time out as --wait 1h.
const (
	hookWait    = time.Hour
	hookTimeout = hookWait + time.Minute
)

// File holds settings to add to one of an agent's files, which is in JSON or TOML.
type File struct {
	// Path begins with ~ if the file is in the user's home, and is otherwise in the project.
	Path string
	// FolderVariable names the environment variable, if any, that moves the file to another folder.
	FolderVariable string
	Settings       jsonval.Object
	// Note is for whoever adds the settings, and may be "".
	Note string
}

// Text returns the settings as a file of their own.
func (f File) Text() string {
	if f.isTOML() {
		return strings.TrimSpace(mergeTOML("", f.Settings))
	}
	return jsonval.Pretty(f.Settings)
}

func (f File) isTOML() bool { return strings.HasSuffix(f.Path, ".toml") }

// PolicyText is what the bot's configuration needs, so that only what may leave the machine gets a card.
const PolicyText = "policy:\n  leave_to_agent:\n    - when: call_effect in ['read', 'local']"

// Settings returns the settings that connect the agent to the bot at url. With them, a hook that fails blocks the
// call. url goes between a shell's single quotes, so it must hold none.
func (a Agent) Settings(url string) []File { return a.settings(url) }

// hookSettings describes the "hooks" object of one agent's settings.
type hookSettings struct {
	command string
	// These name the agent's events on each side of a tool call.
	beforeEvent string
	afterEvents []string
	// options are added to every hook, and beforeOptions only to the hook before a call.
	options, beforeOptions jsonval.Object
}

// object returns the hooks by event, each for every tool. The hook before a call exits with 2 on any failure, which
// blocks the call. So a crash or a missing program blocks it too.
func (s hookSettings) object() jsonval.Object {
	entry := func(command string, extraOptions jsonval.Object) []any {
		hook := jsonval.Object{"type": "command", "command": command}
		maps.Copy(hook, s.options)
		maps.Copy(hook, extraOptions)
		return []any{jsonval.Object{"matcher": ".*", "hooks": []any{hook}}}
	}
	const orBlock = " || { echo 'mastbot did not allow this call.' >&2; exit 2; }"
	byEvent := jsonval.Object{s.beforeEvent: entry(s.command+orBlock, s.beforeOptions)}
	for _, name := range s.afterEvents {
		byEvent[name] = entry(s.command, nil)
	}
	return byEvent
}

func hookCommand(agent, url string) string {
	return fmt.Sprintf("MASTBOT_URL='%s' mastbot hook %s --wait 1h", url, agent)
}

var (
	blockOnFailure   = jsonval.Object{"onFailure": "block"}
	timeoutInSeconds = jsonval.Object{"timeout": hookTimeout.Seconds()}
)

func claudeSettings(url string) []File {
	server := jsonval.Object{"type": "http", "url": url + "/mcp", "headers": jsonval.Object{"Authorization": "Bearer ${MASTBOT_TOKEN}"}}
	hooks := hookSettings{
		command:       hookCommand("claude-code", url),
		beforeEvent:   "PreToolUse",
		afterEvents:   []string{"PostToolUse", "PostToolUseFailure"},
		options:       timeoutInSeconds,
		beforeOptions: blockOnFailure,
	}.object()
	return []File{
		{Path: ".mcp.json", Settings: jsonval.Object{"mcpServers": jsonval.Object{gatewayName: server}}},
		{Path: "~/.claude/settings.json", FolderVariable: "CLAUDE_CONFIG_DIR", Settings: jsonval.Object{
			"permissions": jsonval.Object{"allow": []any{"mcp__" + gatewayName}},
			"hooks":       hooks,
		}},
	}
}

func codexSettings(url string) []File {
	hooks := hookSettings{
		command:       hookCommand("codex", url),
		beforeEvent:   "PreToolUse",
		afterEvents:   []string{"PostToolUse"},
		options:       timeoutInSeconds,
		beforeOptions: blockOnFailure,
	}.object()
	// Codex sends no event after a command that it leaves running, so the hook also runs at Stop, the end of a turn.
	// It must never fail there, since Codex would take that for an order to go on working.
	stopHook := jsonval.Object{"type": "command", "command": hookCommand("codex", url) + " || true"}
	hooks["Stop"] = []any{jsonval.Object{"hooks": []any{stopHook}}}
	server := jsonval.Object{"url": url + "/mcp", "bearer_token_env_var": "MASTBOT_TOKEN", "default_tools_approval_mode": "approve"}
	return []File{
		{Path: "~/.codex/config.toml", FolderVariable: "CODEX_HOME", Settings: jsonval.Object{
			"mcp_servers." + gatewayName: server,
			// With a terminal, Codex can type into a running command, and no hook sees that.
			"features": jsonval.Object{"unified_exec_tty": false},
		}},
		{
			Path: "~/.codex/hooks.json", FolderVariable: "CODEX_HOME", Settings: jsonval.Object{"hooks": hooks},
			Note: "Codex skips a hook that you have not trusted, and does not say so. Trust these with /hooks.",
		},
	}
}

func geminiSettings(url string) []File {
	server := jsonval.Object{"httpUrl": url + "/mcp", "headers": jsonval.Object{"Authorization": "Bearer $MASTBOT_TOKEN"}, "trust": true}
	// In GitHub Actions, Gemini CLI gives a hook only the variables that its settings name.
	token := jsonval.Object{"MASTBOT_TOKEN": "${MASTBOT_TOKEN:-}", "MASTBOT_TOKEN_FILE": "${MASTBOT_TOKEN_FILE:-}"}
	hooks := hookSettings{
		command:     hookCommand("gemini-cli", url),
		beforeEvent: "BeforeTool",
		afterEvents: []string{"AfterTool"},
		options:     jsonval.Object{"timeout": hookTimeout.Milliseconds(), "env": token},
	}.object()
	settings := jsonval.Object{"mcpServers": jsonval.Object{gatewayName: server}, "hooks": hooks}
	return []File{{Path: "~/.gemini/settings.json", Settings: settings}}
}
