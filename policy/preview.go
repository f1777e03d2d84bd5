package policy

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// Previewer is a compiled Preview.
type Previewer struct {
	tool                      string
	label                     string // names a scalar in the diff
	absent                    *regexp.Regexp
	args, from, to, text, pin *expression
	unchecked                 bool // the state may change between the card and the run
}

var lastField = lazy.Regexp(`\.(\w+)$`)

func (c *compiler) previewer(path string, p *Preview) *Previewer {
	if p == nil {
		return nil
	}
	previewer := &Previewer{
		tool:      p.Tool,
		args:      c.expression(path+".args", p.Args, callValue),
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
	case p.Tool == "":
		c.fault(path, "needs tool: the read-only tool to call")
	case (previewer.from == nil) != (previewer.to == nil):
		c.fault(path+".diff", "needs both from and to")
	case previewer.from == nil && previewer.text == nil && p.Pin == "":
		c.fault(path, "does nothing without diff, text or pin")
	}
	if p.Absent != "" {
		var err error
		previewer.absent, err = regexp.Compile(p.Absent)
		if err != nil {
			c.fault(path+".absent", "%v", err)
		}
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

// Call returns the read-only call that previews call.
func (p *Previewer) Call(call approval.Call) (approval.Call, error) {
	read := approval.Call{Origin: call.Origin, Agent: call.Agent, Caller: call.Caller, Requester: call.Requester, RequesterID: call.RequesterID, Tool: p.tool, Args: approval.Args{}}
	if call.Origin.CallerRuns() { // mastbot makes the read, as the gateway would for that caller
		read.Origin = approval.FromGateway
	}
	if p.args == nil {
		return read, nil
	}
	value, err := p.args.eval(call, nil)
	if err != nil {
		return read, fmt.Errorf("preview.args: %w", err)
	}
	var isObject bool
	read.Args, isObject = value.(approval.Args)
	if !isObject {
		return read, errors.New("preview.args must give a map")
	}
	return read, nil
}

// Absent reports whether an error from the read means that there is nothing there yet.
func (p *Previewer) Absent(err error) bool {
	return p.absent != nil && p.absent.MatchString(err.Error())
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
			fromErr = nil // nothing is there yet, so no part of it is
		}
		r.DiffErr = errors.Join(fromErr, toErr)
	}
	if p.pin != nil {
		r.Pin, r.PinErr = p.pin.eval(call, result)
		if result == nil {
			r.PinErr = nil // pins the absence
		}
	}
	return r
}
