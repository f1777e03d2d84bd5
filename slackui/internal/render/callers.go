package render

import (
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
)

// aboutCaller says what an approver cannot assume of an agent that mastbot does not host.
func aboutCaller(r *approval.View) (blocks []slack.Block) {
	o := r.Outside
	if o == nil {
		return nil
	}
	if earlier := o.Repeats; earlier != nil {
		blocks = append(blocks, Section("⚠️ This repeats "+Code(earlier.ID)+", which "+whatBecameOf(earlier)+". Approving may do it a second time."))
	}
	runner := "mastbot runs this once it is approved, even if the agent has gone."
	if r.Origin.CallerRuns() {
		runner = "The agent runs this itself, once it has claimed the approval."
	}
	lines := []string{runner + " It last waited " + Date(o.Waited) + "."}
	for _, other := range o.Others {
		lines = append(lines, "It had also asked for "+Code(other.Title)+", then "+string(other.State)+".")
	}
	return append(blocks, Footnote(strings.Join(lines, "\n")))
}

func whatBecameOf(earlier *approval.Sibling) string {
	state := "*" + string(earlier.State) + "*"
	switch {
	case earlier.State == approval.Unknown:
		return "ended with its outcome *unknown*"
	case !earlier.State.Ended():
		return "was " + state + " for another connection when this was asked"
	case earlier.Collected.IsZero():
		return state + ", and the agent never collected its result"
	}
	return state + ", as the agent was told " + Date(earlier.Collected)
}
