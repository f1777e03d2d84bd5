package policy

import (
	"errors"
	"slices"
)

// Review finds the entries that do nothing, or less than they seem to. It needs no server to be running.
// servers lists the MCP servers. faults are certain mistakes, and warnings are likely ones. Each joins one
// *Error for each finding, or is nil.
//
// New accepts all of these, so that denying a tool in a hurry, or switching an entry off, never keeps a bot
// from starting.
func (p *Policy) Review(servers []string) (faults, warnings error) {
	sure, likely := compiler{Policy: p}, compiler{Policy: p}
	last := len(p.rules) - 1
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
	likely.reviewConditions(p.readOnly)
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
