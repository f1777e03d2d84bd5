package calls

import (
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
)

func TestWhatAnAgentIsToldOfACallThatDidNotRun(t *testing.T) {
	call := approval.Call{Tool: "scale", Args: approval.Args{"n": 2.0}}
	for judgement, want := range map[Judgement]string{
		{Decision: Park}:                                   "waits for a person's verdict",
		{Decision: DryRun}:                                 "scale(n=2)",
		{Decision: Denied, Reason: "No."}:                  "denied by policy. No. Do not retry",
		{Decision: Denied, Reason: "No.", Advice: "Wait."}: "denied by policy. No. Wait.\n",
		{Decision: Invalid, Reason: "n is too low."}:       "Not run: n is too low.\n",
		{Decision: NotRun, Reason: "Another call waits."}:  "Not run: Another call waits.\n",
	} {
		report := judgement.Report(call)
		if text := ReportText(report); report["status"] != string(judgement.Decision) || !strings.Contains(text, want) {
			t.Errorf("%+v: %s", judgement, text)
		}
	}
}
