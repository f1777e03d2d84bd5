package policy

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
)

func with(c Config) (*Policy, error) {
	c.Approvers, c.Defaults.Channel = map[string]string{"ana": "U0ANA", "ben": "U0BEN"}, "C0CARDS"
	return New(c)
}

func judge(t *testing.T, c Config, args approval.Args) approval.Ruling {
	t.Helper()
	p, err := with(c)
	if err != nil {
		t.Fatal(err)
	}
	return p.Judge(approval.Call{Tool: "t", Args: args})
}

func TestDenyMatchesTheFullKeyAndBeatsReadOnly(t *testing.T) {
	c := Config{ReadOnly: []Match{{Tools: []string{"*"}}}, Deny: []Deny{{Call: "t(*DROP TABLE*"}}}
	if got := judge(t, c, approval.Args{"sql": strings.Repeat("-- padding\n", 1000) + "DROP TABLE x"}); got.Class != approval.Denied {
		t.Fatal(got)
	}
}

func TestAConditionThatCannotBeEvaluatedFailsSafe(t *testing.T) {
	args := approval.Args{"text": "a: 1\na: 2", "list": make([]any, 500)}
	for _, when := range []string{"args.missing == 1", "args.text", "args.text > 1", "yaml(args.text).size() == 9", "args.list.all(a, args.list.all(b, args.list.all(c, true)))"} {
		m := Match{When: when}
		for c, want := range map[*Config]approval.Class{
			{ReadOnly: []Match{m}}: approval.Mutating, {Deny: []Deny{{Match: m}}}: approval.Denied, {Rules: []Rule{{Match: m}}}: approval.Denied,
		} {
			if got := judge(t, *c, args); got.Class != want {
				t.Errorf("%s: got %+v, want %s", when, got, want)
			}
		}
	}
}

func TestWhatCELOffers(t *testing.T) {
	args := approval.Args{"n": 3.0, "path": "drafts/../etc//passwd", "doc": "---\n# none\n---\nkind: A\nat: 2026-01-31\n1: x\n--- # c\n{\"kind\": \"B\"}\n"}
	for _, when := range []string{
		"tool == 't' && args.n == 3 && args.n > 2", "cleanPath(args.path) == 'etc/passwd'", "args.?gone.orValue('X').lowerAscii() == 'x'",
		"yaml(args.doc).map(d, d.kind) == ['A', 'B'] && yaml(args.doc)[0]['1'] == 'x'",
	} {
		if got := judge(t, Config{ReadOnly: []Match{{When: when}}}, args); got.Class != approval.ReadOnly {
			t.Errorf("%s does not hold", when)
		}
	}
}

func TestFaultsNameTheirKey(t *testing.T) {
	seats := func(require map[string]int) Terms { return Terms{Require: require} }
	for path, c := range map[string]Config{
		"policy.on_mutation":               {OnMutation: "aply"},
		"policy.deny[0]":                   {Deny: []Deny{{Reason: "everything?"}}},
		"policy.read_only[0].when":         {ReadOnly: []Match{{When: "1 + 1"}}},
		"policy.rules[0].when":             {Rules: []Rule{{Match: Match{When: "result == 1"}}}},
		"policy.rules[0].preview.diff":     {Rules: []Rule{{Preview: &Preview{Tool: "t", From: "result"}}}},
		"policy.rules[0].postcheck.until":  {Rules: []Rule{{Postcheck: &Postcheck{Tool: "t", Until: "args.n == 1"}}}},
		"policy.rules[0].postcheck.within": {Rules: []Rule{{Postcheck: &Postcheck{Tool: "t", Until: "result.ok", Within: 2 * time.Hour}}}},
		"policy.rules[0].undo":             {Rules: []Rule{{Undo: &Undo{}}}},
		"policy.rules[0].undo.args":        {Rules: []Rule{{Undo: &Undo{Tool: "t", Args: "{'n': before.n}"}}}},
		"policy.require.sre":               {Defaults: seats(map[string]int{"sre": 1})},
		"policy.require.ana":               {Defaults: seats(map[string]int{"ana": 0})},
		"policy.require":                   {Groups: map[string][]string{"a": {"ana"}, "b": {"ana"}}, Defaults: seats(map[string]int{"a": 1, "b": 1})},
		"policy.rules[0].require":          {Rules: []Rule{{Terms: seats(map[string]int{})}}},
		"policy.escalate.after":            {Defaults: Terms{Escalate: &Escalation{To: "ana"}}},
		"groups.ana":                       {Groups: map[string][]string{"ana": {"ben"}}},
		"requesters[0]":                    {Requesters: []string{"all"}},
	} {
		_, err := with(c)
		if fault, ok := errors.AsType[*Error](err); !ok || fault.Path != path {
			t.Errorf("want a fault at %s, got %v", path, err)
		}
	}
}

func TestWhoMayAsk(t *testing.T) {
	groups := map[string][]string{"seated": {"S0SEATED"}, "idle": {"S0IDLE"}}
	p, err := with(Config{Groups: groups, Rules: []Rule{{Terms: Terms{Require: map[string]int{"seated": 1}}}}})
	if err != nil {
		t.Fatal(err)
	}
	for who, want := range map[string]bool{"U0ANA": true, "S0SEATED": true, "S0IDLE": false, "U0SAM": false} {
		if p.MayAsk(p.Roles([]string{who}, []string{who})) != want {
			t.Errorf("%s: want %t", who, want)
		}
	}
}

func TestAConditionThatDependsOnTheCallIsNotTakenForAConstant(t *testing.T) {
	for _, when := range []string{
		"has(args.x)", "!has(args.x)", "args.?x.hasValue()", "args.?x.orValue('') == 'a'", "args.?x.orValue('') != 'a'", "'x' in args",
		"args.list.exists(e, e == 1)", "['a'].exists(e, e == tool)", "['a'].all(e, e in args)", "now.getFullYear() == 2020", "false || server == ''",
	} {
		p, err := with(Config{Rules: []Rule{{Match: Match{When: when}}, {Match: Match{Tools: []string{"t"}}}}})
		if err == nil {
			err = errors.Join(p.Review(nil))
		}
		if err != nil {
			t.Errorf("%s: %v", when, err)
		}
	}
}

func TestAnEmptyMemberGivesNobodyTheGroup(t *testing.T) {
	p, err := New(Config{
		Approvers: map[string]string{"ana": "U0ANA"},
		Groups:    map[string][]string{"sre": {"ana", ""}},
		Defaults:  Terms{Channel: "C0CARDS"},
	})
	if err != nil {
		t.Fatal(err)
	}
	if roles := p.Roles([]string{"U0STRANGER"}, nil); roles != nil {
		t.Errorf("a stranger holds %q", roles)
	}
}
