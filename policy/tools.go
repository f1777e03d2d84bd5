package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// CheckTools refuses a policy whose deny entries or rules name a tool
// that is not among tools: a misspelt name there would protect nothing.
func (p *Policy) CheckTools(tools []string) error {
	return p.CheckToolsSoFar(tools, func(string) bool { return false })
}

// CheckToolsSoFar is CheckTools while some tools are not known yet. mayCome reports whether one of those could match a glob.
func (p *Policy) CheckToolsSoFar(tools []string, mayCome func(pattern string) bool) error {
	c := compiler{Policy: p}
	check := func(path, pattern string) {
		if !mayCome(pattern) && !p.namesCallerTool(pattern) && !slices.ContainsFunc(tools, func(tool string) bool { return plaintext.Glob(pattern, tool) }) {
			c.fault(path, "%s", noSuchTool(pattern, tools))
		}
	}
	checkRead := func(path, tool string) {
		check(path, tool)
		if always, sometimes := reach(p.readOnly, tool); !always && !sometimes && !p.hinted(tool) && !mayCome(tool) {
			c.fault(path, "%q is not read-only; add it to policy.read_only", tool)
		}
	}
	checkMatcher := func(m matcher) {
		for i, pattern := range m.tools {
			check(fmt.Sprintf("%s.tools[%d]", m.path, i), pattern)
		}
		if m.call != "" {
			check(m.path+".call", toolOfCall(m.call))
		}
	}
	for _, m := range p.deny {
		checkMatcher(m)
	}
	for _, r := range p.rules {
		checkMatcher(r.matcher)
		if r.previewer != nil {
			checkRead(r.path+".preview.tool", r.previewer.tool)
		}
		if r.postchecker != nil {
			checkRead(r.path+".postcheck.tool", r.postchecker.tool)
		}
		if r.undoer != nil {
			check(r.path+".undo.tool", r.undoer.tool)
		}
	}
	c.checkCompared(p.guards(), "tool", func(name string) error {
		if mayCome(name) {
			return nil
		}
		return p.checkTool(name, tools)
	})
	return errors.Join(c.faults...)
}

// checkTool refuses an exact name that is neither among tools nor a caller's own.
func (p *Policy) checkTool(name string, tools []string) error {
	if slices.Contains(tools, name) || p.namesCallerTool(name) {
		return nil
	}
	return errors.New(noSuchTool(name, tools))
}

// noSuchTool words the fault of a name that no tool has, and names the tools that have it behind a prefix.
func noSuchTool(name string, tools []string) string {
	words := fmt.Sprintf("no tool is named %q; correct or remove it (`mastbot check` lists the tools)", name)
	prefixed := slices.DeleteFunc(slices.Clone(tools), func(tool string) bool { return !plaintext.Glob("*"+name, tool) })
	if len(prefixed) > 0 {
		words += fmt.Sprintf("; %q would match %s", "*"+name, plaintext.Clip(strings.Join(prefixed, ", "), 200))
	}
	return words
}

// toolOfCall returns a glob for the tools that a glob on call keys can match.
func toolOfCall(pattern string) string {
	name, _, hasArgs := strings.Cut(pattern, "(")
	if head, _, wild := strings.Cut(name, "*"); wild && !hasArgs {
		return head + "*" // the star may run on into the arguments
	}
	return name
}

// reach reports whether some matcher catches every call to a tool, and whether some matcher catches only
// certain calls to it.
func reach(matchers []matcher, tool string) (always, sometimes bool) {
	for _, m := range matchers {
		switch {
		case !m.names(tool), m.call != "" && !plaintext.Glob(toolOfCall(m.call), tool):
		case m.when == nil && m.call == "":
			always = true
		default:
			sometimes = true
		}
	}
	return always, sometimes
}

// Describe says how calls to a tool are classed, and lists the rules that can apply to them.
func (p *Policy) Describe(tool string) (class string, rules []string) {
	denied, mayDeny := reach(p.deny, tool)
	_, mayRead := reach(p.readOnly, tool)
	switch {
	case denied:
		return "denied", nil
	case p.OnlyReads(tool):
		class = "read-only"
	case mayRead:
		class = "mutating or read-only"
	default:
		class = "mutating"
	}
	for _, r := range p.rules {
		if class == "read-only" {
			break
		}
		always, sometimes := reach([]matcher{r.matcher}, tool)
		if always || sometimes {
			rules = append(rules, r.terms.Rule)
		}
		if always {
			break
		}
	}
	if mayDeny {
		class += ", some calls denied"
	}
	return class, rules
}

// OnlyReads reports whether every call to a tool that is not denied is a read.
func (p *Policy) OnlyReads(tool string) bool {
	always, _ := reach(p.readOnly, tool)
	return always || p.hinted(tool)
}

// ReadsOnlyForCallers reports whether read_only frees a tool of this name only when it is a caller's own.
func (p *Policy) ReadsOnlyForCallers(tool string) bool {
	always, _ := reach(p.callerReads, tool)
	return always && !p.OnlyReads(tool)
}

// ReadsArgument reports whether what the policy makes of a call to a tool may depend on one of its arguments.
func (p *Policy) ReadsArgument(tool, name string) bool {
	return slices.ContainsFunc(slices.Concat(p.guards(), p.readOnly, p.left), func(m matcher) bool {
		switch {
		case !m.names(tool):
			return false
		case m.call != "":
			return plaintext.Glob(toolOfCall(m.call), tool)
		case m.when == nil:
			return false
		}
		uses := argumentUse().FindAllStringSubmatch(m.when.source, -1)
		// args that is used other than as args.name, as in args["x"], could read any argument. So could call_effect.
		readsAny := strings.Count(m.when.source, "args") > len(uses) || m.when.uses("call_effect")
		// use[1] is the name after args. use[2] is set if that is a method, which could also read any argument.
		return readsAny || slices.ContainsFunc(uses, func(use []string) bool { return use[1] == name || use[2] != "" })
	})
}

// ReadsRequester reports whether what the policy makes of a call to a tool may depend on who asked for it.
func (p *Policy) ReadsRequester(tool string) bool {
	return slices.ContainsFunc(slices.Concat(p.guards(), p.readOnly, p.left), func(m matcher) bool { return m.names(tool) && m.when.uses("requester") })
}
