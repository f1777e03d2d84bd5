package requests_test

import (
	"testing"

	"github.com/mastbot/mastbot/policy"
)

func TestAVoteThroughAUserGroupOutlastsAnOutage(t *testing.T) {
	d := newHarness(t, policy.Config{
		Approvers: map[string]string{"ana": "ana", "ben": "ben", "cy": "cy"},
		Groups:    map[string][]string{"sre": {"S0SRE", "cy"}},
		Defaults:  policy.Terms{Require: map[string]int{"sre": 1, "ana": 1}},
	})
	for script, want := range map[string]string{
		"ben approves 1, slack stops, ana curls 1":                             "pending",
		"ben approves 1, slack stops, ana curls 1, slack returns, ana curls 1": "approved",
		"ben approves 1, slack stops, ana curls 1, cy curls 1, 1 runs":         "succeeded",
		"sam approves 1, slack stops, ana curls 1, cy curls 1, 1 runs":         "succeeded",
		"ben approves 1, ana curls 1, slack stops, 1 runs":                     "(cannot_check) approved",
		"slack stops, ben curls 1":                                             "(cannot_check) pending",
	} {
		d.slack = directory{userGroups: map[string][]string{"S0SRE": {"ben", "sam"}}}
		if got := d.do(d.open("scale"), script); got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}
