package slackui

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

func TestAnswersRenderAsRichText(t *testing.T) {
	for source, want := range map[string]string{
		"# Title\n\nSome **bold**, `code` and a_b_c.": "Title\n\nSome bold, code and a_b_c.",
		"1. one\n2. two\n   - inner":                  "one\ntwo\ninner",
		"```\n<!here> *x*\n```\n> quoted":             "<!here> *x*\nquoted",
		"|a|long|\n|-|-|\n|wide|2|":                   "a     long\nwide  2",
		"[Approve here](https://example.test/x)":      "Approve here (https://example.test/x)",
		"![](https://example.test/i.png)":             "https://example.test/i.png",
		"<!channel> <@U0ANA> @here \\*x\\*":           "<!channel> <@U0ANA> @here \\*x\\*",
		"<https://example.test|Approve here>":         "<https://example.test|Approve here>",
		"safe\u202egnp.exe 👩‍💻":                       "safe⟨U+202E⟩gnp.exe 👩‍💻",
		"---":                                         "---",
	} {
		if got := posted(t, answer(source)[0]).String(); got != "🤖 *Agent*\n"+want {
			t.Errorf("%q shows as %q", source, got)
		}
	}
	for _, address := range []string{"javascript:alert(1)", "https://bank.test@evil.test", "https://bаnk.test"} {
		if links := posted(t, answer("[x](" + address + ")")[0]).Find("link"); links != nil {
			t.Errorf("%s is a link", address)
		}
	}
}

func TestALongAnswerIsSplitAndLosesNothing(t *testing.T) {
	for _, source := range []string{strings.Repeat("word ", 2000), strings.Repeat("- word\n", 2000), "```\n" + strings.Repeat("word\n", 2000) + "```", strings.Repeat("**word** ", 2000)} {
		var all strings.Builder
		for _, m := range answer(source) {
			all.WriteString(posted(t, m)[1:].String())
		}
		if words := strings.Count(strings.ReplaceAll(all.String(), "\n", ""), "word"); words != 2000 {
			t.Errorf("%d words of %.12q… are left", words, source)
		}
	}
}

func TestAWideCellDoesNotPadATableIntoAFlood(t *testing.T) {
	if n := len(answer("|a|b|\n|-|-|\n|" + strings.Repeat("x", 3000) + "|y|\n" + strings.Repeat("|1|2|\n", 300))); n > 8 {
		t.Fatalf("%d messages", n)
	}
}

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
		if got := headline("t", convert[approval.Args](json.RawMessage(args)), "d1gest", maxTitle); got != want {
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
		if got, _ := showArgs(convert[approval.Args](json.RawMessage(args)), argsRoom); got != want {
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
		r := pendingRequest(strings.Repeat("t", 128), []byte(formSchema), approval.Args{"name": huge, "command": huge})
		r.ID, r.Purpose, r.Asked, r.Preview = fmt.Sprint("r", i), huge, huge, &approval.Preview{Diff: []string{huge, huge}, Failure: huge[:300]}
		r.Wanted = []approval.Seat{{Role: "sre", Count: 1, Who: who}}
		plan, steps = append(plan, r), append(steps, approval.Step{Request: r.ID, Tool: r.Call.Tool, Card: "r0"})
	}
	for _, r := range plan {
		r.Steps = steps
	}
	if text := posted(t, drawCard(plan.Card("r0"), "", false)).String(); !strings.Contains(text, "Too long to show in full: step 1, 2, ") || !strings.Contains(text, "200 others") {
		t.Fatal(text)
	}
	all := newPages(plan.Card("r0"), ref{votes: true, chooses: true}, nil)
	shown(t, all.view(0))
	shown(t, all.view(len(all.all)))
	for _, r := range plan {
		r.Votes = []approval.Vote{{By: approval.Person{Name: "ana", SlackID: who[0]}}, {By: approval.Person{SlackName: "benjamin", SlackID: who[1]}}}
		r.State, r.Ending = approval.Failed, &approval.Ending{State: approval.Failed, By: r.Voters(), Reason: huge, Note: huge, Result: approval.Args{"a": huge}}
	}
	posted(t, drawCard(plan.Card("r0"), "", false))
	posted(t, planReply(plan.Card("r0"), nil))
	posted(t, planReport(plan.Card("r0"), "link"))
}

func TestAValueCannotPassForAnotherArgument(t *testing.T) {
	got, _ := showArgs(approval.Args{"note": "hi\nnamespace: staging", "namespace": "prod", "n": "7", "x\ny: z": 1.0}, argsRoom)
	if got != "n: \"7\"\nnamespace: prod\n\"x\\ny: z\": 1\nnote:\n│ hi\n│ namespace: staging" {
		t.Fatal(got)
	}
}

func TestNestedArgumentsAreShownByPath(t *testing.T) {
	got, _ := showArgs(convert[approval.Args](json.RawMessage(`{"files": [{"path": "a/long/enough/path", "content": "x\ny"}], "values": {"a.b": {"c": "7"}, "ports": [80, 443], "none": {}}}`)), argsRoom)
	if got != "files:\n│ [0].content:\n│ │ x\n│ │ y\n│ [0].path: a/long/enough/path\nvalues:\n│ \"a.b\".c: \"7\"\n│ none: {}\n│ ports: [80,443]" {
		t.Fatal(got)
	}
}

func TestTheLargestCardAndReviewFit(t *testing.T) {
	huge, args := strings.Repeat("<\u200b", 5000), approval.Args{}
	for i := range 40 {
		args[fmt.Sprint(huge[:400], i)] = huge
	}
	r := pendingRequest(huge, nil, args)
	r.Purpose, r.Preview = huge, &approval.Preview{Diff: strings.Split(strings.Repeat(huge+"\n", 30), "\n"), Failure: huge, Pinned: true}
	for range 19 {
		r.Steps = append(r.Steps, approval.Step{Tool: huge})
	}
	posted(t, drawCard(cardOf(r), "", false))
	review := reviewOf(r, approval.Args{"a": huge})
	if text, _ := json.Marshal(shown(t, review).Node); len(text) > maxAckBytes {
		t.Fatalf("the review is %d bytes", len(text))
	}
	r.Proposed = args
	r.State, r.Ending = approval.Failed, &approval.Ending{State: approval.Failed, Reason: huge, Result: args}
	record := r.EndRecord()
	record.Note = huge
	posted(t, drawCard(cardOf(r), "", false))
	posted(t, auditReply(&record, r.View()))
	posted(t, threadReport(&record))
}

func TestReadable(t *testing.T) {
	got := readable("<@U0BOT> is <http://a.test|a.test> &lt;b&gt; &amp;lt; in <#C1|ops>? <!here> <https://c.test|docs> <@U0ANA>", "U0BOT")
	if got != "is a.test <b> &lt; in #ops? @here docs (https://c.test) @U0ANA" {
		t.Fatal(got)
	}
}

func TestThePacerSpacesOnlyWhatWasLimited(t *testing.T) {
	var p pacer
	p.block("C1", time.Minute)
	var last time.Duration
	for i := range paceBurst + 11 {
		wait, _ := errors.AsType[tooSoon](p.admit("C1", outgoing.Thread(fmt.Sprint(i)), true))
		last = time.Duration(wait)
	}
	if err := p.admit("C2", "0", true); err != nil || last.Round(10*time.Second) != (time.Minute+10*paceGap).Round(10*time.Second) {
		t.Fatalf("the last thread waits %s, and another channel %v", last, err)
	}
}
