package main

import (
	"strings"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/wire"
)

func TestAPreviewThatIsCutOrEmptySaysSo(t *testing.T) {
	for want, preview := range map[string]approval.Preview{
		"500 more lines": {HasDiff: true, Diff: []string{"+ a"}, Omitted: 500},
		"3 more lines":   {Text: "would delete…", Omitted: 3},
		"No change":      {HasDiff: true},
	} {
		var out strings.Builder
		if err := printRequest(&out, wire.Request{Preview: &preview}); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("want %q, got %v in:\n%s", want, err, &out)
		}
	}
}
