package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

func TestThreeCommandsReachTheFirstApproval(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{})
	w.Slack.SetUser(slacksim.User{ID: ana, Name: "ana"})
	w.Slack.SetUser(slacksim.User{ID: ben, Name: "ben"})
	w.Slack.SetGroup("S0ONCALL", ana, ben)
	w.Slack.SetChannel(slacksim.Channel{ID: rig.Approvals, Name: "approvals"})
	dir, server := t.TempDir(), rig.Build(t, "./internal/standin/rig/mcpserver")
	const secret = "Zq8madeUpXw4r7T"
	from := writeFile(t, dir, ".mcp.json", fmt.Sprintf("\ufeff"+`{"mcpServers": {
		"ops": {"command": "sh", "args": ["${SCRIPT:-start.sh}", "--token", %[3]q], "cwd": %[2]q, "env": {"RIG_URL": "${RIG_URL}", "OPS_PASSWORD": %[3]q}},
		"twin": {"command": "sh", "args": ["-c", "TOKEN=%[3]s; test $TOKEN && exec ${SERVER:-%[1]s}"], "disabledTools": ["get_deployment", "gone"], "env": {"RIG_URL": "${RIG_URL}", "CACHE": "${REDIS_URL}"}},
		"old": {"type": "sse", "url": "http://127.0.0.1:1/sse"}}}`, server, dir, secret))
	writeFile(t, dir, "start.sh", "exec "+server)
	w.File = filepath.Join(dir, "mastbot.yaml")
	initialise := []string{"init", "--from", from, "--config", w.File, "--approver", "@ana", "--approver", "@oncall,cy=U0CY", "--channel", "#approvals"}
	output, _ := w.Command(initialise...)
	contains(t, output, "ana, ben, cy", "old was left out", "MCP_OPS_PASSWORD, from env OPS_PASSWORD of ops", "MCP_OPS_TOKEN, from argument 3 of ops",
		"as in ops_", "as in twin_", "take these servers out", "init --export", "Keep their values somewhere", "mastbot check --config "+w.File, "new_app=1&manifest_yaml=")
	written, _ := os.ReadFile(w.File)
	contains(t, string(written), `# - "ops_get_deployment"`, `# - "twin_list_pods"`, rig.Approvals, "${MCP_REDIS_URL}", `{tools: ["twin_get_deployment"]`)
	lacks(t, output+string(written), secret)
	if again, code := w.Command(initialise...); code == 0 || !rig.Has(again, "exists", "new_app=1") {
		t.Fatal(again)
	}

	exports, _ := w.Command("init", "--export", "--from", from)
	contains(t, exports, "export MCP_OPS_PASSWORD="+secret, "export MCP_OPS_TOKEN="+secret, "export MCP_TWIN_TOKEN="+secret)
	w.Env = []string{"MCP_REDIS_URL=none", "MCP_TWIN_TOKEN=" + secret, "MCP_OPS_PASSWORD=" + secret, "MCP_OPS_TOKEN_FILE=" + writeFile(t, dir, "token", secret+"\n")}
	if output, code := w.Command("check", "--config", w.File); code != 0 || strings.Contains(output, " read-only ") {
		t.Fatal(output)
	}
	w.Start()
	thread := w.Ask(ana, rig.Call("ops_scale", twoReplicas))
	w.Click(ana, w.Card(1), "Approve")
	w.Finished(thread, "succeeded")
	w.Ran(scaledTo2)
}

func TestExportedSecretsReachAShellUnchanged(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{})
	const secret = "it's $(false) `x` \"q\" é\n*"
	servers := rig.Args{"a": rig.Args{"command": "x", "env": rig.Args{"PASSWORD": secret}}}
	exports, _ := w.Command("init", "--export", "--from", writeFile(t, t.TempDir(), ".mcp.json", jsonval.Compact(rig.Args{"mcpServers": servers})))
	got, err := exec.CommandContext(t.Context(), "bash", "-c", `eval "$1"; printf %s "$MCP_PASSWORD"`, "bash", exports).Output()
	if err != nil || string(got) != secret {
		t.Fatalf("%s gave %q: %v", exports, got, err)
	}
	nothing, _ := w.Command("init", "--export", "--from", writeFile(t, t.TempDir(), ".mcp.json", `{"mcpServers": {}}`))
	contains(t, nothing, "spells out no secret")
}

func TestEachRecipePassesItsOwnTests(t *testing.T) {
	t.Parallel()
	recipes, _ := filepath.Glob(filepath.Join(rig.Root(), "examples", "policies", "*.test.yaml"))
	for _, cases := range recipes {
		if p := rig.Spawn(t, nil, rig.Mastbot(t), "policy", "test", cases, "--config", strings.Replace(cases, ".test", "", 1)); p.Wait() != 0 {
			t.Error(cases, p.Output())
		}
	}
	if len(recipes) < 4 {
		t.Fatal("recipes are missing:", recipes)
	}
}

func TestAPolicyIsTestedWithoutSecrets(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Policy: "deny: [{tools: [wype]}]\nrequire: {ana: 1, ben: 1}"})
	run := func(args ...string) string {
		p := rig.Spawn(t, nil, w.Binary, append(args, "--config", w.File)...)
		return fmt.Sprint("exit ", p.Wait(), ": ", p.Output())
	}
	test := func(cases string) string {
		return run("policy", "test", writeFile(t, t.TempDir(), "cases.yaml", cases))
	}
	contains(t, test("\ufeff- {tool: scale, expect: {ben: 1, ana: 1}}\r\n- {tool: wipe, expect: denied}\r\n"), "exit 1", `case 2: wipe() is {"ana":1,"ben":1}`, "1 of 2")
	contains(t, test("- {tool: wipe, expect: blocked}"), "exit 1", "any_approver")
	contains(t, test("- {tool: wipe, arg: {}, expect: denied}"), "exit 1", `unknown field "arg"`)
	contains(t, run("check", "--call", "get_pods", "--json"), `"result":"read_only"`)

	for policy, want := range map[string]string{
		"rules: [{tools: ['git_*']}, {tools: [git_push], require: {ana: 1, ben: 1}}]": "policy.rules[1]: can never match, since policy.rules[0]",
		"rules: [{tools: [get_secret], require: {ana: 1}}]":                           "can never match, since policy.read_only[0]",
		"rules: [{tools: [git_push]}, {tools: ['git_*']}]":                            "exit 0",
		"require:\u00a0{ana: 1}":                                                      "non-breaking",
	} {
		w.Configure("", policy)
		contains(t, run("check", "--call", "x"), want)
	}
	w.Write("```yaml\nagent: {model: m}\n```\n")
	contains(t, run("check"), "line 1: this is a Markdown fence")
}
