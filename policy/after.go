package policy

import (
	"cmp"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
)

// This file holds what a rule says of the time after a run: its postcheck and its Undo.

// Postchecker is a compiled Postcheck.
type Postchecker struct {
	Derived
	until, show *expression
	within      time.Duration
}

func (c *compiler) postchecker(path string, p *Postcheck) *Postchecker {
	if p == nil {
		return nil
	}
	checker := &Postchecker{
		Derived: c.derived(path, p.Tool, p.Args, p.Absent, callValue),
		until:   c.expression(path+".until", p.Until, resultCondition),
		show:    c.expression(path+".show", p.Show, resultValue),
		within:  cmp.Or(p.Within, 2*time.Minute),
	}
	if until := checker.until; until == nil || until.tree != nil && !until.uses("result") {
		c.fault(path+".until", "must be a condition on result, which is what the tool gives")
	}
	if checker.within < time.Second || checker.within > time.Hour {
		c.fault(path+".within", "must be from 1s to 1h")
	}
	return checker
}

// Postchecker returns the postcheck that a call's rule asks for, or nil.
func (p *Policy) Postchecker(call approval.Call) *Postchecker {
	r, _ := p.rule(call)
	return r.postchecker
}

// Within is how long the check may take. For a nil Postchecker it is zero.
func (p *Postchecker) Within() time.Duration {
	if p == nil {
		return 0
	}
	return p.within
}

// Condition is the text of until.
func (p *Postchecker) Condition() string { return strings.Join(strings.Fields(p.until.source), " ") }

// Holds evaluates until against the result of the read. An error means that it is not known whether the change worked.
func (p *Postchecker) Holds(call approval.Call, result any) (bool, error) {
	return p.until.holds(call, result)
}

// Show evaluates show. It is nil if there is none, or if that fails.
func (p *Postchecker) Show(call approval.Call, result any) any {
	if p.show == nil {
		return nil
	}
	value, _ := p.show.eval(call, result)
	return value
}

// Undoer is a compiled Undo.
type Undoer struct{ Derived }

func (c *compiler) undoer(path string, u *Undo, hasPreview bool) *Undoer {
	if u == nil {
		return nil
	}
	undoer := &Undoer{c.derived(path, u.Tool, u.Args, "", beforeValue)}
	if !hasPreview && undoer.args.uses("before") {
		c.fault(path+".args", "uses before, which is the result of the rule's preview; give the rule one")
	}
	return undoer
}

// Undoer returns the Undo that a call's rule has, or nil. A call that its caller runs has none.
func (p *Policy) Undoer(call approval.Call) *Undoer {
	if call.Origin.CallerRuns() {
		return nil
	}
	r, _ := p.rule(call)
	return r.undoer
}

// Inverse returns the call that takes another back. before is the preview's result just before that one ran.
func (u *Undoer) Inverse(call approval.Call, before any) (approval.Call, error) {
	return u.callGiven(call, before)
}
