package render

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/slackui/internal/rendertest"
)

// cardWith returns a card of some pending steps, after change has been applied to each. number counts from 1.
func cardWith(count int, change func(number int, r *approval.Request)) *approval.Card {
	var steps []approval.Step
	for i := range count {
		steps = append(steps, approval.Step{Request: fmt.Sprint("r", i+1), Card: "r1"})
	}
	var plan approval.Plan
	for i, step := range steps {
		r := rendertest.PendingRequest("run", nil, approval.Args{"name": fmt.Sprint("web-", i+1)})
		r.ID, r.Steps = step.Request, steps
		change(i+1, r)
		plan = append(plan, r)
	}
	return plan.Card("r1")
}

func TestAStraySpaceInOneStepIsShownAndWarnedOf(t *testing.T) {
	for _, odd := range []string{"v9 ", " v9"} {
		card := cardWith(9, func(number int, r *approval.Request) {
			release := fmt.Sprint("v", number)
			if number == 9 {
				release = odd
			}
			r.Call.Args = approval.Args{"command": "rm -rf /var/lib/app/releases/" + release + "/data"}
		})
		shown := rendertest.Posted(t, Card(card, "", false)).String()
		if !strings.Contains(shown, `⚠️ 9. command: ⟨…⟩ = "`+odd+`"`) || !strings.Contains(shown, "Unlike the rest") {
			t.Error(shown)
		}
	}
}

func TestACardWithABlankPreviewCanBePosted(t *testing.T) {
	for _, count := range []int{1, 2, 9} {
		t.Run(fmt.Sprint(count, " steps"), func(t *testing.T) {
			for _, text := range []string{"\n", "\n\n", " \n"} {
				card := cardWith(count, func(_ int, r *approval.Request) { r.Preview = &approval.Preview{Text: text} })
				rendertest.Posted(t, Card(card, "", false))
				rendertest.Shown(t, NewPages(card, Ref{}, nil).View(0))
			}
		})
	}
}

func TestACardDoesNotPromiseLinesThatWereNotKept(t *testing.T) {
	for _, count := range []int{1, 2, 9} {
		for _, state := range []approval.State{approval.Pending, approval.Running} {
			for _, omitted := range []int{0, 7} {
				card := cardWith(count, func(_ int, r *approval.Request) {
					r.State = state
					r.Preview = &approval.Preview{Diff: slices.Repeat([]string{"a 1 → 2"}, 50), Omitted: omitted}
				})
				shown := rendertest.Posted(t, Card(card, "", false)).String()
				promisesAll := strings.Contains(shown, "has the rest.") || strings.Contains(shown, "through all of it.")
				if promisesAll != (omitted == 0) || promisesAll == strings.Contains(shown, "too long to keep") {
					t.Errorf("%d %s steps with %d lines omitted: promises all: %v", count, state, omitted, promisesAll)
				}
			}
		}
	}
}
