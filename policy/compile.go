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

const maxSeats = 20

// New checks a Config and compiles it. The error joins one *Error for each fault.
func New(config Config) (*Policy, error) {
	c := newCompiler(config)
	c.digest = approval.Digest("", config) // with no salt, so that every replica gets the same one
	c.checkPeople()
	c.checkOnMutation("policy", config.OnMutation)
	c.addLists()
	if config.Defaults.Channel == "" {
		c.fault("policy.channel", "is required: the ID of the channel for cards, such as C0123456789, and not its #name")
	}
	defaults := c.terms("policy", config.Defaults, approval.Terms{
		Rule: "default", Policy: c.digest, Seats: []approval.Seat{c.seat(approval.AnyApprover, 1)},
		RequesterMayApprove: true, RemindAfter: 15 * time.Minute, ExpireAfter: 4 * time.Hour,
	})
	for i, r := range config.Rules {
		path := fmt.Sprintf("policy.rules[%d]", i)
		terms := c.terms(path, r.Terms, defaults)
		terms.Rule = cmp.Or(r.Name, fmt.Sprintf("rules[%d]", i))
		c.checkOnMutation(path, r.OnMutation)
		compiled := rule{
			matcher: c.matcher(path, r.Match, ""), terms: terms, previewer: c.previewer(path+".preview", r.Preview, r.Undo != nil),
			onMutation: r.OnMutation, showResult: *cmp.Or(r.ShowResult, &config.ShowResult), repeatable: r.Repeatable,
		}
		compiled.postchecker = c.postchecker(path+".postcheck", r.Postcheck)
		compiled.undoer = c.undoer(path+".undo", r.Undo, r.Preview != nil)
		c.checkReachable(compiled, defaults)
		c.rules = append(c.rules, compiled)
	}
	c.rules = append(c.rules, rule{terms: defaults, showResult: config.ShowResult})
	for _, r := range c.rules {
		c.allSeats = append(c.allSeats, r.terms.AllSeats()...)
	}
	c.checkCallers()
	c.checkGatewayNames()
	c.checkCompared(c.guards(), "caller", c.checkCaller)
	if len(c.faults) > 0 {
		return nil, errors.Join(c.faults...)
	}
	return c.Policy, nil
}

// compiler collects the faults of a Policy, so that all are reported at once.
type compiler struct {
	*Policy
	faults []error
	env    func() (*cel.Env, error)
}

func newCompiler(config Config) *compiler {
	c := &compiler{Policy: &Policy{config: config, claims: map[string]*expression{}}}
	c.own = c.ownCommands()
	c.env = sync.OnceValues(func() (*cel.Env, error) { return newEnv(c.own) })
	return c
}

// addLists compiles read_only, deny and leave_to_agent.
func (c *compiler) addLists() {
	for i, m := range c.config.ReadOnly {
		c.addReadOnly(c.selective(c.matcher(fmt.Sprintf("policy.read_only[%d]", i), m, "")))
	}
	for i, d := range c.config.Deny {
		c.deny = append(c.deny, c.selective(c.matcher(fmt.Sprintf("policy.deny[%d]", i), d.Match, d.Call)))
	}
	for i, m := range c.config.LeaveToAgent {
		c.left = append(c.left, c.selective(c.matcher(fmt.Sprintf("policy.leave_to_agent[%d]", i), m, "")))
	}
}

func (c *compiler) fault(path, format string, values ...any) {
	c.faults = append(c.faults, &Error{path, fmt.Sprintf(format, values...)})
}

// addReadOnly adds an entry of read_only, but sets apart its bare globs that are also in caller_tools.
// Those were written for a coding agent's own tools, and a server may have a tool of the same name that changes things.
func (c *compiler) addReadOnly(m matcher) {
	own, others := matcher{path: m.path}, matcher{path: m.path}
	for _, pattern := range m.tools {
		if m.when == nil && slices.Contains(c.config.CallerTools, pattern) {
			own.tools = append(own.tools, pattern)
		} else {
			others.tools = append(others.tools, pattern)
		}
	}
	if own.tools == nil {
		c.readOnly = append(c.readOnly, m)
		return
	}
	c.callerReads = append(c.callerReads, own)
	if others.tools != nil {
		c.readOnly = append(c.readOnly, others)
	}
}

func (c *compiler) checkOnMutation(path, value string) {
	if !slices.Contains([]string{"", "require_approval", "apply", "dry_run"}, value) {
		c.fault(path+".on_mutation", "%q is not require_approval, apply or dry_run", value)
	}
}

