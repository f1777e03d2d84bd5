//go:build unix

package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

const leaveToAgent = "leave_to_agent: [{when: \"call_effect in ['read', 'local']\"}]\n"

// laptop is a developer's machine, with a project in git, on which hooks run.
type laptop struct {
	hooked
	bot       *rig.Bot
	home, dir string
}

func newLaptop(t *testing.T, policy string) *laptop {
	w, bot := start(t, rig.Options{Config: rig.Callers, Policy: leaveToAgent + policy})
	l := &laptop{bot: bot, home: t.TempDir(), dir: t.TempDir()}
	l.hooked = hooked{w, []string{"MASTBOT_URL=" + bot.URL, "MASTBOT_TOKEN=" + rig.Token("ci"), "HOME=" + l.home}}
	makeProject(t, l.home, l.dir)
	return l
}

// makeProject fills a folder with a project on the branch fix-login, and gives its owner a cluster.
func makeProject(t *testing.T, home, dir string) {
	const script = `cd "$1" && git init -q -b fix-login && git remote add origin https://ana:MadeUp7xK2pQ9w@example.com/shop/web.git &&
		mkdir -p "$0/.kube" && echo 'current-context: prod-eu' >"$0/.kube/config" && echo local.yaml >.gitignore &&
		printf 'kind: Deployment\nreplicas: 3\npassword: MadeUp4vR8nT2xL\n' >deploy.yaml && echo 'A=hunter2' >.env && echo 'mine: 1' >local.yaml &&
		printf 'a\0b' >tfplan && echo 'echo one' >release.sh && ln -s "$0/.kube/config" link.yaml`
	redistest.Need(t, "git")
	if p := rig.Spawn(t, []string{"HOME=" + home}, "sh", "-c", script, home, dir); p.Wait() != 0 {
		t.Fatal(p.Output())
	}
}

func (l *laptop) event(tool string, input rig.Args, id string) string {
	return jsonval.Compact(rig.Args{"hook_event_name": "PreToolUse", "session_id": "s", "tool_use_id": id, "cwd": l.dir, "tool_name": tool, "tool_input": input})
}

func (l *laptop) call(tool string, input rig.Args) *rig.Process {
	return l.SpawnWithInput(l.event(tool, input, ""), l.env, "hook", "claude-code")
}

func (l *laptop) bash(command string) *rig.Process {
	return l.call("Bash", rig.Args{"command": command})
}

// ageCopy makes the hook's copy of the policy look older than it is.
func (l *laptop) ageCopy(by time.Duration) {
	paths, _ := filepath.Glob(l.home + "/.cache/mastbot/policies/*")
	if runtime.GOOS == "darwin" {
		paths, _ = filepath.Glob(l.home + "/Library/Caches/mastbot/policies/*")
	}
	text, err := os.ReadFile(paths[0])
	l.Must(err)
	then := time.Now().Add(-by)
	l.Must(os.WriteFile(paths[0], regexp.MustCompile(`"fetched":"[^"]*"`).ReplaceAll(text, []byte(`"fetched":"`+then.Format(time.RFC3339)+`"`)), 0o600))
	l.Must(os.Chtimes(paths[0], then, then))
}

func TestWhatStaysOnTheMachineNeedsNoBot(t *testing.T) {
	l := newLaptop(t, `deny: [{tools: [Bash], when: "args.command.contains('reboot')"}]`)
	harmless := func() {
		t.Helper()
		l.expect(l.call("Read", rig.Args{"file_path": "main.go"}), 0)
		l.expect(l.call("Edit", rig.Args{"file_path": "main.go"}), 0)
		l.expect(l.call("StructuredOutput", nil), 0)
		l.expect(l.bash("npm test | tail"), 0)
	}
	harmless()
	l.expect(l.bash("echo reboot"), 2, "denied by policy")
	l.Command("freeze", "an incident")
	harmless()
	l.expect(l.bash("git push"), 2, "frozen")
	l.Logged("denied frozen denied")

	l.bot.Freeze()
	l.ageCopy(6 * 24 * time.Hour)
	harmless()
	l.bot.Kill()
	l.expect(l.SpawnWithInput(l.event("Bash", rig.Args{"command": "git push"}, ""), l.env, "hook", "claude-code", "--wait", "1s"), 2, "cannot be reached")
	l.ageCopy(8 * 24 * time.Hour)
	l.expect(l.SpawnWithInput(l.event("Read", nil, ""), l.env, "hook", "claude-code", "--wait", "1s"), 2, "cannot be reached")
}

