package e2e

import (
	"fmt"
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
	contains(t, table, "get_deployment|read-only", "wipe|denied", "scale|mutating, some calls denied|small, default", "list_pods|mutating|default")
	if code != 0 {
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
	contains(t, output, "im:history is missing", "C0APPROVE: the bot is not in it; /invite", "C0GONE: it does not exist", "approver ana: U0ANA is not a user",
		"set appendfsync always", "check agent.model", "MCP server ops: cannot connect")
	if code != 1 {
		t.Fatal(code)
	}
	if output, code := w.Command("check", "--config", w.File, "--offline"); code != 0 {
		t.Fatal(output)
	}
	w.Configure("", "expires_after: 1h")
	output, _ = w.Command("check", "--config", w.File)
	contains(t, output, `mastbot.yaml line 8: unknown key "expires_after"`, "expire_after")
}

// twoServers is a configuration that lacks only the entries of its policy.
const twoServers = `approvers: {ana: U0ANA, ben: U0BEN}
groups: {sre: [ana, ben]}
mcp_servers: {k8s: {command: x}, prod: {command: x}, docs: {command: x, prefix: docs_}}
callers: {ci: {token_sha256: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08, servers: [k8s], owner: none}}
personal_tokens: {who: [sre]}
caller_tools: [Bash]
policy:
  channel: C0CARDS
  `

// offline runs a command on twoServers with some policy, and fails unless it exits with code and says want.
func offline(t *testing.T, policy string, code int, want string, args ...string) string {
	t.Helper()
	file := writeFile(t, t.TempDir(), "mastbot.yaml", twoServers+strings.ReplaceAll(policy, "\n", "\n  "))
	p := rig.Spawn(t, nil, rig.Mastbot(t), append(args, "--config", file)...)
	if got := p.Wait(); got != code || !strings.Contains(p.Output(), want) {
		t.Errorf("%s %q: want exit %d and %q; got %d and %s", policy, args, code, want, got, p.Output())
	}
	return p.Output()
}

func TestCheckNamesWhatCanNeverDecideACall(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		policy string
		code   int
		want   string
	}{
		{`rules: [{tools: ["git_*"], require: {sre: 1}}, {tools: [git_push, deploy], require: {sre: 2}}]`, 1, `rules[1].tools[0]: "git_push" can never match, since policy.rules[0]`},
		{`rules: [{tools: ["git_*"], on_mutation: apply}, {tools: [deploy, git_push]}]`, 1, `rules[1].tools[1]: "git_push"`},
		{"read_only: ['get_*']\nrules: [{tools: [deploy, get_secret], require: {sre: 2}}]", 1, `"get_secret" can never match, since policy.read_only[0]`},
		{`rules: [{tools: ["git_*"], require: {sre: 2}}, {tools: [git_push, deploy], require: {sre: 1}}]`, 0, `"git_push" can never match`},
		{`rules: [{tools: [restart]}, {tools: [restart, deploy], require: {sre: 2}}]`, 0, `"restart" can never match`},
		{"read_only: ['get_*']\nrequire: {sre: 2}\nrules: [{tools: [deploy, get_pods], channel: C0TEAM}]", 0, `"get_pods" can never match`},
		{`rules: [{when: "true"}, {tools: [deploy]}]`, 1, "rules[1]: can never match"},
		{"deny: [{tools: [wipe]}]\nrules: [{tools: [wipe]}]", 1, "rules[0]: can never match, since policy.deny[0]"},
		{"deny: [{call: 'wipe(*'}]\nrules: [{tools: [wipe]}]", 1, "rules[0]: can never match, since policy.deny[0]"},
		{"deny: [{tools: [wipe]}]\nrules: [{tools: [wipe, deploy]}]", 0, `"wipe" can never match`},
		{`deny: [{when: "false"}]`, 1, "deny[0].when: is never true"},
		{`rules: [{when: "args.x == 1 && 1 == 2"}]`, 1, "rules[0].when: is never true"},
		{`deny: [{when: "server == 'k8'"}]`, 1, `no server is named "k8"`},
		{`rules: [{when: "args.x == 1 && !(server in ['k8s', 'prd'])"}]`, 1, `no server is named "prd"`},
		{`rules: [{when: "'cii' != caller"}]`, 1, `no caller is named "cii"`},
		{`read_only: [{when: "caller == 'cii'"}]`, 0, `no caller is named "cii"`},
		{`deny: [{when: "requester == 'anna'"}]`, 1, `no requester is named "anna"`},
		{`deny: [{when: "requester in ['U0ANA']"}]`, 1, `write "ana"`},
		{`deny: [{call: delete_ns}]`, 1, `write "delete_ns(*"`},
		{`deny: [{call: "delete_ns(name=prod"}]`, 1, `write "delete_ns(name=prod*"`},
	} {
		offline(t, c.policy, c.code, c.want, "check", "--offline")
	}
	sound := `deny:
- {when: "requester in ['', 'ana', 'U0SAM'] && caller in ['', 'ci', 'personal:ben'] && server in ['', 'prod']"}
- {when: "args.hosts.exists(server, server == 'db1') || args.server == 'db2'"}
- {call: "wipe(name=*"}
rules: [{tools: [git_push], require: {sre: 2}}, {tools: ["git_*", wipe]}]`
	lacks(t, offline(t, sound, 0, "ok", "check", "--offline"), "warn")
}

