package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/slackui/internal/rendertest"
)

func TestAnEditOfASecretShowsAsAChange(t *testing.T) {
	edited := rendertest.PendingRequest("rotate", nil, approval.Args{"password": "Winter2025"})
	edited.Proposed = approval.Args{"password": "Summer2024"}
	record := edited.Record(approval.EventEdited, time.Now(), approval.Person{Name: "ben"})

	later := rendertest.CardOf(rendertest.PendingRequest("restart", nil, nil))
	later.EarlierEdits = []*approval.View{edited.View()}

	for where, message := range map[string]Message{
		"the reply":    AuditReply(&record, edited.View()),
		"a later card": PlainMessage("card", warnings(later)...),
	} {
		shown := rendertest.Posted(t, message).String()
		if !strings.Contains(shown, "password •••• (10 bytes) → •••• (10 bytes)") || strings.Contains(shown, "Summer") || strings.Contains(shown, "Winter") {
			t.Errorf("%s says:\n%s", where, shown)
		}
	}
}

func TestALineWithAMaskIsNeverShownAsKept(t *testing.T) {
	padding := strings.Repeat("# a line that stays\n", 200)
	for name, rest := range map[string]string{"whole": "", "shortened": padding} {
		r := rendertest.PendingRequest("edit_file", nil, approval.Args{
			"oldText": "DB_PASSWORD=Summer2024\n" + rest + "DEBUG=1",
			"newText": "DB_PASSWORD=Winter2025\n" + rest + "DEBUG=0",
		})
		shown, _ := ShowArgs(r.View().Args, argsRoom)
		if !strings.Contains(shown, "? DB_PASSWORD=•••• (10 bytes) (the masked part may change)") {
			t.Errorf("%s:\n%s", name, shown)
		}
	}
}

func TestLinesWithMasksLeaveRoomForACertainChange(t *testing.T) {
	for _, services := range []int{8, 40} {
		var settings string
		for i := range services {
			settings += fmt.Sprintf("# service %[1]d\nS%[1]d_HOST=db.internal\nS%[1]d_PORT=5432\nS%[1]d_USER=app\nS%[1]d_PASSWORD=Summer20%02[1]d\n", i)
		}
		r := rendertest.PendingRequest("edit_file", nil, approval.Args{"edits": []any{
			approval.Args{"oldText": settings + "DEBUG=0", "newText": settings + "DEBUG=1"},
			approval.Args{"oldText": "REQUIRE_AUTH=true", "newText": "REQUIRE_AUTH=false"},
		}})
		shown, _ := ShowArgs(r.View().Args, argsRoom)
		for _, want := range []string{"+ DEBUG=1", "+ REQUIRE_AUTH=false", fmt.Sprintf("? %d more lines", services-1)} {
			if !strings.Contains(shown, want) {
				t.Errorf("with %d services, it lacks %q:\n%s", services, want, shown)
			}
		}
	}
}

func TestALongLineWithAMaskKeepsItsWarningBesideAChange(t *testing.T) {
	start := strings.Repeat("# a line that stays\n", 200) + "REPORTING_REPLICA_URL=postgres://reporting_service_account:"
	r := rendertest.PendingRequest("edit_file", nil, approval.Args{
		"oldText": start + "Summer2024@db.internal/app\nPOOL=5",
		"newText": start + "Winter2025@db.internal/app\nPOOL=6",
	})
	if shown, _ := ShowArgs(r.View().Args, argsRoom); !strings.Contains(shown, "(the masked part may change)") {
		t.Error(shown)
	}
}

func TestOnlyAnOldAndANewTextArePaired(t *testing.T) {
	for _, c := range []struct {
		oldKey, newKey, text string
		paired               bool
	}{
		{"old_string", "new_string", "a", true},
		{"oldText", "newText", "a", true},
		{"OldValue", "NewValue", "a", true},
		{"old", "new", "a", true},
		{"find", "replace", "a", true},
		{"text_before", "text_after", "a\nb", true},
		{"created_before", "created_after", "2026-06-01", false},
		{"before", "after", "2026-06-01", false},
		{"older_than", "newer_than", "30d", false},
	} {
		shown, _ := ShowArgs(approval.Args{c.oldKey: c.text, c.newKey: "other"}, argsRoom)
		if strings.Contains(shown, "→") != c.paired {
			t.Errorf("%s and %s are shown as:\n%s", c.oldKey, c.newKey, shown)
		}
	}
}

func TestADiffCountsEveryLineThatItLeavesOut(t *testing.T) {
	for _, c := range []struct{ lines, length int }{{20, 150}, {10, 150}, {20, 5}, {3, 2000}, {1, 2000}, {12, 83}} {
		line := "+ " + strings.Repeat("x", c.length)
		text, _ := ShowLines(slices.Repeat([]string{line}, c.lines), Room{Chars: 1000, Lines: 12})
		shown, note, _ := strings.Cut(text, "\n… and ")
		left, _ := strconv.Atoi(strings.TrimSuffix(note, " more lines"))
		if strings.Count(shown, "+ ")+left != c.lines || utf8.RuneCountInString(shown) > 1000 {
			t.Errorf("of %d lines of %d, it shows %d and counts %d more", c.lines, c.length, strings.Count(shown, "+ "), left)
		}
	}
}
