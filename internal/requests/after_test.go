package requests_test

import (
	"errors"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
)

var checkedAndUndoable = policy.Config{Rules: []policy.Rule{{
	Preview:   &policy.Preview{Tool: "get", From: "result.n", To: "args.n"},
	Postcheck: &policy.Postcheck{Tool: "get", Until: "result.ready == args.n", Within: time.Minute},
	Undo:      &policy.Undo{Tool: "scale", Args: "{'n': before.n}"},
}}}

func TestWhatAPostcheckFinds(t *testing.T) {
	for name, c := range map[string]struct {
		world   approval.Args
		after   string
		finding approval.Finding
		states  string
	}{
		"it holds":                       {approval.Args{"n": 1.0, "ready": 1.0}, "1s", approval.CheckPassed, "succeeded approved"},
		"not yet":                        {approval.Args{"ready": 0.0}, "30s", "", "succeeded approved"},
		"not in time":                    {approval.Args{"ready": 0.0}, "61s", approval.CheckFailed, "succeeded lapsed"},
		"the read fails, in time":        {nil, "30s", "", "succeeded approved"},
		"the last read fails":            {nil, "61s", approval.CheckUnreadable, "succeeded lapsed"},
		"the result lacks a field":       {approval.Args{}, "61s", approval.CheckUnreadable, "succeeded lapsed"},
		"nobody looked until much later": {approval.Args{"ready": 0.0}, "10m", approval.CheckUnreadable, "succeeded lapsed"},
	} {
		d := newHarness(t, checkedAndUndoable)
		ids := d.open("scale", "restart")
		d.do(ids, "ben approves 1, 1 runs")
		if _, err := d.recheck(ids[1]); !errors.Is(err, requests.ErrNotReady) {
			t.Errorf("%s: the next step did not wait: %v", name, err)
		}
		d.world = c.world
		states := d.do(ids, c.after+" pass, bot checks 1")
		if finding := d.plan(ids[0])[0].Ending.Finding(); finding != c.finding || states != c.states {
			t.Errorf("%s: %q, and the plan is %s", name, finding, states)
		}
	}
}

func TestWhoMayUndoAndWhen(t *testing.T) {
	scenarios(t, checkedAndUndoable, []string{"scale"}, map[string]string{
		"ben approves 1, 1 runs, cy undoes 1":               "succeeded",
		"ben approves 1, 1 runs, 23h pass, cy undoes 1":     "succeeded",
		"ben approves 1, 1 runs, 25h pass, cy undoes 1":     "(no_undo) succeeded",
		"ben approves 1, 1 runs, cy undoes 1, ben undoes 1": "(no_undo) succeeded",
		"ben approves 1, 1 runs, sam undoes 1":              "(not_allowed) succeeded",
		"ben approves 1, 1 fails, cy undoes 1":              "(no_undo) failed",
		"ben approves 1, cy undoes 1":                       "(no_undo) approved",
	})
}

func TestAPostcheckDoesNotFailACallWhoseUndoHasStarted(t *testing.T) {
	d := newHarness(t, checkedAndUndoable)
	for undoScript, want := range map[string]approval.Finding{
		"ben approves 1":           approval.CheckFailed,
		"ben rejects 1":            approval.CheckFailed,
		"ben approves 1, 1 lapses": approval.CheckFailed,
		"ben approves 1, 1 starts": approval.CheckUnreadable,
		"ben approves 1, 1 fails":  approval.CheckUnreadable,
		"ben approves 1, 1 runs":   approval.CheckUnreadable,
	} {
		d.world = approval.Args{"n": 1.0, "ready": 0.0}
		ids := d.open("scale")
		d.do(ids, "ben approves 1, 1 runs, cy undoes 1")
		undo := d.plan(ids[0])[0].LatestUndo.Request
		d.do([]string{undo}, undoScript)
		must(0, d.service.NoteUndo(t.Context(), undo, ""))
		d.do(ids, "61s pass, bot checks 1")
		if got := d.plan(ids[0])[0].Ending.Finding(); got != want {
			t.Errorf("%s: got %q, want %q", undoScript, got, want)
		}
	}
}

func TestTheUndoButtonComesBackOnlyIfNoUndoMayHaveRun(t *testing.T) {
	for undoScript, comesBack := range map[string]bool{
		"ben rejects 1":                     true,
		"ben approves 1, 1 lapses":          true,
		"ben approves 1, 1 fails":           false,
		"ben approves 1, 1 starts, 2m pass": false,
	} {
		for _, isDeleted := range []bool{false, true} {
			d := newHarness(t, checkedAndUndoable)
			ids := d.open("scale")
			d.do(ids, "ben approves 1, 1 runs, cy undoes 1")
			undo := d.plan(ids[0])[0].LatestUndo.Request
			d.do([]string{undo}, undoScript)
			must(0, d.service.NoteUndo(t.Context(), undo, ""))
			if isDeleted {
				d.delete(undo)
			}
			hasButton := d.plan(ids[0])[0].Undoable()
			err := d.service.Undo(t.Context(), d.click("cy", ids[0]))
			if hasButton != comesBack || (err == nil) != comesBack {
				t.Errorf("%s (deleted: %t): the button is there: %t, and a tap gives %v", undoScript, isDeleted, hasButton, err)
			}
		}
	}
}

// delete deletes a request, as the end of its retention does once nothing is left to say in Slack.
func (d *harness) delete(id string) {
	ctx := d.t.Context()
	threads, _, err := d.Take(ctx, work.Demand{Queue: work.Deliveries, Limit: 10})
	for _, thread := range must(threads, err) {
		must(0, d.Release(ctx, thread, work.Reschedule{Done: true}))
	}
	must(0, d.Commit(ctx, &work.Commit{DeleteRequests: []string{id}}))
}
