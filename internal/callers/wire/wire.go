// Package wire holds the JSON bodies of the approvals API, for its server and its client. It does no I/O.
//
// A field keeps its name and meaning, since hooks and scripts are upgraded apart from the bot. Start with [Question].
package wire

import (
	"encoding/json"
	"time"

	"github.com/mastbot/mastbot/approval"
)

// Question is the body of POST /v1/requests, with which a caller asks for approval of a call that it will run itself.
type Question struct {
	// Key makes it safe to send a Question again. The caller picks a new one for each call.
	Key    string          `json:"key"`
	Tool   string          `json:"tool"`
	Args   approval.Args   `json:"args"`
	Reason string          `json:"reason,omitempty"` // why the caller wants the call, for the approver
	Dir    string          `json:"cwd,omitempty"`
	Place  approval.Place  `json:"place,omitempty"` // where it will run, such as {"branch": "main"}
	Files  []approval.File `json:"files,omitempty"` // texts that approvers can open, such as the call's script
	// Schema is the JSON Schema of Args. Without it, the bot makes one from the types of Args.
	Schema json.RawMessage `json:"schema,omitempty"`
}

// Answer is the reply to a Question. If the call has a request, ID names it and State is its state. Otherwise ID is
// "", and State is [ReadOnly], [LeftToAgent] or the decision that stopped the call, such as "denied" or "dry_run".
type Answer struct {
	ID     string `json:"id,omitempty"`
	State  string `json:"state"`
	Reason string `json:"reason,omitempty"`
}

// Plan is the body of POST /v1/plans. Its Key and Reason are as in a [Question].
type Plan struct {
	Key    string `json:"key"`
	Steps  []Step `json:"steps"`
	Reason string `json:"reason,omitempty"`
}

// Step is one call of a Plan.
type Step struct {
	Tool   string          `json:"tool"`
	Args   approval.Args   `json:"args"`
	Schema json.RawMessage `json:"schema,omitempty"`
}

// PlanAnswer is the reply to a Plan. Requests holds the ID of each step, in order, and State is that of the first.
// If the plan was stopped, there are none, and State is the decision that stopped it.
type PlanAnswer struct {
	Requests []string `json:"requests,omitempty"`
	State    string   `json:"state"`
	Reason   string   `json:"reason,omitempty"`
}

// Claim is the body of POST /v1/requests/ID/claim. The caller draws a new nonce for each attempt to run, and sends it
// again in its [Result]. It lets the bot tell a resent claim from a second attempt, which is refused.
type Claim struct {
	Nonce string `json:"nonce"`
}

// Permission is the reply to a claim.
type Permission struct {
	ID    string         `json:"id"`
	State approval.State `json:"state"`
	// Origin is the one that the bot stored: see [OriginHeader]. It is "" if the bot is an earlier release, which accepts
	// neither an exit status nor the state "unreported" in a [Result].
	Origin approval.Origin `json:"origin"`
	// Args are the ones to run, unmasked.
	Args       approval.Args `json:"args"`
	ApprovedBy []string      `json:"approved_by,omitempty"`
	EditedBy   string        `json:"edited_by,omitempty"`
	Note       string        `json:"note,omitempty"` // what an approver wrote with their verdict
	// ReportBy is when the bot stops waiting for a [Result], and ends the request without one.
	ReportBy time.Time `json:"report_by"`
}

// Result is the body of POST /v1/requests/ID/result, with which a caller reports how its claimed call ended.
type Result struct {
	Nonce      string          `json:"nonce"`
	State      approval.State  `json:"state"`
	Result     json.RawMessage `json:"result,omitempty"`
	ExitStatus *int            `json:"exit_status,omitempty"`
}

// VerdictBody is the body of POST /v1/requests/ID/verdict.
type VerdictBody struct {
	Verdict approval.Act `json:"verdict"` // approve, reject or edit
	// Digest is that of the [Request] as the approver read it. The verdict is refused if the digest has changed since.
	Digest   string        `json:"digest"`
	Scope    string        `json:"scope,omitempty"` // "" or "once": an approval covers one call, so "always" is refused
	Args     approval.Args `json:"args,omitempty"`  // all the arguments, only for an edit
	Note     string        `json:"note,omitempty"`
	Approver string        `json:"approver,omitempty"` // ignored: the token says who
}

// Problem is the body of an error from the API. State is set if the error comes with the request's state.
type Problem struct {
	Error string         `json:"error"`
	State approval.State `json:"state,omitempty"`
}

// OriginHeader says how a call comes: "api", which is the default, or "hook". It is a header because an earlier
// release refuses a field of the body that it does not know.
const OriginHeader = "Mastbot-Origin"

// ReadOnly is the state in an Answer for a call that needs no request.
const ReadOnly = "read_only"

// LeftToAgent is the state in an Answer for a hook's call that its agent's own checks decide.
const LeftToAgent = "left_to_agent"
