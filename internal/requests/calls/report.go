package calls

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file words what an agent is told about its call. A "report" is the JSON object that the agent's model gets as
// the tool's result, so the strings here are written for a model. The file also has the log line and the audit
// record of calls that make no request.

const noWorkaroundAdvice = "Do not retry this call, and do not try to get the same effect another way. Tell the user."

// Report is the agent's result for a call that did not run when it was proposed.
func (j Judgement) Report(call approval.Call) map[string]any {
	report := map[string]any{"status": string(j.Decision)}
	switch j.Decision {
	case Park:
		report["message"] = "Not run yet: it waits for a person's verdict."
	case DryRun:
		report["message"] = "Dry run: this call did not happen and nothing changed. Do not report it as done."
		report["call"] = call.ShortKey()
	case Denied:
		report["error"] = "Not run: denied by policy. " + j.Reason
		report["instruction"] = cmp.Or(j.Advice, noWorkaroundAdvice)
	default: // Its arguments are invalid, or it was held back because of another call.
		report["error"] = "Not run: " + j.Reason
	}
	return report
}

// endingWords says, for each ending but success, what went wrong and what the agent should do next.
var endingWords = map[approval.State]struct{ problem, instruction string }{
	approval.Failed: {
		problem:     "The tool reported an error, and may have partly run.",
		instruction: "Check the current state before proposing anything else.",
	},
	approval.Unknown: {
		problem:     "Outcome unknown: the call may have run, or may still run.",
		instruction: "Do not propose it again. Check the current state, and tell the user.",
	},
	approval.Unreported: {
		problem:     "It was let through, and its agent did not say how it ended.",
		instruction: "Check the current state.",
	},
	approval.Rejected:  {problem: "Not run: a person rejected it.", instruction: noWorkaroundAdvice},
	approval.Expired:   {problem: "Not run: it expired before enough people approved it.", instruction: noWorkaroundAdvice},
	approval.Withdrawn: {problem: "Not run: it was withdrawn.", instruction: "Propose it again only if asked to."},
	approval.Lapsed: {
		problem:     "Not run: it lapsed.",
		instruction: "If the reason is that things changed, look again, and propose again if it is still right. Otherwise tell the user.",
	},
}

// Report is the result that the agent is given for a call that ended as e. After a success it is the tool's own result,
// with the facts of the approval added under one key. After any other ending it is those facts alone:
//
//	{"replicas": 12, "approval": {"status": "succeeded", "approved_by": "ana"}}
//	{"status": "rejected", "rejected_by": "ana", "error": "Not run: ...", "instruction": "Do not retry ..."}
func Report(e approval.Ending) map[string]any {
	facts := map[string]any{"status": string(e.State)}
	var names []string
	for _, person := range e.By {
		names = append(names, person.String())
	}
	if len(names) > 0 {
		verb := string(e.State)
		if e.State.MayHaveRun() {
			verb = "approved"
		}
		facts[verb+"_by"] = strings.Join(names, ", ")
	}
	if e.Note != "" {
		facts["note"] = e.Note
	}
	if e.Edited != nil && e.State.MayHaveRun() {
		facts["edited_by"] = e.Editor.String()
		facts["executed_args"] = e.Edited
		facts["edit"] = EditNotice(e.Editor.String(), "executed_args")
	}
	if e.Postcheck != nil {
		facts["postcheck"] = postcheckReport(*e.Postcheck)
	}
	if e.State != approval.Succeeded {
		words := endingWords[e.State]
		if e.State == approval.Rejected && e.Note != "" {
			words.instruction = "Do not retry this call. Their note comes first: if it asks for something else, do that now. Otherwise do not work around them, and tell the user."
		}
		facts["error"] = strings.TrimSpace(words.problem + " " + e.Reason)
		facts["instruction"] = words.instruction
		return facts
	}
	report := map[string]any{"approval": facts}
	if _, clash := e.Result["approval"]; clash { // the tool's own key must not replace the facts
		report["result"] = e.Result
	} else {
		maps.Copy(report, e.Result)
	}
	return report
}

// findingWords tells the agent what a postcheck found. The finding is "" while the postcheck is under way.
var findingWords = map[approval.Finding]string{
	"":                       "mastbot is still checking whether it worked.",
	approval.CheckPassed:     "Its postcheck passed.",
	approval.CheckFailed:     "Its postcheck failed, so do not report it as having worked. Look again, and tell the user.",
	approval.CheckUnreadable: "Its postcheck could not tell whether it worked, so say that, and claim neither.",
}

func postcheckReport(check approval.Postcheck) map[string]any {
	report := map[string]any{"message": strings.TrimSpace(findingWords[check.Finding] + " " + check.Reason)}
	if check.Finding != "" {
		report["finding"] = string(check.Finding)
	}
	if check.Shown != "" {
		report["shown"] = check.Shown
	}
	return report
}

// EditNotice tells an agent that editor changed its call. ran gives the arguments that ran, or says where they are.
func EditNotice(editor, ran string) string {
	return editor + " edited this call, so what ran is " + ran + ". Report that, and do not propose your own version again."
}

// LogRead logs a read, which leaves no audit record. requester is nil if no person asked.
func LogRead(ctx context.Context, log *slog.Logger, call approval.Call, requester *approval.Person, secrets mask.Mask) {
	if !log.Enabled(ctx, slog.LevelInfo) {
		return
	}
	const longest = 2000
	args := plaintext.Clip(jsonval.Compact(secrets.Args(call.Args)), longest)
	var who approval.Person
	if requester != nil {
		who = *requester
	}
	log.InfoContext(ctx, "read", "tool", call.Tool, "caller", call.Caller, "requester", who.String(), "args", args)
}

// RecordWithoutRequest begins the audit record of a call that was denied or was a dry run. requester is nil if no
// person asked.
func RecordWithoutRequest(j Judgement, call approval.Call, requester *approval.Person, secrets mask.Mask) approval.Record {
	record := approval.Record{
		Event:     approval.Event(j.Decision), // these two decisions are spelt like their events
		Origin:    call.Origin,
		Agent:     call.Agent,
		Caller:    call.Caller,
		Dir:       secrets.Text(call.Dir),
		Server:    call.Server,
		Tool:      call.Tool,
		Requester: requester,
		Args:      secrets.Args(call.Args),
		Reason:    secrets.WithSecretsOf(call.Args).Text(j.Reason),
	}
	if requester != nil {
		record.Actor = *requester
	}
	return record
}

// ReportText turns a report into text, for an agent that takes only text. The report's sentences come first. All its other
// members follow on a new line, as JSON.
func ReportText(report map[string]any) string {
	details := maps.Clone(report)
	if facts, succeeded := details["approval"].(map[string]any); succeeded {
		delete(details, "approval")
		maps.Copy(details, facts)
	}
	var sentences []string
	for _, key := range []string{"edit", "error", "message", "instruction"} {
		if text, isText := details[key].(string); isText {
			sentences = append(sentences, text)
			delete(details, key)
		}
	}
	return strings.TrimSpace(strings.Join(sentences, " ") + "\n" + jsonval.Compact(details))
}
