package policy

import (
	"strings"
	"testing"
)

func TestWhatCanBeFrozenByItself(t *testing.T) {
	named := Rule{Name: "big scale", Match: Match{Tools: []string{"scale"}}}
	ci := Caller{TokenSHA256: strings.Repeat("a", 64), Owner: "ana"}
	for want, c := range map[string]Config{
		"":                          {Rules: []Rule{{}}},
		"caller:ci, rule:big scale": {Rules: []Rule{named, {}}, Callers: map[string]Caller{"ci": ci}},
		"caller:personal:ana, caller:personal:ben": {PersonalTokens: []PersonalTokens{{Who: []string{"everyone"}}}},
	} {
		p, err := with(c)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(p.FreezeScopes(), ", "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
