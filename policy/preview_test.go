package policy

import (
	"errors"
	"testing"

	"github.com/mastbot/mastbot/approval"
)

func TestWhatAPreviewReadsOutOfAResult(t *testing.T) {
	call := approval.Call{Tool: "t", Args: approval.Args{"count": 2.0}}
	found := approval.Args{"n": 1.0, "name": "web"}
	diff := Preview{From: "result.n", To: "args.count"}
	all := Preview{From: "result.n", To: "args.count", Text: "result.name", Pin: "result.name"}
	for name, c := range map[string]struct {
		preview Preview
		result  any
		want    Reading
		fails   bool
	}{
		"a diff alone":         {diff, found, Reading{HasDiff: true, Label: "n", From: 1.0, To: 2.0, ChecksFrom: true}, false},
		"all three parts":      {all, found, Reading{HasDiff: true, Label: "n", From: 1.0, To: 2.0, Text: "web", Pin: "web"}, false},
		"nothing is pinned":    {Preview{Text: "result.n", Pin: "false"}, found, Reading{Text: "1"}, false},
		"nothing is there yet": {all, nil, Reading{HasDiff: true, Label: "n", To: 2.0}, false},
		"a field is missing":   {all, approval.Args{"n": 1.0}, Reading{HasDiff: true, Label: "n", From: 1.0, To: 2.0}, true},
	} {
		c.preview.Tool = "get"
		p, err := with(Config{ReadOnly: []Match{{Tools: []string{"get"}}}, Rules: []Rule{{Preview: &c.preview}}})
		if err != nil {
			t.Fatal(err)
		}
		got := p.Previewer(call).Read(call, c.result)
		err = errors.Join(got.DiffErr, got.TextErr, got.PinErr)
		got.DiffErr, got.TextErr, got.PinErr = nil, nil, nil
		if got != c.want || (err != nil) != c.fails {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}
