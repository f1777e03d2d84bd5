package gate

import (
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/adk/v2/tool/toolconfirmation"
	"google.golang.org/genai"
)

// This file defines what the gate leaves in an ADK session, and how a client reads it back. A parked call is a tool
// confirmation whose payload is a Request. A call that ran with edited arguments leaves an AppliedEdit in session state.

// Request is the payload of the confirmation that parks a call.
type Request struct {
	Tool    string         `json:"tool"`
	Args    map[string]any `json:"args"`
	Key     string         `json:"key"`    // the call on one line, as [CallKey] gives it
	Policy  string         `json:"policy"` // the gate's [OnMutation] setting, such as "require_approval"
	Agent   string         `json:"agent"`
	Verdict map[string]any `json:"verdict_format"` // the [VerdictSchema], which tells a client how to answer
}

// DecodeRequest reads a Request as the gate wrote it, or as a store gave it back.
func DecodeRequest(v any) (Request, error) {
	r, err := decode[Request](v)
	if err == nil && r.Tool == "" {
		err = errors.New("it names no tool")
	}
	if err != nil {
		return Request{}, fmt.Errorf("not a write gate request: %w", err)
	}
	return r, nil
}

// Parked is a call that waits for a verdict, as read from the session log.
type Parked struct {
	// Hint is the question, on one line.
	Hint string
	// Tool is "" if it could not be read.
	Tool string
	// Args are the agent's arguments.
	Args map[string]any
	// Request is the gate's payload, for [DecodeRequest]. It is nil when a tool
	// asked for the confirmation by itself.
	Request map[string]any
}

// DescribeConfirmation reads the Args of an adk_request_confirmation call, fresh from the runner or decoded from JSON.
// What it cannot read it leaves zero.
func DescribeConfirmation(args map[string]any) Parked {
	var p Parked
	if call, err := decode[genai.FunctionCall](args["originalFunctionCall"]); err == nil {
		p.Tool = call.Name
		p.Args = call.Args
	}
	if c, err := decode[toolconfirmation.ToolConfirmation](args["toolConfirmation"]); err == nil {
		p.Hint = c.Hint
		payload, _ := c.Payload.(map[string]any)
		isFromGate := payload["tool"] != nil && payload["key"] != nil
		if isFromGate {
			p.Request = payload
		}
	}
	return p
}

// EditStateKeyPrefix begins the session state key of each [AppliedEdit].
const EditStateKeyPrefix = "mast_approval_edit_"

// EditStateKey is the session state key of one function call's [AppliedEdit].
func EditStateKey(functionCallID string) string { return EditStateKeyPrefix + functionCallID }

// AppliedEdit records that a call ran with a person's arguments. The session log alone would mislead: it shows the
// agent's arguments beside the result of the edited ones. It is stored as a JSON string, which every session service
// keeps intact.
type AppliedEdit struct {
	Tool         string         `json:"tool"`
	Approver     string         `json:"approver"`
	ProposedKey  string         `json:"proposed_key"` // each key is the call on one line, as [CallKey] gives it
	ExecutedKey  string         `json:"executed_key"`
	ProposedArgs map[string]any `json:"proposed_args"`
	ExecutedArgs map[string]any `json:"executed_args"`
	Note         string         `json:"note,omitempty"`
}

// DecodeAppliedEdit reads the value under an [EditStateKey]: the JSON string, or the map that a store decoded it to.
func DecodeAppliedEdit(v any) (AppliedEdit, error) {
	e, err := decode[AppliedEdit](v)
	if err != nil {
		return AppliedEdit{}, fmt.Errorf("not an applied edit: %w", err)
	}
	return e, nil
}

// String describes the edit on one line.
func (e AppliedEdit) String() string {
	text := fmt.Sprintf("%s edited %s to %s", e.Approver, e.ProposedKey, e.ExecutedKey)
	if e.Note != "" {
		text += fmt.Sprintf(" (%q)", e.Note)
	}
	return text
}

// decode converts JSON text, or any value with the same JSON form, to a T. A nil or a JSON null is an error.
func decode[T any](v any) (out T, err error) {
	var text []byte
	switch v := v.(type) {
	case string:
		text = []byte(v)
	case []byte:
		text = v
	default:
		if text, err = json.Marshal(v); err != nil {
			return out, err
		}
	}
	if string(text) == "null" {
		return out, errors.New("there is no value")
	}
	err = json.Unmarshal(text, &out)
	return out, err
}
