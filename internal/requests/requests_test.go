package requests_test

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
)

var (
	lone     = []string{"scale"}
	twoSeats = policy.Terms{Require: map[string]int{"sre": 2}}
)

func TestVotes(t *testing.T) {
	scenarios(t, policy.Config{Defaults: twoSeats}, lone, map[string]string{
		"ana approves 1":                                "pending",
		"ana approves 1, ben approves 1":                "approved",
		"ana approves 1, ana approves 1":                "(voted) pending",
		"ana approves 1, ben approves 1, cy approves 1": "(decided) approved",
		"ana approves 1, ben rejects 1":                 "rejected",
		"sam approves 1, sam rejects 1, sam withdraws":  "(not_allowed) (not_allowed) (not_allowed) pending",
		"guest approves 1":                              "(barred) pending",
		"ana approves 1, ben approves 1, cy withdraws":  "withdrawn",
	})
}

func TestARequesterWhoIsKnownOnlyByNameIsStillKeptOut(t *testing.T) {
	scenarios(t, policy.Config{Defaults: policy.Terms{RequesterMayApprove: new(false)}}, lone, map[string]string{
		"ana approves 1":   "(own_request) pending",
		"ana edits 1 to 2": "(own_request) pending",
		"ben approves 1":   "approved",
	})
}

func TestEdits(t *testing.T) {
	above := func(n string) policy.Match { return policy.Match{When: "args.n > " + n} }
	scenarios(t, policy.Config{
		Defaults: twoSeats,
		Deny:     []policy.Deny{{Match: above("100")}},
		Rules: []policy.Rule{
			{Match: above("50"), Terms: policy.Terms{Require: map[string]int{"cy": 1}}},
			{Match: above("20"), Terms: policy.Terms{ExpireAfter: time.Minute}},
			{Match: above("10"), Terms: policy.Terms{ExpireAfter: 9 * time.Hour}},
		},
	}, lone, map[string]string{
		"ana approves 1, ben edits 1 to 2":                 "pending",
		"ana approves 1, ben edits 1 to 2, ana approves 1": "approved",
		"ana approves 1, ben edits 1 to 1":                 "approved",
		"ben edits 1 to 101":                               "(edit_denied) pending",
		"ben edits 1 to 51":                                "(edit_beyond) pending",
		"cy edits 1 to 51":                                 "approved",
		"ben edits 1 to 1.5":                               "(n must be a whole number.) pending",
		"ben edits 1 to 21, 2m pass":                       "expired",
		"1h pass, ben edits 1 to 21, 30s pass":             "pending",
		"ben edits 1 to 11, 5h pass":                       "expired",
	})
}

func TestAVoteOnAnOlderVersionIsRefused(t *testing.T) {
	d := newHarness(t, policy.Config{Defaults: twoSeats, Rules: ownCards})
	ids := d.open("a", "b")
	seen := []requests.Click{d.click("cy", ids[0]), d.click("cy", ids[1])}
	d.do(ids, "ben edits 1 to 2")
	for i, click := range seen {
		if refusal, _ := errors.AsType[*people.Refusal](d.service.Approve(t.Context(), click, "")); refusal == nil || refusal.Ground != people.Revised {
			t.Errorf("step %d: %v", i+1, refusal)
		}
	}
}

// ownCards gives the tool b other terms than its neighbours.
var ownCards = []policy.Rule{{Match: policy.Match{Tools: []string{"b"}}, Terms: policy.Terms{ExpireAfter: time.Hour}}}

