package render

import (
	"strings"

	"github.com/mastbot/mastbot/approval"
)

// This file words the state of a request that is no longer pending, for cards and for the messages about them.

var stateIcons = map[approval.State]string{
	approval.Approved:   "👍",
	approval.Running:    "⚙️",
	approval.Succeeded:  "✅",
	approval.Failed:     "❌",
	approval.Unknown:    "❓",
	approval.Unreported: "➖",
	approval.Rejected:   "🚫",
	approval.Expired:    "⌛",
	approval.Withdrawn:  "↩️",
	approval.Lapsed:     "⏹️",
}

// stateMeanings says whether the call ran, for the states whose names leave that open.
var stateMeanings = map[approval.State]string{
	approval.Failed:     "The tool reported an error, and may have partly run.",
	approval.Unknown:    "Outcome unknown: it may have run, or may still run. It will not be run again, so check by hand.",
	approval.Unreported: "It was let through, and the agent does not say how it ended: it went to the background, or no exit status was given.",
	approval.Rejected:   "Nothing was run.",
	approval.Expired:    "Nothing was run.",
	approval.Withdrawn:  "Nothing was run.",
	approval.Lapsed:     "Nothing was run.",
}

// stateAndMeaning is stateSummary, followed by a line on what the state means if there is something to say.
func stateAndMeaning(r *approval.View, writePeople func([]approval.Person) string) string {
	meaning := stateMeanings[r.State]
	if r.State == approval.Approved && r.IndexInPlan() > 0 {
		meaning = "It runs after the steps before it."
	}
	return strings.TrimSpace(stateSummary(r, writePeople) + "\n" + meaning)
}

// stateSummary gives a request's state and who decided, as in "✅ *succeeded* · approved by ana". Lines about its Undo
// and its postcheck may follow. writePeople is mentionsOf, which notifies the people, or namesOf, which does not.
func stateSummary(r *approval.View, writePeople func([]approval.Person) string) string {
	words := stateIcons[r.State] + " *" + string(r.State) + "*"
	// Ending.By has those who approved, rejected or withdrew the request.
	endingNamesPeople := r.Ending != nil && len(r.Ending.By) > 0
	isRunningOnVotes := r.State == approval.Running && len(r.Votes) > 0
	switch {
	case r.State == approval.Approved:
		words += " by " + writePeople(r.Voters())
	case isRunningOnVotes, r.State.MayHaveRun() && endingNamesPeople:
		words += " · approved by " + writePeople(r.Voters())
	case endingNamesPeople:
		words += " by " + writePeople(r.Ending.By)
	}
	return words + undoAndPostcheckLines(r)
}
