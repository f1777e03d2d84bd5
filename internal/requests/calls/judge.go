// Package calls judges a proposed call, and classes and words its outcome for
// the agent. It does no I/O but logging, and knows nothing of ADK.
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

// OnMutation is what happens to a call, given the policy's setting and its rule's, if that has one. No rule undoes a dry run.
func OnMutation(general, own string) string {
	if general == OnMutationDryRun {
		return general
	}
	return cmp.Or(own, general)
}

// Unattended stands for the approver of a call that no person was asked about.
const Unattended = "on_mutation: apply"

// Decision is what happens to a proposed call.
type Decision string

// The decisions. Only Read and Apply run without a verdict.
const (
	Read    Decision = "read"
	Park    Decision = "awaiting_approval"
	Apply   Decision = "apply"
	DryRun  Decision = "dry_run"
	Denied  Decision = "denied"
	Invalid Decision = "invalid_arguments"
	NotRun  Decision = "not_run" // for its place in the turn, not for what it does
)

// Judgement is a call's decision, and the reason if it is refused.
type Judgement struct {
	Decision Decision
	Reason   string
	// Advice, if set, is what a denied agent is told in place of the usual.
	Advice string
}

// Judge decides on a call, given what is wrong with its arguments, if anything, how policy classes it, and its own on_mutation.
func Judge(invalid error, ruling approval.Ruling, onMutation string) Judgement {
	switch {
	case invalid != nil:
		return Judgement{Decision: Invalid, Reason: invalid.Error()}
	case ruling.Class == approval.Denied:
		return Judgement{Decision: Denied, Reason: ruling.Reason}
	case ruling.Class == approval.ReadOnly:
		return Judgement{Decision: Read}
	case onMutation == OnMutationApply:
		return Judgement{Decision: Apply}
	case onMutation == OnMutationDryRun:
		return Judgement{Decision: DryRun}
	}
	return Judgement{Decision: Park}
}

// ToolGone is why an approved call lapses when its tool no longer exists.
func ToolGone(tool string) error { return fmt.Errorf("there is no longer a tool named %s", tool) }

// Fit checks an approved call's arguments against its tool as that is now.
func Fit(args approval.Args, declared *schema.Schema) error {
	if err := declared.Validate(args); err != nil {
		return fmt.Errorf("the arguments do not fit the tool: %w", err)
	}
	return nil
}
