package shell_test

import (
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/text/shell"
)

func TestAChangeToAnAgentsSettingsIsFoundFromAnyFolder(t *testing.T) {
	const patch = "apply_patch <<'E'\n*** Begin Patch\n*** Add File: ../hooks.json\n+x\n*** End Patch\nE"
	for _, c := range []struct {
		dir, command string
		want         shell.Effect
	}{
		{"/app", "cd ~/.claude/projects && echo {} > ../settings.json", shell.Unknown},
		{"/app", "cd ~/.claude/projects; cd x; rm ../../settings.json", shell.Unknown},
		{"/app", "cd ~/.claude/projects; (cd x); rm ../settings.json", shell.Unknown},
		{"/app", "cd ~/.claude/projects && cd .. && rm notes", shell.Unknown},
		{"/app", "pushd ~/.cache; rm -r mastbot", shell.Unknown},
		{"/app", "cd -P /etc && sh -c 'touch codex/config.toml'", shell.Unknown},
		{"/app", "cd .codex/logs; " + patch, shell.Unknown},
		{"/home/a b/.claude/projects", "echo {} > ../settings.json", shell.Unknown},
		{"/home/a/.claude", "rm notes", shell.Unknown},
		{"/usr/local/bin", "rm mastbot", shell.Unknown},
		{"/app", "cd $X ~/.claude && rm settings.json", shell.Unknown},
		{"/app", "cd ~/.claude/projects $X && cd a/b && rm ../../../settings.json", shell.Unknown},
		{"/app", "cd ~/.claude/$X; rm settings.json", shell.Unknown},

		{"/home/a/.claude", "cd /tmp && rm notes", shell.Local},
		{"/app/.claude/worktrees/fix/pkg", "go test ../... > ../out.txt", shell.Local},
		{"/app", `git commit -m "Move a/.claude/settings.json"`, shell.Local},
		{"/app", "cd ~/.claude/projects && rm -r old", shell.Local},
		{"/home/a/src/github.com/acme/platform", strings.Repeat("(cd packages/service-1 && npm run build && npm test -- --ci)\n", 50), shell.Local},
		{"/app", "cd .claude/worktrees/$NAME; go test ./...", shell.Local},
		{"/app", "cd ~/.claude/projects && cat ../settings.json", shell.Read},
		{"/home/a/.claude", "ls 2>/dev/null", shell.Read},
	} {
		got := shell.ReadCall("Bash", map[string]any{"command": c.command}, c.dir, nil)
		if got.Effect != c.want {
			t.Errorf("%q in %s is %s because of %q, want %s", c.command, c.dir, got.Effect, got.Words, c.want)
		}
	}
}

// Each of these takes minutes if every word is joined to every folder.
func TestAScriptWithTooManyLongPathsToFollowIsUnknown(t *testing.T) {
	long := "cd " + strings.Repeat("d", 50_000)
	for name, script := range map[string]string{
		"words":   long + " && rm" + strings.Repeat(" a", 25_000),
		"cds":     strings.Repeat("cd a;", 20_000) + "rm a",
		"a patch": long + " && apply_patch <<'E'\n" + strings.Repeat("*** Add File: a\n", 4000) + "E",
	} {
		if got := shell.ReadCall("Bash", map[string]any{"command": script}, "/app", nil); got.Effect != shell.Unknown {
			t.Errorf("%s: it is %s", name, got.Effect)
		}
	}
}
