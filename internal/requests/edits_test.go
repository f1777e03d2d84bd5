package requests_test

import (
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/policy"
)

func TestOnlyTheRequesterChoosesWhatTheirAccountReads(t *testing.T) {
	ownPreview := &policy.Preview{Tool: "get_own", Text: "result.n"}
	ownPostcheck := &policy.Postcheck{Tool: "get_own", Until: "result.n == args.n"}
	aboveTen := policy.Match{When: "args.n > 10"}
	for name, c := range map[string]struct {
		rule    policy.Rule
		editor  string
		refused bool
	}{
		"a preview":                     {policy.Rule{Preview: ownPreview}, "ben", true},
		"a postcheck":                   {policy.Rule{Postcheck: ownPostcheck}, "ben", true},
		"the edited call's preview":     {policy.Rule{Match: aboveTen, Preview: ownPreview}, "ben", true},
		"the requester's own edit":      {policy.Rule{Preview: ownPreview, Postcheck: ownPostcheck}, "ana", false},
		"a preview with no own account": {policy.Rule{Preview: &policy.Preview{Tool: "get", Text: "result.n"}}, "ben", false},
	} {
		d := newHarness(t, policy.Config{Rules: []policy.Rule{c.rule}})
		d.requester = &approval.Person{Name: "ana", SlackID: "ana"}
		_, err := d.service.Draft(t.Context(), d.click(c.editor, d.open("scale")[0]), approval.Args{"n": 11.0})
		if people.EditNotOwn.Is(err) != c.refused || (err != nil) != c.refused {
			t.Errorf("%s: %v", name, err)
		}
	}
}
