package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"cel.dev/cel-go/cel"

	"github.com/mastbot/mastbot/approval"
)

// maxSeats is the most votes that a rule may require of one group.
const maxSeats = 20

// New checks a Config and compiles it. The error joins one *Error for each fault.
func New(config Config) (*Policy, error) {
	c := newCompiler(config)
	c.digest = approval.Digest("", config) // with no salt, so that every replica gets the same one
	c.checkPeople()
	c.checkOnMutation("policy", config.OnMutation)
	c.addLists()
	if config.Defaults.Channel == "" {
		c.addFault("policy.channel", "is required: the ID of the channel for cards, such as C0123456789, and not its #name")
	}
	builtIn := approval.Terms{
		Rule:                "default",
		Policy:              c.digest,
		Seats:               []approval.Seat{c.seat(approval.AnyApprover, 1)},
		RequesterMayApprove: true,
		RemindAfter:         15 * time.Minute,
		ExpireAfter:         4 * time.Hour,
	}
	defaults := c.compileTerms("policy", config.Defaults, builtIn)
	for i, r := range config.Rules {
		compiled := c.compileRule(i, r, defaults)
		c.checkReachable(compiled, defaults) // compares it with read_only and the rules that have been added so far
		c.rules = append(c.rules, compiled)
	}
	// The last rule has no matcher, so it takes every call that is left.
	c.rules = append(c.rules, rule{terms: defaults, showResult: config.ShowResult})
	for _, r := range c.rules {
		c.allSeats = append(c.allSeats, r.terms.AllSeats()...)
	}
	c.checkCallers()
	c.checkGatewayNames() // refuses a coding agent's own name for a tool of the gateway, which policy never sees
	// In a condition such as caller == 'ci', the string must name a known caller.
	c.checkComparedStrings(c.denyAndRules(), "caller", c.checkCaller)
	if len(c.faults) > 0 {
		return nil, errors.Join(c.faults...)
	}
	return c.Policy, nil
}

// compiler builds or checks a Policy. Its methods do not stop at a mistake: they add it to faults, so that all are
// reported at once. Their path is always a place in mastbot.yaml, such as policy.rules[2].when.
type compiler struct {
	*Policy
	faults []error
	// callEnv returns the CEL environment for expressions about a call. It is built on first use.
	callEnv func() (*cel.Env, error)
}

func newCompiler(config Config) *compiler {
	c := &compiler{Policy: &Policy{config: config, claimConditions: map[string]*expression{}}}
	c.teamCommands = c.compileCommands()
	c.callEnv = sync.OnceValues(func() (*cel.Env, error) { return newEnv(c.teamCommands) })
	return c
}

// compileRule compiles the ith entry of policy.rules. Its terms start from defaults.
func (c *compiler) compileRule(i int, r Rule, defaults approval.Terms) rule {
	path := fmt.Sprintf("policy.rules[%d]", i)
	terms := c.compileTerms(path, r.Terms, defaults)
	terms.Rule = cmp.Or(r.Name, fmt.Sprintf("rules[%d]", i))
	c.checkOnMutation(path, r.OnMutation)
	showResult := c.config.ShowResult
	if r.ShowResult != nil {
		showResult = *r.ShowResult
	}
	hasUndo := r.Undo != nil
	hasPreview := r.Preview != nil
	return rule{
		matcher:     c.compileMatcher(path, r.Match, noCallGlob),
		terms:       terms,
		previewer:   c.compilePreview(path+".preview", r.Preview, hasUndo),
		postchecker: c.compilePostcheck(path+".postcheck", r.Postcheck),
		undoer:      c.compileUndo(path+".undo", r.Undo, hasPreview),
		onMutation:  r.OnMutation,
		showResult:  showResult,
		repeatable:  r.Repeatable,
	}
}

// addLists compiles read_only, deny and leave_to_agent.
func (c *compiler) addLists() {
	for i, match := range c.config.ReadOnly {
		m := c.compileMatcher(fmt.Sprintf("policy.read_only[%d]", i), match, noCallGlob)
		c.checkSelective(m)
		c.addReadOnly(m)
	}
	for i, d := range c.config.Deny {
		m := c.compileMatcher(fmt.Sprintf("policy.deny[%d]", i), d.Match, d.Call)
		c.checkSelective(m)
		c.deny = append(c.deny, m)
	}
	for i, match := range c.config.LeaveToAgent {
		m := c.compileMatcher(fmt.Sprintf("policy.leave_to_agent[%d]", i), match, noCallGlob)
		c.checkSelective(m)
		c.leaveToAgent = append(c.leaveToAgent, m)
	}
}

func (c *compiler) addFault(path, format string, values ...any) {
	c.faults = append(c.faults, &Error{Path: path, Problem: fmt.Sprintf(format, values...)})
}

// addReadOnly adds an entry of read_only. If the entry has no condition, each of its globs that is also in caller_tools
// goes to callerReads, since an MCP server may have a tool of the same name that changes things.
func (c *compiler) addReadOnly(m matcher) {
	forCallers, forAll := matcher{path: m.path}, matcher{path: m.path}
	for _, pattern := range m.tools {
		if m.when == nil && slices.Contains(c.config.CallerTools, pattern) {
			forCallers.tools = append(forCallers.tools, pattern)
		} else {
			forAll.tools = append(forAll.tools, pattern)
		}
	}
	if forCallers.tools == nil {
		c.readOnly = append(c.readOnly, m)
		return
	}
	c.callerReads = append(c.callerReads, forCallers)
	if forAll.tools != nil {
		c.readOnly = append(c.readOnly, forAll)
	}
}

