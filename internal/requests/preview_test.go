package requests

import (
	"testing"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

func TestWhichPartOfAStateAChangeTouches(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{`3`, `12`, `3`},
		{`{"age":"2d","n":3}`, `{"n":12,"new":1}`, `{"n":3}`},
		{`{"spec":{"age":"2d","n":3}}`, `{"spec":{"n":12}}`, `{"spec":{"n":3}}`},
		{`[{"age":"2d","n":3},{"age":"1d"}]`, `[{"n":12}]`, `[{"n":3},{"age":"1d"}]`},
		{`{"n":3}`, `null`, `{"n":3}`},
		{`null`, `{"n":12}`, `null`},
	} {
		from, _, _ := jsonval.Decode([]byte(c.from))
		to, _, _ := jsonval.Decode([]byte(c.to))
		if got := jsonval.Compact(touchedPart(from, to)); got != c.want || jsonval.Compact(from) != c.from {
			t.Errorf("from %s to %s gives %s, and leaves %s", c.from, c.to, got, jsonval.Compact(from))
		}
	}
}
