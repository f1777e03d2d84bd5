package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/policy"
)

func TestARuleThatAnEarlierOneHidesIsRefused(t *testing.T) {
	rule := func(when string, tools ...string) policy.Rule {
		return policy.Rule{Match: policy.Match{Tools: tools, When: when}}
	}
	applied := rule("", "delete_*")
	applied.OnMutation = calls.OnMutationApply
	for name, c := range map[string]struct {
		first, second policy.Rule
		fault         string
	}{
		"the narrower comes first":         {rule("", "delete_pod"), rule("", "delete_*"), ""},
		"the wider comes first":            {rule("", "delete_*"), rule("", "delete_pod"), "rules[1]"},
		"a wider glob comes first":         {rule("", "*"), rule("", "delete_*"), "rules[1]"},
		"the first has a condition":        {rule("tool == 'x'", "delete_*"), rule("", "delete_pod"), ""},
		"both have the same condition":     {rule("args.n > 1", "scale"), rule("args.n > 1", "scale"), "rules[1]"},
		"the conditions differ":            {rule("args.n > 9", "scale"), rule("args.n > 1", "scale"), ""},
		"one tool is hidden, on its terms": {rule("", "delete_*"), rule("", "delete_pod", "scale"), ""},
		"one tool is hidden, on easier":    {applied, rule("", "delete_pod", "scale"), "rules[1].tools[0]"},
	} {
		config := policy.Config{Approvers: map[string]string{"ana": "U0ANA"}, Rules: []policy.Rule{c.first, c.second}}
		config.Defaults.Channel = "C0CARDS"
		_, err := policy.New(config)
		if said := fmt.Sprint(err); (err == nil) != (c.fault == "") || !strings.Contains(said, c.fault) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
