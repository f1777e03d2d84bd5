package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/text/shell"
)

// Policy is a checked Config. It is safe for concurrent use.
type Policy struct {
	config       Config
	digest       string
	readOnly     []matcher
	callerReads  []matcher       // the part of read_only that is only about the tools that callers run themselves
	deny         []matcher       // one for each of config.Deny, in the same order
	rules        []rule          // the last holds the defaults and matches every call
	allSeats     []approval.Seat // the seats and backups of every rule
	leaveToAgent []matcher
	teamCommands shell.TeamCommands // policy.commands
	// claimConditions holds the condition on a JWT's claims of each caller that has an issuer, by the caller's name.
	claimConditions map[string]*expression
	// hasRequesterSeat is set if some rule has a seat for whoever asked.
	hasRequesterSeat bool
}

// rule is a compiled Rule, with the defaults filled in.
type rule struct {
	matcher
	terms       approval.Terms
	previewer   *Previewer
	postchecker *Postchecker
	undoer      *Undoer
	onMutation  string // the rule's own setting, or "" if the policy's holds
	showResult  bool
	repeatable  bool
}

// matcher is a compiled Match or Deny. The zero value matches every call. path names its entry in mastbot.yaml.
type matcher struct {
	path     string
	tools    []string
	callGlob string      // a glob on the call key, or ""
	when     *expression // the CEL condition, or nil
}

// fitsTool reports whether a tool's name fits m's globs. With no globs, every name does.
func (m matcher) fitsTool(tool string) bool {
	return len(m.tools) == 0 || slices.ContainsFunc(m.tools, func(pattern string) bool { return plaintext.Glob(pattern, tool) })
}

// matches reports whether a call fits all that m sets. An error means that the condition could not be evaluated.
func (m matcher) matches(call approval.Call) (bool, error) {
	if !m.fitsTool(call.Tool) {
		return false, nil
	}
	if m.callGlob != "" && !plaintext.Glob(m.callGlob, call.Key()) {
		return false, nil
	}
	if m.when == nil {
		return true, nil
	}
	return m.when.holds(call, nil) // nil, since a when has no result of a read-only call to look at
}

// Judge classes a call: deny first, then read-only, then left to the agent, and otherwise mutating. A call is also
// denied if a rule's condition cannot be evaluated for it, or if its card needs a requester's vote and no person asked.
func (p *Policy) Judge(call approval.Call) approval.Ruling {
	if reason := p.Denial(call); reason != "" {
		return approval.Ruling{Class: approval.Denied, Reason: reason}
	}
	if p.isRead(call) {
		return approval.Ruling{Class: approval.ReadOnly}
	}
	if p.isLeftToAgent(call) {
		return approval.Ruling{Class: approval.LeftToAgent}
	}
	r, err := p.ruleFor(call)
	if err != nil {
		return approval.Ruling{Class: approval.Denied, Reason: err.Error()}
	}
	return approval.Ruling{Class: approval.Mutating, OnMutation: r.onMutation}
}

// isRead reports whether read_only, or a trusted server's hint, says that a call needs no approval. A hint is about a
// server's tool, so it does not count for a tool that a caller runs itself.
func (p *Policy) isRead(call approval.Call) bool {
	if anyMatches(p.readOnly, call) {
		return true
	}
	if call.Origin.CallerRuns() {
		return anyMatches(p.callerReads, call)
	}
	return p.hintedReadOnly(call.Tool)
}

// anyMatches reports whether a call matches one of some entries. An error is no match.
func anyMatches(matchers []matcher, call approval.Call) bool {
	return slices.ContainsFunc(matchers, func(m matcher) bool {
		ok, _ := m.matches(call)
		return ok
	})
}

// hintedReadOnly reports whether a server whose hints are trusted marks a tool as read-only.
func (p *Policy) hintedReadOnly(tool string) bool {
	return p.config.Hinted != nil && p.config.Hinted(tool)
}

// Denial says why a deny entry refuses a call, or is "" if none does.
func (p *Policy) Denial(call approval.Call) string {
	for i, m := range p.deny {
		reason := cmp.Or(p.config.Deny[i].Reason, "It matches "+m.path+".")
		ok, err := m.matches(call)
		if err != nil {
			return fmt.Sprintf("%s (%s could not be evaluated, which counts as a match: %v)", reason, m.path, err)
		}
		if ok {
			return reason
		}
	}
	return ""
}

