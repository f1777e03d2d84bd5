package requests_test

import (
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
)

// shapeless is a secret that only a mask which has learnt it can find.
const shapeless = "Zx9Qw7Lm2Pk4"

func TestAnOutdatedCardHidesTheSecretsOfItsPlan(t *testing.T) {
	d := newHarness(t, policy.Config{Rules: []policy.Rule{{Preview: &policy.Preview{Tool: "get", Pin: "result.n"}}}})
	ids := d.openCalls(approval.Call{Tool: "scale"}, approval.Call{Tool: "login", Args: approval.Args{"password": shapeless}})
	d.do(d.open("other"), "ben approves 1, 1 runs")
	d.world = approval.Args{"n": shapeless}
	if got := d.do(ids, "1s pass"); got != "lapsed lapsed" {
		t.Fatal(got)
	}
	if reason := d.plan(ids[0])[0].Ending.Reason; !strings.Contains(reason, "is now") || strings.Contains(reason, shapeless) {
		t.Error(reason)
	}
}

func TestAKnownSecretIsHiddenBesideACall(t *testing.T) {
	d := newHarness(t, policy.Config{})
	known := mask.Mask{Values: []string{shapeless}}
	for name, call := range map[string]approval.Call{
		"folder": {Tool: "run", Dir: "/tmp/" + shapeless},
		"place":  {Tool: "run", Place: approval.Place{"branch": "fix-" + shapeless}},
		"file":   {Tool: "run", Files: []approval.File{{Name: shapeless + ".sh"}}},
	} {
		commit := &work.Commit{}
		opening := requests.Opening{Origin: approval.FromAgent, Conversation: "c", Secrets: known, Calls: []requests.NewCall{{Call: call}}}
		r := d.service.Open(t.Context(), commit, time.Now(), opening)[0]
		must(0, d.Commit(t.Context(), commit))
		if got := d.do(r.PlanIDs(), "ben reveals 1, ben approves 1, 1 runs"); got != "succeeded" {
			t.Fatal(got)
		}
		ended := d.plan(r.ID)[0]
		denied := calls.RecordWithoutRequest(calls.Judgement{Decision: calls.Denied}, call, nil, known)
		for what, shown := range map[string]any{
			"open card": r.View(), "first record": commit.Audit[0].Record,
			"ended card": ended.View(), "last record": ended.EndRecord(), "denial": denied,
		} {
			if strings.Contains(jsonval.Compact(shown), shapeless) {
				t.Errorf("the %s shows the secret in the %s", what, name)
			}
		}
		if ended.Digest() != call.Digest(r.Salt) {
			t.Errorf("%s: the digest has changed", name)
		}
	}
}

func TestAMaskOverWhereACallRunsMustBeRevealed(t *testing.T) {
	d := newHarness(t, policy.Config{})
	args := approval.Args{"password": shapeless}
	for name, call := range map[string]approval.Call{
		"folder": {Tool: "run", Args: args, Dir: "/srv/" + shapeless},
		"place":  {Tool: "run", Args: args, Place: approval.Place{"branch": shapeless}},
		"files":  {Tool: "run", Args: args, Files: []approval.File{{Name: shapeless + ".sh"}}},
	} {
		ids := d.openCalls(call)
		if got := d.do(ids, "ben approves 1"); !strings.HasSuffix(got, "pending") {
			t.Errorf("with its %s masked, a blind vote leaves it %s", name, got)
			continue
		}
		revealed := must(d.service.Reveal(t.Context(), d.click("ben", ids[0]), func(requests.Revealed) bool { return true }))
		step := revealed.Card.Steps[0]
		if where := jsonval.Compact([]any{step.Dir, step.Place, step.Files}); !strings.Contains(where, shapeless) {
			t.Errorf("Reveal shows %s", where)
		}
		if got := d.do(ids, "ben approves 1"); got != "approved" {
			t.Errorf("with its %s revealed, a vote leaves it %s", name, got)
		}
	}
}
