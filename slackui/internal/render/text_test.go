package render

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/slackui/internal/rendertest"
)

func TestATitleTellsOneCallFromAnother(t *testing.T) {
	for args, want := range map[string]string{
		`{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "namespace": "prod", "scale": 9}`: "t Deployment web in prod scale=9",
		`{"owner": "acme", "repo": "shop", "pullNumber": 7}`:                                              "t 7 in acme/shop",
		`{"resource": "kind: Job\nmetadata: {name: tidy, namespace: ops}"}`:                               "t Job tidy in ops #d1ge",
		`{"path": "/srv/customer data", "mode": "dry"}`:                                                   "t path=/srv/customer data mode=dry",
		`{"repo": "shop", "path": "x.yml", "content": "kind: Job\nmetadata: {name: tidy}"}`:               "t x.yml in shop content=kind: Job ⏎ metadata: {name: tidy}",
		`{"force": true}`: "t force=true",
		`{"command": "ls -l |\n  wc", "cwd": "/srv"}`: "t cwd=/srv: ls -l | ⏎ wc",
		`{"sql": "` + strings.Repeat("a", 200) + `"}`: "t: " + strings.Repeat("a", 70) + "…" + strings.Repeat("a", 70) + " #d1ge",
	} {
		if got := headline("t", rendertest.Convert[approval.Args](json.RawMessage(args)), "d1gest", maxTitleChars); got != want {
			t.Errorf("%s: %q", args, got)
		}
	}
}

func TestAnOldAndANewTextAreShownAsTheirChange(t *testing.T) {
	for args, want := range map[string]string{
		`{"old_string": "a\nb\n", "new_string": "a\nc\n"}`: "old_string → new_string:\n│   a\n│ - b\n│ + c",
		`{"edits": [{"oldText": "x", "newText": ""}]}`:     "edits:\n│ [0].oldText → newText:\n│ │ - x\n│ │ + ",
		`{"old": "x\n", "new": "x"}`:                       "old → new:\n│   x\n│ - ",
		`{"old": "x", "new": "x"}`:                         "new: x\nold: x",
	} {
		if got, _ := ShowArgs(rendertest.Convert[approval.Args](json.RawMessage(args)), argsRoom); got != want {
			t.Errorf("%s: %q", args, got)
		}
	}
}

func TestTheLargestPlanFitsSlackInEveryState(t *testing.T) {
	huge := strings.Repeat("<\u200b password=Zq8madeUp;", 2000)
	var plan approval.Plan
	var steps []approval.Step
	var who []string
	for i := range 300 {
		who = append(who, fmt.Sprintf("U0PERSON%04d", i))
	}
	for i := range 20 {
		r := rendertest.PendingRequest(strings.Repeat("t", 128), []byte(`{"type": "object", "properties": {"name": {"type": "string"}}}`), approval.Args{"name": huge, "command": huge})
		r.ID, r.Purpose, r.Asked, r.Preview = fmt.Sprint("r", i), huge, huge, &approval.Preview{Diff: []string{huge, huge}, Failure: huge[:300]}
		r.Wanted = []approval.Seat{{Role: "sre", Count: 1, Who: who}}
		plan, steps = append(plan, r), append(steps, approval.Step{Request: r.ID, Tool: r.Call.Tool, Card: "r0"})
	}
	for _, r := range plan {
		r.Steps = steps
	}
	if text := rendertest.Posted(t, Card(plan.Card("r0"), "", false)).String(); !strings.Contains(text, "Too long to show in full: step 1, 2, ") || !strings.Contains(text, "200 others") {
		t.Fatal(text)
	}
	all := NewPages(plan.Card("r0"), Ref{OffersVote: true, OffersChoice: true}, nil)
	rendertest.Shown(t, all.View(0))
	rendertest.Shown(t, all.View(len(all.pages)))
	for _, r := range plan {
		r.Votes = []approval.Vote{{By: approval.Person{Name: "ana", SlackID: who[0]}}, {By: approval.Person{SlackName: "benjamin", SlackID: who[1]}}}
		r.State, r.Ending = approval.Failed, &approval.Ending{State: approval.Failed, By: r.Voters(), Reason: huge, Note: huge, Result: approval.Args{"a": huge}}
	}
	rendertest.Posted(t, Card(plan.Card("r0"), "", false))
	rendertest.Posted(t, PlanReply(plan.Card("r0"), nil))
	rendertest.Posted(t, PlanReport(plan.Card("r0"), "link"))
}

func TestAValueCannotPassForAnotherArgument(t *testing.T) {
	got, _ := ShowArgs(approval.Args{"note": "hi\nnamespace: staging", "namespace": "prod", "n": "7", "x\ny: z": 1.0}, argsRoom)
	if got != "n: \"7\"\nnamespace: prod\n\"x\\ny: z\": 1\nnote:\n│ hi\n│ namespace: staging" {
		t.Fatal(got)
	}
}

func TestNestedArgumentsAreShownByPath(t *testing.T) {
	got, _ := ShowArgs(rendertest.Convert[approval.Args](json.RawMessage(`{"files": [{"path": "a/long/enough/path", "content": "x\ny"}], "values": {"a.b": {"c": "7"}, "ports": [80, 443], "none": {}}}`)), argsRoom)
	if got != "files:\n│ [0].content:\n│ │ x\n│ │ y\n│ [0].path: a/long/enough/path\nvalues:\n│ \"a.b\".c: \"7\"\n│ none: {}\n│ ports: [80,443]" {
		t.Fatal(got)
	}
}
