package requests_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
)

func TestAPlanIsKeptForAsLongAsItsLastStep(t *testing.T) {
	d := newHarness(t, policy.Config{OnMutation: "apply", Callers: map[string]policy.Caller{"ci": {TokenSHA256: strings.Repeat("a", 64)}}})
	d.origin = approval.FromGateway
	ids := d.openCalls(approval.Call{Caller: "ci", Tool: "a"}, approval.Call{Caller: "ci", Tool: "b"})
	if got := d.do(ids, "1 runs, 1h pass, 2 runs"); got != "succeeded succeeded" {
		t.Fatal(got)
	}
	isKeptAfter := func(wait time.Duration) bool {
		d.ahead += wait
		must(d.service.FireTimer(t.Context(), work.Lease{Job: ids[0]}))
		_, _, err := d.Plan(t.Context(), ids[1])
		return !errors.Is(err, work.ErrNotFound)
	}
	if !isKeptAfter(23*time.Hour + 30*time.Minute) {
		t.Error("the last step was deleted within its retention")
	}
	if isKeptAfter(time.Hour) {
		t.Error("the plan outlasts its retention")
	}
}
