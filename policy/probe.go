package policy

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/mastbot/mastbot/approval"
)

// Probe is a compiled Preview.
type Probe struct {
	tool                string
	label               string // names a scalar in the diff
	absent              *regexp.Regexp
	args, from, to, pin *expression
}

var lastField = regexp.MustCompile(`\.(\w+)$`)

func (c *compiler) probe(path string, p *Preview) *Probe {
	if p == nil {
		return nil
	}
	probe := &Probe{
		tool: p.Tool,
		args: c.expression(path+".args", p.Args, callValue),
		from: c.expression(path+".diff.from", p.From, resultValue),
		to:   c.expression(path+".diff.to", p.To, resultValue),
		pin:  c.expression(path+".pin", p.Pin, resultValue),
	}
	for _, source := range []string{p.To, p.From} {
		if field := lastField.FindStringSubmatch(source); field != nil {
			probe.label = field[1]
		}
	}
	switch {
	case p.Tool == "":
		c.fault(path, "needs tool: the read-only tool to call")
	case (probe.from == nil) != (probe.to == nil):
		c.fault(path+".diff", "needs both from and to")
	case probe.from == nil && probe.pin == nil:
		c.fault(path, "does nothing without diff or pin")
	}
	if p.Absent != "" {
		var err error
		if probe.absent, err = regexp.Compile(p.Absent); err != nil {
			c.fault(path+".absent", "%v", err)
		}
	}
	return probe
}

// Pins reports whether the probe pins a value.
func (p *Probe) Pins() bool { return p != nil && p.pin != nil }

// Call returns the read-only call that previews call.
func (p *Probe) Call(call approval.Call) (approval.Call, error) {
	read := approval.Call{Agent: call.Agent, Tool: p.tool, Args: approval.Args{}}
	if p.args == nil {
		return read, nil
	}
	value, err := p.args.eval(call, nil)
	if err != nil {
		return read, fmt.Errorf("preview.args: %w", err)
	}
	var isObject bool
	if read.Args, isObject = value.(approval.Args); !isObject {
		return read, errors.New("preview.args must give a map")
	}
	return read, nil
}

// Absent reports whether an error from the read means that there is nothing there yet.
func (p *Probe) Absent(err error) bool { return p.absent != nil && p.absent.MatchString(err.Error()) }

// Reading is what a probe made of a result.
type Reading struct {
	HasDiff  bool
	Label    string
	From, To any
	Pin      any
	// DiffErr and PinErr say why that part could not be read.
	DiffErr, PinErr error
}

// Read evaluates the diff and the pin against the result of the read-only call.
func (p *Probe) Read(call approval.Call, result any) Reading {
	r := Reading{HasDiff: p.from != nil, Label: p.label}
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
		if r.Pin, r.PinErr = p.pin.eval(call, result); result == nil {
			r.PinErr = nil // pins the absence
		}
	}
	return r
}
