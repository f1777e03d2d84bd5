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
	// Derived is the read-only call: its tool, its arguments, and the errors that mean nothing is there yet.
	Derived
	// label names the value in a diff whose sides are single values, such as numbers. It is the field that the
	// Preview's From, or else its To, ends with: replicas for result.spec.replicas.
	label string
	// Each of these is nil if the preview leaves it out.
	from, to, text, pin *expression
	// unchecked is set by `pin: false`. What the preview read may then change between the card and the run.
	unchecked bool
}

// lastField matches the field that an expression ends with.
var lastField = lazy.Regexp(`\.(\w+)$`)

// compilePreview compiles a rule's preview, or returns nil if it has none. servesUndo is set if the rule has an Undo. That
// can use the preview's result, so the preview need not show or pin anything.
func (c *compiler) compilePreview(path string, p *Preview, servesUndo bool) *Previewer {
	if p == nil {
		return nil
	}
	previewer := &Previewer{
		Derived:   c.compileDerived(path, p.Tool, p.Args, p.Absent, callValue),
		from:      c.compileExpression(path+".diff.from", p.From, resultValue),
		to:        c.compileExpression(path+".diff.to", p.To, resultValue),
		text:      c.compileExpression(path+".text", p.Text, resultValue),
		unchecked: strings.TrimSpace(p.Pin) == "false",
	}
	if !previewer.unchecked {
		previewer.pin = c.compileExpression(path+".pin", p.Pin, resultValue)
	}
	for _, source := range []string{p.To, p.From} { // From is last, so that it wins
		if field := lastField().FindStringSubmatch(source); field != nil {
			previewer.label = field[1]
		}
	}
	switch {
	case p.Tool == "": // compileDerived has added a fault for that
	case (previewer.from == nil) != (previewer.to == nil):
		c.addFault(path+".diff", "needs both from and to")
	case previewer.from == nil && previewer.text == nil && p.Pin == "" && !servesUndo:
		c.addFault(path, "does nothing without diff, text or pin")
	}
	return previewer
}

// Pins reports whether the previewer pins a value. A nil Previewer pins none.
func (p *Previewer) Pins() bool { return p != nil && p.pin != nil }

// PinName names the pinned value for people: its expression, without the leading "result.". Call it only if Pins is true.
func (p *Previewer) PinName() string {
	return strings.TrimPrefix(strings.TrimSpace(p.pin.source), "result.")
}

// Reading holds the values of a preview's expressions for one result of its read-only call.
type Reading struct {
	// HasDiff is set if the preview has a diff, whose two sides are From and To. If those are single values, Label
	// names them.
	HasDiff  bool
	Label    string
	From, To any
	// Text is for the card to show as it is.
	Text string
	// Pin must still be the same when the call runs.
	Pin any
	// ChecksFrom is set if From must still be the same when the call runs, since nothing else is pinned.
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
			r.Text = jsonval.StringOrJSON(text)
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