func TestAHooksCopyFollowsThePolicyAndEndsWithItsToken(t *testing.T) {
	l := newLaptop(t, "")
	l.expect(l.bash("rm x"), 0)
	restart := func(config, policy string) {
		l.Configure(config, policy)
		l.bot = l.Restart(l.bot, "MASTBOT_LISTEN="+strings.TrimPrefix(l.bot.URL, "http://"))
		l.ageCopy(2 * time.Minute)
	}
	isBlocked := func(because string) func() bool {
		return func() bool { p := l.bash("rm x"); return p.Wait() == 2 && strings.Contains(p.Output(), because) }
	}
	restart(rig.Callers, leaveToAgent+`deny: [{tools: [Bash], when: "commands(args.command).exists(c, c[0] == 'rm')"}]`)
	redistest.Eventually(t, "the new policy", isBlocked("denied by policy"))
	restart(strings.Replace(rig.Callers, rig.Digest("ci"), rig.Digest("new"), 1), leaveToAgent)
	redistest.Eventually(t, "the end of the token", isBlocked("valid token"))
	l.expect(l.bash("ls"), 2, "valid token")
}

func TestAToolThatNobodyListedGetsACardAndIsNeverApplied(t *testing.T) {
	l := newLaptop(t, "on_mutation: apply")
	l.expect(l.bash("git push"), 0)
	p := l.call("NextMonthsTool", rig.Args{"target": "prod"})
	l.Click(ben, l.Shows(l.Card(1), "NextMonthsTool", "cannot tell"), "Approve")
	l.expect(p, 0, `"allow"`)
	if status, reply := l.bot.Fetch("POST", "/v1/requests", `{"key": "1", "tool": "NextMonthsTool", "args": {}}`, rig.Token("ci")); !strings.Contains(reply, "denied") {
		t.Fatal(status, reply)
	}
}

func TestAHooksCardSaysWhereAndWhat(t *testing.T) {
	l := newLaptop(t, "")
	p := l.bash("cat .env local.yaml tfplan link.yaml ../x; kubectl apply --filename=deploy.yaml")
	card := l.Shows(l.Card(1), "*outside*", "`kubectl apply`", "kube_context: prod-eu", "repo: example.com/shop/web", "branch: fix-login", "files: deploy.yaml\n")
	lacks(t, card.String(), "MadeUp", "aws_profile")
	files := l.Open(ben, card, "Files").String()
	contains(t, files, "replicas: 3", "password: ••••")
	lacks(t, files, "MadeUp", "hunter2", "mine", "current-context")
	l.Click(sam, card, "Files")
	l.Whisper(sam, "not an approver")
	l.Slack.As(ben).CloseModal()
	l.Edit(ben, card, "command", "kubectl --context other delete pod web")
	l.expect(p, 0, "--context other")
	lacks(t, l.Shows(card, "kube_context: (not known)", "branch: fix-login").String(), "deploy.yaml\n", "Files")

	l.bash("git -C ../other push")
	l.Shows(l.Card(2), "branch: (not known)", "repo: (not known)")
	for i, first := range []string{"sed -i s/3/9/ ./deploy.yaml", "helm template web . >deploy.yaml", "git checkout prod"} {
		l.bash(first + " && kubectl apply -f deploy.yaml")
		lacks(t, l.Shows(l.Card(i+3), first).String(), "Files")
	}
	l.bash("./use-prod.sh && kubectl apply -f deploy.yaml")
	l.Shows(l.Card(6), "kube_context: (not known)")
}

func TestAScriptThatChangesWhileItsCardWaitsDoesNotRun(t *testing.T) {
	l := newLaptop(t, "")
	for i, c := range []struct{ command, file, text, says string }{
		{"sh release.sh", "release.sh", "echo two", "the file release.sh"},
		{"terraform apply tfplan", "tfplan", "a\x00c", "the file tfplan"},
		{"git push", ".git/HEAD", "ref: refs/heads/main\n", "its branch"},
	} {
		p := l.bash(c.command)
		card := l.Card(i + 1)
		writeFile(t, l.dir, c.file, c.text)
		l.Click(ben, card, "Approve")
		l.expect(p, 2, "not run", c.says)
		l.Shows(card, "*lapsed*", c.says)
	}
	l.Logged(strings.TrimSpace(strings.Repeat("requested approved lapsed ", 3)))
}

func TestAHookWhoseAgentIsGoneClaimsNothing(t *testing.T) {
	l := newLaptop(t, "")
	input := writeFile(t, l.home, "input", l.event("Bash", rig.Args{"command": "git push"}, ""))
	agent := rig.Spawn(t, l.env, "sh", "-c", `"$0" hook claude-code <"$1"; echo`, l.Binary, input)
	card := l.Card(1)
	agent.Kill()
	l.Shows(card, "*withdrawn*")

	// Here the shell between the agent and its hook lives on.
	reader, writer, err := os.Pipe()
	l.Must(err)
	shell := exec.CommandContext(t.Context(), "sh", "-c", `"$0" hook claude-code <"$1" || exit 2`, l.Binary, input)
	shell.Env, shell.Stdout = l.env, writer
	l.Must(errors.Join(shell.Start(), writer.Close()))
	card = l.Card(2)
	l.Must(reader.Close())
	l.Shows(card, "*withdrawn*")
	_ = shell.Wait()
	l.Logged("requested withdrawn requested withdrawn")
}

