package requests

import (
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
)

func TestWhatTheSameCallMeansToItsCaller(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		state           approval.State
		age             time.Duration
		owed, notLatest bool
		want            string
	}{
		"open":                      {state: approval.Pending, notLatest: true, want: "joins"},
		"just collected":            {state: approval.Succeeded, age: 20 * time.Second, want: "new"},
		"collected a while ago":     {state: approval.Succeeded, age: time.Minute, want: "new"},
		"followed by another call":  {state: approval.Succeeded, notLatest: true, want: "new"},
		"uncollected":               {state: approval.Failed, owed: true, age: 9 * time.Minute, want: "joins"},
		"uncollected for long":      {state: approval.Succeeded, owed: true, age: time.Hour, want: "warns"},
		"just rejected":             {state: approval.Rejected, age: 9 * time.Minute, want: "refused"},
		"rejected a while ago":      {state: approval.Rejected, age: 11 * time.Minute, want: "new"},
		"expired":                   {state: approval.Expired, want: "new"},
		"unknown":                   {state: approval.Unknown, age: time.Minute, want: "refused"},
		"unknown, a while ago":      {state: approval.Unknown, age: time.Hour, notLatest: true, want: "warns"},
		"unknown, before yesterday": {state: approval.Unknown, age: 50 * time.Hour, notLatest: true, want: "new"},
	} {
		r := &approval.Request{Summary: approval.Summary{State: c.state, Ended: now.Add(-c.age)}}
		digest := r.Call.Digest("")
		e := &recentEntry{Sibling: approval.Sibling{ID: "first"}, Digests: []string{digest}, Owed: c.owed}
		d := &recentRequests{Entries: []*recentEntry{e}}
		d.update(e, r)
		if c.notLatest {
			d.Entries = append(d.Entries, &recentEntry{})
		}
		d.prune(now)
		got := "new"
		switch joined, _ := d.toJoin(digest, now, &Hold{}); {
		case joined != "":
			got = "joins"
		case d.Blocked.Reason(digest, now) != "":
			got = "refused"
		case d.summaryForCard(digest, "", now).Repeats != nil:
			got = "warns"
		}
		if got != c.want {
			t.Errorf("%s: %s", name, got)
		}
	}
}
