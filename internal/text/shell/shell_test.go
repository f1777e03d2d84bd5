package shell_test

import (
	"context"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/text/shell"
)

var stubs = []string{"aa", "bb", "cc"}

// generate writes a script from the stubs' names and the punctuation on which parsers tend to differ.
func generate(r *rand.Rand) string {
	pieces := []string{
		" ", " ", "\t", "\n", "\n", ";", " && ", " || ", "|", "&", "|&", "#", " #", " # note ", "\\", "\\\n", "\\\n", "\\\\\n",
		"'", "''", `"`, `""`, "' '", "'\n'", "\"\\\n\"", "$", "!", "! ", "=", "%", "}", "]", "`", "(", ")", "\u00a0", "\r", " 2>&1", ">/dev/null ", "&>/dev/null ",
	}
	script := stubs[r.IntN(len(stubs))]
	for range 1 + r.IntN(8) {
		if r.IntN(3) == 0 {
			script += stubs[r.IntN(len(stubs))]
		} else {
			script += pieces[r.IntN(len(pieces))]
		}
	}
	return script
}

// stubFolder returns a folder of programs that only log their words.
func stubFolder(t *testing.T) string {
	folder := t.TempDir()
	for _, stub := range stubs {
		text := "#!/bin/sh\nline=" + stub + "\nfor word; do line=\"$line,$word\"; done\nprintf '%s\\036' \"$line\" >>\"$LOG\"\n"
		if err := os.WriteFile(filepath.Join(folder, stub), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

// ranUnder runs a script in a folder, with only the stubs on its PATH, and returns the words of each stub that ran.
func ranUnder(t *testing.T, program, folder, script string) []string {
	log := filepath.Join(folder, "log")
	_ = os.Remove(log)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "-c", script)
	cmd.Dir, cmd.Env = folder, []string{"PATH=" + folder, "LOG=" + log}
	_, _ = cmd.CombinedOutput() // many scripts name a program that does not exist
	text, _ := os.ReadFile(log)
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\036' })
}

func TestEveryProgramThatARealShellRunsWasSeen(t *testing.T) {
	for _, name := range []string{"bash", "dash"} {
		t.Run(name, func(t *testing.T) {
			program, folder := redistest.Need(t, name), stubFolder(t)
			r, runs := rand.New(rand.NewPCG(1, 2)), 0
			for range 4000 {
				script := generate(r)
				commands, err := shell.PlainCommands(script)
				if err != nil {
					continue
				}
				var seen []string
				for _, words := range commands {
					seen = append(seen, strings.Join(words, ","))
				}
				for _, ran := range ranUnder(t, program, folder, script) {
					runs++
					if !slices.Contains(seen, ran) {
						t.Errorf("%q ran %q, and was read as %q", script, ran, commands)
					}
				}
			}
			if runs < 500 {
				t.Errorf("only %d programs ran", runs)
			}
		})
	}
}

func TestInteractiveProgram(t *testing.T) {
	for script, want := range map[string]string{
		"sh": "sh", "/bin/bash -l": "bash", "bash -e -o pipefail": "bash", "cd app && exec zsh; ls": "zsh", "env A=1 sudo -u app python3.12": "python3.12",
		"python -i setup.py": "python", "node --no-warnings": "node", "bash -lc 'cd x; sh'": "sh", "su app": "su", "uv run python -": "python",
		"sudo -i": "sudo", "sudo -u app -s": "sudo", "$SHELL": "$SHELL", "sh </dev/tty": "sh", "sh 3</dev/null": "sh", "python3 -v": "python3",
		"python3 -ic pass": "python3", "timeout -s KILL 5m bash": "bash", "nice -n 5 poetry run python": "python",
		"sudo apt-get install -y python3": "", "sudo pkill node": "", "uv add ipython": "", "timeout 5 which node": "", "npx eslint src/node": "",
		"sudo -i make install": "", "node -v": "", "perl -i -pe s/a/b/ x": "", "perl -pi -e s/a/b/ x": "",
		"sh x.sh": "", "bash -lc 'make test'": "", "python -m pytest": "", "node --version": "", "echo ls | sh": "", "python3 - <<E\nE": "",
		"sh <x.sh": "", "which python": "", "command -v node": "", "git commit -m sh": "", "perl -pe s/a/b/ x": "", "'": "",
	} {
		if got := shell.InteractiveProgram(script); got != want {
			t.Errorf("%q gives %q, want %q", script, got, want)
		}
	}
}
