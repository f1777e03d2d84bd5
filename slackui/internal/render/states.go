package render

import (
	"strings"

	"github.com/mastbot/mastbot/approval"
)

var stateIcons = map[approval.State]string{
	approval.Approved: "👍", approval.Running: "⚙️", approval.Succeeded: "✅", approval.Failed: "❌", approval.Unknown: "❓",
	approval.Unreported: "➖", approval.Rejected: "🚫", approval.Expired: "⌛", approval.Withdrawn: "↩️", approval.Lapsed: "⏹️",
}

var stateMeanings = map[approval.State]string{
	approval.Failed:     "The tool reported an error, and may have partly run.",
	approval.Unknown:    "Outcome unknown: it may have run, or may still run. It will not be run again, so check by hand.",
	approval.Unreported: "It was let through, and the agent does not say how it ended: it went to the background, or no exit status was given.",
	approval.Rejected:   "Nothing was run.",
	approval.Expired:    "Nothing was run.",
	approval.Withdrawn:  "Nothing was run.",
	approval.Lapsed:     "Nothing was run.",
}

// outcome gives a decided request's state, who decided, and what that means. who writes the people.
func outcome(r *approval.View, who func([]approval.Person) string) string {
	meaning := stateMeanings[r.State]
	if r.State == approval.Approved && r.Position() > 0 {
		meaning = "It waits for the steps before it to end."
	}
	return strings.TrimSpace(verdictOf(r, who) + "\n" + meaning)
}

// verdictOf gives a decided request's state, who decided, and what followed its run.
func verdictOf(r *approval.View, who func([]approval.Person) string) string {
	words := stateIcons[r.State] + " *" + string(r.State) + "*"
	switch {
	case r.State == approval.Approved:
		words += " by " + who(r.Voters())
	case r.State == approval.Running && len(r.Votes) > 0, r.State.Started() && r.Ending != nil && len(r.Ending.By) > 0:
		words += " · approved by " + who(r.Voters())
	case r.Ending != nil && len(r.Ending.By) > 0:
		words += " by " + who(r.Ending.By)
	}
	return words + afterwards(r)
}
