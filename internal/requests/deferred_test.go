package requests_test

import (
	"testing"

	"github.com/mastbot/mastbot/policy"
)

func TestVerdictsThatWaitForSlack(t *testing.T) {
	config := policy.Config{
		Approvers: map[string]string{"ana": "ana", "ben": "ben"},
		Groups:    map[string][]string{"team": {"S0TEAM"}},
	}
	scenarios(t, config, []string{"scale"}, map[string]string{
		"slack hides ben, ben approves 1":                                       "(deferred) pending",
		"slack hides ben, ben approves 1, slack hides nobody, slack answers":    "(deferred) approved",
		"slack hides ben, ben rejects 1, slack hides nobody, slack answers":     "(deferred) rejected",
		"slack hides guest, guest rejects 1, slack hides nobody, slack answers": "(deferred) pending",
		// An objection that may count comes before a later vote, however long Slack takes.
		"slack hides ben, ben rejects 1, ana approves 1, 1m pass, slack answers":            "(deferred) (deferred) pending",
		"slack hides ben, ben rejects 1, ana approves 1, slack hides nobody, slack answers": "(deferred) (deferred) rejected",
		// One that only an unreadable user group could entitle holds the vote back for ten seconds.
		"slack hides S0TEAM, sam withdraws, ben approves 1, 9s pass, slack answers":  "(deferred) (deferred) pending",
		"slack hides S0TEAM, sam withdraws, ben approves 1, 11s pass, slack answers": "(deferred) (deferred) approved",
	})
}
