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

// This file finds the likely mistakes in a policy that `mastbot check` reports once the servers have listed their tools.
// It uses a compiler only to collect them, so each "fault" here is a warning.

// argumentUse is a place where a CEL expression says args.name or args.?name.
type argumentUse struct {
	name     string
	isMethod bool // a bracket follows, as in args.size(), so name is no argument
}

var argumentPattern = lazy.Regexp(`\bargs\.\??(\w+)\b(\()?`)

// argumentUses finds each argumentUse in the text of an expression.
func argumentUses(source string) (uses []argumentUse) {
	for _, groups := range argumentPattern().FindAllStringSubmatch(source, -1) {
		uses = append(uses, argumentUse{name: groups[1], isMethod: groups[2] != ""})
	}
	return uses
}

// Warnings lists what is allowed but probably not meant, as one *Error each.
// tools maps each tool's name to the names of its arguments.
func (p *Policy) Warnings(tools map[string][]string) error {
	c := compiler{Policy: p}
	for _, m := range p.readOnly {
		for _, pattern := range m.tools {
			if _, found := argumentsOf(tools, []string{pattern}); !found && !p.mayMatchCallerTool(pattern) {
				c.addFault(m.path, "no tool is named %q", pattern)
			}
		}
	}
	names := slices.Sorted(maps.Keys(tools))
	// A glob that is in both read_only and caller_tools frees only the tools that callers run themselves, and not a
	// server's tool of the same name.
	for _, m := range p.callerReads {
		for _, name := range names {
			if m.fitsTool(name) && !p.OnlyReads(name) {
				c.addFault(m.path,
					"this is also in caller_tools, so it does not free the server's tool %q; if that only reads, add {tools: [%[1]q], when: \"server != ''\"}", name)
			}
		}
	}
	// A condition such as `tool == 'get_pods'` must name a tool that exists.
	c.checkComparedStrings(p.readOnly, "tool", func(name string) error { return p.checkTool(name, names) })
	for _, r := range p.rules {
		c.warnOfSeats(r)
		c.warnOfUndo(r)
	}
	for _, m := range slices.Concat(p.readOnly, p.denyAndRules()) {
		c.warnOfArguments(m, tools)
	}
	return errors.Join(c.faults...)
}

// argumentsOf lists the arguments of the tools that patterns match, which is all of them if there is no pattern.
// found reports whether any tool matched.
func argumentsOf(tools map[string][]string, patterns []string) (names []string, found bool) {
	for tool, arguments := range tools {
		if (matcher{tools: patterns}).fitsTool(tool) {
			names = append(names, arguments...)
			found = true
		}
	}
	return names, found
}

// warnOfArguments adds a fault for each argument that m's condition reads, and that none of m's tools declares.
func (c *compiler) warnOfArguments(m matcher, tools map[string][]string) {
	known, found := argumentsOf(tools, m.tools)
	if m.when == nil || !found {
		return
	}
	// An entry that names no tool also covers the callers' own tools, if there are any. Their arguments are not known.
	if len(m.tools) == 0 && c.mayMatchCallerTool("*") {
		return
	}
	for _, use := range argumentUses(m.when.source) {
		if !use.isMethod && !slices.Contains(known, use.name) {
			c.addFault(m.path+".when", "none of its tools declares an argument %q; check the spelling", use.name)
			known = append(known, use.name) // so that it is reported once
		}
	}
}

// warnOfSeats adds a fault if some approver may ask for a call under r, and too few others are left to approve it.
func (c *compiler) warnOfSeats(r rule) {
	// shutOut reports whether p may talk to the agent, and r's seats cannot be filled when p is the requester.
	shutOut := func(p approval.Person) bool {
		return r.terms.Unfillable(&p) && c.MayAsk(c.rolesByID(p.SlackID))
	}
	if i := slices.IndexFunc(c.Approvers(), shutOut); i >= 0 {
		path := cmp.Or(r.path, "policy") // the rule that holds the defaults has no path
		c.addFault(path,
			"what %s asks for could never be approved, since the requester may not approve; add people or ask for fewer",
			c.Approvers()[i])
	}
}

// warnOfUndo adds a fault if r has an Undo that nobody could ever use.
func (c *compiler) warnOfUndo(r rule) {
	if r.undoer == nil {
		return
	}
	if isAlwaysDenied, _ := coverage(c.deny, r.undoer.tool); isAlwaysDenied {
		c.addFault(r.path+".undo.tool", "every call to %q is denied, so this Undo can never be proposed", r.undoer.tool)
	}
	inForce := calls.OnMutation(c.OnMutation(), r.onMutation)
	if inForce == calls.OnMutationApply {
		c.addFault(r.path+".undo", "is a button on a card, and these calls get none under on_mutation: apply")
	}
}
