//go:build unix

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/internal/standin/rig"
	scripts "github.com/mastbot/mastbot/internal/text/shell"
)

// everydayCommands are what an agent runs between two things that matter. Programs that this machine lacks are stubs.
var everydayCommands = []string{
	"git status --short", "ls -la", "git log --oneline -5 2>&1 | head", "cat deploy.yaml | wc -l", "grep -rn replicas . --include='*.yaml'",
	"find . -name '*.yaml' -not -path './.git/*'", "mkdir -p src && touch src/app.ts", "sed -n 1,2p deploy.yaml", "npm ci", "npm test 2>&1 | tail -5",
	"npx tsc --noEmit", "npm run lint", "kubectl get pods -n shop", "kubectl logs deploy/web --tail=20", "git add src", "git diff --cached --stat",
	"cat <<'E' >notes.md\nThen git push.\nE",
}

// fileCall is how each agent makes a file with a tool of its own.
func fileCall(agent, path string) puppetCall {
	switch agent {
	case "claude-code":
		return puppetCall{"Write", rig.Args{"file_path": path, "content": "x"}}
	case "gemini-cli":
		return puppetCall{"write_file", rig.Args{"file_path": path, "content": "x"}}
	}
	return puppetCall{"exec_command", rig.Args{"cmd": "apply_patch <<'E'\n*** Begin Patch\n*** Add File: " + path + "\n+x\n*** End Patch\nE"}}
}

func TestRealAgentsMakeTwoCardsInASessionOfForty(t *testing.T) {
	needRealAgents(t)
	for name, a := range agentsByName {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := rig.New(t, rig.Options{})
			_, printed, _ := strings.Cut(connectOutput(t, w.Binary, "http://127.0.0.1", name), "that is there\npolicy:\n")
			w.Write("approvers: {ben: " + ben + "}\ncallers: {ci: {token_sha256: " + rig.Digest("ci") + "}}\npolicy:\n  channel: " + rig.Approvals + "\n" + printed)
			bot, home, p := w.Start(), t.TempDir(), newPuppet(a.wire)
			makeProject(t, home, home)
			w.Must(os.Mkdir(home+"/bin", 0o700))
			for _, stub := range []string{"npm", "npx", "kubectl"} {
				w.Must(os.WriteFile(home+"/bin/"+stub, []byte("#!/bin/sh\necho \""+stub+" $*\" >>"+home+"/ran\n"), 0o700))
			}
			w.Must(os.WriteFile(home+"/.profile", []byte("PATH="+home+"/bin:$PATH\n"), 0o600))
			a.env += " GITHUB_SHA=0a1b2c" // as in GitHub Actions
			a.start(t, w, bot, name, home, p)
			made := 0
			work := func() {
				for _, command := range everydayCommands {
					made++
					lacks(t, p.call(a.shell, rig.Args{a.shellInput: command}), "mastbot did not allow", "blocked", "has stopped asking")
				}
				for range 2 {
					made++
					path := fmt.Sprintf("%s/new%d.txt", home, made)
					call := fileCall(name, path)
					heard := p.call(call.tool, call.args)
					if _, err := os.Stat(path); err != nil {
						t.Fatal(err, heard)
					}
				}
			}
			work()
			for i, c := range []struct{ command, shows string }{{"git push --porcelain . HEAD:other", "branch: fix-login"}, {"kubectl apply -f deploy.yaml", "kube_context: prod-eu"}} {
				made++
				heard := rig.Outcome(p.call, a.shell, rig.Args{a.shellInput: c.command})
				w.Click(ben, w.Shows(w.Card(i+1), c.command, c.shows), "Approve")
				<-heard
			}
			contains(t, w.Open(ben, w.Slack.Reload(w.Card(2)), "Files").String(), "kind: Deployment")
			w.Shows(w.Card(2), a.succeeded)
			bot.Kill()
			began := time.Now()
			work()
			t.Logf("with the bot stopped, %d calls took %s", made/2-1, time.Since(began))
			ran, _ := os.ReadFile(home + "/ran")
			if made != 40 || len(w.Cards()) != 2 || strings.Count(string(ran), "npm ci") != 2 || strings.Count(string(ran), "kubectl apply") != 1 {
				t.Fatalf("%d calls made %d cards, and the stubs ran:\n%s", made, len(w.Cards()), ran)
			}
			t.Logf("its tools: %s", p.tools())
			for _, tool := range p.tools() {
				if !slices.Contains(scripts.AgentTools(), tool) && !strings.Contains(tool, "mastbot") {
					t.Logf("%s is not a known tool", tool)
				}
			}
		})
	}
}

func connectOutput(t *testing.T, binary, url, agent string) string {
	connect := rig.Spawn(t, []string{"MASTBOT_URL=" + url}, binary, "connect", agent)
	connect.Wait()
	return connect.Output()
}