// matcher compiles an entry. call is a deny entry's glob on the call key, and is "" for any other entry.
func (c *compiler) matcher(path string, m Match, call string) matcher {
	if m.Tools != nil && len(m.Tools) == 0 {
		c.fault(path+".tools", "is empty; name a tool, or leave the key out to match every tool")
	}
	c.checkCallGlob(path+".call", call)
	return matcher{path: path, tools: m.Tools, call: call, when: c.expression(path+".when", m.When, condition)}
}

// checkCallGlob refuses a glob that cannot match a key, which has the form tool(arguments).
func (c *compiler) checkCallGlob(path, glob string) {
	opens := strings.Contains(glob, "(")
	switch {
	case glob == "", strings.HasSuffix(glob, "*"):
	case strings.HasSuffix(glob, ")") && strings.ContainsAny(glob, "(*"):
	case opens:
		c.fault(path, "matches no call key, since each ends with ); write %q", glob+"*")
	default:
		c.fault(path, "matches no call key; write %q", glob+"(*")
	}
}

// selective returns m, and adds a fault if it would match every call.
func (c *compiler) selective(m matcher) matcher {
	if m.tools == nil && m.call == "" && m.when == nil {
		c.fault(m.path, "would match every call; give it tools or when")
	}
	return m
}

// terms returns the inherited terms, with whatever own sets put in their place.
func (c *compiler) terms(path string, own Terms, terms approval.Terms) approval.Terms {
	terms.Channel = cmp.Or(own.Channel, terms.Channel)
	terms.RemindAfter = cmp.Or(own.RemindAfter, terms.RemindAfter)
	terms.ExpireAfter = cmp.Or(own.ExpireAfter, terms.ExpireAfter)
	if own.RemindAfter < 0 || own.ExpireAfter < 0 {
		c.fault(path, "remind_after and expire_after must be more than zero")
	}
	if own.RequesterMayApprove != nil {
		terms.RequesterMayApprove = *own.RequesterMayApprove
	}
	if own.Require != nil {
		terms.Seats = c.seats(path+".require", own.Require)
	}
	if e := own.Escalate; e != nil {
		if e.After <= 0 || e.After >= terms.ExpireAfter {
			c.fault(path+".escalate.after", "must be more than zero and less than expire_after (%s)", terms.ExpireAfter)
		}
		c.checkRole(path+".escalate.to", e.To)
		terms.EscalateAfter = e.After
		terms.Backup = c.seat(e.To, 0) // a backup adds no vote to those that are needed
	}
	if !terms.RequesterMayApprove && slices.ContainsFunc(terms.Seats, approval.Seat.IsRequesters) {
		c.fault(path, "has a seat for the requester, who may not approve; remove the seat, or set requester_may_approve: true")
	}
	return terms
}

// seats compiles a require map, and adds a fault if nobody could fill it. A user group is assumed to have
// enough members.
func (c *compiler) seats(path string, require map[string]int) (seats []approval.Seat) {
	faults := len(c.faults)
	if len(require) == 0 {
		c.fault(path, "is empty, which would need nobody; name a group or an approver")
	}
	var candidates [][]string // the roles of each person who could vote
	for _, role := range slices.Sorted(maps.Keys(require)) {
		if role == approval.Requester && !c.hasRole(role) { // a group or approver of that name keeps its meaning
			if require[role] != 1 {
				c.fault(path+"."+role, "must be 1, since a call has one requester")
			}
			c.hasRequesterSeat = true
			// The Slack ID is left empty here. seatRequester fills it in for each call.
			seats = append(seats, approval.Seat{Role: approval.RequesterRole(""), Count: 1})
			candidates = append(candidates, []string{approval.RequesterRole("")})
			continue
		}
		c.checkRole(path+"."+role, role)
		if require[role] < 1 || require[role] > maxSeats {
			c.fault(path+"."+role, "must be from 1 to %d", maxSeats)
			continue
		}
		seat := c.seat(role, require[role])
		seats = append(seats, seat)
		if seat.HasGroup {
			candidates = append(candidates, slices.Repeat([][]string{{role}}, seat.Count)...)
		}
	}
	for _, id := range c.config.Approvers {
		candidates = append(candidates, c.Roles([]string{id}, nil))
	}
	if empty := approval.Unfilled(seats, candidates); empty > 0 && len(c.faults) == faults {
		c.fault(path, "nobody can fill %d of these seats, since a person fills only one; add people or ask for fewer", empty)
	}
	return seats
}
