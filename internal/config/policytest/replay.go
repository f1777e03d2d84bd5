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

// Replayed is how a past request was treated, and how a policy would treat it now. The two are equal if nothing differs.
type Replayed struct {
	Then, Now string
	// Unjudged, if set, says why nobody can tell.
	Unjudged string
}

const aCard = "a card"

// Replay says how a policy would treat a past request, as it stood after any edit.
func Replay(rules *policy.Policy, past *report.Change) Replayed {
	asked := past.Asked
	// Nothing differs if the policy is the same, or if the call was denied for a freeze or as a repeat, and not by policy.
	if asked.Policy == rules.Digest() || past.Outcome == string(approval.EventDenied) && calls.IsBarred(past.Reason) {
		return Replayed{}
	}
	if past.CardUnknown {
		return Replayed{Unjudged: "an earlier release did not record whether it had a card"}
	}
	if past.RequesterUnknown() && rules.ReadsRequester(past.Tool) {
		return Replayed{Unjudged: "the policy reads who asked, which an earlier release did not record"}
	}
	call := approval.Call{
		Origin: cmp.Or(asked.Origin, originOf(rules, Case{Tool: asked.Tool, Caller: asked.Caller}, asked.Server)),
		Agent:  asked.Agent, Caller: asked.Caller, Server: asked.Server, Tool: asked.Tool, Dir: asked.Dir, Place: asked.Place, Args: past.Args,
	}.AskedBy(asked.Requester, asked.Time)
	for _, name := range slices.Sorted(maps.Keys(call.Args)) {
		if strings.Contains(jsonval.Compact(call.Args[name]), mask.Mark) && rules.ReadsArgument(call.Tool, name) {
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

func treatmentNow(rules *policy.Policy, call approval.Call, asked approval.Record) string {
	ruling := rules.JudgeAsked(call)
	if asked.Step > 0 && call.Origin != approval.FromAgent {
		ruling = rules.AsStep(call, ruling)
	}
	decision := calls.Judge(nil, ruling, rules.OnMutationOf(call)).Decision // nil takes the arguments as valid
	// An Undo always gets a card. So does a Forced call, which had one although policy said apply.
	alwaysHasCard := asked.Forced || asked.Undoes != ""
	switch {
	case decision == calls.Read && !alwaysHasCard:
		return "read_only"
	case decision == calls.Denied, decision == calls.DryRun, decision != calls.Park && !alwaysHasCard:
		return string(decision)
	case asked.Needs == nil && asked.Event != approval.EventDenied: // it had no card, or its seats were not recorded
		return aCard
	}
	terms, _ := rules.Terms(call) // Judge has found its rule
	return cardFor(terms.Needs())
}

func cardFor(needs map[string]int) string {
	var seats []string
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		seats = append(seats, fmt.Sprintf("%d of %s", needs[name], strings.ReplaceAll(name, approval.AnyApprover, "the approvers")))
	}
	if seats == nil {
		return aCard
	}
	return aCard + " for " + plaintext.Spell(strings.Join(seats, " and "))
}
