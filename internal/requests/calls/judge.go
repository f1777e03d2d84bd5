// Package calls decides what happens to a proposed call, and puts its outcome into words for the agent. The
// hosted agent and outside callers share it, so both get the same answers. It does no I/O but logging, and
// does not import ADK.
//
// Start with [Judge], which comes before a call. [Outcome] and [Report] come after it.
package calls

import (
	"cmp"
	"fmt"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/schema"
)

// What policy does with a mutating call that it does not deny.
const (
	OnMutationRequireApproval = "require_approval"
	OnMutationApply           = "apply"
	OnMutationDryRun          = "dry_run"
)

// OnMutation returns the on_mutation setting that holds for a call. general is the policy's top-level setting, and
// own is that of the call's rule, or "". The rule's setting wins, except that a general dry_run is never replaced.
func OnMutation(general, own string) string {
	if general == OnMutationDryRun {
		return general
	}
	return cmp.Or(own, general)
}

// Unattended is recorded in place of an approver's name when policy ran a call without asking anyone. It also replaces
// the rule's name if the policy's top-level setting is apply.
const Unattended = "on_mutation: apply"

// Decision is what happens to a proposed call.
type Decision string

// The decisions. Only Read, LeftToAgent and Apply run without a verdict.
const (
	Read        Decision = "read"              // it changes nothing, and runs at once
	LeftToAgent Decision = "left_to_agent"     // the coding agent's own permission checks decide
	Park        Decision = "awaiting_approval" // it becomes a request, and waits for a verdict
	Apply       Decision = "apply"             // it is recorded, and runs with no card
	DryRun      Decision = "dry_run"           // it is recorded, and does not run
	Denied      Decision = "denied"
	Invalid     Decision = "invalid_arguments"
	NotRun      Decision = "not_run" // held back because of another call in the same reply of the model, and not by policy
)

// Judgement is a call's decision, and the reason if it is refused.
type Judgement struct {
	Decision Decision
	Reason   string
	// Advice, if set, replaces the usual instruction to a denied agent, which is not to retry or work around it.
	Advice string
}

// Judge decides on a call. invalid is what is wrong with its arguments, or nil. Invalid arguments come first,
// then policy's ruling. onMutation matters only for a mutating call, and an unknown value parks it.
func Judge(invalid error, ruling approval.Ruling, onMutation string) Judgement {
	switch {
	case invalid != nil:
		return Judgement{Decision: Invalid, Reason: invalid.Error()}
	case ruling.Class == approval.Denied:
		return Judgement{Decision: Denied, Reason: ruling.Reason}
	case ruling.Class == approval.ReadOnly:
		return Judgement{Decision: Read}
	case ruling.Class == approval.LeftToAgent:
		return Judgement{Decision: LeftToAgent}
	case onMutation == OnMutationApply:
		return Judgement{Decision: Apply}
	case onMutation == OnMutationDryRun:
		return Judgement{Decision: DryRun}
	}
	return Judgement{Decision: Park}
}

// ToolGone is why an approved call lapses when its tool no longer exists.
func ToolGone(tool string) error { return fmt.Errorf("there is no longer a tool named %s", tool) }

// Fit checks a stored call's arguments against its tool's current schema, which may have changed since it was stored.
func Fit(args approval.Args, declared *schema.Schema) error {
	if err := declared.Validate(args); err != nil {
		return fmt.Errorf("the arguments do not fit the tool: %w", err)
	}
	return nil
}
