package requests

import (
	"fmt"

	"github.com/mastbot/mastbot/approval"
)

// LapseFollowers ends each step that may no longer run because of what became of an earlier one.
func (c Change) LapseFollowers(plan approval.Plan) {
	for _, r := range plan {
		if !r.State.Stoppable() {
			continue
		}
		for i, earlier := range plan[:r.Position()] {
			if ending := undermines(plan, earlier, r); ending != "" {
				c.lapse(r, fmt.Sprintf("Step %d (%s) %s.", i+1, earlier.Call.Tool, ending))
				break
			}
		}
	}
}

// undermines says what became of an earlier step, if that keeps r from running, and is otherwise "".
func undermines(plan approval.Plan, earlier, r *approval.Request) string {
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
	switch earlier.Ending.Finding() {
	case approval.CheckFailed:
		return "ran, and then failed its postcheck"
	case approval.CheckUnreadable:
		return "ran, but its postcheck could not tell whether it worked"
	}
	if earlier.LatestUndo != nil {
		return "ran, and then someone proposed to undo it"
	}
	// Revision passes 1 with an edit. A vote for an older version of r's card was cast without seeing that edit.
	if earlier.Revision > 1 && len(r.Votes) > 0 && r.Votes[0].Version != plan.Version(r.Card()) {
		return "was edited after this step got its first approval"
	}
	return ""
}

// groupIntoCards sets Steps on each request of a new plan. Neighbours with the same terms share a card.
func groupIntoCards(plan approval.Plan) {
	steps := make([]approval.Step, len(plan))
	for i, r := range plan {
		steps[i] = approval.Step{Request: r.ID, Tool: r.Call.Tool, Card: r.ID}
		if i > 0 && r.HasCard() && sameTerms(r.Terms, plan[i-1].Terms) {
			steps[i].Card = steps[i-1].Card
		}
		r.Steps = steps
	}
}
