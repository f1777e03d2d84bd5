package hook

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// The hook gives up after hookWait, a minute before the agent would.
const (
	hookWait    = time.Hour
	hookTimeout = hookWait + time.Minute
)

// File holds settings to add to one file. Path is for a person to read, and is not always a real path.
type File struct {
	Path, Text string
}

// Settings returns the settings that connect the agent to the bot at url. With them, a hook that fails blocks the
// call. The last File is for the bot's own configuration. url goes between a shell's single quotes, so it must hold
// none.
func (a Agent) Settings(url string) []File {
	tools := strings.ReplaceAll(jsonval.Compact(slices.Concat(a.changes, a.reads)), ",", ", ")
	lines := []string{"caller_tools: " + tools, "policy:", "  read_only:"}
	for _, name := range a.reads { // one to a line, as in the list that init writes
		lines = append(lines, "    - "+jsonval.Compact(name))
	}
	return append(a.settings(url), File{Path: "mastbot.yaml, on the bot, merged into the policy that is there", Text: strings.Join(lines, "\n")})
}

// hooks returns an agent's hook settings. timeout is in the agent's own unit, and more is added to the hook before a
// call. That hook exits with 2 on any failure, so a crash or a missing program blocks the call too.
func hooks(agent, url string, timeout int64, more jsonval.Object, before string, after ...string) jsonval.Object {
	command := hookCommand(agent, url)
	entry := func(command string, more jsonval.Object) []jsonval.Object {
		hook := jsonval.Object{"type": "command", "command": command, "timeout": timeout}
		maps.Copy(hook, more)
		return []jsonval.Object{{"matcher": ".*", "hooks": []jsonval.Object{hook}}}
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

var blockOnFailure = jsonval.Object{"onFailure": "block"}

func claudeSettings(url string) []File {
	server := jsonval.Object{"type": "http", "url": url + "/mcp", "headers": jsonval.Object{"Authorization": "Bearer ${MASTBOT_TOKEN}"}}
	return []File{
		{".mcp.json", jsonval.Pretty(jsonval.Object{"mcpServers": jsonval.Object{gatewayName: server}})},
		{"~/.claude/settings.json", jsonval.Pretty(jsonval.Object{
			"permissions": jsonval.Object{"allow": []string{"mcp__" + gatewayName}},
			"hooks":       hooks("claude-code", url, int64(hookTimeout.Seconds()), blockOnFailure, "PreToolUse", "PostToolUse", "PostToolUseFailure"),
		})},
	}
}

func codexSettings(url string) []File {
	all := hooks("codex", url, int64(hookTimeout.Seconds()), blockOnFailure, "PreToolUse", "PostToolUse")
	// Codex would take this hook's failure for an order to go on working.
	all["Stop"] = []jsonval.Object{{"hooks": []jsonval.Object{{"type": "command", "command": hookCommand("codex", url) + " || true"}}}}
	return []File{
		{"~/.codex/config.toml", fmt.Sprintf(`# Codex skips a hook that you have not trusted, and does not say so. Trust these with /hooks.
[mcp_servers.%s]
url = %q
bearer_token_env_var = "MASTBOT_TOKEN"
required = true
default_tools_approval_mode = "approve"

# With a terminal, Codex can type into a running command, and no hook sees that.
[features]
unified_exec_tty = false`, gatewayName, url+"/mcp")},
		{"~/.codex/hooks.json", jsonval.Pretty(jsonval.Object{"hooks": all})},
	}
}

func geminiSettings(url string) []File {
	server := jsonval.Object{"httpUrl": url + "/mcp", "headers": jsonval.Object{"Authorization": "Bearer $MASTBOT_TOKEN"}, "trust": true}
	return []File{{"~/.gemini/settings.json", jsonval.Pretty(jsonval.Object{
		"mcpServers": jsonval.Object{gatewayName: server},
		"hooks":      hooks("gemini-cli", url, hookTimeout.Milliseconds(), nil, "BeforeTool", "AfterTool"),
	})}}
}
