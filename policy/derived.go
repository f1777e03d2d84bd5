package policy

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/mastbot/mastbot/approval"
)

// Derived is a call that a rule works out from another: its preview, its postcheck or its Undo.
type Derived struct {
	key    string // the rule's key that it comes from: "preview", "postcheck" or "undo"
	tool   string
	args   *expression    // gives its arguments from the first call, or is nil if it takes none
	absent *regexp.Regexp // matches the errors that mean nothing is there, or is nil
}

// compileDerived compiles the keys that a preview, a postcheck and an Undo share. path is where they stand, such as
// policy.rules[2].preview. args is CEL or "", and use says which variables it may see. absent is a regular
// expression or "". A problem is added to c's faults, and the result must then not be used.
func (c *compiler) compileDerived(path, tool, args, absent string, use usage) Derived {
	d := Derived{
		key:  path[strings.LastIndex(path, ".")+1:],
		tool: tool,
		args: c.compileExpression(path+".args", args, use),
	}
	if tool == "" {
		c.addFault(path, "needs tool: the name of the tool to call")
	}
	if absent != "" {
		var err error
		d.absent, err = regexp.Compile(absent)
		if err != nil {
			c.addFault(path+".absent", "%v", err)
		}
	}
	return d
}

// Key is the rule's key that it comes from, such as "preview".
func (d *Derived) Key() string { return d.key }

// Call works out the derived call for the given one, on behalf of the same caller and requester. Its Server is left
// empty, since a policy does not know which MCP server has a tool.
func (d *Derived) Call(call approval.Call) (approval.Call, error) { return d.callGiven(call, nil) }

// callGiven is Call with a value for the variable before, which only an Undo's args can use. That value is
// the preview's result just before the first call ran.
func (d *Derived) callGiven(call approval.Call, before any) (approval.Call, error) {
	derived := approval.Call{
		Origin:      call.Origin,
		Agent:       call.Agent,
		Caller:      call.Caller,
		Requester:   call.Requester,
		RequesterID: call.RequesterID,
		Tool:        d.tool,
		Args:        approval.Args{},
	}
	// Even if the caller runs the first call itself, mastbot makes the derived one, as the gateway would for that caller.
	if call.Origin.CallerRuns() {
		derived.Origin = approval.FromGateway
	}
	if d.args == nil {
		return derived, nil
	}
	value, err := d.args.eval(call, before)
	if err != nil {
		return derived, fmt.Errorf("%s.args: %w", d.key, err)
	}
	var isObject bool
	derived.Args, isObject = value.(approval.Args)
	if !isObject {
		return derived, fmt.Errorf("%s.args must give a map", d.key)
	}
	return derived, nil
}

// Absent reports whether an error from the derived call means only that the thing it reads does not exist.
func (d *Derived) Absent(err error) bool { return d.absent != nil && d.absent.MatchString(err.Error()) }