func TestPlansOfSeveralCards(t *testing.T) {
	scenarios(t, policy.Config{Rules: ownCards}, []string{"a", "b", "c"}, map[string]string{
		"ana approves 3, ana approves 2, ana approves 1, 1 runs, 2 runs, 3 runs": "succeeded succeeded succeeded",
		"ana approves 2, 2 runs":                           "(the request is not ready to run) pending approved pending",
		"ana approves 3, ben rejects 2":                    "pending rejected lapsed",
		"ben rejects 1, ana approves 2":                    "(decided) rejected lapsed lapsed",
		"ana approves 3, ben edits 1 to 2":                 "approved pending lapsed",
		"ben edits 1 to 2, ana approves 2, 1 runs, 2 runs": "succeeded succeeded pending",
		"ana approves 1, ana approves 2, 1 fails, 2 runs":  "failed lapsed lapsed",
		"2h pass":                                 "pending expired lapsed",
		"ana approves 1, 1 starts, 2m pass":       "unknown lapsed lapsed",
		"ana approves 1, 1 starts, ana withdraws": "running withdrawn withdrawn",
	})
}

func TestTimers(t *testing.T) {
	terms := policy.Terms{Require: map[string]int{"ana": 1}, Escalate: &policy.Escalation{After: time.Hour, To: "cy"}}
	for script, want := range map[string]string{
		"1m pass":                           "requested",
		"20m pass, 20m pass":                "requested reminded",
		"20m pass, cy approves 1":           "requested reminded refused",
		"2h pass, cy approves 1":            "requested reminded escalated approved",
		"5h pass":                           "requested expired",
		"ana approves 1, 5h pass":           "requested approved lapsed",
		"ana approves 1, 1 starts, 2m pass": "requested approved started unknown",
	} {
		d := newHarness(t, policy.Config{Defaults: terms})
		d.do(d.open(lone...), script)
		if got := d.events(); got != want {
			t.Errorf("%s: %s", script, got)
		}
	}
}

func TestAnEndedRequestWithNoConversationIsDeletedInTime(t *testing.T) {
	d := newHarness(t, policy.Config{})
	d.origin = approval.FromAPI
	ids := d.open(lone...)
	if state := d.do(ids, "ana rejects 1, 23h pass, 2h pass"); state != "rejected" {
		t.Fatalf("while its card has yet to be delivered, it is %s", state)
	}
	threads, _, err := d.Take(t.Context(), work.Demand{Queue: work.Deliveries, Limit: 1})
	must(0, err)
	must(0, d.Release(t.Context(), threads[0], work.Reschedule{Done: true}))
	must(0, d.step(ids, []string{"1h", "pass"}))
	if _, _, err := d.Plan(t.Context(), ids[0]); !errors.Is(err, work.ErrNotFound) || d.events() != "requested rejected" {
		t.Fatal(err, d.events())
	}
}

func TestTheRecheckGoesByTheWorldAsItIsNow(t *testing.T) {
	pinned := policy.Config{Rules: []policy.Rule{{Preview: &policy.Preview{Tool: "get", Pin: "result.n"}}}}
	for want, c := range map[string]struct {
		before policy.Config
		change func(*harness)
	}{
		"Policy now denies it": {change: func(d *harness) { d.configure(policy.Config{Deny: []policy.Deny{{Match: policy.Match{Tools: lone}}}}) }},
		"Policy now needs":     {change: func(d *harness) { d.configure(policy.Config{Defaults: twoSeats}) }},
		"ben approved it, but": {change: func(d *harness) { d.configure(policy.Config{Approvers: map[string]string{"ana": "ana"}}) }},
		"Policy now pins":      {change: func(d *harness) { d.configure(pinned) }},
		"was 1 and is now 2":   {pinned, func(d *harness) { d.world["n"] = 2.0 }},
		"the world is down":    {pinned, func(d *harness) { d.world = nil }},
		"no longer applies":    {policy.Config{OnMutation: "apply"}, func(d *harness) { d.configure(policy.Config{}) }},
	} {
		d := newHarness(t, c.before)
		ids := d.open(lone...)
		d.do(ids, "ben approves 1")
		c.change(d)
		if got := d.do(ids, "1 runs"); got != "lapsed" || !strings.Contains(d.plan(ids[0])[0].Ending.Reason, want) {
			t.Errorf("%s: %s, %+v", want, got, d.plan(ids[0])[0].Ending)
		}
	}
}

