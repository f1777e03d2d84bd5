package policy

import (
	"errors"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// Previewer is a compiled Preview.
type Previewer struct {
	Derived
	label               string // the field that From, or else To, ends with, which names a lone value in the diff
	from, to, text, pin *expression
	unchecked           bool // the state may change between the card and the run
}

var lastField = lazy.Regexp(`\.(\w+)$`)

// previewer compiles a rule's preview, or returns nil if it has none. servesUndo is set if the rule has an Undo. That
// can use the preview's result, so the preview need not show or pin anything.
func (c *compiler) previewer(path string, p *Preview, servesUndo bool) *Previewer {
	if p == nil {
		return nil
	}
	previewer := &Previewer{
		Derived:   c.derived(path, p.Tool, p.Args, p.Absent, callValue),
		from:      c.expression(path+".diff.from", p.From, resultValue),
		to:        c.expression(path+".diff.to", p.To, resultValue),
		text:      c.expression(path+".text", p.Text, resultValue),
		unchecked: strings.TrimSpace(p.Pin) == "false",
	}
	if !previewer.unchecked {
		previewer.pin = c.expression(path+".pin", p.Pin, resultValue)
	}
	for _, source := range []string{p.To, p.From} {
		if field := lastField().FindStringSubmatch(source); field != nil {
			previewer.label = field[1]
		}
	}
	switch {
	case p.Tool == "": // derived has reported that
	case (previewer.from == nil) != (previewer.to == nil):
		c.fault(path+".diff", "needs both from and to")
	case previewer.from == nil && previewer.text == nil && p.Pin == "" && !servesUndo:
		c.fault(path, "does nothing without diff, text or pin")
	}
	return previewer
}

// Pins reports whether the previewer pins a value. A nil Previewer pins none.
func (p *Previewer) Pins() bool { return p != nil && p.pin != nil }

// PinName is what people are told the pinned value is: its expression, without the leading "result.". Call it
// only if Pins is true.
func (p *Previewer) PinName() string {
	return strings.TrimPrefix(strings.TrimSpace(p.pin.source), "result.")
}

// Reading is what a previewer made of a result.
type Reading struct {
	HasDiff  bool
	Label    string
	From, To any
	Text     string
	Pin      any
	// ChecksFrom is set if From must not change, since nothing else is pinned.
	ChecksFrom bool
	// These say why that part could not be read.
	DiffErr, TextErr, PinErr error
}

// Read evaluates the diff, the text and the pin against the result of the read-only call. A nil result means
// that nothing is there yet, so failing to evaluate from or the pin is then no error.
func (p *Previewer) Read(call approval.Call, result any) Reading {
	r := Reading{HasDiff: p.from != nil, Label: p.label, ChecksFrom: p.pin == nil && !p.unchecked}
	if p.text != nil && result != nil {
		var text any
		text, r.TextErr = p.text.eval(call, result)
		if r.TextErr == nil {
			r.Text = jsonval.Text(text)
		}
	}
	if r.HasDiff {
		var fromErr, toErr error
		r.From, fromErr = p.from.eval(call, result)
		r.To, toErr = p.to.eval(call, result)
		if result == nil {
			fromErr = nil // what does not exist yet has no earlier value
		}
		r.DiffErr = errors.Join(fromErr, toErr)
	}
	if p.pin != nil {
		r.Pin, r.PinErr = p.pin.eval(call, result)
		if result == nil {
			r.PinErr = nil // what is pinned is that nothing is there
		}
	}
	return r
}
