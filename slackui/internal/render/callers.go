package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/text/shell"
)

// This file draws the parts of a card that only a caller's request has. They say who asks, whether it has asked for
// the same before, how far its command reaches, and where that runs.

// aboutCaller draws what an approver should know of the caller behind a card: any repeat, the claims of its JWT, who
// will run the call, and what else it asked for. It returns nil if no caller asked.
func aboutCaller(card *approval.Card) (blocks []slack.Block) {
	r := card.Lead()
	caller := r.CallerActivity
	if caller == nil {
		return nil
	}
	if warning := repeatWarning(card); warning != "" {
		blocks = append(blocks, Section(warning))
	}
	if r.ShownClaims != nil {
		var claims []string
		for _, name := range slices.Sorted(maps.Keys(r.ShownClaims)) {
			claims = append(claims, labelledValue(name, plaintext.SpellInvisible(r.ShownClaims[name])))
		}
		blocks = append(blocks, Listing("Who asks, as its issuer says", plaintext.Clip(strings.Join(claims, "\n"), 1000)))
	}
	runner := "mastbot runs this once it is approved, even if the agent has gone."
	if r.Origin.CallerRuns() {
		runner = "The agent runs this itself, once it has claimed the approval."
	}
	lines := []string{runner + " It last waited " + Date(caller.Waited) + "."}
	for _, other := range caller.Others {
		lines = append(lines, "It had also asked for "+Code(other.Title)+", whose state at that time was "+string(other.State)+".")
	}
	return append(blocks, Footnote(strings.Join(lines, "\n")))
}

// repeatWarning warns that a pending step makes the same call as an earlier request of its caller. It describes only
// the first such step, and returns "" if there is none. The card must be a caller's.
func repeatWarning(card *approval.Card) string {
	var repeats []*approval.View
	for _, r := range card.Steps {
		if r.State == approval.Pending && r.CallerActivity.Repeats != nil {
			repeats = append(repeats, r)
		}
	}
	if len(repeats) == 0 {
		return ""
	}
	subject, others := "This", ""
	if card.Shared() {
		subject = fmt.Sprint("Step ", repeats[0].IndexInPlan()+1)
	}
	if len(repeats) > 1 {
		others = fmt.Sprintf(" In all, %d steps are repeats.", len(repeats))
	}
	earlier := repeats[0].CallerActivity.Repeats
	return "⚠️ " + subject + " repeats " + Code(earlier.ID) + ", which " + whatBecameOf(earlier) +
		". Approving may do it a second time." + others
}

var effectWords = map[shell.Effect]string{
	shell.Read:    "This looks like a read",
	shell.Local:   "This looks like a change to the agent's own machine",
	shell.Unknown: "mastbot cannot tell what this does",
	shell.Outside: "This reaches *outside* the agent's machine",
}

// effectNote says how far a hook's pending call reaches, and which of its words show that.
func effectNote(r *approval.View) []slack.Block {
	if r.Effect == nil || r.State != approval.Pending {
		return nil
	}
	words := effectWords[r.Effect.Name]
	if r.Effect.Words != "" {
		words += ": " + Code(r.Effect.Words)
	}
	return []slack.Block{Section(words)}
}

// placeOrder puts first the parts of a place that say what a call will change.
var placeOrder = []string{"kube_context", "aws_profile", "terraform_workspace", "repo", "branch"}

// placeLines lists where a call runs, in lines such as "branch: main", and names the files that the call uses.
func placeLines(r *approval.View) (lines []string) {
	others := slices.Sorted(maps.Keys(r.Place))
	others = slices.DeleteFunc(others, func(part string) bool { return slices.Contains(placeOrder, part) })
	for _, part := range slices.Concat(placeOrder, others) {
		if value, has := r.Place[part]; has {
			lines = append(lines, labelledValue(part, cmp.Or(value, "(not known)")))
		}
	}
	if r.Dir != "" {
		lines = append(lines, labelledValue("folder", r.Dir))
	}
	if r.Files != nil {
		lines = append(lines, labelledValue("files", strings.Join(r.Files, ", ")))
	}
	return lines
}

const whereCaption = "Where, as the agent says"

// whereItRuns draws as much of placeLines as fits, and reports whether that is all of it.
func whereItRuns(r *approval.View) (_ []slack.Block, whole bool) {
	lines := placeLines(r)
	if lines == nil {
		return nil, true
	}
	text, whole := Room{Chars: 900, Lines: 14}.cut(strings.Join(lines, "\n"))
	return []slack.Block{Listing(whereCaption, text)}, whole
}

// whatBecameOf gives the state of a caller's earlier request, in words that can follow "which".
func whatBecameOf(earlier *approval.Sibling) string {
	state := "*" + string(earlier.State) + "*"
	switch {
	case earlier.State == approval.Unknown:
		return "ended with its outcome *unknown*"
	case !earlier.State.Ended():
		return "was " + state + " for another connection when this was asked"
	case earlier.Collected.IsZero(): // Collected is when the gateway gave the caller the outcome.
		return state + ", and the agent never collected its result"
	}
	return state + ", as the agent was told " + Date(earlier.Collected)
}
