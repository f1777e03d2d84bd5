package policy

import (
	"cmp"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
)

// This file compiles and evaluates what a rule says of the time after a call has run: its postcheck and its Undo.
// Each is a Derived: a second call that is worked out from the first. Nothing here makes a call. The bot does that,
// and passes the result in.

// Postchecker is a compiled Postcheck.
type Postchecker struct {
	Derived
	until  *expression   // the condition on the read's result that means the change worked
	show   *expression   // gives a value for the card and the agent, or is nil
	within time.Duration // how long to keep reading
}

// compilePostcheck compiles a rule's postcheck, or returns nil if it has none.
func (c *compiler) compilePostcheck(path string, p *Postcheck) *Postchecker {
	if p == nil {
		return nil
	}
	checker := &Postchecker{
		Derived: c.compileDerived(path, p.Tool, p.Args, p.Absent, callValue),
		until:   c.compileExpression(path+".until", p.Until, resultCondition),
		show:    c.compileExpression(path+".show", p.Show, resultValue),
		within:  cmp.Or(p.Within, 2*time.Minute),
	}
	until := checker.until
	// An until with no tree did not compile, and that fault has been added already.
	ignoresResult := until != nil && until.tree != nil && !until.uses("result")
	if until == nil || ignoresResult {
		c.addFault(path+".until", "must be a condition on result, which is what the tool gives")
	}
	if checker.within < time.Second || checker.within > time.Hour {
		c.addFault(path+".within", "must be from 1s to 1h")
	}
	return checker
}

// Postchecker returns the postcheck that a call's rule asks for, or nil.
func (p *Policy) Postchecker(call approval.Call) *Postchecker {
	r, _ := p.ruleFor(call) // an error comes with the zero rule, which has no postcheck
	return r.postchecker
}

// Within is how long the check may take. For a nil Postchecker it is zero.
func (p *Postchecker) Within() time.Duration {
	if p == nil {
		return 0
	}
	return p.within
}

// Condition is the text of until, on one line.
func (p *Postchecker) Condition() string { return strings.Join(strings.Fields(p.until.source), " ") }

// Holds evaluates until against the result of the read. An error means that it is not known whether the change worked.
func (p *Postchecker) Holds(call approval.Call, result any) (bool, error) {
	return p.until.holds(call, result)
}

// Show evaluates show against the result of the read. It returns nil if the postcheck has no show, or if evaluating it fails.
func (p *Postchecker) Show(call approval.Call, result any) any {
	if p.show == nil {
		return nil
	}
	value, _ := p.show.eval(call, result)
	return value
}

// Undoer is a compiled Undo.
type Undoer struct{ Derived }

// compileUndo compiles a rule's Undo, or returns nil if it has none. hasPreview says whether the same rule has a preview.
func (c *compiler) compileUndo(path string, u *Undo, hasPreview bool) *Undoer {
	if u == nil {
		return nil
	}
	const noAbsent = "" // unlike a postcheck, an Undo has no setting named "absent"
	undoer := &Undoer{c.compileDerived(path, u.Tool, u.Args, noAbsent, beforeValue)}
	if !hasPreview && undoer.args.uses("before") {
		c.addFault(path+".args", "uses before, which is the result of the rule's preview; give the rule one")
	}
	return undoer
}

// Undoer returns the Undo that a call's rule has, or nil. A call that its caller runs itself has none.
func (p *Policy) Undoer(call approval.Call) *Undoer {
	if call.Origin.CallerRuns() {
		return nil
	}
	r, _ := p.ruleFor(call) // an error comes with the zero rule, which has no Undo
	return r.undoer
}

// Inverse returns the call that takes another back. before is the preview's result just before that one ran.
func (u *Undoer) Inverse(call approval.Call, before any) (approval.Call, error) {
	return u.callGiven(call, before)
}
