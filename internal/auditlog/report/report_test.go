package report

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

// records is an audit log with no chain.
type records []approval.Record

func (l records) LastAudit(context.Context) (int64, error)       { return int64(len(l)), nil }
func (records) ChainEnd(context.Context) (work.ChainPart, error) { return work.ChainPart{}, nil }

func (records) Chain(context.Context, int64) iter.Seq2[work.ChainPart, error] {
	return func(func(work.ChainPart, error) bool) {}
}

func (l records) AuditEntries(_ context.Context, after int64) iter.Seq2[work.AuditEntry, error] {
	return func(yield func(work.AuditEntry, error) bool) {
		for i, r := range l[after:] {
			r.Seq = after + int64(i) + 1
			if !yield(work.AuditEntry{Record: r}, nil) {
				return
			}
		}
	}
}

// life returns the records of one request. Each event is a name, or name:actor. The last vote waited for some seconds.
func life(id string, waited float64, events string) (l records) {
	revision := 1
	for word := range strings.FieldsSeq(events) {
		event, actor, _ := strings.Cut(word, ":")
		r := approval.Record{Time: time.Now(), Event: approval.Event(event), Request: id, Tool: "scale", Rule: "scaling", Actor: approval.Person{Name: actor}}
		if r.Event == approval.EventEdited {
			revision++
		}
		r.Revision = revision
		switch {
		case event == "postchecked":
			r.Finding = approval.Finding(actor)
			l[len(l)-1].Checking = true
		case actor != "":
			r.Waited = waited
		}
		l = append(l, r)
	}
	return l
}

func written(t *testing.T, l records, format string) (string, *Summary) {
	t.Helper()
	var out strings.Builder
	summary, err := Write(t.Context(), &out, Source{Log: l}, format)
	if err != nil {
		t.Fatal(err)
	}
	return out.String(), summary
}

func TestEachRequestIsOneRow(t *testing.T) {
	for events, want := range map[string]string{
		"requested approved:ana started succeeded":                    "approved by ana after 30 s; succeeded",
		"requested approved:ana edited:ben started failed":            "approved by ben after 30 s, as edited by ben; failed",
		"requested approved:ana started succeeded postchecked:failed": "approved by ana after 30 s; succeeded, but its check failed",
		"requested approved:ana started unknown late_result":          "approved by ana after 30 s; unknown",
		"requested approved:ana started":                              "approved by ana after 30 s; running",
		"requested rejected:ben":                                      "rejected by ben after 30 s; rejected",
		"requested expired":                                           "approved by nobody; expired",
		"requested withdrawn":                                         "approved by nobody; withdrawn",
		"requested started succeeded":                                 "no card; succeeded",
		"denied":                                                      "no card; denied",
	} {
		var rows []string
		_, err := Changes(t.Context(), Source{Log: life("r1", 30, events)}, func(c *Change) error {
			rows = append(rows, c.Decision()+"; "+c.Ending())
			return nil
		})
		if err != nil || !slices.Equal(rows, []string{want}) {
			t.Errorf("%s: %q, %v", events, rows, err)
		}
	}
}

func TestAdviceOnARule(t *testing.T) {
	const approved = "requested approved:ana started succeeded"
	for name, c := range map[string]struct {
		cards      int
		waited     float64
		more, want string
	}{
		"always approved":     {20, 40, "", "It looks like a candidate for on_mutation: apply"},
		"too few to say":      {19, 40, "", ""},
		"once rejected":       {20, 40, "requested rejected:ben", ""},
		"once a failed check": {20, 40, approved + " postchecked:failed", ""},
		"approved unread":     {6, 2, "", "6 of its 6 approvals came within 5 seconds"},
	} {
		l := life("more", c.waited, c.more)
		for i := range c.cards {
			l = append(l, life(fmt.Sprint("r", i), c.waited, approved)...)
		}
		_, summary := written(t, l, "json")
		if rule := summary.Rules[0]; rule.MedianWait != c.waited || !strings.HasPrefix(rule.Advice, c.want) || (rule.Advice == "") != (c.want == "") {
			t.Errorf("%s: %+v", name, rule)
		}
	}
}

func TestTextStaysTextInEveryFormat(t *testing.T) {
	for _, text := range []string{"=1+1", "+1", "-1", "@SUM(A1)", " \t=1", "\r=1", "＝1", "<script>alert(1)</script>", "\x1b[2J", "a\u202eb"} {
		l := life(text, 9, "requested rejected:x")
		for i := range l {
			r := &l[i]
			r.Tool, r.Rule, r.Server, r.Caller, r.Note, r.Reason, r.Actor.Name = text, text, text, text, text, text, text
			r.Args = approval.Args{text: text}
			r.Diff = []string{text}
		}
		for _, format := range []string{"text", "html", "csv", "json"} {
			out, _ := written(t, l, format)
			if strings.ContainsAny(out, "\x1b\u202e") || format == "html" && strings.Contains(out, "<script") || format == "json" && !json.Valid([]byte(out)) {
				t.Errorf("%q as %s:\n%s", text, format, out)
			}
		}
		out, _ := written(t, l, "csv")
		rows, err := csv.NewReader(strings.NewReader(out)).ReadAll()
		if err != nil || len(rows) != 2 {
			t.Fatal(out, err)
		}
		for _, cell := range rows[1] {
			if strings.IndexAny(strings.TrimSpace(cell), "=+-@＝") == 0 {
				t.Errorf("a spreadsheet would work out %q", cell)
			}
		}
	}
}

func TestAnEditCountsAgainstTheRuleThatItLeft(t *testing.T) {
	l := life("r1", 30, "requested edited:ben started succeeded")
	l[0].Rule = "large"
	if _, summary := written(t, l, "json"); len(summary.Rules) != 2 || summary.Rules[0].Edited != 1 || summary.Rules[1].Edited != 1 {
		t.Fatalf("%d rules, the first of which is %+v", len(summary.Rules), summary.Rules[0])
	}
}

// growing is a log that was empty when a report began, and has records by the time that it is read.
type growing struct{ records }

func (growing) LastAudit(context.Context) (int64, error) { return 0, nil }

func TestAPageLeavesOutWhatIsRecordedAfterItBegan(t *testing.T) {
	var out strings.Builder
	log := growing{life("r1", 9, "requested approved:ana started succeeded")}
	summary, err := Write(t.Context(), &out, Source{Log: log}, "html")
	if err != nil || summary.Changes != 0 || strings.Contains(out.String(), "request r1") {
		t.Errorf("the page has %+v, %v", summary, err)
	}
}

func TestTooFewVotesAreNoApproval(t *testing.T) {
	for events, want := range map[string]string{
		"requested approved:ana expired":           "voted for by ana, but not approved",
		"requested approved:ana":                   "voted for by ana, but not approved",
		"requested approved:ana started succeeded": "approved by ana",
		"requested approved:ana unknown":           "voted for by ana",
	} {
		const noVoteEndedTheWait = 0
		if out, _ := written(t, life("r1", noVoteEndedTheWait, events), "text"); !strings.Contains(out, want) {
			t.Errorf("%s: want %q in:\n%s", events, want, out)
		}
	}
}
