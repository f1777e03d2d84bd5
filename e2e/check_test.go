package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
)

func TestCheckPassesAndListsEveryTool(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Policy: `deny: [{tools: [wipe]}, {tools: [scale], when: "args.replicas > 50", reason: Too many.}]
rules: [{name: small, tools: [scale], when: "args.replicas < 5", require: {ana: 1}}]`})
	output, code := w.Command("check", "--config", w.File)
	table := regexp.MustCompile(` {2,}`).ReplaceAllString(output, "|")
	if contains(t, table, "get_deployment|read-only", "wipe|denied", "scale|mutating, some calls denied|small, default", "list_pods|mutating|default"); code != 0 {
		t.Fatal(output)
	}
	for args, want := range map[string][]string{
		`{"replicas": 2}`:  {"mutating", "small", "ana: 1"},
		`{"replicas": 9}`:  {"default", "any 1 of the approvers", "remind after 15m, expire after 4h\n"},
		`{"replicas": 99}`: {"denied", "Too many."},
		`{}`:               {"denied", "no such key", "has()"},
		`[`:                {"must be a JSON object"},
	} {
		output, _ := w.Command("check", "--config", w.File, "--call", "scale", args)
		contains(t, output, want...)
	}
	w.Ran()
}

func TestCheckWarnsOfWhatIsProbablyNotMeant(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{
		Servers: "ops: {command: " + rig.Build(t, "./internal/standin/rig/mcpserver") + ", env: {RIG_URL: '${RIG_URL}'}, tools: [scale, wype]}",
		Policy: `deny: [{tools: [scale], when: "args.size() > 0 && has(args.replica) && args.replicas > 50"}]
rules: [{tools: [scale], require: {ana: 1}, requester_may_approve: false}]`,
	})
	output, code := w.Command("check", "--config", w.File)
	contains(t, output, `ops has no tool named "wype"`, `policy.read_only[0]: no tool is named`,
		`policy.deny[0].when: none of its tools declares an argument "replica"`, "policy.rules[0]: what ana asks for could never be approved")
	if strings.Count(output, "warn  ") != 4 || code != 0 {
		t.Fatal(code, output)
	}
}

func TestAMisusedCommandSaysHowToWriteIt(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{})
	for command, want := range map[string]string{"serve my.yaml": "mastbot serve --config my.yaml", "approvals show": "mastbot approvals show ID"} {
		output, _ := w.Command(strings.Fields(command)...)
		contains(t, output, want)
	}
}

func TestCheckNamesEveryProblemWithItsFix(t *testing.T) {
	t.Parallel()
	narrow, err := slacksim.Start([]string{"chat:write", "users:read", "channels:read", "groups:read", "commands", "app_mentions:read"})
	if err != nil {
		t.Fatal(err)
	}
	defer narrow.Close()
	narrow.SetChannel(slacksim.Channel{ID: rig.Approvals, BotAbsent: true})
	w := rig.New(t, rig.Options{Redis: redistest.Real(t, "--appendfsync", "no"), Servers: "ops: {command: no-such-program}", Policy: "rules: [{channel: C0GONE}]"})
	w.Slack = narrow
	w.Model.Fail(func() int { return http.StatusNotFound })
	output, code := w.Command("check", "--config", w.File)
	if contains(t, output, "im:history is missing", "C0APPROVE: the bot is not in it; /invite", "C0GONE: it does not exist", "approver ana: U0ANA is not a user",
		"set appendfsync always", "check agent.model", "MCP server ops: cannot connect"); code != 1 {
		t.Fatal(code)
	}
	if output, code := w.Command("check", "--config", w.File, "--offline"); code != 0 {
		t.Fatal(output)
	}
	w.Configure("", "expires_after: 1h")
	output, _ = w.Command("check", "--config", w.File)
	contains(t, output, `mastbot.yaml line 8: unknown key "expires_after"`, "expire_after")
}
