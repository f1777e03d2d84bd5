package policy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/shell"
)

// This file holds the review that `mastbot check` makes of a policy that has compiled. It uses a compiler only to
// collect findings, so a "fault" here may end up as a warning.

// Review finds the entries that do nothing, or less than they seem to. It needs no server to be running.
// servers lists the MCP servers. faults are certain mistakes, and warnings are likely ones. Each joins one
// *Error for each finding, or is nil.
//
// New accepts all of these, so that denying a tool in a hurry, or switching an entry off, never keeps a bot
// from starting.
func (p *Policy) Review(servers []string) (faults, warnings error) {
	sure, likely := compiler{Policy: p}, compiler{Policy: p}

	// Find the rules, and the tool patterns in them, whose calls are all taken by an entry that is tried earlier.
	last := len(p.rules) - 1 // the last rule holds the defaults
	// deny and read_only are tried before any rule. shadows takes only rules, so they are dressed as rules with the
	// default terms.
	beforeRules := asRules(slices.Concat(p.deny, p.readOnly), p.rules[last].terms)
	for i, r := range p.rules[:last] {
		shadows := r.shadows(slices.Concat(beforeRules, p.rules[:i])) // one for each of r's patterns that is taken
		if len(shadows) == len(r.patterns()) {
			sure.addShadowedRuleFault(r, shadows)
			continue
		}
		for _, s := range shadows {
			likely.addShadowedPatternFault(s)
		}
	}

	// A deny entry or a rule that fails to match leaves calls less guarded. One in read_only or leave_to_agent does not.
	sure.reviewConditions(p.denyAndRules())
	likely.reviewConditions(slices.Concat(p.readOnly, p.leaveToAgent))
	likely.warnOfTrustInCaller()

	// Find the conditions that compare a variable with a value that it never has.
	sure.checkComparedStrings(p.allMatchers(), "origin", oneOf(approval.Origins...))
	sure.checkComparedStrings(p.allMatchers(), "call_effect", oneOf(shell.Read, shell.Local, shell.Unknown, shell.Outside))
	likely.checkComparedStrings(p.readOnly, "server", serverCheck(servers))
	// New has already refused an unknown caller in a deny entry or a rule.
	likely.checkComparedStrings(p.readOnly, "caller", p.checkCaller)
	if len(servers) == 0 { // if there are any, CheckServers refuses an unknown one in a deny entry or a rule
		likely.checkComparedStrings(p.denyAndRules(), "server", func(name string) error {
			return errors.New("it names the server " + name + ", and mcp_servers has none")
		})
	}
	return errors.Join(sure.faults...), errors.Join(likely.faults...)
}

// reviewConditions adds a fault for each condition that is never true, or that names a requester who cannot exist.
func (c *compiler) reviewConditions(matchers []matcher) {
	for _, m := range matchers {
		if m.when != nil && m.when.always(false) {
			c.addFault(m.path+".when", "is never true, so this entry can never match; correct it, or comment the entry out")
		}
	}
	c.checkComparedStrings(matchers, "requester", c.checkRequester)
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

// warnOfTrustInCaller adds a fault for each entry that makes a call easier to run because of its origin, cwd or
// place. A caller reports those itself, so it could lie to get the easier treatment.
func (c *compiler) warnOfTrustInCaller() {
	const problem = "asks less of a call because of its origin, cwd or place, of which a caller can say what it likes; let these only add to what is asked"
	for _, m := range c.readOnly {
		if m.trustsCaller() {
			c.addFault(m.path+".when", problem)
		}
	}
	for i, r := range c.rules {
		// A rule makes a call easier only if a stricter rule further down could have taken the call. Stricter
		// means a stricter on_mutation, a further seat, or less that the requester may do.
		isStricter := func(later rule) bool { return c.asksMore(later, r) && later.overlaps(r.matcher) }
		if r.trustsCaller() && slices.ContainsFunc(c.rules[i+1:], isStricter) {
			c.addFault(r.path+".when", problem)
		}
	}
}

// trustsCaller reports whether m's condition depends on something that a caller reports and mastbot cannot check.
// It is false if m has no condition, since uses and comparedWith accept a nil one.
func (m matcher) trustsCaller() bool {
	// A caller that runs its own call says for itself whether the origin is hook or api.
	isCallersOrigin := func(name string) bool { return approval.Origin(name).CallerRuns() }
	return m.when.uses("place") || m.when.uses("cwd") || slices.ContainsFunc(m.comparedWith("origin"), isCallersOrigin)
}

// overlaps reports whether two entries may name the same tool.
func (m matcher) overlaps(other matcher) bool {
	return slices.ContainsFunc(m.patterns(), other.fitsTool) || slices.ContainsFunc(other.patterns(), m.fitsTool)
}
