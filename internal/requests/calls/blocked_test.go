package calls

import (
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
)

var ended = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)

func endedAs(origin approval.Origin, state approval.State) *approval.Request {
	r := new(approval.Request)
	r.ID, r.Origin, r.State, r.Ended = "r1", origin, state, ended
	return r
}

func TestWhichEndingsBlockAnEditedCallAndItsOriginal(t *testing.T) {
	const replaced, free = "was replaced", ""
	for _, c := range []struct {
		origin           approval.Origin
		state            approval.State
		original, edited string
	}{
		{approval.FromAgent, approval.Succeeded, replaced, free},
		{approval.FromAgent, approval.Rejected, replaced, "was rejected since a person last wrote"},
		{approval.FromAgent, approval.Expired, replaced, "expired"},
		{approval.FromAPI, approval.Rejected, replaced, "was rejected less than ten minutes ago (request r1)"},
		{approval.FromAPI, approval.Unknown, replaced, "unknown"},
		{approval.FromAPI, approval.Lapsed, replaced, free},
		{approval.FromAPI, approval.Expired, free, free},
	} {
		var blocked Blocked
		blocked.Add(endedAs(c.origin, c.state), "original", "edited", 0)
		for digest, want := range map[string]string{"original": c.original, "edited": c.edited, "another": free} {
			got, barred := blocked.Check("", digest, ended)
			if barred != (want != free) || !strings.Contains(got.Reason, want) || IsBlockOrFreeze(got.Reason) != barred {
				t.Errorf("%s, %s: the %s call gets %q", c.origin, c.state, digest, got.Reason)
			}
		}
	}
}

func TestACallersBlockEndsInTime(t *testing.T) {
	for after, holds := range map[time.Duration]bool{BlockFor - time.Second: true, BlockFor: false} {
		var blocked Blocked
		blocked.Add(endedAs(approval.FromAPI, approval.Rejected), "call", "call", 0)
		_, barred := blocked.Check("", "call", ended.Add(after))
		blocked.Expire(ended.Add(after))
		if _, kept := blocked["call"]; barred != holds || kept != holds {
			t.Errorf("after %s: barred is %t, and kept is %t", after, barred, kept)
		}
	}
}

func TestTheHostedAgentsBlockEndsWhenAPersonWritesAfterIt(t *testing.T) {
	var blocked Blocked
	const waiting = 1
	blocked.Add(endedAs(approval.FromAgent, approval.Rejected), "call", "call", waiting)
	for _, message := range []struct {
		name              string
		fromPerson, holds bool
	}{
		{"the message that was waiting", true, true},
		{"an alert", false, true},
		{"a new message", true, false},
	} {
		blocked.MessageTaken(message.fromPerson)
		if _, barred := blocked.Check("", "call", ended.Add(time.Hour)); barred != message.holds {
			t.Errorf("after %s, barred is %t", message.name, barred)
		}
	}
}

func TestAFreezeBarsACallThatIsNotBlocked(t *testing.T) {
	if got, barred := (Blocked{}).Check("Frozen.", "call", ended); !barred || got.Decision != Denied || got.Reason != "Frozen." {
		t.Errorf("%+v, %t", got, barred)
	}
}
