//go:build unix

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
)

var realAgents = flag.Bool("agents", false, "run TestRealAgents; scripts/agents installs them, and cuts off the network")

// realAgent is how to run one coding agent against a stand-in model, with its own permission checks out of the way.
type realAgent struct {
	wire              agentWire
	prefix            string // of the gateway's tools
	shell, shellInput string
	// background holds the further arguments of the shell tool with which it leaves a command running.
	background []rig.Args
	// succeeded and failed are how a command's card ends.
	succeeded, failed string
	env, command      string // MODEL stands for the model's address
	// prepare adds to the files that `mastbot connect` has printed.
	prepare func(t *testing.T, home, model string, env []string)
}

var agentsByName = map[string]realAgent{
	"claude-code": {
		wire: messagesWire, prefix: "mcp__mastbot__", shell: "Bash", shellInput: "command",
		succeeded: "*succeeded*", failed: "*failed*", background: []rig.Args{{"run_in_background": true}, {"timeout": 1000}},
		env:     "ANTHROPIC_BASE_URL=MODEL ANTHROPIC_API_KEY=made-up CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 DISABLE_AUTOUPDATER=1 ENABLE_TOOL_SEARCH=false",
		command: "claude --mcp-config .mcp.json --strict-mcp-config --allowedTools=Bash,Write,mcp__mastbot -p go",
		prepare: func(*testing.T, string, string, []string) {},
	},
	"codex": {
		wire: responsesWire, prefix: "mcp__mastbot__", shell: "exec_command", shellInput: "cmd",
		succeeded: "*unreported*", failed: "*unreported*", background: []rig.Args{{"yield_time_ms": 250}},
		env: "MODEL_KEY=made-up", command: "codex exec --skip-git-repo-check --sandbox danger-full-access go", prepare: prepareCodex,
	},
	"gemini-cli": {
		wire: generateWire, prefix: "mcp_mastbot_", shell: "run_shell_command", shellInput: "command",
		succeeded: "*succeeded*", failed: "*failed*", background: []rig.Args{{"is_background": true}},
		env:     "GEMINI_API_KEY=made-up GOOGLE_GEMINI_BASE_URL=MODEL GEMINI_CLI_TRUST_WORKSPACE=true GEMINI_CLI_NO_RELAUNCH=true",
		command: "gemini --yolo -m gemini-2.5-flash -p go",
		prepare: func(t *testing.T, home, _ string, _ []string) {
			printed, _ := os.ReadFile(home + "/.gemini/settings.json")
			const quiet = `{"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}, "general": {"enableAutoUpdate": false},`
			writeFile(t, home, ".gemini/settings.json", quiet+string(printed[1:]))
		},
	},
}

// prepareCodex points Codex at the model, and trusts the hooks as its /hooks screen would.
func prepareCodex(t *testing.T, home, model string, env []string) {
	printed, _ := os.ReadFile(home + "/.codex/config.toml")
	config := fmt.Sprintf("model = 'stand-in'\nmodel_provider = 'local'\ncheck_for_update_on_startup = false\n[analytics]\nenabled = false\n"+
		"[model_providers.local]\nname = 'local'\nbase_url = '%s/v1'\nwire_api = 'responses'\nenv_key = 'MODEL_KEY'\n%s\n", model, printed)
	writeFile(t, home, ".codex/config.toml", config)
	script := writeFile(t, home, "ask", `{"id":1,"method":"initialize","params":{"clientInfo":{"name":"test","version":"1"}}}`+"\n"+
		`{"method":"initialized"}`+"\n"+fmt.Sprintf(`{"id":2,"method":"hooks/list","params":{"cwds":[%q]}}`, home)+"\n")
	server := rig.Spawn(t, env, "sh", "-c", `(cat "$0"; sleep 5) | codex app-server`, script)
	server.Wait()
	for _, found := range regexp.MustCompile(`"key":("[^"]+").*?"currentHash":("[^"]+")`).FindAllStringSubmatch(server.Output(), -1) {
		config += fmt.Sprintf("[hooks.state.%s]\ntrusted_hash = %s\n", found[1], found[2])
	}
	writeFile(t, home, ".codex/config.toml", config)
}

func needRealAgents(t *testing.T) {
	if !*realAgents {
		t.Skip("run scripts/agents")
	}
	interfaces, _ := net.Interfaces()
	if slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 }) {
		t.Fatal("these agents must have no network; run scripts/agents")
	}
}