func TestAnEntryThatIsSwitchedOffStillLoads(t *testing.T) {
	t.Parallel()
	offline(t, "deny: [{tools: [wipe]}, {when: 'false'}]\nrules: [{tools: [wipe]}]", 0, "denied", "check", "--call", "wipe")
}

func TestCheckFindsAMisspeltToolInACondition(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Policy: `deny: [{when: "tool in ['wipe', 'scal']"}, {when: "tool == 'wi*'"}]`})
	output, code := w.Command("check", "--config", w.File)
	contains(t, output, `deny[0].when: no tool is named "scal"`, `deny[1].when: no tool is named "wi*"`)
	if code != 1 {
		t.Fatal(code)
	}
}

func TestAPolicyTestAnswersAsTheBotWould(t *testing.T) {
	t.Parallel()
	const policy = `read_only: [Read]
deny:
- {tools: [wipe], when: "server == 'prod'"}
- {tools: [book], when: "args.d == '2026-01-02' && requester == 'ana'"}
- {tools: [push], when: "now.getFullYear() == 2020"}`
	for cases, want := range map[string]string{
		`{tool: Read, caller: ci, server: "", expect: denied}`:                                       "ok",
		`{tool: Read, caller: ci, server: prod, expect: denied}`:                                     "ok",
		`{tool: Read, caller: ci, server: k8s, expect: read_only}`:                                   "ok",
		`{tool: Bash, caller: ci, expect: any_approver}`:                                             "ok",
		`{tool: book, args: {d: 2026-01-02}, requester: ana, expect: denied}`:                        "ok",
		`{tool: book, args: {d: "2026-01-02"}, requester: U0ANA, expect: denied}`:                    "ok",
		`{tool: book, args: {d: "2026-01-02"}, caller: "personal:ana", server: k8s, expect: denied}`: "ok",
		`{tool: push, now: 2020-01-02, requester: U0SAM, expect: denied}`:                            "ok",
		`{tool: Read, caller: ci, expect: read_only}`:                                                "depends on its server",
		`{tool: wipe, expect: any_approver}`:                                                         "depends on its server",
		`{tool: wipe, server: prd, expect: any_approver}`:                                            `no server is named "prd"`,
		`{tool: Bash, caller: nobody, expect: any_approver}`:                                         `no caller is named "nobody"`,
		`{tool: Bash, requester: anna, expect: any_approver}`:                                        `no requester is named "anna"`,
	} {
		code := 1
		if want == "ok" {
			code = 0
		}
		t.Run(cases, func(t *testing.T) {
			offline(t, policy, code, want, "policy", "test", writeFile(t, t.TempDir(), "cases.yaml", "- "+cases))
		})
	}
	const leavesLocalWork = `leave_to_agent: [{when: "call_effect in ['read', 'local']"}]`
	offline(t, leavesLocalWork, 1, "depends on its server", "check", "--call", "list_directory", `{"path": "."}`)
	offline(t, leavesLocalWork, 0, "left to the agent", "check", "--call", "Bash", `{"command": "ls"}`)
	offline(t, policy, 0, "denied", "check", "--call", "push", "--now", "2020-01-02T10:00:00Z")
	offline(t, policy, 1, `no server is named "prd"`, "check", "--call", "wipe", "--server", "prd")
	offline(t, policy, 1, "--json needs --call", "check", "--offline", "--json")
	offline(t, policy, 1, "--server needs --call", "check", "--offline", "--server", "k8s")
}

func TestCheckAndPolicyTestsCoverPostchecksAndUndo(t *testing.T) {
	t.Parallel()
	policy := "read_only: ['get_*']\n" + afterTheRun("2m")
	const call = "tool: scale, args: {deployment: web, replicas: 2}, expect: any_approver, "
	for cases, want := range map[string]string{
		`after: {ready: 2}, expect_finding: passed`:                               "ok",
		`after: {ready: 1}, expect_finding: failed`:                               "ok",
		`after: {}, expect_finding: unreadable`:                                   "ok",
		`before: {replicas: 5}, expect_undo: "scale(deployment=web, replicas=5)"`: "ok",
		`before: {}, expect_undo: none`:                                           "ok",
		`after: {ready: 1}, expect_finding: passed`:                               "has the finding failed, and passed was expected",
		`before: {replicas: 5}, expect_undo: none`:                                "has the Undo scale(deployment=web, replicas=5)",
	} {
		code := 1
		if want == "ok" {
			code = 0
		}
		offline(t, policy, code, want, "policy", "test", writeFile(t, t.TempDir(), "cases.yaml", "- {"+call+cases+"}"))
	}
	contains(t, offline(t, policy, 0, "get_deployment(name=web) until result.ready == args.replicas, within 2m", "check", "--call", "scale", `{"deployment": "web", "replicas": 2}`),
		"scale, with arguments that depend on before")

	w := rig.New(t, rig.Options{Policy: `rules: [{tools: [scale], postcheck: {tool: wipe, until: result.ok}, undo: {tool: unscale}}]`})
	output, code := w.Command("check", "--config", w.File)
	contains(t, fmt.Sprint(code, output), "1", "rules[0].postcheck", "wipe", "rules[0].undo", "unscale")
}
