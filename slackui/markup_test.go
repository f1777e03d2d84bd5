package slackui

import (
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/slacksim"
)

func asRead(source string) string {
	return strings.TrimPrefix(convert[slacksim.Blocks](answer(source)[0].Blocks[1:]).String(), "\n")
}

func TestAnAnswerLosesNoCharacterThatCarriesMeaning(t *testing.T) {
	for _, text := range []string{
		"5~7 ms to 100~200 ms", "/var/*/cache/*", "~/a and ~/b", "rm **/*.log and src/**/x/**", "2*3*4 is 24", "grep *error* logs", "call __init__ or _exit_",
		`C:\temp\*.tmp on \\server\share`, `match \.\d+\$`, "[ERROR]: timeout", "a_b_c and x__y__z", "*.go and *.md", "<host>:<port> & more",
	} {
		if got := asRead(text); got != text {
			t.Errorf("%q shows as %q", text, got)
		}
	}
	for text, want := range map[string]string{
		"**Done.** It is *not at all* ~~slow~~, max\\_size": "Done. It is not at all slow, max_size",
		"- replicas: 3\n+ replicas: 5":                      "- replicas: 3\n\n+ replicas: 5",
		"404. not found\n500. broken":                       "404. not found\n\n500. broken",
	} {
		if got := asRead(text); got != want {
			t.Errorf("%q shows as %q", text, got)
		}
	}
}