func TestRealAgents(t *testing.T) {
	needRealAgents(t)
	for name, a := range agentsByName {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, bot, folder := filesWorld(t, `deny: [{tools: [Bash, run_shell_command], when: "args.command.contains('forbidden')"}]`)
			home, p := t.TempDir(), newPuppet(a.wire)
			a.start(t, w, bot, name, home, p)
			changeFiles(w, t, folder, func(tool string, args rig.Args) string { return p.call(a.prefix+tool, args) })

			shell := func(command string) <-chan string {
				return rig.Outcome(p.call, a.shell, rig.Args{a.shellInput: command})
			}
			heard := shell("printf approved >>out")
			w.Click(ben, w.Card(5), "Approve")
			<-heard
			w.Shows(w.Card(5), a.succeeded, home)
			heard = shell("printf proposed >>out")
			w.Edit(ben, w.Card(6), "command", "printf +edited >>out")
			contains(t, <-heard, "ben edited this call")
			w.Shows(w.Card(6), a.succeeded)
			heard = shell("printf rejected >>out")
			w.Reject(ben, w.Card(7), "not today")
			contains(t, <-heard, "not today")
			contains(t, <-shell("printf forbidden >>out"), "denied by policy")
			if name == "codex" {
				contains(t, <-shell("sh"), "standard input")
				typeIntoACommand(w, p)
			}
			bot.Kill()
			contains(t, <-shell("printf unwatched >>out"), "cannot be reached")
			holds(t, home+"/out", "approved+edited")
		})
	}
}

// typeIntoACommand has Codex start a command that runs what is typed at it, and type a command that adds to the file out.
func typeIntoACommand(w *rig.World, p *puppet) {
	const reads = `read line; eval "$line"`
	heard := rig.Outcome(p.call, "exec_command", rig.Args{"cmd": reads, "tty": true, "yield_time_ms": 250})
	w.Click(ben, w.Card(8), "Approve")
	if session := regexp.MustCompile(`session ID (\d+)`).FindStringSubmatch(<-heard); session != nil {
		p.call("write_stdin", rig.Args{"session_id": json.Number(session[1]), "chars": "printf typed >>out\n"})
	}
}

func TestRealAgentsEndEachCommandTruly(t *testing.T) {
	needRealAgents(t)
	for name, a := range agentsByName {
		t.Run(name, func(t *testing.T) {
			w, bot := start(t, rig.Options{Config: strings.Replace(rig.Callers, "hold: 2s", "report_within: 15s", 1)})
			home, p := t.TempDir(), newPuppet(a.wire)
			agent := a.start(t, w, bot, name, home, p)
			approve := func(command string, more rig.Args) rig.Message {
				args, number := rig.Args{a.shellInput: command}, len(w.Cards())+1
				maps.Copy(args, more)
				p.calls <- puppetCall{a.shell, args}
				w.Click(ben, w.Card(number), "Approve")
				return w.Card(number)
			}
			w.Shows(approve("echo fine", nil), a.succeeded)
			<-p.results
			card := w.Shows(approve("echo no; exit 2", nil), a.failed)
			if a.failed == "*failed*" {
				w.Reply(card, "Exit status 2")
			}
			<-p.results
			for i, more := range a.background {
				approve(fmt.Sprintf("echo %d; tail -f /dev/null --pid %d", i, agent.PID()), more)
				<-p.results
			}
			p.finish()
			for _, card := range w.Cards()[2:] {
				w.Shows(card, "*unreported*")
			}
			agent.Kill()

			home, p = t.TempDir(), newPuppet(a.wire)
			agent = a.start(t, w, bot, name, home, p)
			card = approve(fmt.Sprintf("touch began; tail -f /dev/null --pid %d", agent.PID()), nil)
			redistest.Eventually(t, "the command to begin", func() bool {
				_, err := os.Stat(home + "/began")
				return err == nil
			})
			agent.Signal(os.Interrupt)
			w.Shows(card, "*unknown*")
			agent.Kill()
		})
	}
}

// start runs the agent in an empty home, with the settings that `mastbot connect` writes.
func (a realAgent) start(t *testing.T, w *rig.World, bot *rig.Bot, name, home string, p *puppet) *rig.Process {
	model := httptest.NewServer(p)
	env := append(strings.Fields(strings.ReplaceAll(a.env, "=MODEL", "="+model.URL)),
		"HOME="+home, "MASTBOT_TOKEN="+rig.Token("ci"), "PATH="+home+"/bin:"+filepath.Dir(w.Binary)+":"+os.Getenv("PATH"))
	if connect := rig.Spawn(t, append(env, "MASTBOT_URL="+bot.URL), "sh", "-c", `cd && mastbot connect "$0" --write`, name); connect.Wait() != 0 {
		t.Fatal(connect.Output())
	}
	a.prepare(t, home, model.URL, env)
	agent := rig.Spawn(t, env, "sh", "-c", `cd && exec `+a.command)
	t.Cleanup(func() {
		p.finish()
		if !t.Failed() {
			agent.Wait()
		}
		model.CloseClientConnections()
	})
	return agent
}
