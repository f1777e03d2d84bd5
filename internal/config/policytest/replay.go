package policytest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/auditlog/report"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/policy"
)

// This file serves `mastbot policy replay`, which holds the requests in the audit log against a new policy. A treatment is
// a few words that say what became of a call, such as "denied", "apply" or "a card for 2 of sre".

// Replayed is how a past request was treated, and how a policy would treat it now. The two are equal if nothing differs.
type Replayed struct {
	Then, Now string
	// Unjudged, if set, says why the audit log holds too little to judge the request again.
	Unjudged string
}

const aCard = "a card"

// Replay says how a policy would treat a past request, as it stood after any edit.
func Replay(rules *policy.Policy, past *report.Change) Replayed {
	asked := past.Asked // the audit record of the call
	// Nothing differs if the policy is the same, or if the call was denied by a freeze or a block, and not by the policy.
	samePolicy := asked.Policy == rules.Digest()
	deniedApartFromPolicy := past.Outcome == string(approval.EventDenied) && calls.IsBlockOrFreeze(past.Reason)
	if samePolicy || deniedApartFromPolicy {
		return Replayed{}
	}
	if past.CardUnknown {
		return Replayed{Unjudged: "its records do not show whether it had a card"}
	}
	if past.RequesterUnknown() && rules.DependsOnRequester(past.Tool) {
		return Replayed{Unjudged: "the policy reads who asked, which an earlier release did not record"}
	}
	// For a record that has no origin, it is worked out as for a test's case.
	likelyOrigin := originOf(rules, Case{Tool: asked.Tool, Caller: asked.Caller}, asked.Server)
	call := approval.Call{
		Origin: cmp.Or(asked.Origin, likelyOrigin),
		Agent:  asked.Agent,
		Caller: asked.Caller,
		Server: asked.Server,
		Tool:   asked.Tool,
		Dir:    asked.Dir,
		Place:  asked.Place,
		Args:   past.Args,
	}.AskedBy(asked.Requester, asked.Time)
	for _, name := range slices.Sorted(maps.Keys(call.Args)) {
		isMasked := strings.Contains(jsonval.Compact(call.Args[name]), mask.Mark)
		if isMasked && rules.DependsOnArgument(call.Tool, name) {
			return Replayed{Unjudged: fmt.Sprintf("the policy reads its argument %q, which is masked", plaintext.Clip(name, 100))}
		}
	}
	return Replayed{Then: treatmentThen(past), Now: treatmentNow(rules, call, asked)}
}

func treatmentThen(past *report.Change) string {
	switch event := past.Asked.Event; {
	case event == approval.EventDenied, event == approval.EventDryRun:
		return string(event)
	case past.HadCard:
		return cardFor(past.Asked.Needs)
	}
	return string(calls.Apply)
}

// treatmentNow is the treatment that rules would give a call. asked is the call's audit record.
func treatmentNow(rules *policy.Policy, call approval.Call, asked approval.Record) string {
	ruling := rules.JudgeAsked(call) // this also denies a call that its caller may not make
	// In a caller's plan even a read must wait for the steps before it, so AsStep rules it mutating.
	if asked.Step > 0 && call.Origin != approval.FromAgent {
		ruling = rules.AsStep(call, ruling)
	}
	var badArguments error // they are taken to be valid
	decision := calls.Judge(badArguments, ruling, rules.OnMutationOf(call)).Decision
	// An Undo always gets a card. So does a Forced call, which had one although policy said apply.
	alwaysHasCard := asked.Forced || asked.Undoes != ""
	switch {
	case decision == calls.Read && !alwaysHasCard:
		return "read_only"
	case decision == calls.Denied, decision == calls.DryRun:
		return string(decision)
	case decision != calls.Park && !alwaysHasCard:
		return string(decision)
	case asked.Needs == nil && asked.Event != approval.EventDenied:
		// It had no card, or its seats were not recorded. So there are no seats to compare with.
		return aCard
	}
	terms, _ := rules.Terms(call) // this fails only for a call that policy denies
	return cardFor(terms.Needs())
}

// cardFor is the treatment of a call whose card needs these seats, such as "a card for 1 of dba and 2 of sre".
func cardFor(needs map[string]int) string {
	var seats []string
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		seats = append(seats, fmt.Sprintf("%d of %s", needs[name], strings.ReplaceAll(name, approval.AnyApprover, "the approvers")))
	}
	if seats == nil {
		return aCard
	}
	return aCard + " for " + plaintext.SpellInvisible(strings.Join(seats, " and "))
}
