package shell_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/shell"
)

func TestAScriptHasTheWorstEffectOfItsCommands(t *testing.T) {
	for want, scripts := range map[shell.Effect][]string{
		shell.Read: {
			"", "# git push", "echo 'git push'", "ls | wc -l && pwd; (cd src; ls)", "for f in *.go; do wc -l $f; done", "echo $(date) `pwd`", "ls 2>&1 >/dev/null",
			"cat <<'E'\n$(git push)\nE", "/usr/bin/grep -r x .", `kubectl get pods -n "$NS"`, "if [ -f x ]; then cat x; fi", "diff <(ls a) <(ls b)", `\ls`,
		},
		shell.Local: {
			"cat <<E >notes\nx\nE", "git commit -m \"$(cat <<'E'\nPush it\nE\n)\"", "printenv", "export", "cat .env", "sort --out=x y", "find $dir -name x",
			"echo $((n+1))", "export PATH=$HOME/go/bin:$PATH; go test", "rm -rf ~/.claude/projects/x", "sed -i s/a/b/ \"$f\"", "time make test",
			`cat "/home/a b/.aws/credentials"`, "find . *", "find . ?delete", "find . [-]delete", "find . -?elete", `git commit -m "Move a/.claude/settings.json"`,
		},
		shell.Unknown: {
			"./ls", "/tmp/ls", "$X", "git $X", "git {push,x}", "gh api $ARGS", "'", "ls\r\nls", "ls \x00", "\xff", "for PATH in .; do ls; done", "export PATH=.",
			"cd ~/.claude && rm settings.json", "sed -i s/a/b/ .gemini/settings.json", "rm -r ~/.cache/mastbot", "ls &>/dev/null rm x", "git --new-option log",
			`rm "/home/a b/.claude/settings.json"`, `cd "/home/a b/.claude" && rm settings.json`,
			"x='a[$(git push)]'; echo $((x))", "echo ${x@P}", "sh -c \"ls $X\"", "timeout 5 A=1/x ls", "curl -X $M https://example.com", "alias ls=x",
			strings.Repeat("ls; ", 1<<18), strings.Repeat("echo $(", 5000) + strings.Repeat(")", 5000), strings.Repeat("env ", 5000) + "ls",
		},
		shell.Outside: {
			"ls && git push", "ls | git push", "echo $(git push)", "X=$(git push) ls", "cat <<E\n$(git push)\nE", "while true; do git push; done", "ls() { git push; }; ls",
			"bash <<E\ngit push\nE", "sh -c 'sh -c \"git push\"'", `g\it 'pu'"sh"`, "env A=1 timeout 5 sudo git push", "ls > $(git push)", "ls # \\\ngit push",
			"./x; git push", "uv run twine upload x", "case a in a) git push;; esac", "git push &", "kubectl apply --dry-run=client --dry-run=none -f x",
		},
	} {
		for _, script := range scripts {
			if got, _ := shell.ReadScript(script, nil); got.Effect != want {
				t.Errorf("%.80q is %s because of %q, want %s", script, got.Effect, got.Words, want)
			}
		}
	}
}

func TestAReadingSaysWhatDecidedItAndWhatItDependsOn(t *testing.T) {
	for script, want := range map[string]string{
		"ls; sudo -u a git -C app push origin": `git push | [["ls"],["git","-C","app","push","origin"]] | uses  | sets kube_context aws_profile folder | in `,
		"cd infra && terraform apply plan":     `terraform apply | [["cd","infra"],["terraform","apply","plan"]] | uses terraform_workspace aws_profile | sets  | in infra`,
		"kubectl --context a delete pod $P":    `kubectl delete | [["kubectl","--context","a","delete","pod","$P"]] | uses kube_context | sets kube_context | in `,
		"sh -c 'find . -exec rm {} +'":         `rm | [["find",".","-exec","rm","{}","+"],["rm","{}"]] | uses  | sets  | in `,
		"TOKEN_URL=https://a:b@c ls":           `TOKEN_URL= | [["ls"]] | uses  | sets  | in `,
	} {
		r, _ := shell.ReadScript(script, nil)
		got := strings.Join([]string{r.Words, jsonval.Compact(r.Commands), "uses " + strings.Join(r.Uses, " "), "sets " + strings.Join(r.Sets, " "), "in " + r.Folder}, " | ")
		if got != want {
			t.Errorf("%s gives\n%s, want\n%s", script, got, want)
		}
	}
}

func TestATeamsOwnCommandsSettleOnlyWhatIsUnknown(t *testing.T) {
	own := shell.TeamCommands{
		shell.Read:    {{"./dev"}, {"git", "push"}, {"rm"}},
		shell.Local:   {{"./dev", "test"}, {"uv", "run", "tool.py"}},
		shell.Outside: {{"./dev", "test", "--prod"}, {"make", "check"}},
	}
	for script, want := range map[string]shell.Effect{
		"./dev": shell.Read, "timeout 5 ./dev test -v": shell.Local, "./dev test --prod": shell.Outside, "./devil": shell.Unknown, "uv run tool.py": shell.Local,
		"git push": shell.Outside, "rm x": shell.Local, "make check": shell.Outside, "./dev >x": shell.Local, "./dev $(./other)": shell.Unknown, "./dev $X": shell.Unknown,
	} {
		if got, _ := shell.ReadScript(script, own); got.Effect != want {
			t.Errorf("%s is %s, want %s", script, got.Effect, want)
		}
	}
}

