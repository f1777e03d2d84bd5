package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file finds the rules that can never match, because an entry that is tried earlier takes their calls. For example,
// a rule for delete_* shadows a later rule for delete_namespace. New refuses the worst cases, and Review reports the rest.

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

// covers reports whether m is sure to match every call that fits a tool pattern and a condition, which may be nil.
// It tests the pattern as if it were a name. That works because a glob that matches another glob's text, as delete_*
// matches delete_pod_*, also matches every name that the other does.
func (m matcher) covers(pattern string, when *expression) bool {
	if !m.fitsTool(pattern) {
		return false
	}
	// callGlob is a glob on the call key. Unless it fits "PATTERN(*)", m takes only the calls with certain arguments.
	if m.callGlob != "" && !plaintext.Glob(m.callGlob, pattern+"(*)") {
		return false
	}
	if m.when == nil || m.when.always(true) {
		return true
	}
	return when != nil && when.source == m.when.source
}

// shadows lists the patterns of r that one of the earlier entries covers.
func (r rule) shadows(earlier []rule) (found []shadow) {
	for i, pattern := range r.patterns() {
		first := slices.IndexFunc(earlier, func(other rule) bool { return other.covers(pattern, r.when) })
		if first >= 0 {
			found = append(found, shadow{path: fmt.Sprintf("%s.tools[%d]", r.path, i), pattern: pattern, by: earlier[first]})
		}
	}
	return found
}

// asRules gives entries of deny or read_only the form of rules, so that they can be passed to shadows. Each gets the
// given terms, which asksMore compares with those of a real rule.
func asRules(matchers []matcher, terms approval.Terms) (rules []rule) {
	for _, m := range matchers {
		rules = append(rules, rule{matcher: m, terms: terms})
	}
	return rules
}

// checkReachable refuses a rule if read_only and the rules before it take all of its calls.
//
// It also refuses a single pattern if an earlier, wider glob takes its calls on easier terms, since they are then less
// guarded than they look. For that, read_only counts as having the default terms. So a rule that only sends a team's cards
// to another channel may list the team's read-only tools too.
func (c *compiler) checkReachable(r rule, defaults approval.Terms) {
	shadows := r.shadows(slices.Concat(asRules(c.readOnly, defaults), c.rules))
	if len(shadows) == len(r.patterns()) {
		c.addShadowedRuleFault(r, shadows)
		return
	}
	for _, s := range shadows {
		// An earlier entry that lists this very pattern is taken to be deliberate.
		singledOut := slices.Contains(s.by.tools, s.pattern)
		if !singledOut && c.asksMore(r, s.by) {
			c.addShadowedPatternFault(s)
		}
	}
}

// asksMore reports whether r holds a call back in some way that other does not: by a stricter on_mutation, by
// leaving less to the requester, or by a seat that other lacks. A seat for any approver is the default, and does not count.
func (p *Policy) asksMore(r, other rule) bool {
	// A rule's own on_mutation replaces the policy's, unless the policy's is dry_run.
	mode := calls.OnMutation(p.OnMutation(), r.onMutation)
	otherMode := calls.OnMutation(p.OnMutation(), other.onMutation)
	if mode != otherMode { // from the easiest to the strictest, they are apply, require_approval and dry_run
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

func (c *compiler) addShadowedRuleFault(r rule, shadows []shadow) {
	var takers []string
	for _, s := range shadows {
		if !slices.Contains(takers, s.by.path) {
			takers = append(takers, s.by.path)
		}
	}
	c.addFault(r.path, "can never match, since %s takes all of its calls first; %s", strings.Join(takers, " or "), shadowFix)
}

func (c *compiler) addShadowedPatternFault(s shadow) {
	c.addFault(s.path, "%q can never match, since %s takes all of its calls first; %s", s.pattern, s.by.path, shadowFix)
}

const shadowFix = "remove it, or narrow what takes them, or put the narrower of two rules first"