func TestTwoCopiesOfAHookShareACardOnlyByItsCallID(t *testing.T) {
	l := newLaptop(t, "")
	run := func(id string) *rig.Process {
		return l.SpawnWithInput(l.event("Bash", rig.Args{"command": "git push"}, id), l.env, "hook", "claude-code")
	}
	first, second := run("call-1"), run("call-1")
	l.Click(ben, l.Card(1), "Approve")
	l.expect(first, 0, `"allow"`)
	l.expect(second, 0, `"allow"`)
	after := strings.Replace(l.event("Bash", rig.Args{"command": "git push"}, "call-1"), `"PreToolUse"`, `"PostToolUse","tool_response":{}`, 1)
	l.expect(l.SpawnWithInput(after, l.env, "hook", "claude-code"), 0)
	l.expect(run("call-1"), 2, "not run again")
	l.Logged("requested approved started succeeded")
	run("")
	run("")
	l.Card(3)
}

func TestARequestersOwnCardGoesToTheirDirectMessages(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{
		Config: strings.Replace(rig.Callers, "owner: ana", "owner: "+sam, 1),
		Policy: leaveToAgent + "escalate: {after: 1s, to: cy}\nrequire: {requester: 1}\nrules: [{tools: [deploy_web], require: {requester: 1, ben: 1}}]",
	})
	bot := w.Start()
	h := hooked{w, []string{"MASTBOT_URL=" + bot.URL, "MASTBOT_TOKEN=" + rig.Token("ci"), "HOME=" + t.TempDir()}}
	p := h.run("claude-code", "PreToolUse", "git push")
	card := w.Said(slacksim.DM(sam), "git push", "who asked")
	w.Click(sam, card, "Approve")
	h.expect(p, 0, `"allow"`)
	h.run("claude-code", "PostToolUse", "git push").Wait()
	w.Shows(card, "*succeeded*")
	if posts := w.Posts(func(m rig.Message) bool { return m.ThreadTS == "" }); len(posts) != 1 {
		t.Fatalf("the posts are %v", posts)
	}
	answer, _ := w.Slack.As(sam).Command(rig.Incidents, "freeze", "now")
	contains(t, answer.String(), "Only an approver")
	_, reply := bot.Fetch("POST", "/v1/requests", `{"key": "1", "tool": "Bash", "args": {}}`, rig.Token("other"))
	contains(t, reply, "denied", "no person asked")

	bot.AskAs("ci", 1)
	card = w.Shows(w.Said(rig.Approvals, "deploy_web"), "Escalated")
	w.Click(ben, card, "Approve")
	w.Click(cy, w.Shows(card, "1 of 2"), "Approve")
	w.Whisper(cy, "already filled")
	w.Click(sam, card, "Approve")
	w.Shows(card, "*approved*")
}

func TestConnectWritesSettingsAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	home, binary := t.TempDir(), rig.Mastbot(t)
	before := map[string]string{
		".claude/settings.json": "\ufeff{\r\n\"z\": 12345678901234567890, \"permissions\": {\"allow\": [\"Read\"]},\r\n" +
			`"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"command": "mine"}, {"command": "mastbot hook claude-code"}]}]}}`,
		".gemini/settings.json": "{\n  // my theme\n  \"theme\": \"dark\"\n}\n",
		".codex/config.toml":    "# my model\nmodel = 'x'\n[features]\nunified_exec_tty = true # old\nother = true\n[mcp_servers.docs]\nurl = 'u'\n",
	}
	for name, text := range before {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o700); err != nil {
			t.Fatal(err)
		}
		writeFile(t, home, name, text)
	}
	connect := func(url string) (output, all string) {
		p := rig.Spawn(t, []string{"HOME=" + home, "MASTBOT_URL=" + url}, "sh", "-c", `cd && for a in claude-code codex gemini-cli; do "$0" connect $a --write; done`, binary)
		p.Wait()
		for _, name := range []string{".claude/settings.json", ".gemini/settings.json", ".codex/config.toml", ".codex/hooks.json", ".mcp.json"} {
			text, _ := os.ReadFile(filepath.Join(home, name))
			all += string(text)
		}
		return p.Output(), all
	}
	connect("https://old.example.com")
	_, once := connect("https://new.example.com")
	contains(t, once, "12345678901234567890", `"Read"`, `"mine"`, "\r\n", "// my theme", "# my model", "other = true", "unified_exec_tty = false", "[mcp_servers.docs]")
	lacks(t, once, "old.example.com", `"mastbot hook claude-code"`, "= true # old")
	if _, twice := connect("https://new.example.com"); twice != once || strings.Count(once, "did not allow") != 3 {
		t.Fatalf("first it was\n%s\nand then\n%s", once, twice)
	}
	writeFile(t, home, ".claude/settings.json", "{broken")
	writeFile(t, home, ".codex/config.toml", "features = {a = true}\n")
	output, all := connect("https://third.example.com")
	contains(t, output, "nothing was written", "settings.json", "inline table")
	contains(t, all, "{broken", "features = {a = true}\n{")
}
