package e2e

import (
	"fmt"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
)

const listsOnly = `read_only: [{tools: [Bash, run_shell_command], when: "shell(args.command).all(c, c[0] in ['ls', 'pwd'])"}]`

// hooked runs the hook as an agent would, for one event.
type hooked struct {
	*rig.World
	env []string
}

func (h hooked) run(agent, event, command string, more ...string) *rig.Process {
	input := fmt.Sprintf(`{"hook_event_name": %q, "session_id": "s", "cwd": "/srv/app", "tool_name": "Bash", "tool_input": {"command": %q}, "tool_response": {"stdout": "it ran"}}`, event, command)
	return h.SpawnWithInput(input, h.env, append([]string{"hook", agent}, more...)...)
}

func (h hooked) expect(p *rig.Process, status int, parts ...string) {
	h.T.Helper()
	if got := p.Wait(); got != status || !rig.Has(p.Output(), parts...) || parts == nil && p.Output() != "" {
		h.T.Fatalf("the hook exited with %d and wrote %q", got, p.Output())
	}
}

func startHooks(t *testing.T, policy string) hooked {
	w, bot := start(t, rig.Options{Config: rig.Callers, Policy: listsOnly + "\n" + policy})
	return hooked{w, []string{"MASTBOT_URL=" + bot.URL, "MASTBOT_TOKEN=" + rig.Token("ci"), "HOME=" + t.TempDir()}}
}

func TestEachHookPassesOnAnEditAndReportsTheResult(t *testing.T) {
	t.Parallel()
	for agent, c := range map[string]struct{ before, after, answer, state string }{
		"claude-code": {"PreToolUse", "PostToolUse", `"updatedInput":{"command":"rm y"}`, "*succeeded*"},
		"codex":       {"PreToolUse", "PostToolUse", `"permissionDecision":"allow"`, "*unreported*"},
		"gemini-cli":  {"BeforeTool", "AfterTool", `"tool_input":{"command":"rm y"}`, "*succeeded*"},
	} {
		t.Run(agent, func(t *testing.T) {
			h := startHooks(t, "")
			h.expect(h.run(agent, c.before, "ls -l | pwd"), 0)
			h.expect(h.run(agent, c.after, "ls -l | pwd"), 0)
			before := h.run(agent, c.before, "ls; rm -rf x")
			contains(t, h.Card(1).String(), "/srv/app")
			h.Edit(ben, h.Card(1), "command", "rm y")
			h.expect(before, 0, c.answer)
			after := h.run(agent, c.after, "rm y")
			h.Reply(h.Card(1), c.state, "is private")
			after.Wait()
			contains(t, before.Output()+after.Output(), "ben edited this call")
		})
	}
}

func TestAHookBlocksAllThatItIsNotSureOf(t *testing.T) {
	h := startHooks(t, "deny: [{tools: [Bash], when: \"args.command == 'reboot'\", reason: Never.}]\nrules: [{tools: [Bash], when: \"args.command == 'make'\", on_mutation: apply}]")
	run := func(command string, more ...string) *rig.Process {
		return h.run("claude-code", "PreToolUse", command, more...)
	}
	h.expect(run("make"), 0)
	h.expect(run("reboot"), 2, "Never.")
	rejected := run("rm x")
	h.Reject(ben, h.Card(1), "use trash instead")
	h.expect(rejected, 2, "use trash instead")
	h.expect(run("rm y", "--wait", "2s"), 2, "nobody approved it in time")
	h.Shows(h.Card(2), "*withdrawn*")
	h.expect(run("ls", "--no-such-flag"), 2, "unknown flag")
	h.expect(h.SpawnWithInput("{not json", h.env, "hook", "codex"), 2, "not a tool call")
	h.expect(h.SpawnWithInput(`{"hook_event_name": "PreToolUse", "tool_name": "mcp__mastbot__scale"}`, nil, "hook", "codex"), 0)
	h.env = append(h.env, "MASTBOT_TOKEN=wrong")
	h.expect(run("ls"), 2, "valid token")
	h.env = append(h.env, "MASTBOT_URL=http://"+loopback(t))
	h.expect(run("ls", "--wait", "1s"), 2, "cannot be reached")
}

func TestAnArgumentThatAnAgentWouldPutBackBlocksTheCall(t *testing.T) {
	h := startHooks(t, "")
	input := `{"hook_event_name": "BeforeTool", "session_id": "s", "tool_name": "run_shell_command", "tool_input": {"command": "rm x", "dir_path": "/srv"}}`
	before := h.SpawnWithInput(input, h.env, "hook", "gemini-cli")
	h.Edit(ben, h.Card(1), "dir_path", "")
	h.expect(before, 2, "not run", "dir_path")
	h.Reply(h.Card(1), "*lapsed*", "dir_path")
}
