package approval

import (
	"encoding/json"
	"strings"
	"testing"
)

func parse(text string) (args Args) {
	if err := json.Unmarshal([]byte(text), &args); err != nil {
		panic(err)
	}
	return args
}

func TestTheDigestTellsApartWhatTheKeyDoesNot(t *testing.T) {
	seen := map[string]Call{}
	for _, c := range []Call{
		{Tool: "t", Args: Args{"a": "1"}}, {Tool: "t", Args: Args{"a": 1}}, {Tool: "t", Args: Args{"a": "1, b=2"}}, {Tool: "t", Args: Args{"a": 1, "b": 2}},
		{Tool: "t", Agent: "x"}, {Tool: "t", Server: "x"}, {Tool: "t"}, {Tool: "t", Args: Args{"a": nil}},
	} {
		if other, clash := seen[c.Digest("salt")]; clash || c.Digest("salt") == c.Digest("pepper") {
			t.Errorf("%+v has the digest of %+v, or ignores its salt", c, other)
		}
		seen[c.Digest("salt")] = c
	}
	if (Call{}).Digest("") != (Call{Args: Args{}}).Digest("") {
		t.Error("no arguments and empty arguments differ")
	}
}

func TestNormalizeKeepsToItsLimits(t *testing.T) {
	nested := func(levels int) Args {
		return parse(strings.Repeat(`{"a":`, levels) + "1" + strings.Repeat("}", levels))
	}
	for i, c := range []struct {
		args Args
		ok   bool
	}{
		{nested(32), true}, {nested(33), false},
		{Args{"n": 1<<53 - 1}, true}, {Args{"n": []any{-(1 << 53)}}, false},
		{Args{"s": strings.Repeat("x", maxArgsBytes-8)}, true}, {Args{"s": strings.Repeat("x", maxArgsBytes-7)}, false},
	} {
		if _, err := Normalize(c.args); (err == nil) != c.ok {
			t.Errorf("case %d: %v", i, err)
		}
	}
}
