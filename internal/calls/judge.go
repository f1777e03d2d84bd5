// Package calls judges a proposed call, and classes and words its outcome for
// the agent. It does no I/O but logging, and knows nothing of ADK.
package calls

import (
	"cmp"
	"fmt"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/schema"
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

// Fate is what happens to a proposed call.
type Fate string

// The fates. Only Read and Apply run without a verdict.
const (
	Read    Fate = "read"
	Park    Fate = "awaiting_approval"
	Apply   Fate = "apply"
	DryRun  Fate = "dry_run"
	Denied  Fate = "denied"
	Invalid Fate = "invalid_arguments"
	NotRun  Fate = "not_run" // for its place in the turn, not for what it does
)

// Judgement is a call's fate, and the reason if it is refused.
type Judgement struct {
	Fate   Fate
	Reason string
	// Advice, if set, is what a denied agent is told in place of the usual.
	Advice string
}

// Judge decides on a call, given what is wrong with its arguments, if anything, and how policy classes it.
func Judge(invalid error, ruling approval.Ruling, onMutation string) Judgement {
	onMutation = OnMutation(onMutation, ruling.OnMutation)
	switch {
	case invalid != nil:
		return Judgement{Fate: Invalid, Reason: invalid.Error()}
	case ruling.Class == approval.Denied:
		return Judgement{Fate: Denied, Reason: ruling.Reason}
	case ruling.Class == approval.ReadOnly:
		return Judgement{Fate: Read}
	case onMutation == OnMutationApply:
		return Judgement{Fate: Apply}
	case onMutation == OnMutationDryRun:
		return Judgement{Fate: DryRun}
	}
	return Judgement{Fate: Park}
}

// Bar denies a call that would become a request, during a freeze or when the same call is
// settled. Each is given as its reason, or as "" if it does not hold.
func Bar(frozen, settled string) (_ Judgement, barred bool) {
	if frozen != "" {
		return Judgement{Fate: Denied, Reason: frozen, Advice: "Propose no change until that is lifted, and tell the user."}, true
	}
	return Judgement{Fate: Denied, Reason: settled, Advice: noWorkaround}, settled != ""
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

// Repeats maps the digest of each call that an agent should not propose again, now that r has
// ended, to what became of that call.
func Repeats(r *approval.Request, salt string) map[string]string {
	endings := map[string]string{}
	if r.Proposed != nil {
		proposed := r.Call
		proposed.Args = r.Proposed
		endings[proposed.Digest(salt)] = "was replaced by a person's edit"
		delete(endings, r.Call.Digest(salt)) // it was edited back
	}
	switch r.State {
	case approval.Rejected:
		endings[r.Call.Digest(salt)] = "was rejected"
	case approval.Expired:
		endings[r.Call.Digest(salt)] = "expired"
	case approval.Unknown:
		endings[r.Call.Digest(salt)] = "ended with its outcome unknown"
	}
	return endings
}