func TestOfManyAttemptsOneMayRun(t *testing.T) {
	d := newHarness(t, policy.Config{})
	ids := d.open(lone...)
	d.do(ids, "ana approves 1")
	call := d.plan(ids[0])[0].Call
	var attempts []*requests.Attempt
	for range 20 {
		attempts = append(attempts, must(d.recheck(ids[0])))
	}
	var permitted atomic.Int32
	var all sync.WaitGroup
	for _, attempt := range attempts {
		all.Go(func() {
			if claimed, err := attempt.Claim(t.Context(), call, requests.Conditions{Within: time.Minute}); claimed {
				permitted.Add(1)
			} else if !errors.Is(err, work.ErrStale) {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if permitted.Load() != 1 || d.events() != "requested approved started" {
		t.Fatal(permitted.Load(), d.events())
	}
}

func TestAClaimIsForTheCallThatWasApproved(t *testing.T) {
	d := newHarness(t, policy.Config{})
	ids := d.open(lone...)
	d.do(ids, "ana approves 1")
	other := approval.Call{Tool: "scale", Args: approval.Args{"n": 2.0}}
	if must(must(d.recheck(ids[0])).Claim(t.Context(), other, requests.Conditions{})) || d.events() != "requested approved lapsed" {
		t.Fatal(d.events())
	}
}

func TestAnOutcomeAfterTheDeadlineLeavesItUnknown(t *testing.T) {
	d := newHarness(t, policy.Config{})
	ids := d.open(lone...)
	d.do(ids, "ana approves 1")
	attempt := must(d.claim(ids[0]))
	d.do(ids, "2m pass")
	err := attempt.Finish(t.Context(), approval.Ending{State: approval.Succeeded}, mask.Mask{})
	if !errors.Is(err, work.ErrStale) || d.plan(ids[0])[0].State != approval.Unknown || d.events() != "requested approved started unknown late_result" {
		t.Fatal(err, d.events())
	}
}

func TestARequestWithNoConversationRunsWhileAnotherInstanceWaits(t *testing.T) {
	server := redistest.Any(t)
	url := server.URL
	if server.Client != nil { // the documented ACL user, who has no Pub/Sub channels
		must(0, server.Client.Do(t.Context(), "acl", "setuser", "mastbot", "on", ">word", "~{mastbot}:*", "+@all", "-@dangerous", "+info", "+config|get").Err())
		url = "redis://mastbot:word@" + server.Addr()
	}
	acting, waiting := harnessAt(t, url, policy.Config{}), harnessAt(t, url, policy.Config{})
	id := acting.open(lone...)[0]
	heard := make(chan *approval.View)
	go func() {
		for _, state := range []approval.State{approval.Pending, approval.Approved, approval.Running, approval.Succeeded} {
			heard <- must(waiting.service.Wait(t.Context(), "", id, func(now *approval.Request) bool { return now.State == state })).View()
		}
	}()
	<-heard
	must(0, acting.service.Approve(t.Context(), acting.click("ben", id), ""))
	<-heard
	attempt := must(acting.claim(id))
	<-heard
	must(0, attempt.Finish(t.Context(), approval.Ending{State: approval.Succeeded, Result: approval.Args{"password": "made-up-9x7"}}, mask.Mask{}))
	if got := jsonval.Compact((<-heard).Ending); !strings.Contains(got, `"name":"ben"`) || !strings.Contains(got, `"password":"••••`) {
		t.Fatal(got)
	}
}

func TestASharedCard(t *testing.T) {
	config := policy.Config{Defaults: twoSeats, Rules: []policy.Rule{{Match: policy.Match{When: "args.n > 10"}, Terms: policy.Terms{ExpireAfter: time.Hour}}}}
	scenarios(t, config, []string{"a", "b", "c"}, map[string]string{
		"ana approves 1, ben approves 1, 1 runs, 2 runs, 3 runs":           "succeeded succeeded succeeded",
		"ana approves 1, ben rejects 1":                                    "rejected rejected rejected",
		"ana approves 1, ben keeps 1 2 3":                                  "approved approved approved",
		"ana approves 1, ben keeps":                                        "rejected rejected rejected",
		"ana approves 1, ben keeps 2 3":                                    "rejected pending pending",
		"ana approves 1, ben keeps 2 3, ben approves 2":                    "(voted) rejected pending pending",
		"ana approves 1, ben keeps 2 3, ana approves 2, 2 runs, 3 runs":    "rejected succeeded succeeded",
		"ana approves 1, ben edits 2 to 5, ana approves 1":                 "pending pending pending",
		"ana approves 1, ben edits 2 to 5, ana approves 1, ben approves 1": "approved approved approved",
		"ana approves 1, ben edits 2 to 1, ben approves 1":                 "approved approved approved",
		"ben edits 2 to 11":                                                "(edit_elsewhere) pending pending pending",
		"ana approves 1, ben approves 1, 1 runs, 2 fails, 3 runs":          "succeeded failed lapsed",
		"ana approves 1, ben approves 1, 1 starts, 2 runs":                 "(the request is not ready to run) running approved approved",
		"5h pass": "expired expired expired",
	})
}

func TestNobodyVotesOnADoubtfulMaskUnrevealed(t *testing.T) {
	url := redistest.Any(t).URL
	for script, want := range map[string]string{
		"ana approves 1":               "(unread) pending pending",
		"ana keeps 2":                  "(unread) pending pending",
		"ana keeps 1":                  "approved rejected",
		"ana rejects 1":                "rejected rejected",
		"ana glimpses, ana approves 1": "(unread) pending pending",
		"ana reveals, ben approves 1":  "(unread) pending pending",
		"ana reveals, ana approves 1":  "approved approved",
		"sam reveals":                  "(not_allowed) pending pending",
		"ana rejects 1, ana reveals":   "(decided) rejected rejected",
	} {
		d := harnessAt(t, url, policy.Config{})
		ids := d.openCalls(approval.Call{Tool: "a", Args: approval.Args{}}, approval.Call{Tool: "b", Args: approval.Args{"command": "eval A_TOKEN='x;reboot'"}})
		if got := d.do(ids, script); got != want {
			t.Errorf("%s: %s", script, got)
		}
	}
}

func TestWhatACardShowedIsComparedOnceMoreBeforeItsFirstStep(t *testing.T) {
	for name, c := range map[string]struct {
		pin           string
		before, after func(*harness)
		want          string
	}{
		"it moved":             {before: func(d *harness) { d.world["n"] = 2.0 }, want: "(the request is not ready to run) lapsed lapsed"},
		"something else moved": {before: func(d *harness) { d.world["status"] = 2.0 }, want: "succeeded succeeded"},
		"a step moved it":      {after: func(d *harness) { d.world["n"] = 2.0 }, want: "succeeded succeeded"},
		"it cannot be read":    {before: func(d *harness) { d.world = nil }, want: "succeeded succeeded"},
		"it is not to be":      {pin: "false", before: func(d *harness) { d.world["n"] = 2.0 }, want: "succeeded succeeded"},
	} {
		preview := &policy.Preview{Tool: "get", From: "result", To: "args", Pin: c.pin}
		d := newHarness(t, policy.Config{Rules: []policy.Rule{{Match: policy.Match{Tools: []string{"b"}}, Preview: preview}}})
		ids := d.open("a", "b")
		d.do(ids, "ana approves 1")
		if c.before != nil {
			c.before(d)
		}
		d.do(ids, "1 runs")
		if c.after != nil {
			c.after(d)
		}
		if got := d.do(ids, "2 runs"); got != c.want {
			t.Errorf("%s: %s", name, got)
		}
	}
}
