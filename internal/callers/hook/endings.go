package hook

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/wire"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// ending is what an agent says of how a call ended.
type ending struct {
	state      approval.State
	exitStatus *int
}

// report is what the bot is told after a call.
func (a Agent) report(e event, t ticket) wire.Result {
	report := wire.Result{Nonce: t.Nonce, Result: e.Response}
	if e.Error != "" {
		report.Result = json.RawMessage(jsonval.Compact(e.Error))
	}
	if len(report.Result) > resultKept {
		kept := json.RawMessage(jsonval.Close(report.Result[:resultKept]))
		report.Result = json.RawMessage(jsonval.Compact(approval.Args{"output": kept, "truncated": "The result was cut to 256 KiB."}))
	}
	end := a.endingOf(e)
	report.State = end.state
	switch {
	case t.Origin == approval.FromHook:
		report.ExitStatus = end.exitStatus
	case end.state == approval.Unreported: // an earlier release has no word for it
		status := a.Name + " does not report it, so the command was started but may have failed"
		report.State = approval.Succeeded
		report.Result = json.RawMessage(jsonval.Compact(approval.Args{"exit_status": status, "output": report.Result}))
	}
	return report
}

var claudeExit = regexp.MustCompile(`^Exit code (\d+)`)

// endingOf gives succeeded only if the agent says that the call finished without an error.
func (a Agent) endingOf(e event) ending {
	var response struct {
		Error                any
		IsError, Interrupted bool
		Success              *bool
	}
	_ = json.Unmarshal(e.Response, &response) // not every response is an object
	switch {
	case e.Stopped, response.Interrupted:
		return ending{state: approval.Unknown}
	case e.Error != "":
		return ending{approval.Failed, statusIn(claudeExit, e.Error)}
	case response.IsError, isError(response.Error), response.Success != nil && !*response.Success:
		return ending{state: approval.Failed}
	case e.Response == nil:
		return ending{state: approval.Unreported}
	}
	return a.ending(e)
}

// isError reports whether the "error" of a tool's response says that there was one.
func isError(value any) bool {
	return !slices.Contains([]string{"null", "false", "0", `""`, "{}", "[]"}, jsonval.Compact(value))
}

// statusIn returns the number that a pattern finds in a text, or nil.
func statusIn(pattern *regexp.Regexp, text string) *int {
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return nil
	}
	status, _ := strconv.Atoi(match[1])
	return &status
}

// claudeEnding: Claude Code reports a command when it moves to the background, whether at its start or at its timeout.
func claudeEnding(e event) ending {
	var response struct{ BackgroundTaskID, BackgroundOutputPath string }
	_ = json.Unmarshal(e.Response, &response)
	if response.BackgroundTaskID != "" || response.BackgroundOutputPath != "" || e.Input["run_in_background"] == true {
		return ending{state: approval.Unreported}
	}
	return ending{state: approval.Succeeded}
}

// codexEnding: Codex passes on a command's output, and not its exit status.
func codexEnding(e event) ending {
	if e.Tool == "Bash" {
		return ending{state: approval.Unreported}
	}
	return ending{state: approval.Succeeded}
}

var (
	geminiExit       = regexp.MustCompile(`(?m)^Exit Code: (-?[1-9]\d*)$`)
	geminiCutShort   = regexp.MustCompile(`(?m)^(?:Signal: \w|Command was (?:automatically )?cancelled)`)
	geminiBackground = regexp.MustCompile(`(?m)^(?:Background PIDs: \d|Command (?:moved to|is running in) background)`)
)

// geminiEnding: Gemini CLI says how a command ended only in the text that it writes for the model.
func geminiEnding(e event) ending {
	var response struct{ LLMContent any }
	_ = json.Unmarshal(e.Response, &response)
	text := jsonval.Text(response.LLMContent)
	switch status := statusIn(geminiExit, text); {
	case e.Tool != "run_shell_command":
	case geminiCutShort.MatchString(text):
		return ending{state: approval.Unknown}
	case status != nil:
		return ending{approval.Failed, status}
	case geminiBackground.MatchString(text), e.Input["is_background"] == true:
		return ending{state: approval.Unreported}
	}
	return ending{state: approval.Succeeded}
}
