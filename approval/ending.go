package approval

import "github.com/mastbot/mastbot/internal/text/jsonval"

// Ending is how a call ended: all that the agent is told about it.
type Ending struct {
	State  State    `json:"state"`
	By     []Person `json:"by,omitempty"`     // who approved, rejected or withdrew it
	Note   string   `json:"note,omitempty"`   // what people wrote for the agent
	Reason string   `json:"reason,omitempty"` // why it lapsed, failed or is unknown
	// ToolGaveReason is set if Reason is the tool's own error text, and so part of its output.
	ToolGaveReason bool `json:"tool_gave_reason,omitempty"`
	Result         Args `json:"result,omitzero"`       // what the tool returned
	ExitStatus     *int `json:"exit_status,omitempty"` // of a command, if its caller gave one
	// PrivateBytes is set if the call's output is private. It is that output's size, which others are shown instead.
	PrivateBytes *int   `json:"private_bytes,omitempty"`
	Edited       Args   `json:"edited,omitzero"` // the arguments that replaced the agent's
	Editor       Person `json:"editor,omitzero"` // who replaced them
	// Postcheck is set if the call may have run, and its rule asks for a postcheck.
	Postcheck *Postcheck `json:"postcheck,omitempty"`
}

// OutputBytes is the size of the call's output: its result, or its own error text.
func (e Ending) OutputBytes() int {
	output, isText := e.Result["output"].(string)
	switch {
	case e.ToolGaveReason:
		return len(e.Reason)
	case isText && len(e.Result) == 1: // a plain text result is held under this one key
		return len(output)
	case len(e.Result) == 0:
		return 0
	}
	return len(jsonval.Compact(e.Result))
}

// AskersEnding is the request's Ending as whoever asked may read it: masked, but with any private output.
// It is nil while the request is open.
func (r *Request) AskersEnding() *Ending {
	if r.Ending == nil {
		return nil
	}
	return r.masked(*r.Ending)
}

// publicEnding is AskersEnding without private output. It is nil while the request is open.
func (r *Request) publicEnding() *Ending {
	if r.Ending == nil {
		return nil
	}
	e := *r.Ending
	if e.Postcheck != nil && e.Postcheck.Private {
		e.Postcheck = new(*e.Postcheck) // a copy, so that the request's own is left whole
		e.Postcheck.Shown = ""
	}
	if e.PrivateBytes != nil {
		e.Result = nil
		if e.ToolGaveReason {
			e.Reason = ""
		}
	}
	return r.masked(e)
}

// masked returns e with the request's secrets hidden in its Reason and Result.
func (r *Request) masked(e Ending) *Ending {
	if e.Reason != "" || e.Result != nil {
		secrets := r.Secrets()
		e.Reason = secrets.Text(e.Reason)
		e.Result = secrets.Args(e.Result)
	}
	return &e
}
