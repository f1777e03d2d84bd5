package requests_test

import (
	"errors"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
)

var applied = policy.Config{
	OnMutation:  calls.OnMutationApply,
	Callers:     map[string]policy.Caller{"ci": {TokenSHA256: policy.TokenDigest("ci")}},
	CallerTools: []string{"scale"},
}

func TestAClaimThatIsSentAgainIsAnsweredOnlyOnceRedisConfirmsIt(t *testing.T) {
	d, ctx := newHarness(t, applied), t.Context()
	question := requests.Question{Calls: []requests.NewCall{{Call: approval.Call{Origin: approval.FromAPI, Caller: "ci", Tool: "scale"}}}, Key: "k"}
	id := must(d.service.Ask(ctx, question)).Request.ID
	must(d.service.Claim(ctx, "ci", id, "first"))

	d.lagging = true
	if _, err := d.service.Claim(ctx, "ci", id, "first"); !errors.Is(err, work.ErrUnconfirmed) {
		t.Errorf("while Redis lags: %v", err)
	}
	d.lagging = false
	if _, err := d.service.Claim(ctx, "ci", id, "first"); err != nil {
		t.Errorf("once it has caught up: %v", err)
	}
	if _, err := d.service.Claim(ctx, "ci", id, "second"); !errors.As(err, new(requests.Conflict)) {
		t.Errorf("with another nonce: %v", err)
	}
}

func TestACallNeedsAPersonSoonAfterRedisMayHaveLostCommits(t *testing.T) {
	d, now := newHarness(t, applied), time.Now()
	for ago, want := range map[time.Duration]approval.State{
		time.Second:      approval.Pending,
		9 * time.Minute:  approval.Pending,
		11 * time.Minute: approval.Approved,
	} {
		commit := &work.Commit{}
		plan := d.service.Open(t.Context(), commit, now, requests.Opening{
			Origin: approval.FromAgent, Conversation: "c", Epoch: now.Add(-ago).UnixMilli(),
			Calls: []requests.NewCall{{Call: approval.Call{Tool: "scale"}}},
		})
		if plan[0].State != want {
			t.Errorf("%s after: %s", ago, plan[0].State)
		}
		if err := d.Commit(t.Context(), commit); !errors.Is(err, work.ErrStale) {
			t.Errorf("a plan from another epoch than the store's: %v", err)
		}
	}
}

func TestOnlyAHooksRequestIsWithdrawnOnceNothingWaitsForIt(t *testing.T) {
	for _, c := range []struct {
		origin       approval.Origin
		script, want string
	}{
		{approval.FromHook, "30s pass", "pending"},
		{approval.FromHook, "90s pass", "withdrawn"},
		{approval.FromAPI, "90s pass", "pending"},
	} {
		d := newHarness(t, policy.Config{Callers: applied.Callers, CallerTools: applied.CallerTools})
		question := requests.Question{Calls: []requests.NewCall{{Call: approval.Call{Origin: c.origin, Caller: "ci", Tool: "scale"}}}, Key: "k"}
		id := must(d.service.Ask(t.Context(), question)).Request.ID
		if got := d.do([]string{id}, c.script); got != c.want {
			t.Errorf("%s, %s: %s", c.origin, c.script, got)
		}
	}
}
