package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file answers questions about a tool by its name alone, with no call to judge: whether the policy names tools that
// exist, how it classes a tool, and what it looks at in the tool's calls. No condition is evaluated here.

// CheckTools refuses a policy whose deny entries or rules name a tool that is not among tools: a misspelt name there
// would protect nothing. It also refuses a preview or a postcheck whose tool cannot be read-only.
func (p *Policy) CheckTools(tools []string) error {
	return p.CheckToolsSoFar(tools, func(string) bool { return false })
}

// CheckToolsSoFar is CheckTools while some tools are not known yet. mayCome reports whether one of those could match a glob.
func (p *Policy) CheckToolsSoFar(tools []string, mayCome func(pattern string) bool) error {
	c := compiler{Policy: p} // only collects the faults
	checkExists := func(path, pattern string) {
		if mayCome(pattern) || p.mayMatchCallerTool(pattern) {
			return
		}
		if !slices.ContainsFunc(tools, func(tool string) bool { return plaintext.Glob(pattern, tool) }) {
			c.addFault(path, "%s", noSuchTool(pattern, tools))
		}
	}
	// A preview or a postcheck runs with no approval, so its tool must be able to count as a read.
	checkRead := func(path, tool string) {
		checkExists(path, tool)
		always, sometimes := coverage(p.readOnly, tool)
		mayBeRead := always || sometimes || p.hintedReadOnly(tool) || mayCome(tool)
		if !mayBeRead {
			c.addFault(path, "%q is not read-only; add it to policy.read_only", tool)
		}
	}
	checkMatcher := func(m matcher) {
		for i, pattern := range m.tools {
			checkExists(fmt.Sprintf("%s.tools[%d]", m.path, i), pattern)
		}
		if m.callGlob != "" {
			// What stands before a bracket is held to be a tool's name, so that a misspelling after a star is caught.
			tool, _, hasBracket := strings.Cut(m.callGlob, "(")
			if !hasBracket {
				tool = toolOfCall(m.callGlob)
			}
			checkExists(m.path+".call", tool)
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
			checkExists(r.path+".undo.tool", r.undoer.tool)
		}
	}
	// A condition can name a tool too, as in tool == 'scale'.
	c.checkComparedStrings(p.denyAndRules(), "tool", func(name string) error {
		if mayCome(name) {
			return nil
		}
		return p.checkTool(name, tools)
	})
	return errors.Join(c.faults...)
}

// checkTool refuses an exact name that is neither among tools nor that of a tool which a caller runs itself.
func (p *Policy) checkTool(name string, tools []string) error {
	if slices.Contains(tools, name) || p.mayMatchCallerTool(name) {
		return nil
	}
	return errors.New(noSuchTool(name, tools))
}

// noSuchTool is the message for a name that no tool has. A server's prefix is easily forgotten, so it also lists the tools
// whose names end in that name.
func noSuchTool(name string, tools []string) string {
	words := fmt.Sprintf("no tool is named %q; correct or remove it (`mastbot check` lists the tools)", name)
	prefixed := slices.DeleteFunc(slices.Clone(tools), func(tool string) bool { return !plaintext.Glob("*"+name, tool) })
	if len(prefixed) > 0 {
		words += fmt.Sprintf("; %q would match %s", "*"+name, plaintext.Clip(strings.Join(prefixed, ", "), 200))
	}
	return words
}

// toolOfCall returns a glob for the tools that a glob on call keys can match. A call key looks like
// scale(name=web, replicas=3). So scale(*web* gives scale, delete*prod* gives delete*, and *eval(* gives *.
func toolOfCall(pattern string) string {
	name, _, _ := strings.Cut(pattern, "(")
	if head, _, wild := strings.Cut(name, "*"); wild {
		return head + "*" // The star may run on into the arguments, so a ( after it need not be the key's own.
	}
	return name
}

// coverage reports whether some matcher matches every call to a tool, and whether some matcher matches only
// certain calls to it.
func coverage(matchers []matcher, tool string) (always, sometimes bool) {
	for _, m := range matchers {
		switch {
		case !m.fitsTool(tool): // it is about other tools
		case m.callGlob != "" && !plaintext.Glob(toolOfCall(m.callGlob), tool): // so is this
		case m.when == nil && m.callGlob == "":
			always = true
		default:
			sometimes = true
		}
	}
	return always, sometimes
}

// Describe says how calls to a tool are classed, in words for people. It also names the rules that can apply to them.
func (p *Policy) Describe(tool string) (class string, rules []string) {
	denied, mayDeny := coverage(p.deny, tool)
	_, mayRead := coverage(p.readOnly, tool)
	switch {
	case denied:
		return "denied", nil
	case p.OnlyReads(tool):
		class = "read-only"
	case mayRead:
		class = "mutating or read-only"
		rules = p.rulesThatMayApply(tool)
	default:
		class = "mutating"
		rules = p.rulesThatMayApply(tool)
	}
	if mayDeny {
		class += ", some calls denied"
	}
	return class, rules
}

// rulesThatMayApply names the rules that can match a call to a tool, up to the first that matches every such call.
func (p *Policy) rulesThatMayApply(tool string) (names []string) {
	for _, r := range p.rules {
		always, sometimes := coverage([]matcher{r.matcher}, tool)
		if always || sometimes {
			names = append(names, r.terms.Rule)
		}
		if always {
			break
		}
	}
	return names
}

// OnlyReads reports whether every call to a tool that is not denied is a read. Either read_only says so, or the tool's
// server does and its hints are trusted.
func (p *Policy) OnlyReads(tool string) bool {
	always, _ := coverage(p.readOnly, tool)
	return always || p.hintedReadOnly(tool)
}

// ReadsOnlyForCallers reports whether a tool of this name is read-only when a caller runs it itself, but not when it
// is a server's.
func (p *Policy) ReadsOnlyForCallers(tool string) bool {
	always, _ := coverage(p.callerReads, tool)
	return always && !p.OnlyReads(tool)
}

// DependsOnArgument reports whether what the policy makes of a call to a tool may depend on the argument with this name.
func (p *Policy) DependsOnArgument(tool, name string) bool {
	return slices.ContainsFunc(p.allMatchers(), func(m matcher) bool {
		switch {
		case !m.fitsTool(tool):
			return false
		case m.callGlob != "": // a call key holds every argument
			return plaintext.Glob(toolOfCall(m.callGlob), tool)
		case m.when == nil:
			return false
		}
		uses := argumentUses(m.when.source)
		// Any use of args other than args.name, such as args["x"], could read any argument. So could call_effect, which is
		// worked out from the arguments.
		readsAny := strings.Count(m.when.source, "args") > len(uses) || m.when.uses("call_effect")
		// So could a method of args, as in args.exists(…).
		return readsAny || slices.ContainsFunc(uses, func(use argumentUse) bool { return use.name == name || use.isMethod })
	})
}

// DependsOnRequester reports whether what the policy makes of a call to a tool may depend on who asked for it.
func (p *Policy) DependsOnRequester(tool string) bool {
	return slices.ContainsFunc(p.allMatchers(), func(m matcher) bool { return m.fitsTool(tool) && m.when.uses("requester") })
}
