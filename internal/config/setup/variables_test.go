package setup

import (
	"fmt"
	"strings"
	"testing"
)

func TestServersShareAVariableOnlyIfItStandsForTheSameThing(t *testing.T) {
	const literal, input = `"GITHUB_TOKEN": "hunter22"`, `"T": "${input:github-token}"`
	for _, c := range []struct {
		one, other string
		shared     bool
	}{
		{literal, input, false},
		{literal, `"T": "${MCP_GITHUB_TOKEN}"`, false},
		{literal, `"T": "${env:MCP_GITHUB_TOKEN}"`, false},
		{input, `"T": "${input:github_token}"`, false},
		{`"SLACK_BOT_TOKEN": "hunter22"`, `"T": "${SLACK_BOT_TOKEN}"`, false},
		{literal, literal, true},
		{input, input, true},
		{`"T": "${REDIS_URL}"`, `"T": "${env:REDIS_URL}"`, true},
	} {
		for _, envs := range [][]any{{c.one, c.other}, {c.other, c.one}} {
			d, err := read(t, fmt.Sprintf(`{"servers": {"a": {"command": "x", "env": {%s}}, "b": {"command": "x", "env": {%s}}}}`, envs...))
			if err != nil {
				t.Fatal(err)
			}
			a := reference().FindString(fmt.Sprint(d.Servers["a"].Env))
			b := reference().FindString(fmt.Sprint(d.Servers["b"].Env))
			if (a == b) != c.shared {
				t.Errorf("%s become %s and %s", envs, a, b)
			}
		}
	}
}

func TestARenamedVariableKeepsItsNameWhenItsSecretDefaultIsTakenOut(t *testing.T) {
	d := readServer(t, `"command": "x", "env": {"TOKEN": "${SLACK_BOT_TOKEN:-hunter22}"}`)
	if d.Servers["a"].Env["TOKEN"] != "${MCP_SLACK_BOT_TOKEN}" || !strings.Contains(fmt.Sprint(d.Notes), "Set MCP_SLACK_BOT_TOKEN for") {
		t.Error(d.Servers["a"].Env, d.Notes)
	}
}
