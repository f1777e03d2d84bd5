package form

import (
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/slackui/internal/render"
	"github.com/mastbot/mastbot/slackui/internal/rendertest"
)

func TestTakingALongTextExactlyKeepsWhatLiesBetweenItsInputs(t *testing.T) {
	fullInput := strings.Repeat("x", pieceChars)
	for name, middle := range map[string]string{
		"indented lines": strings.Repeat("  key: value\n", 500),
		"one long line":  strings.Repeat("word ", 1200),
		"a blank input":  "\n" + fullInput + "\n" + fullInput + "\n",
	} {
		r := rendertest.PendingRequest("t", []byte(formSchema), approval.Args{"name": " old" + middle + "end\n"})
		for _, rewrites := range []slacksim.Rewrites{{}, {Trim: true, CRLF: true}} {
			typed := rendertest.Shown(t, New(r).View(render.Ref{})).Values()
			for label, text := range typed {
				typed[label] = strings.NewReplacer(" old", "new", "end\n", "end").Replace(text)
			}
			typed[exactLabel] = "name"
			got, err := submit(t, r, typed, rewrites)
			if text, _ := got["name"].(string); err != nil || text != "new"+middle+"end" {
				t.Errorf("%s under %+v: %d bytes, want %d (%v)", name, rewrites, len(text), len("new"+middle+"end"), err)
			}
		}
	}
}
