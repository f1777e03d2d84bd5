package plaintext

import "testing"

func TestGlob(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          bool
	}{
		{"*", "", true}, {"a", "ab", false}, {"*_get", "pods_get", true}, {"*_get", "pods_get_x", false}, {"a*a", "a", false},
		{"t(*b=2*", "t(a=x/y\nz, b=2)", true}, {"[a]?", "[a]?", true}, {"[a]?", "ab", false}, {"a*b*c", "acbc", true},
	} {
		if Glob(c.pattern, c.text) != c.want {
			t.Errorf("%q on %q: want %t", c.pattern, c.text, c.want)
		}
	}
}

func TestInvisibleCharactersAreSpelledOut(t *testing.T) {
	for _, c := range []struct{ text, spelled, inJSON string }{
		{"naïve 🙂\n", "naïve 🙂\n", "naïve 🙂\n"},
		{"a\u202eb", "a⟨U+202E⟩b", `a\u202eb`},
		{"\U000E0041", "⟨U+E0041⟩", `\udb40\udc41`},
		{"\u3164\u00a0\x1b", "⟨U+3164⟩⟨U+00A0⟩⟨U+001B⟩", `\u3164\u00a0\u001b`},
	} {
		if SpellInvisible(c.text) != c.spelled || SpellInvisibleInJSON(c.text) != c.inJSON {
			t.Errorf("%q is spelled %q, and in JSON %q", c.text, SpellInvisible(c.text), SpellInvisibleInJSON(c.text))
		}
	}
}
