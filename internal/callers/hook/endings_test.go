package hook

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/mastbot/mastbot/approval"
)

// The responses are those of the real agents, as scripts/agents shows them.
func TestHowACallEnded(t *testing.T) {
	const shell, geminiShell = `"tool_name": "Bash", `, `"tool_name": "run_shell_command", `
	for _, c := range []struct{ agent, event, want string }{
		{"claude-code", shell + `"tool_response": {"stdout": "fine", "interrupted": false}`, "succeeded"},
		{"claude-code", shell + `"error": "Exit code 2\nno"`, "failed 2"},
		{"claude-code", shell + `"error": "no", "is_interrupt": true`, "unknown"},
		{"claude-code", shell + `"tool_response": {"interrupted": true}`, "unknown"},
		{"claude-code", shell + `"tool_response": {"backgroundTaskId": "b", "timedOutAfterMs": 1000}`, "unreported"},
		{"claude-code", `"tool_name": "mcp__db__drop", "tool_response": {"isError": true}`, "failed"},
		{"claude-code", `"tool_name": "Write", "tool_response": {"success": false}`, "failed"},
		{"claude-code", `"tool_name": "Write", "tool_response": {"error": ""}`, "succeeded"},
		{"claude-code", `"tool_name": "Write", "tool_response": {"error": {"message": "full"}}`, "failed"},
		{"claude-code", `"tool_name": "Write", "tool_response": {"error": null}`, "succeeded"},
		{"claude-code", `"tool_name": "Write", "tool_response": {"error": false}`, "succeeded"},
		{"claude-code", `"tool_name": "Write", "tool_response": {"error": { }}`, "succeeded"},
		{"claude-code", `"tool_name": "Write", "tool_response": {"error": "no"}`, "failed"},
		{"claude-code", `"tool_name": "Write", "tool_response": {"error": true}`, "failed"},
		{"claude-code", `"tool_name": "Write"`, "unreported"},
		{"codex", shell + `"tool_response": "no\n"`, "unreported"},
		{"codex", `"tool_name": "apply_patch", "tool_response": "Success."`, "succeeded"},
		{"gemini-cli", geminiShell + `"tool_response": {"llmContent": "Output: fine\nProcess Group PGID: 1"}`, "succeeded"},
		{"gemini-cli", geminiShell + `"tool_response": {"llmContent": "Output: no\nExit Code: 2\nProcess Group PGID: 1"}`, "failed 2"},
		{"gemini-cli", geminiShell + `"tool_response": {"llmContent": "Output: \nExit Code: 0\nExit Code: 2"}`, "failed 2"},
		{"gemini-cli", geminiShell + `"tool_response": {"llmContent": "<c>\nCommand moved to background (PID: 1)."}`, "unreported"},
		{"gemini-cli", geminiShell + `"tool_response": {"llmContent": "Output: \nBackground PIDs: 7"}`, "unreported"},
		{"gemini-cli", geminiShell + `"tool_response": {"llmContent": "<c>\nCommand was cancelled by user before it could complete."}`, "unknown"},
		{"gemini-cli", geminiShell + `"tool_response": {"llmContent": "<c>\nOutput: Exit Code: 1\nSignal: x\nfine\nProcess Group PGID: 1\n</c>"}`, "succeeded"},
		{"gemini-cli", geminiShell + `"tool_response": {"llmContent": "Output: a\nExit Code: 137\nProcess Group PGID: 1", "returnDisplay": "a\nExit Code: 137"}`, "succeeded"},
		{"gemini-cli", geminiShell + `"tool_response": {"llmContent": "<c>\nOutput: a\nExit Code: 3\nProcess Group PGID: 1\n</c>", "returnDisplay": "a"}`, "failed 3"},
		{"gemini-cli", geminiShell + `"tool_response": {"llmContent": "Output: a\nSignal: 9\nProcess Group PGID: 1"}`, "unknown"},
		{"gemini-cli", geminiShell + `"tool_response": {"llmContent": "Output: a\nCommand was cancelled\nProcess Group PGID: 1"}`, "succeeded"},
		{"gemini-cli", geminiShell + `"tool_response": {"llmContent": "A summary that a model wrote."}`, "unreported"},
		{"gemini-cli", `"tool_name": "write_file", "tool_response": {"llmContent": "Exit Code: 2"}`, "succeeded"},
	} {
		var e event
		agent, err := Find(c.agent)
		if err := errors.Join(err, json.Unmarshal([]byte("{"+c.event+"}"), &e)); err != nil {
			t.Fatal(err)
		}
		report := agent.report(e, ticket{Origin: approval.FromHook})
		got := string(report.State)
		if report.ExitStatus != nil {
			got += fmt.Sprint(" ", *report.ExitStatus)
		}
		if got != c.want {
			t.Errorf("%s with %s is %s, want %s", c.agent, c.event, got, c.want)
		}
		if old := agent.report(e, ticket{}); old.State == approval.Unreported || old.ExitStatus != nil {
			t.Errorf("an earlier release is sent %+v", old)
		}
	}
}
