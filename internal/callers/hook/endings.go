package hook

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/wire"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/lazy"
)

// This file works out how a tool call ended, from the event that the coding agent sends afterwards. Each agent says so
// in its own way. A call that was interrupted ends unknown.

// ending is what an agent says of how a call ended.
type ending struct {
	state      approval.State
	exitStatus *int // nil unless the agent gives it
}

// report returns what to tell the bot after a call. e is the event after the call. t is what the hook saved before
// the call, when it claimed the request.
func (a Agent) report(e event, t ticket) wire.Result {
	report := wire.Result{Nonce: t.Nonce, Result: e.Response}
	if e.Error != "" {
		report.Result = json.RawMessage(jsonval.Compact(e.Error))
	}
	if len(report.Result) > maxResultBytes {
		// RepairCut ends the string and the brackets that the cut leaves open.
		kept := json.RawMessage(jsonval.RepairCut(report.Result[:maxResultBytes]))
		report.Result = json.RawMessage(jsonval.Compact(approval.Args{"output": kept, "truncated": "The result was cut to 256 KiB."}))
	}
	end := a.endingOf(e)
	report.State = end.state
	switch {
	case t.Origin == approval.FromHook: // only an earlier release of the bot leaves Origin empty
		report.ExitStatus = end.exitStatus
	case end.state == approval.Unreported: // an earlier release of the bot does not accept this state
		status := a.Name + " does not report it, so the command was started but may have failed"
		report.State = approval.Succeeded
		report.Result = json.RawMessage(jsonval.Compact(approval.Args{"exit_status": status, "output": report.Result}))
	}
	return report
}

// reportWithoutEvent returns the report for a call whose turn ended with no event after the call. Codex sends none for a
// command that went to the background, so a command is unreported. Any other call is unknown. So is a command if the
// bot is an earlier release, which lacks the state unreported.
func (t ticket) reportWithoutEvent() wire.Result {
	if t.Tool == "Bash" && t.Origin == approval.FromHook {
		return wire.Result{Nonce: t.Nonce, State: approval.Unreported}
	}
	return wire.Result{Nonce: t.Nonce, State: approval.Unknown}
}

// claudeExit matches the start of Claude Code's error for a command that failed, such as "Exit code 2".
var claudeExit = lazy.Regexp(`^Exit code (\d+)`)

// endingOf reads how a call ended. It looks for the common signs of an interruption or an error, and then applies the
// agent's own function below. It gives succeeded only if the agent says that the call finished without an error.
func (a Agent) endingOf(e event) ending {
	var response struct {
		Error                any
		IsError, Interrupted bool
		Success              *bool
	}
	_ = json.Unmarshal(e.Response, &response) // not every response is an object
	switch {
	case e.Interrupted, response.Interrupted:
		return ending{state: approval.Unknown}
	case e.Error != "":
		return ending{state: approval.Failed, exitStatus: statusIn(claudeExit, e.Error)}
	case response.IsError, isError(response.Error), response.Success != nil && !*response.Success:
		return ending{state: approval.Failed}
	case e.Response == nil:
		return ending{state: approval.Unreported}
	}
	return a.ending(e) // claudeEnding, codexEnding or geminiEnding
}

// isError reports whether the "error" of a tool's response says that there was one. An empty or zero value does not.
func isError(value any) bool {
	return !slices.Contains([]string{"null", "false", "0", `""`, "{}", "[]"}, jsonval.Compact(value))
}

// statusIn returns the exit status that a pattern's first group captures in a text, or nil if the pattern does not match.
func statusIn(pattern lazy.Pattern, text string) *int {
	match := pattern().FindStringSubmatch(text)
	if match == nil {
		return nil
	}
	status, _ := strconv.Atoi(match[1])
	return &status
}

// claudeEnding gives unreported for a command in the background. Claude Code sends the event when the command moves
// there, at its start or at its timeout, and not when it ends.
func claudeEnding(e event) ending {
	var response struct{ BackgroundTaskID, BackgroundOutputPath string }
	_ = json.Unmarshal(e.Response, &response)
	if response.BackgroundTaskID != "" || response.BackgroundOutputPath != "" || e.Input["run_in_background"] == true {
		return ending{state: approval.Unreported}
	}
	return ending{state: approval.Succeeded}
}

// codexEnding gives unreported for every command, since Codex passes on its output but not its exit status.
func codexEnding(e event) ending {
	if e.Tool == "Bash" {
		return ending{state: approval.Unreported}
	}
	return ending{state: approval.Succeeded}
}

var (
	// geminiOpening matches the first words of Gemini CLI's text, which may come after a tag that wraps the text.
	geminiOpening = lazy.Regexp(`^(?:<[^>\n]*>\s*)?(Output: |Command was (?:automatically )?cancelled|Command (?:moved to|is running in) background)`)
	// geminiStatus matches the lines that follow a command's output, and any closing tag. Each line is optional.
	geminiStatus = lazy.Regexp(`(?:\nExit Code: (-?[1-9]\d*))?(\nSignal: \w+)?(\nBackground PIDs: [\d, ]+)?(\nProcess Group PGID: \d+)?\s*(?:</[^>\n]*>\s*)?$`)
)

// geminiEnding reads how a command ended from the text for the model, which is the only place where Gemini CLI says
// so. For a command that printed "no" and failed, that text is:
//
//	Output: no
//	Exit Code: 2
//	Process Group PGID: 1
func geminiEnding(e event) ending {
	if e.Tool != "run_shell_command" {
		return ending{state: approval.Succeeded}
	}
	var response struct{ LLMContent, ReturnDisplay any }
	_ = json.Unmarshal(e.Response, &response)
	text := jsonval.StringOrJSON(response.LLMContent)
	opening := geminiOpening().FindStringSubmatch(text)
	switch {
	case opening == nil, strings.HasSuffix(opening[1], "background"), e.Input["is_background"] == true:
		return ending{state: approval.Unreported}
	case strings.HasSuffix(opening[1], "cancelled"):
		return ending{state: approval.Unknown}
	}
	// The command's own output is taken off first, since it may have lines that look like a status.
	output, _ := response.ReturnDisplay.(string)
	rest := strings.TrimPrefix(text[len(opening[0]):], strings.TrimRight(output, "\n"))
	status := geminiStatus().FindStringSubmatch(rest) // never nil, since every part is optional
	exitCode, signal, backgroundPIDs, processGroup := status[1], status[2], status[3], status[4]
	switch {
	case signal != "":
		return ending{state: approval.Unknown}
	case exitCode != "":
		return ending{state: approval.Failed, exitStatus: statusIn(geminiStatus, rest)}
	case backgroundPIDs != "", processGroup == "": // without its last line, the text may have been cut
		return ending{state: approval.Unreported}
	}
	return ending{state: approval.Succeeded}
}
