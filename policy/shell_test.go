package policy

import (
	"testing"

	"github.com/mastbot/mastbot/approval"
)

func TestShellGivesWordsOnlyWhereTheySettleIt(t *testing.T) {
	rules, err := New(Config{
		Approvers: map[string]string{"ana": "U0ANA"}, Defaults: Terms{Channel: "C0"},
		ReadOnly: []Match{{When: "shell(args.command).all(c, c[0] in ['ls', 'pwd'])"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	for want, commands := range map[approval.Class][]string{
		approval.ReadOnly: {"ls", "ls -l 'a b' && pwd", `"l"s | pwd; ls # rm`, "ls\npwd", `ls "*.go" ""`},
		approval.Mutating: {
			"ls; rm -rf x", "ls $(rm x)", "ls > x", "PATH=. ls", "ls `rm x`", "ls \"$(rm x)\"", "ls <(rm x)", "ls $X", "ls() { rm x; }; ls", "ls &", "(rm x)", "",
			"ls\nrm x", "ls\r", "ls *", "l{s,n}", `$'ls'`, "ls <<E\nE", "if ls; then rm x; fi", "export A=1", "ls '", "ls | rm x", "# ls", `l\s`,
		},
	} {
		for _, command := range commands {
			if got := rules.Judge(approval.Call{Tool: "Bash", Args: approval.Args{"command": command}}).Class; got != want {
				t.Errorf("%q is %s", command, got)
			}
		}
	}
}