func TestTheEffectOfAnAgentsTool(t *testing.T) {
	for _, c := range []struct {
		tool, key, value string
		want             shell.Effect
	}{
		{"Read", "file_path", "main.go", shell.Read},
		{"Read", "file_path", "/home/a/.aws/credentials", shell.Local},
		{"WebFetch", "url", "https://example.com", shell.Read},
		{"Write", "file_path", "/home/a/.claude/plans/one.md", shell.Local},
		{"Edit", "file_path", "/home/a b/.claude/plans/../settings.json", shell.Unknown},
		{"replace", "file_path", "../.gemini/settings.json", shell.Unknown},
		{"apply_patch", "command", "*** Begin Patch\n*** Add File: a.go\n+x\n*** End Patch", shell.Local},
		{"apply_patch", "command", "*** Begin Patch\n*** Update File: a.go\n*** Move to: .codex/hooks.json\n*** End Patch", shell.Unknown},
		{"Bash", "command", "apply_patch <<'E'\n*** Begin Patch\n*** Add File: a.go\n+x\n*** End Patch\nE", shell.Local},
		{"Bash", "command", "apply_patch <<'E'\n*** Begin Patch\n*** Add File: .codex/hooks.json\n+x\n*** End Patch\nE", shell.Unknown},
		{"Bash", "command", `cd "/home/a b/.claude"; rm settings.json`, shell.Unknown},
		{"Monitor", "command", "git push", shell.Outside},
		{"Write", "content", "no path", shell.Unknown},
		{"NextMonthsTool", "command", "ls", shell.Unknown},
		{"mcp__linear__create_issue", "title", "x", shell.Unknown},
	} {
		if got := shell.ReadCall(c.tool, map[string]any{c.key: c.value}, "/home/a/app", nil); got.Effect != c.want {
			t.Errorf("%s of %q is %s, want %s", c.tool, c.value, got.Effect, c.want)
		}
	}
}

// nest writes a script in which stubs stand inside substitutions, loops, wrappers and other shells.
func nest(r *rand.Rand, depth int) string {
	if depth == 0 {
		return generate(r)
	}
	forms := []string{
		"@", "@; @", "aa $(@)", "aa \"$(@)\"", "aa `@`", "X=$(@) aa", "(@)", "{ @\n}", "for x in 1; do @\ndone", "if @\nthen @\nfi", "aa <<E\n$(@)\nE", "aa <<'E'\n@\nE",
		"sh -c '@'", "sh -c \"@\"", "sh <<E\n@\nE", "sh <<'E'\n@\nE", "env @", "env A=1 @", "timeout 9 @", "command @", "exec @", "echo x | xargs @", "aa ${x:-$(@)}",
		"aa >$(@)", "case x in x) @\n;; esac", "[[ x || @ ]]", "((@))", "aa $'@'",
	}
	parts := strings.Split(forms[r.IntN(len(forms))], "@")
	script := parts[0]
	for _, part := range parts[1:] {
		inner := stubs[r.IntN(len(stubs))]
		if r.IntN(2) == 0 {
			inner = nest(r, depth-1)
		}
		script += inner + part
	}
	return script
}

func TestARealShellRunsNothingThatTheEffectLeftOut(t *testing.T) {
	own := shell.TeamCommands{shell.Read: {{"aa"}}, shell.Local: {{"bb"}}, shell.Outside: {{"cc"}}}
	for _, name := range []string{"bash", "dash"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program, folder := redistest.Need(t, name), stubFolder(t)
			for link, target := range map[string]string{"sh": name, "env": "env", "timeout": "timeout", "xargs": "xargs", "echo": "echo"} {
				if err := os.Symlink(redistest.Need(t, target), filepath.Join(folder, link)); err != nil {
					t.Fatal(err)
				}
			}
			r, runs := rand.New(rand.NewPCG(3, 4)), 0
			for range 3000 {
				script := nest(r, 1+r.IntN(2))
				reading, err := shell.ReadScript(script, own)
				// Only Read is promised for what dash does with Bash's own syntax.
				isBashOnly := name == "dash" && reading.Effect != shell.Read && (strings.Contains(script, "[[") || strings.Contains(script, "(("))
				if err != nil || isBashOnly || reading.Effect == shell.Unknown || reading.Effect == shell.Outside && r.IntN(4) > 0 {
					continue
				}
				for _, ran := range ranUnder(t, program, folder, script) {
					runs++
					stub, _, _ := strings.Cut(ran, ",")
					isSeen := slices.ContainsFunc(reading.Commands, func(words []string) bool { return words[0] == stub })
					isMissed := stub == "cc" && reading.Effect != shell.Outside || stub == "bb" && reading.Effect == shell.Read
					if isMissed || !isSeen && reading.Effect != shell.Outside {
						t.Errorf("%q ran %q, and was read as %s: %q", script, ran, reading.Effect, reading.Commands)
					}
				}
			}
			if runs < 500 {
				t.Errorf("only %d programs ran", runs)
			}
		})
	}
}