func (c *compiler) checkOnMutation(path, value string) {
	if !slices.Contains([]string{"", "require_approval", "apply", "dry_run"}, value) {
		c.addFault(path+".on_mutation", "%q is not require_approval, apply or dry_run", value)
	}
}

// noCallGlob is the callGlob of every entry that is not under deny.
const noCallGlob = ""

// compileMatcher compiles the part of an entry that selects calls. callGlob is a deny entry's glob on the call key.
func (c *compiler) compileMatcher(path string, m Match, callGlob string) matcher {
	if m.Tools != nil && len(m.Tools) == 0 {
		c.addFault(path+".tools", "is empty; name a tool, or leave the key out to match every tool")
	}
	c.checkCallGlob(path+".call", callGlob)
	return matcher{path: path, tools: m.Tools, callGlob: callGlob, when: c.compileExpression(path+".when", m.When, condition)}
}

// checkCallGlob refuses a glob that cannot match any call key.
func (c *compiler) checkCallGlob(path, glob string) {
	switch {
	case glob == "", strings.HasSuffix(glob, "*"): // the star can stand for the rest of a key
	case strings.HasSuffix(glob, ")") && strings.ContainsAny(glob, "(*"): // it can match both of a key's brackets
	case strings.Contains(glob, "("):
		c.addFault(path, "matches no call key, since each ends with ); write %q", glob+"*")
	default:
		c.addFault(path, "matches no call key; write %q", glob+"(*")
	}
}

// checkSelective adds a fault if m would match every call.
func (c *compiler) checkSelective(m matcher) {
	if m.tools == nil && m.callGlob == "" && m.when == nil {
		c.addFault(m.path, "would match every call; give it tools or when")
	}
}

// compileTerms returns the inherited terms, with each field that own sets put in its place.
func (c *compiler) compileTerms(path string, own Terms, inherited approval.Terms) approval.Terms {
	terms := inherited
	terms.Channel = cmp.Or(own.Channel, terms.Channel)
	terms.RemindAfter = cmp.Or(own.RemindAfter, terms.RemindAfter)
	terms.ExpireAfter = cmp.Or(own.ExpireAfter, terms.ExpireAfter)
	if own.RemindAfter < 0 || own.ExpireAfter < 0 {
		c.addFault(path, "remind_after and expire_after must be more than zero")
	}
	if own.RequesterMayApprove != nil {
		terms.RequesterMayApprove = *own.RequesterMayApprove
	}
	if own.Require != nil {
		terms.Seats = c.compileSeats(path+".require", own.Require)
	}
	if e := own.Escalate; e != nil {
		if e.After <= 0 || e.After >= terms.ExpireAfter {
			c.addFault(path+".escalate.after", "must be more than zero and less than expire_after (%s)", terms.ExpireAfter)
		}
		c.checkRole(path+".escalate.to", e.To)
		terms.EscalateAfter = e.After
		terms.Backup = c.seat(e.To, 0) // a backup adds no vote to those that are needed
	}
	if !terms.RequesterMayApprove && slices.ContainsFunc(terms.Seats, approval.Seat.IsForRequester) {
		c.addFault(path, "has a seat for the requester, who may not approve; remove the seat, or set requester_may_approve: true")
	}
	return terms
}

// compileSeats compiles a require map, such as {sre: 2}, and adds a fault if nobody could fill it. A Slack user
// group is assumed to have enough members.
func (c *compiler) compileSeats(path string, require map[string]int) (seats []approval.Seat) {
	earlierFaults := len(c.faults)
	if len(require) == 0 {
		c.addFault(path, "is empty, which would need nobody; name a group or an approver")
	}
	var candidates [][]string // the roles of each person who could vote
	for _, role := range slices.Sorted(maps.Keys(require)) {
		if role == approval.Requester && !c.hasRole(role) { // a group or approver of that name keeps its meaning
			if require[role] != 1 {
				c.addFault(path+"."+role, "must be 1, since a call has one requester")
			}
			c.hasRequesterSeat = true
			// The Slack ID is left empty here. seatRequester fills it in for each call.
			seats = append(seats, approval.Seat{Role: approval.RequesterRole(""), Count: 1})
			candidates = append(candidates, []string{approval.RequesterRole("")})
			continue
		}
		c.checkRole(path+"."+role, role)
		if require[role] < 1 || require[role] > maxSeats {
			c.addFault(path+"."+role, "must be from 1 to %d", maxSeats)
			continue
		}
		seat := c.seat(role, require[role])
		seats = append(seats, seat)
		if seat.HasGroup { // it includes a Slack user group, so make up as many members as the seat needs
			candidates = append(candidates, slices.Repeat([][]string{{role}}, seat.Count)...)
		}
	}
	for _, id := range c.config.Approvers {
		candidates = append(candidates, c.rolesByID(id))
	}
	empty := approval.Unfilled(seats, candidates)
	// If the map has another fault, empty seats may only follow from that.
	if empty > 0 && len(c.faults) == earlierFaults {
		c.addFault(path, "nobody can fill %d of these seats, since a person fills only one; add people or ask for fewer", empty)
	}
	return seats
}
