package shell_test

import (
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/text/shell"
)

func wantEffects(t *testing.T, effects map[string]shell.Effect) {
	t.Helper()
	for script, want := range effects {
		if got, _ := shell.ReadScript(script, nil); got.Effect != want {
			t.Errorf("%.80q is %s because of %q, want %s", script, got.Effect, got.Words, want)
		}
	}
}

func TestCommandsThatOverlapAreJudgedInBoundedTime(t *testing.T) {
	wantEffects(t, map[string]shell.Effect{
		"find" + strings.Repeat(" -exec find", 40):                                     shell.Unknown,
		"find" + strings.Repeat(" -exec find", 14) + strings.Repeat(" -exec ls", 1000): shell.Unknown,
		"find" + strings.Repeat(" -ok", 30000):                                         shell.Unknown,
		"find" + strings.Repeat(` -exec ls {} \;`, 100):                                shell.Local,
		`find -fprintf -exec ls -exec git push \;`:                                     shell.Outside, // the first -exec names a file
	})
}

func TestXargsPutsItsInputAtItsLastPlaceholder(t *testing.T) {
	wantEffects(t, map[string]shell.Effect{
		"echo 'git push' | xargs -I X -I ls sh -c ls":    shell.Unknown,
		`p=ls; echo 'git push' | xargs -I "$p" sh -c ls`: shell.Unknown,
		`p=ls; echo 'git push' | xargs -I$p sh -c ls`:    shell.Unknown,
		"echo '; git push' | xargs -I= sh -c 'ls ='":     shell.Unknown,
		"ls | xargs -I X wc -l X":                        shell.Read,
	})
}

func TestTheOptionsOfWatchEndAtItsCommand(t *testing.T) {
	wantEffects(t, map[string]shell.Effect{
		"watch find -delete":       shell.Local,
		"watch ls '-; git push'":   shell.Unknown,
		"watch ls -n '; git push'": shell.Unknown,
		"watch -n 5 ls -l":         shell.Read,
		"watch -d 'ls | wc -l'":    shell.Read,
	})
}

func TestASyntaxCheckIsReadOnlyIfNothingCanTurnItOff(t *testing.T) {
	wantEffects(t, map[string]shell.Effect{
		"echo 'git push' | bash -n +n":         shell.Unknown,
		`x=+n; echo 'git push' | bash -n "$x"`: shell.Unknown,
		"zsh -n -o exec release.sh":            shell.Unknown,
		"bash -n release.sh":                   shell.Read,
		`bash -n "scripts/$name"`:              shell.Read,
	})
}

func TestAPathIsJudgedHoweverItIsSpelt(t *testing.T) {
	wantEffects(t, map[string]shell.Effect{
		"echo {} > .claude/./settings.json":      shell.Unknown,
		"echo {} > .claude//settings.json":       shell.Unknown,
		"rm .claude/plans/../settings.json":      shell.Unknown,
		"dd of=.claude/./settings.json":          shell.Unknown,
		"cd .claude// && rm settings.json":       shell.Unknown,
		"cd .claude/plans/..; rm settings.json":  shell.Unknown,
		"cat /etc/./shadow":                      shell.Local,
		"cat < ~/.config//gh/hosts.yml":          shell.Local,
		"cat ~/.ssh/link/../../notes":            shell.Local,
		"echo > /tmp/link/../../dev/null":        shell.Local,
		"echo x > .claude/./plans/../plans/1.md": shell.Local,
	})
	if !shell.HoldsKeys("/home/a/.config/./gh/hosts.yml") {
		t.Error("a dot in its path hides a file of keys")
	}
}

func TestEveryWayIntoTheSettingsCounts(t *testing.T) {
	wantEffects(t, map[string]shell.Effect{
		"pushd ~/.claude && echo {} > settings.json": shell.Unknown,
		"builtin pushd ~/.claude; rm settings.json":  shell.Unknown,
		"env -C ~/.claude rm settings.json":          shell.Unknown,
		"ls ~/.claude && echo {} > settings.json":    shell.Local,
	})
}