// ruleFor returns a copy of the first rule that matches a call, or else of the defaults. In that copy, a seat for the
// requester belongs to whoever asked for this call.
//
// It returns the zero rule and an error if a condition cannot be evaluated, or if the call's card needs a requester and it
// has none. Judge never classes such a call as mutating, so the methods that only look up a setting ignore the error.
func (p *Policy) ruleFor(call approval.Call) (rule, error) {
	for _, r := range p.rules {
		ok, err := r.matches(call)
		if err != nil {
			return rule{}, fmt.Errorf("%s could not be evaluated: %w", r.path, err)
		}
		if !ok {
			continue
		}
		mode := calls.OnMutation(p.OnMutation(), r.onMutation)
		if mode == calls.OnMutationApply && call.Origin == approval.FromHook && !p.IsCallerTool(call.Tool) {
			// If the policy has leave_to_agent, a hook may ask about a tool that is not in caller_tools. Such a call gets a
			// card even under apply.
			mode = calls.OnMutationRequireApproval
			r.onMutation = mode
		}
		r.terms, err = p.seatRequester(r.terms, call.Requester)
		if err != nil && mode == calls.OnMutationRequireApproval { // with no card, nobody has to fill the seat
			return rule{}, err
		}
		return r, nil
	}
	return rule{}, nil // only a hook's copy of the policy has no last rule that matches every call
}

// Terms returns what a call's approval needs, or an error that says why policy refuses the call. It ignores
// read_only, so a read has terms too.
func (p *Policy) Terms(call approval.Call) (approval.Terms, error) {
	if reason := p.Denial(call); reason != "" {
		return approval.Terms{}, errors.New(reason)
	}
	r, err := p.ruleFor(call)
	return r.terms, err
}

// Previewer returns the preview that a call's rule asks for, or nil.
func (p *Policy) Previewer(call approval.Call) *Previewer {
	r, _ := p.ruleFor(call)
	return r.previewer
}

// HasPreviews reports whether any rule has a preview.
func (p *Policy) HasPreviews() bool {
	return slices.ContainsFunc(p.rules, func(r rule) bool { return r.previewer != nil })
}

// ShowsResult reports whether a call's result may go to Slack and the audit log even where it would be private.
func (p *Policy) ShowsResult(call approval.Call) bool {
	r, _ := p.ruleFor(call)
	return r.showResult
}

// Repeatable reports whether a call's rule says that it is safe to run twice.
func (p *Policy) Repeatable(call approval.Call) bool {
	r, _ := p.ruleFor(call)
	return r.repeatable
}

// OnMutation is require_approval, apply or dry_run.
func (p *Policy) OnMutation() string {
	return cmp.Or(p.config.OnMutation, calls.OnMutationRequireApproval)
}

// OnMutationOf is OnMutation for one call, whose rule may have its own. The rule's wins, unless the policy's is dry_run.
func (p *Policy) OnMutationOf(call approval.Call) string {
	r, _ := p.ruleFor(call)
	return calls.OnMutation(p.OnMutation(), r.onMutation)
}

// Digest identifies the whole configuration, approvers included.
func (p *Policy) Digest() string { return p.digest }

// SecretKeys lists the key names to mask, besides the built-in ones.
func (p *Policy) SecretKeys() []string { return p.config.Secrets }

// Channel is where cards go unless a rule says otherwise.
func (p *Policy) Channel() string { return p.config.Defaults.Channel }

// Channels lists every channel that a card can go to.
func (p *Policy) Channels() []string {
	var channels []string
	for _, r := range p.rules {
		channels = append(channels, r.terms.Channel)
	}
	slices.Sort(channels)
	return slices.Compact(channels)
}

// Voters lists the users and user groups that hold a seat on some card in a channel.
func (p *Policy) Voters(channel string) (ids []string) {
	for _, r := range p.rules {
		for _, seat := range r.terms.AllSeats() {
			if r.terms.Channel == channel {
				ids = append(ids, seat.Who...)
			}
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
