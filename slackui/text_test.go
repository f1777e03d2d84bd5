package slackui

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/lane"
)

func TestAnswersRenderAsRichText(t *testing.T) {
	for source, want := range map[string]string{
		"# Title\n\nSome **bold**, `code` and a_b_c.": "Title\n\nSome bold, code and a_b_c.",
		"1. one\n2. two\n   - inner":                  "one\ntwo\ninner",
		"```\n<!here> *x*\n```\n> quoted":             "<!here> *x*\nquoted",
		"|a|long|\n|-|-|\n|wide|2|":                   "a     long\nwide  2",
		"[Approve here](https://example.test/x)":      "Approve here (https://example.test/x)",
		"![](https://example.test/i.png)":             "https://example.test/i.png",
		"<!channel> <@U0ANA> @here \\*x\\*":           "<!channel> <@U0ANA> @here *x*",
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

func TestHeadlineNamesActionAndTarget(t *testing.T) {
	for args, want := range map[string]string{
		`{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "namespace": "prod"}`: "t Deployment web in prod",
		`{"owner": "acme", "repo": "shop", "pullNumber": 7}`:                                  "t 7 in acme/shop",
		`{"resource": "kind: Job\nmetadata: {name: tidy, namespace: ops}"}`:                   "t Job tidy in ops",
		`{"path": "/srv/customer data", "mode": "dry"}`:                                       "t",
		`{"repo": "shop", "path": "x.yml", "content": "kind: Job\nmetadata: {name: tidy}"}`:   "t x.yml in shop",
		`{"name": "<!channel>", "url": "https://example.test"}`:                               "t",
	} {
		if got := headline("t", convert[approval.Args](json.RawMessage(args))); got != want {
			t.Errorf("%s: %q", args, got)
		}
	}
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
		wait, _ := errors.AsType[tooSoon](p.admit("C1", lane.Lane(fmt.Sprint(i))))
		last = time.Duration(wait)
	}
	if err := p.admit("C2", "0"); err != nil || last.Round(10*time.Second) != (time.Minute+10*paceGap).Round(10*time.Second) {
		t.Fatalf("the last lane waits %s, and another channel %v", last, err)
	}
}
