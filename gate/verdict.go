package gate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
	"google.golang.org/adk/v2/tool/toolconfirmation"

	"github.com/mastbot/mastbot/internal/requests/calls"
)

// This file defines how a client answers a parked call. The answer is an ADK tool confirmation, which has a Confirmed
// flag and a payload. ConfirmationResponse writes a Verdict into one, and the gate reads it with DecodeVerdict.

// Outcome is a person's answer to a parked call. It says nothing of how the call ends.
type Outcome string

// The three answers.
const (
	// OutcomeApprove runs the call as proposed.
	OutcomeApprove Outcome = "approve"
	// OutcomeReject runs nothing, and tells the agent not to retry or work around it.
	OutcomeReject Outcome = "reject"
	// OutcomeEdit runs the call with the verdict's arguments instead. They must fit
	// the tool's schema and pass policy, and are recorded as an [AppliedEdit].
	OutcomeEdit Outcome = "edit"
)

// Scope is how far an approval reaches. Only ScopeOnce is accepted. The others exist so that a client asking for more
// is refused, not quietly given less.
type Scope string

// The scopes that a verdict can name.
const (
	ScopeOnce        Scope = "once"         // this call; the default
	ScopeSession     Scope = "session"      // this same call, for the rest of the session
	ScopeSessionTool Scope = "session_tool" // any call to this tool, for the rest of the session
	ScopeAlways      Scope = "always"       // this call, from now on
)

// These hold strings in a []any, which is the form that an enum takes in a jsonschema.Schema.
var (
	outcomes = []any{string(OutcomeApprove), string(OutcomeReject), string(OutcomeEdit)}
	scopes   = []any{string(ScopeOnce), string(ScopeSession), string(ScopeSessionTool), string(ScopeAlways)}
)

// Verdict travels in the payload of the confirmation that resumes a parked call. Whoever accepts a verdict from outside
// must overwrite Approver with the person they authenticated. An edit without an Approver is refused.
type Verdict struct {
	Verdict  Outcome        `json:"verdict"`
	Scope    Scope          `json:"scope,omitempty"`
	Args     map[string]any `json:"args,omitempty"` // for an edit: all of the arguments to run
	Note     string         `json:"note,omitempty"` // passed on to the agent
	Approver string         `json:"approver,omitempty"`
}

// Unattended is the Approver of a verdict that no person gave. The tool is not shown such a verdict, so a tool that
// asks ADK for a confirmation of its own does not run.
const Unattended = calls.Unattended

// VerdictSchema describes the payload that a client may send. It has no approver, since that is not the client's to say.
func VerdictSchema() *jsonschema.Schema {
	return &jsonschema.Schema{
		Type:     "object",
		Required: []string{"verdict"},
		Properties: map[string]*jsonschema.Schema{
			"verdict": {Type: "string", Enum: slices.Clone(outcomes)},
			"scope":   {Type: "string", Enum: slices.Clone(scopes), Description: "Only once is accepted."},
			"args":    {Type: "object", Description: "For an edit: all of the arguments to run."},
			"note":    {Type: "string", Description: "Passed on to the agent."},
		},
	}
}

// ConfirmationResponse builds the body of the FunctionResponse that answers a parked call. Give that response the name
// toolconfirmation.FunctionCallName and the ID of the confirmation. An edit counts as confirmed.
func ConfirmationResponse(v Verdict) map[string]any {
	payload := map[string]any{"verdict": string(v.Verdict)}
	optional := map[string]string{"scope": string(v.Scope), "note": v.Note, "approver": v.Approver}
	for key, text := range optional {
		if text != "" {
			payload[key] = text
		}
	}
	if v.Args != nil { // an edit may remove every argument
		payload["args"] = v.Args
	}
	confirmed := v.Verdict == OutcomeApprove || v.Verdict == OutcomeEdit
	return map[string]any{"confirmed": confirmed, "payload": payload}
}

// DecodeVerdict reads the verdict in a confirmation. A payload that names no verdict falls back on ADK's Confirmed flag.
// Anything unknown, and a payload that contradicts the flag, is an error: a guess could run what nobody allowed.
// Any known scope passes here, and so does an edit with no Approver. The gate refuses such an edit, and any scope but
// ScopeOnce, when it resumes the call.
func DecodeVerdict(c *toolconfirmation.ToolConfirmation) (Verdict, error) {
	if c == nil {
		return Verdict{}, errors.New("there is no confirmation to read a verdict from")
	}
	v, err := decodePayload(c.Payload)
	if err != nil {
		return Verdict{}, fmt.Errorf("the verdict cannot be read: %w", err)
	}
	if v.Verdict == "" {
		v.Verdict = OutcomeReject
		if c.Confirmed {
			v.Verdict = OutcomeApprove
		}
	}
	if v.Scope == "" {
		v.Scope = ScopeOnce
	}
	letsItRun := v.Verdict != OutcomeReject
	switch {
	case !slices.Contains(outcomes, any(string(v.Verdict))):
		err = fmt.Errorf("the verdict %q is not approve, reject or edit", v.Verdict)
	case !slices.Contains(scopes, any(string(v.Scope))):
		err = fmt.Errorf("the scope %q is unknown", v.Scope)
	case c.Confirmed != letsItRun:
		err = fmt.Errorf("the verdict %q contradicts confirmed=%t", v.Verdict, c.Confirmed)
	case v.Verdict == OutcomeEdit && v.Args == nil:
		err = errors.New("an edit needs args")
	case v.Verdict == OutcomeApprove && len(v.Args) > 0:
		err = errors.New("args belong to an edit, not to an approval")
	}
	if err != nil {
		return Verdict{}, err
	}
	return v, nil
}

// decodePayload reads a confirmation's payload. If that names a verdict, any unknown field is an error. If it does not,
// unknown fields are ignored, since an ADK client that knows nothing of the gate may send any.
func decodePayload(payload any) (Verdict, error) {
	text, err := json.Marshal(payload)
	if err != nil {
		return Verdict{}, err
	}
	var loose struct {
		Verdict
		Format json.RawMessage `json:"verdict_format"`
	}
	if err := json.Unmarshal(text, &loose); err != nil {
		return Verdict{}, err
	}
	if loose.Verdict.Verdict == "" {
		if loose.Format != nil {
			// Only a Request, the payload with which the gate parks a call, has that field. So the client has sent that
			// back, and its args are the agent's, and not an edit.
			loose.Args = nil
		}
		return loose.Verdict, nil
	}
	// Decode it a second time, only to find unknown fields.
	strict := json.NewDecoder(bytes.NewReader(text))
	strict.DisallowUnknownFields()
	return loose.Verdict, strict.Decode(new(Verdict))
}
