package policy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/shell"
)

// Review finds the entries that do nothing, or less than they seem to. It needs no server to be running.
// servers lists the MCP servers. faults are certain mistakes, and warnings are likely ones. Each joins one
// *Error for each finding, or is nil.
//
// New accepts all of these, so that denying a tool in a hurry, or switching an entry off, never keeps a bot
// from starting.
func (p *Policy) Review(servers []string) (faults, warnings error) {
	sure, likely := compiler{Policy: p}, compiler{Policy: p}
	last := len(p.rules) - 1 // the last rule holds the defaults
	beforeRules := asRules(slices.Concat(p.deny, p.readOnly), p.rules[last].terms)
	for i, r := range p.rules[:last] {
		shadows := r.shadows(slices.Concat(beforeRules, p.rules[:i]))
		if len(shadows) == len(r.patterns()) {
			sure.faultRule(r, shadows)
			continue
		}
		for _, s := range shadows {
			likely.faultPattern(s)
		}
	}
	sure.reviewConditions(p.guards())
	likely.reviewConditions(slices.Concat(p.readOnly, p.left))
	likely.warnOfCallersWord()
	sure.checkCompared(slices.Concat(p.guards(), p.readOnly, p.left), "origin", oneOf(approval.Origins...))
	sure.checkCompared(slices.Concat(p.guards(), p.readOnly, p.left), "call_effect", oneOf(shell.Read, shell.Local, shell.Unknown, shell.Outside))
	likely.checkCompared(p.readOnly, "server", checkServer(servers))
	likely.checkCompared(p.readOnly, "caller", p.checkCaller)
	if len(servers) == 0 {
		likely.checkCompared(p.guards(), "server", func(name string) error {
			return errors.New("it names the server " + name + ", and mcp_servers has none")
		})
	}
	return errors.Join(sure.faults...), errors.Join(likely.faults...)
}

func (c *compiler) reviewConditions(matchers []matcher) {
	for _, m := range matchers {
		if m.when != nil && m.when.always(false) {
			c.fault(m.path+".when", "is never true, so this entry can never match; correct it, or comment the entry out")
		}
	}
	c.checkCompared(matchers, "requester", c.checkRequester)
}

// oneOf returns a check that refuses any other name.
func oneOf[T ~string](names ...T) func(string) error {
	return func(name string) error {
		if slices.Contains(names, T(name)) {
			return nil
		}
		return fmt.Errorf("%q is not one of %v", name, names)
	}
}

// warnOfCallersWord adds a fault for each entry that asks less of a call because of something that only its caller
// vouches for.
func (c *compiler) warnOfCallersWord() {
	const problem = "asks less of a call because of its origin, cwd or place, of which a caller can say what it likes; let these only add to what is asked"
	for _, m := range c.readOnly {
		if m.takesCallersWord() {
			c.fault(m.path+".when", problem)
		}
	}
	for i, r := range c.rules {
		if r.takesCallersWord() && slices.ContainsFunc(c.rules[i+1:], func(later rule) bool { return c.asksMore(later, r) && later.overlaps(r.matcher) }) {
			c.fault(r.path+".when", problem)
		}
	}
}

// takesCallersWord reports whether m's condition depends on something that a caller reports and mastbot cannot check.
func (m matcher) takesCallersWord() bool {
	isCallersOrigin := func(name string) bool { return approval.Origin(name).CallerRuns() }
	return m.when.uses("place") || m.when.uses("cwd") || slices.ContainsFunc(m.comparedWith("origin"), isCallersOrigin)
}

// overlaps reports whether two entries may name the same tool.
func (m matcher) overlaps(other matcher) bool {
	return slices.ContainsFunc(m.patterns(), other.names) || slices.ContainsFunc(other.patterns(), m.names)
}
