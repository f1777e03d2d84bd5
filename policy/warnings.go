package policy

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/lazy"

	"github.com/mastbot/mastbot/approval"
)

// argumentUse finds args.name or args.?name in CEL. Group 1 is the name, and group 2 is "(" if that is a method.
var argumentUse = lazy.Regexp(`\bargs\.\??(\w+)\b(\()?`)

// Warnings lists what is allowed but probably not meant, as one *Error each.
// tools maps each tool's name to the names of its arguments.
func (p *Policy) Warnings(tools map[string][]string) error {
	c := compiler{Policy: p}
	for _, m := range p.readOnly {
		for _, pattern := range m.tools {
			if _, found := argumentsOf(tools, []string{pattern}); !found && !p.namesCallerTool(pattern) {
				c.fault(m.path, "no tool is named %q", pattern)
			}
		}
	}
	names := slices.Sorted(maps.Keys(tools))
	for _, m := range p.callerReads {
		for _, name := range names {
			if m.names(name) && !p.OnlyReads(name) {
				c.fault(m.path, "this is also in caller_tools, so it does not free the server's tool %q; if that only reads, add {tools: [%[1]q], when: \"server != ''\"}", name)
			}
		}
	}
	c.checkCompared(p.readOnly, "tool", func(name string) error { return p.checkTool(name, names) })
	for _, r := range p.rules {
		c.warnOfSeats(r)
		c.warnOfUndo(r)
	}
	for _, m := range slices.Concat(p.readOnly, p.guards()) {
		c.warnOfArguments(m, tools)
	}
	return errors.Join(c.faults...)
}

// argumentsOf lists the arguments of the tools that patterns match, which is all of them if there is no pattern.
func argumentsOf(tools map[string][]string, patterns []string) (names []string, found bool) {
	for tool, arguments := range tools {
		if (matcher{tools: patterns}).names(tool) {
			names = append(names, arguments...)
			found = true
		}
	}
	return names, found
}

func (c *compiler) warnOfArguments(m matcher, tools map[string][]string) {
	known, found := argumentsOf(tools, m.tools)
	// An entry that names no tool also covers the callers' own tools, whose arguments are not known.
	if m.when == nil || !found || len(m.tools) == 0 && c.namesCallerTool("*") {
		return
	}
	for _, use := range argumentUse().FindAllStringSubmatch(m.when.source, -1) {
		if name, isMethod := use[1], use[2] != ""; !isMethod && !slices.Contains(known, name) {
			c.fault(m.path+".when", "none of its tools declares an argument %q; check the spelling", name)
			known = append(known, name)
		}
	}
}

// warnOfSeats adds a fault if some approver may ask for a call under r, and too few others are left to approve it.
func (c *compiler) warnOfSeats(r rule) {
	shutOut := func(p approval.Person) bool {
		return r.terms.Unfillable(&p) && c.MayAsk(c.Roles([]string{p.SlackID}, nil))
	}
	if i := slices.IndexFunc(c.Approvers(), shutOut); i >= 0 {
		c.fault(cmp.Or(r.path, "policy"), "what %s asks for could never be approved, since the requester may not approve; add people or ask for fewer", c.Approvers()[i])
	}
}

func (c *compiler) warnOfUndo(r rule) {
	if r.undoer == nil {
		return
	}
	if isDenied, _ := reach(c.deny, r.undoer.tool); isDenied {
		c.fault(r.path+".undo.tool", "every call to %q is denied, so this Undo can never be proposed", r.undoer.tool)
	}
	if calls.OnMutation(c.OnMutation(), r.onMutation) == calls.OnMutationApply {
		c.fault(r.path+".undo", "is a button on a card, and these calls get none under on_mutation: apply")
	}
}
