package main

import (
	"strings"
	"testing"
)

func TestTheCommandsThatInitSuggestsCanBePasted(t *testing.T) {
	t.Chdir(t.TempDir())
	var out strings.Builder
	cmd := initCommand()
	cmd.SetOut(&out)
	cmd.SetArgs([]string{"--config", "my bot.yaml", "--approver", "ana=U0ANA", "--channel", "C0CARDS"})
	if err := cmd.ExecuteContext(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"check", "serve", "demo"} {
		if want := "mastbot " + command + " --config 'my bot.yaml'"; !strings.Contains(out.String(), want) {
			t.Errorf("it does not suggest %s", want)
		}
	}
}
