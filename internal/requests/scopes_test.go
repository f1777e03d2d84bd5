package requests

import "testing"

func TestAFreezeIsNarrowOnlyForANameThatIsKnown(t *testing.T) {
	known := []string{"server:db", "rule:big", "rule:big scale"}
	for text, want := range map[string][3]string{
		"server:db a migration":        {"server:db", "", "a migration"},
		"server:db\na migration":       {"server:db", "", "a migration"},
		"server:db\u00a0now":           {"server:db", "", "now"},
		"caller:personal:U0SAM\u00a0x": {"caller:personal:U0SAM", "", "x"},
		"server:db":                    {"server:db", "", ""},
		"server:db2 a migration":       {"", "server:db2", "server:db2 a migration"},
		"Server:db now":                {"", "Server:db", "Server:db now"},
		"rule:big scale now":           {"rule:big scale", "", "now"},
		"caller:personal:U0SAM x":      {"caller:personal:U0SAM", "", "x"},
		"trouble on server:db":         {"", "", "trouble on server:db"},
	} {
		if scope, unknown, rest := splitScope(text, known); [3]string{scope, unknown, rest} != want {
			t.Errorf("%q gives %q, %q and %q; want %q", text, scope, unknown, rest, want)
		}
	}
}
