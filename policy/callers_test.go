package policy

import (
	"testing"

	"github.com/mastbot/mastbot/approval"
)

func TestAReadInAPlanIsAChangeUnderItsRule(t *testing.T) {
	p, err := with(Config{
		ReadOnly: []Match{{Tools: []string{"get", "list"}, When: "!has(args.write)"}},
		Deny:     []Deny{{Match: Match{Tools: []string{"drop"}}, Reason: "No."}},
		Rules:    []Rule{{Match: Match{Tools: []string{"list"}}, OnMutation: "apply"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	for tool, want := range map[string]approval.Ruling{
		"get":   {Class: approval.Mutating, OnMutation: "require_approval"},
		"list":  {Class: approval.Mutating, OnMutation: "apply"},
		"drop":  p.Judge(approval.Call{Tool: "drop"}),
		"scale": p.Judge(approval.Call{Tool: "scale"}),
	} {
		call := approval.Call{Tool: tool, Args: approval.Args{}}
		if got := p.AsStep(call, p.Judge(call)); got != want {
			t.Errorf("%s: %+v", tool, got)
		}
	}
}
