package report

import (
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/auditlog"
)

var ana, ben = approval.Person{Name: "ana"}, approval.Person{Name: "ben"}

// rows returns the changes that a filter selects, by request.
func rows(t *testing.T, l records, filter auditlog.Filter) map[string]*Change {
	t.Helper()
	changes := map[string]*Change{}
	_, err := Changes(t.Context(), Source{Log: l, Filter: filter}, func(c *Change) error {
		changes[c.Request] = c
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return changes
}

func TestAChangeWhoseFirstRecordsWereTrimmed(t *testing.T) {
	const unknown = "the log no longer shows who approved it"
	for _, c := range []struct {
		events    string
		approvers []approval.Person
		decision  string
		hadCard   string // as the CSV has it
		applied   int
	}{
		{"started succeeded", []approval.Person{ana}, "approved by ana", "true", 0},
		{"failed", []approval.Person{ana}, "approved by ana", "true", 0},
		{"started succeeded", nil, "no card", "false", 1},
		{"started", nil, unknown, "", 0},
		{"lapsed", nil, unknown, "", 0},
		{"unknown", nil, unknown, "", 0},
	} {
		l := life("r1", 0, c.events)
		l[len(l)-1].Approvers = c.approvers
		out, summary := written(t, l, "csv")
		decision := rows(t, l, auditlog.Filter{})["r1"].Decision()
		if hadCard := csvCell(t, out, "had_card"); decision != c.decision || hadCard != c.hadCard || summary.Applied != c.applied {
			t.Errorf("%s, by %v: %q, had_card %q, %d with no card", c.events, c.approvers, decision, hadCard, summary.Applied)
		}
	}
}

// csvCell returns the cell in a column of a CSV's first row, or "absent" if there is no such column.
func csvCell(t *testing.T, text, column string) string {
	t.Helper()
	table, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	if i := slices.Index(table[0], column); i >= 0 {
		return table[1][i]
	}
	return "absent"
}

func TestWhichVotesStandOnASharedCard(t *testing.T) {
	// Steps r1 and r2 share a card, and r3 has its own. Ana has voted for all three.
	var before records
	for _, event := range []approval.Event{approval.EventRequested, approval.EventApproved} {
		before = append(before,
			approval.Record{Event: event, Request: "r1", Revision: 1, Actor: ana},
			approval.Record{Event: event, Request: "r2", Revision: 1, Actor: ana, Card: "r1"},
			approval.Record{Event: event, Request: "r3", Revision: 1, Actor: ana})
	}
	const edited, approved, rejected = approval.EventEdited, approval.EventApproved, approval.Event(approval.Rejected)
	onlyAna := []approval.Person{ana}
	for name, c := range map[string]struct {
		then records
		want string // each step's approvers, and then its editor
	}{
		"a note": {
			records{{Event: edited, Request: "r1", Revision: 1, Actor: ben, NoVote: true}},
			"[ana] [ana] [ana]",
		},
		"an edit with no vote": {
			records{{Event: edited, Request: "r1", Revision: 2, Actor: ben, NoVote: true, Voided: onlyAna}},
			"[]ben [] [ana]",
		},
		"an edit with no vote, by the voter": {
			records{{Event: edited, Request: "r2", Revision: 2, Actor: ana, NoVote: true, Card: "r1"}},
			"[] []ana [ana]",
		},
		"an edit with a vote": {
			records{
				{Event: edited, Request: "r1", Revision: 1, Actor: ben, Voided: onlyAna},
				{Event: edited, Request: "r2", Revision: 2, Actor: ben, Voided: onlyAna, Card: "r1"},
			},
			"[ben] [ben]ben [ana]",
		},
		"a step is left out": {
			records{
				{Event: rejected, Request: "r2", Revision: 1, Actor: ben, Voided: onlyAna},
				{Event: approved, Request: "r1", Revision: 1, Actor: ben},
			},
			"[ben] [ana] [ana]",
		},
	} {
		changes := rows(t, slices.Concat(before, c.then), auditlog.Filter{})
		var got []string
		for _, id := range []string{"r1", "r2", "r3"} {
			got = append(got, fmt.Sprint(changes[id].Approvers)+changes[id].EditedBy)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %s, want %s", name, strings.Join(got, " "), c.want)
		}
	}
}

func TestEveryFormatSaysThatADiffWasCut(t *testing.T) {
	for _, events := range []string{"requested", "requested approved:ana"} {
		l := life("r1", 9, events)
		l[len(l)-1].Diff = []string{strings.Repeat("a", 2*longestText)}
		l[len(l)-1].DiffOmitted = 7
		for format, want := range map[string]string{"text": "and 7 more lines", "html": "and 7 more lines", "json": `"diff_omitted":7`} {
			if out, _ := written(t, l, format); !strings.Contains(out, want) {
				t.Errorf("%s: the %s lacks %q", events, format, want)
			}
		}
		if out, _ := written(t, l, "csv"); csvCell(t, out, "diff_omitted") != "7" {
			t.Errorf("%s: diff_omitted is %s in the CSV", events, csvCell(t, out, "diff_omitted"))
		}
	}
}

func TestOnlyAnUndoThatWorkedTookAChangeBack(t *testing.T) {
	for ending, want := range map[string]int{
		"succeeded": 1, "succeeded postchecked:passed": 1, "succeeded postchecked:failed": 0, "failed": 0, "unknown": 0, "": 0,
	} {
		l := life("r2", 9, "requested approved:ana started "+ending)
		l[0].Undoes = "r1"
		if _, summary := written(t, l, "json"); summary.Undos != want {
			t.Errorf("%q counts as %d", ending, summary.Undos)
		}
	}
}

func TestAdviceNeedsAllOfARulesCalls(t *testing.T) {
	var l records
	for i := range enoughCards {
		l = append(l, life(fmt.Sprint("r", i), 40, "requested approved:ana started succeeded")...)
	}
	for i := range l {
		l[i].Server = "k8s"
		l[i].Caller = "ci"
	}
	for filter, advises := range map[auditlog.Filter]bool{
		{}:                                  true,
		{Since: time.Now().Add(-time.Hour)}: true,
		{Rule: "scal*"}:                     true,
		{Person: "ana"}:                     false,
		{Caller: "ci"}:                      false,
		{Tool: "scale"}:                     false,
		{Server: "k8s"}:                     false,
	} {
		summary, err := Write(t.Context(), io.Discard, Source{Log: l, Filter: filter}, "text")
		if err != nil || (summary.Rules[0].Advice != "") != advises {
			t.Errorf("%+v: %+v, %v", filter, summary.Rules[0], err)
		}
	}
}

func TestWhichChangesAFilterSelects(t *testing.T) {
	day := func(n int) time.Time { return time.Date(2026, 1, n, 0, 0, 0, 0, time.UTC) }
	l := records{
		{Time: day(1), Event: approval.EventRequested, Request: "r1", Revision: 1, Tool: "scale", Server: "k8s", Rule: "large", Requester: &ana},
		{Time: day(2), Event: approval.EventEdited, Request: "r1", Revision: 2, Rule: "small", Actor: approval.Person{Name: "ben", SlackID: "U2"}},
		{Time: day(3), Event: approval.EventStarted, Request: "r1"},
		{Time: day(2), Event: approval.EventDenied, Request: "r2", Tool: "drop", Server: "db", Rule: "never", Caller: "ci"},
	}
	for filter, want := range map[auditlog.Filter]string{
		{}:                            "r1 r2",
		{Since: day(3)}:               "r1",
		{Until: day(3)}:               "r2",
		{Person: "ana"}:               "r1",
		{Person: "U2"}:                "r1",
		{Person: "cy"}:                "",
		{Tool: "sc*"}:                 "r1",
		{Rule: "large"}:               "r1",
		{Rule: "small"}:               "r1",
		{Server: "db"}:                "r2",
		{Caller: "c*"}:                "r2",
		{Server: "db", Tool: "scale"}: "",
	} {
		if got := strings.Join(slices.Sorted(maps.Keys(rows(t, l, filter))), " "); got != want {
			t.Errorf("%+v selects %q, want %q", filter, got, want)
		}
	}
}

func TestAReportCountsTheLinesThatItLeavesOutOfADiff(t *testing.T) {
	line := strings.Repeat("a", longestText/3)
	for _, c := range []struct {
		kept, omitted int
		wantEnd       string
	}{
		{2, 0, line},
		{2, 7, line + "\n… and 7 more lines, which were not kept"},
		{10, 0, "a…\n… and 7 more lines, which the JSON and CSV reports have"},
		{10, 5, "a…\n… and 7 more lines, which the JSON and CSV reports have\n… and 5 more lines, which were not kept"},
	} {
		change := Change{Diff: slices.Repeat([]string{line}, c.kept), DiffOmitted: c.omitted}
		if got := change.ShownDiff(); !strings.HasSuffix(got, c.wantEnd) {
			t.Errorf("with %d lines kept and %d not, it ends in %q", c.kept, c.omitted, got[len(got)-50:])
		}
	}
}
