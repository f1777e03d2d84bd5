package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// shadow is a tool pattern of a rule, all of whose calls another entry decides first.
type shadow struct {
	path    string // the pattern's place in mastbot.yaml
	pattern string
	by      rule // the entry that decides first
}

// patterns lists m's globs on a tool's name. There is at least one.
func (m matcher) patterns() []string {
	if len(m.tools) == 0 {
		return []string{"*"}
	}
	return m.tools
}

// covers reports whether m is sure to match every call that fits a tool pattern and a condition. It tests the
// pattern as if it were a name: a glob that matches another glob's text also matches every name that the other
// does.
func (m matcher) covers(pattern string, when *expression) bool {
	if !m.names(pattern) || m.call != "" && !plaintext.Glob(m.call, pattern+"(*)") {
		return false
	}
	return m.when == nil || m.when.always(true) || when != nil && when.source == m.when.source
}

// shadows lists the patterns of r that one of the earlier entries covers.
func (r rule) shadows(earlier []rule) (found []shadow) {
	for i, pattern := range r.patterns() {
		first := slices.IndexFunc(earlier, func(other rule) bool { return other.covers(pattern, r.when) })
		if first >= 0 {
			found = append(found, shadow{fmt.Sprintf("%s.tools[%d]", r.path, i), pattern, earlier[first]})
		}
	}
	return found
}

// asRules gives entries of deny or read_only the form of rules, with some terms to compare others against.
func asRules(matchers []matcher, terms approval.Terms) (rules []rule) {
	for _, m := range matchers {
		rules = append(rules, rule{matcher: m, terms: terms})
	}
	return rules
}

// checkReachable refuses a rule that read_only and the rules so far leave with no call.
// It also refuses a pattern whose calls a wider glob takes on easier terms, which leaves them less guarded than they look.
// read_only counts as having the default terms, so a rule that only routes a team's tools may list its reads.
func (c *compiler) checkReachable(r rule, defaults approval.Terms) {
	shadows := r.shadows(slices.Concat(asRules(c.readOnly, defaults), c.rules))
	if len(shadows) == len(r.patterns()) {
		c.faultRule(r, shadows)
		return
	}
	for _, s := range shadows {
		// An earlier entry that lists this very pattern is taken to be deliberate.
		singledOut := slices.Contains(s.by.tools, s.pattern)
		if !singledOut && c.asksMore(r, s.by) {
			c.faultPattern(s)
		}
	}
}

// asksMore reports whether r holds a call back in some way that other does not.
func (p *Policy) asksMore(r, other rule) bool {
	mode := calls.OnMutation(p.OnMutation(), r.onMutation)
	otherMode := calls.OnMutation(p.OnMutation(), other.onMutation)
	if mode != otherMode {
		return mode == calls.OnMutationDryRun || otherMode == calls.OnMutationApply
	}
	if other.terms.RequesterMayApprove && !r.terms.RequesterMayApprove {
		return true
	}
	if other.terms.OnlyRequester() && !r.terms.OnlyRequester() {
		return true
	}
	return slices.ContainsFunc(r.terms.Seats, func(seat approval.Seat) bool {
		meets := func(s approval.Seat) bool { return s.Role == seat.Role && s.Count >= seat.Count }
		return seat.Role != approval.AnyApprover && !slices.ContainsFunc(other.terms.Seats, meets)
	})
}

func (c *compiler) faultRule(r rule, shadows []shadow) {
	var takers []string
	for _, s := range shadows {
		if !slices.Contains(takers, s.by.path) {
			takers = append(takers, s.by.path)
		}
	}
	c.fault(r.path, "can never match, since %s takes all of its calls first; %s", strings.Join(takers, " or "), shadowFix)
}

func (c *compiler) faultPattern(s shadow) {
	c.fault(s.path, "%q can never match, since %s takes all of its calls first; %s", s.pattern, s.by.path, shadowFix)
}

const shadowFix = "remove it, or narrow what takes them, or put the narrower of two rules first"
