package hook

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// The hook gives up after hookWait, a minute before the agent would. hookCommand spells the same time out as --wait 1h.
const (
	hookWait    = time.Hour
	hookTimeout = hookWait + time.Minute
)

// File holds settings to add to one of an agent's files, which is in JSON or TOML.
type File struct {
	// Path begins with ~ if the file is in the user's home, and is otherwise in the project.
	Path string
	// Moved names the environment variable, if any, that gives another place for the file's folder.
	Moved    string
	Settings jsonval.Object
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

// hooks returns an agent's hook settings for the events that before and after name. The keys of each are added to
// every hook. Those of more, which may be nil, are added only to the hook before a call.
// That hook exits with 2 on any failure, so a crash or a missing program blocks the call too.
func hooks(command string, each, more jsonval.Object, before string, after ...string) jsonval.Object {
	entry := func(command string, more jsonval.Object) []any {
		hook := jsonval.Object{"type": "command", "command": command}
		maps.Copy(hook, each)
		maps.Copy(hook, more)
		return []any{jsonval.Object{"matcher": ".*", "hooks": []any{hook}}}
	}
	all := jsonval.Object{before: entry(command+" || { echo 'mastbot did not allow this call.' >&2; exit 2; }", more)}
	for _, name := range after {
		all[name] = entry(command, nil)
	}
	return all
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
	return []File{
		{Path: ".mcp.json", Settings: jsonval.Object{"mcpServers": jsonval.Object{gatewayName: server}}},
		{Path: "~/.claude/settings.json", Moved: "CLAUDE_CONFIG_DIR", Settings: jsonval.Object{
			"permissions": jsonval.Object{"allow": []any{"mcp__" + gatewayName}},
			"hooks":       hooks(hookCommand("claude-code", url), timeoutInSeconds, blockOnFailure, "PreToolUse", "PostToolUse", "PostToolUseFailure"),
		}},
	}
}

func codexSettings(url string) []File {
	all := hooks(hookCommand("codex", url), timeoutInSeconds, blockOnFailure, "PreToolUse", "PostToolUse")
	// Codex would take this hook's failure for an order to go on working.
	all["Stop"] = []any{jsonval.Object{"hooks": []any{jsonval.Object{"type": "command", "command": hookCommand("codex", url) + " || true"}}}}
	server := jsonval.Object{"url": url + "/mcp", "bearer_token_env_var": "MASTBOT_TOKEN", "default_tools_approval_mode": "approve"}
	return []File{
		{Path: "~/.codex/config.toml", Moved: "CODEX_HOME", Settings: jsonval.Object{
			"mcp_servers." + gatewayName: server,
			// With a terminal, Codex can type into a running command, and no hook sees that.
			"features": jsonval.Object{"unified_exec_tty": false},
		}},
		{
			Path: "~/.codex/hooks.json", Moved: "CODEX_HOME", Settings: jsonval.Object{"hooks": all},
			Note: "Codex skips a hook that you have not trusted, and does not say so. Trust these with /hooks.",
		},
	}
}

func geminiSettings(url string) []File {
	server := jsonval.Object{"httpUrl": url + "/mcp", "headers": jsonval.Object{"Authorization": "Bearer $MASTBOT_TOKEN"}, "trust": true}
	// In GitHub Actions, Gemini CLI gives a hook only the variables that its settings name.
	token := jsonval.Object{"MASTBOT_TOKEN": "${MASTBOT_TOKEN:-}", "MASTBOT_TOKEN_FILE": "${MASTBOT_TOKEN_FILE:-}"}
	all := hooks(hookCommand("gemini-cli", url), jsonval.Object{"timeout": hookTimeout.Milliseconds(), "env": token}, nil, "BeforeTool", "AfterTool")
	return []File{{Path: "~/.gemini/settings.json", Settings: jsonval.Object{"mcpServers": jsonval.Object{gatewayName: server}, "hooks": all}}}
}
