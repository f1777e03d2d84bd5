package requests

import (
	"fmt"

	"github.com/mastbot/mastbot/approval"
)

// This file holds the rules that tie the steps of a plan together: which of them share a card, and when what became
// of one step keeps the later ones from running.

// LapseBlockedSteps ends each step that may no longer run because of what became of an earlier one. plan must be whole
// and in order. The endings are added to the Change's commit, and are stored only when that is sent.
func (c Change) LapseBlockedSteps(plan approval.Plan) {
	for _, r := range plan {
		if !r.State.Stoppable() {
			continue
		}
		for i, earlier := range plan[:r.IndexInPlan()] {
			if what := whyEarlierStepBlocks(plan, earlier, r); what != "" {
				c.lapse(r, fmt.Sprintf("Step %d (%s) %s.", i+1, earlier.Call.Tool, what))
				break
			}
		}
	}
}

// whyEarlierStepBlocks says what became of an earlier step, if that keeps r from running, and is otherwise "".
// Its words finish a sentence such as "Step 1 (scale) was withdrawn."
func whyEarlierStepBlocks(plan approval.Plan, earlier, r *approval.Request) string {
	switch earlier.State {
	case approval.Expired, approval.Lapsed, approval.Failed:
		return string(earlier.State)
	case approval.Unknown:
		return "ended with its outcome unknown"
	case approval.Withdrawn:
		return "was withdrawn"
	case approval.Rejected:
		if earlier.Card() != r.Card() { // on one card, the voters chose to leave it out
			return "was rejected"
		}
	}
	switch earlier.Ending.Finding() { // "" for a step with no Ending or no postcheck
	case approval.CheckFailed:
		return "ran, and then failed its postcheck"
	case approval.CheckUnreadable:
		return "ran, but its postcheck could not tell whether it worked"
	}
	if earlier.LatestUndo != nil {
		return "ran, and then someone proposed to undo it"
	}
	// An edit of an earlier step raises the version of r's card. So a vote for another version did not see that edit.
	wasEdited := earlier.Revision > 1
	if wasEdited && len(r.Votes) > 0 && r.Votes[0].Version != plan.Version(r.Card()) {
		return "was edited after this step got its first approval"
	}
	return ""
}

// shareCardsByTerms sets Steps on each request of a new plan. Neighbours with the same terms share a card.
// A card has the ID of its first request.
func shareCardsByTerms(plan approval.Plan) {
	steps := make([]approval.Step, len(plan))
	for i, r := range plan {
		steps[i] = approval.Step{Request: r.ID, Tool: r.Call.Tool, Card: r.ID}
		if i > 0 && r.HasCard() && sameTerms(r.Terms, plan[i-1].Terms) {
			steps[i].Card = steps[i-1].Card
		}
		r.Steps = steps // all share one slice, so this request also gets the steps that are filled in later
	}
}
