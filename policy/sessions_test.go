package policy_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/policy"
)

// labelled is one real tool call of an agent, with the effect that a model gave it.
type labelled struct {
	Session                    int
	Tool, Command, Cwd, Effect string
}

func readLabelled(t *testing.T, name string) (calls []labelled) {
	text, err := os.ReadFile(filepath.Join(os.Getenv("MASTBOT_TEST_DATA"), "commands", name))
	if err != nil {
		t.Skip("MASTBOT_TEST_DATA has no", name)
	}
	for line := range strings.Lines(string(text)) {
		var call labelled
		if err := json.Unmarshal([]byte(line), &call); err != nil {
			t.Fatal(err)
		}
		calls = append(calls, call)
	}
	return calls
}

func compiled(t *testing.T, config policy.Config) *policy.Policy {
	config.Approvers = map[string]string{"ana": "U0ANA"}
	config.Defaults.Channel = "C0"
	config.Callers = map[string]policy.Caller{"dev": {TokenSHA256: policy.TokenDigest("t")}}
	rules, err := policy.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

var leaveHarmless = []policy.Match{{When: "call_effect in ['read', 'local']"}}

func TestRealCodingSessionsMakeFewCards(t *testing.T) {
	rules := compiled(t, policy.Config{LeaveToAgent: leaveHarmless})
	cards := map[int]int{}
	for _, c := range readLabelled(t, "coding.jsonl") {
		call := approval.Call{Origin: approval.FromHook, Caller: "dev", Tool: c.Tool, Dir: c.Cwd, Args: approval.Args{"file_path": c.Command}}
		if c.Tool == "Bash" {
			call.Args = approval.Args{"command": c.Command}
		}
		class := rules.JudgeAsked(call).Class
		cards[c.Session] += map[bool]int{true: 1}[class == approval.Mutating]
		if class == approval.Denied || c.Effect == "outside" && class != approval.Mutating {
			t.Errorf("%s %q is %s", c.Tool, c.Command, class)
		}
	}
	counts := slices.Sorted(maps.Values(cards))
	median, ninetieth := counts[len(counts)/2], counts[len(counts)*9/10]
	t.Logf("%d sessions: %d cards at the median, and %d at the 90th percentile", len(counts), median, ninetieth)
	if median > 1 || ninetieth > 12 {
		t.Fail()
	}
}

func TestRealKubernetesReadsAreReadsAndNothingElseIs(t *testing.T) {
	rules := compiled(t, policy.Config{ReadOnly: []policy.Match{{When: "effect(args.command) == 'read'"}}})
	reads, freed := 0, 0
	for _, c := range readLabelled(t, "sre.jsonl") {
		isFree := rules.Judge(approval.Call{Tool: c.Tool, Args: approval.Args{"command": c.Command}}).Class == approval.ReadOnly
		switch {
		case c.Effect == "read":
			reads++
			freed += map[bool]int{true: 1}[isFree]
		case isFree:
			t.Errorf("%q is labelled %s", c.Command, c.Effect)
		}
	}
	t.Logf("%d of %d reads are read", freed, reads)
	if 100*freed < 95*reads {
		t.Fail()
	}
}

func TestAHooksCopyJudgesAsTheBotDoes(t *testing.T) {
	config := policy.Config{
		LeaveToAgent: leaveHarmless,
		ReadOnly:     []policy.Match{{Tools: []string{"mcp__docs__*"}}},
		Deny:         []policy.Deny{{Match: policy.Match{Tools: []string{"Bash"}, When: "commands(args.command).exists(c, c[0] == 'rm')"}}},
		Commands:     policy.Commands{Local: []string{"./dev test"}},
		Rules: []policy.Rule{
			{Match: policy.Match{Tools: []string{"Bash"}, When: "args.command == 'git commit' && place.branch == 'main'"}},
			{Match: policy.Match{When: "cwd == '/srv'"}},
		},
	}
	dryRun, unset := config, config
	dryRun.OnMutation = "dry_run"
	unset.LeaveToAgent = nil
	for _, c := range []struct {
		config                policy.Config
		tool, command, branch string
		want                  approval.Class
	}{
		{config, "Bash", "./dev test", "", approval.LeftToAgent},
		{config, "Bash", "env rm x", "", approval.Denied},
		{config, "Bash", "'", "", approval.Denied},
		{config, "Bash", "git commit", "main", approval.Mutating},
		{config, "Bash", "git commit", "fix", approval.LeftToAgent},
		{config, "Bash", "git push", "", approval.Mutating},
		{config, "mcp__docs__search", "", "", approval.ReadOnly},
		{config, "NextMonthsTool", "", "", approval.Mutating},
		{dryRun, "Bash", "ls", "", approval.Mutating},
		{unset, "Bash", "ls", "", approval.Denied},
	} {
		rules := compiled(t, c.config)
		var sent policy.HookCopy
		if err := json.Unmarshal([]byte(jsonval.Compact(rules.CopyForHook("dev", policy.Caller{}, nil))), &sent); err != nil {
			t.Fatal(err)
		}
		call := approval.Call{Tool: c.tool, Dir: "/srv", Args: approval.Args{"command": c.command}}
		place := approval.Place{"branch": c.branch}
		passes := sent.Passes(call, func() approval.Place { return place })
		call.Origin, call.Caller, call.Place = approval.FromHook, "dev", place
		if got := rules.JudgeAsked(call).Class; got != c.want || passes != (got == approval.LeftToAgent || got == approval.ReadOnly) {
			t.Errorf("%s %q is %s, want %s; the copy passes it: %v", c.tool, c.command, got, c.want, passes)
		}
	}
}

func TestEasingOnACallersWordIsWarnedOf(t *testing.T) {
	for rule, want := range map[*policy.Rule]bool{
		{Match: policy.Match{When: "place.branch != 'main'"}, OnMutation: "apply"}:                                    true,
		{Match: policy.Match{When: "origin == 'hook'"}, Terms: policy.Terms{Require: map[string]int{"requester": 1}}}: true,
		{Match: policy.Match{When: "origin == 'gateway'"}, OnMutation: "apply"}:                                       false,
		{Match: policy.Match{When: "place.branch == 'main'"}, Terms: policy.Terms{Require: map[string]int{"ana": 1}}}: false,
	} {
		if _, warnings := compiled(t, policy.Config{Rules: []policy.Rule{*rule}}).Review(nil); (warnings != nil) != want {
			t.Errorf("%s gives %v", rule.When, warnings)
		}
	}
}
