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

// aboutCaller says what an approver cannot assume of an agent that mastbot does not host.
func aboutCaller(card *approval.Card) (blocks []slack.Block) {
	r := card.Lead()
	o := r.Outside
	if o == nil { // Only a caller's request has Outside.
		return nil
	}
	if warning := repeatWarning(card); warning != "" {
		blocks = append(blocks, Section(warning))
	}
	if r.ShownClaims != nil {
		var claims []string
		for _, name := range slices.Sorted(maps.Keys(r.ShownClaims)) {
			claims = append(claims, entry(name, plaintext.Spell(r.ShownClaims[name])))
		}
		blocks = append(blocks, Listing("Who asks, as its issuer says", plaintext.Clip(strings.Join(claims, "\n"), 1000)))
	}
	runner := "mastbot runs this once it is approved, even if the agent has gone."
	if r.Origin.CallerRuns() {
		runner = "The agent runs this itself, once it has claimed the approval."
	}
	lines := []string{runner + " It last waited " + Date(o.Waited) + "."}
	for _, other := range o.Others {
		lines = append(lines, "It had also asked for "+Code(other.Title)+", whose state at that time was "+string(other.State)+".")
	}
	return append(blocks, Footnote(strings.Join(lines, "\n")))
}

// repeatWarning says which earlier request a card repeats, or is "" if it repeats none.
func repeatWarning(card *approval.Card) string {
	repeats := slices.DeleteFunc(slices.Clone(card.Steps), func(r *approval.View) bool { return r.State != approval.Pending || r.Outside.Repeats == nil })
	if len(repeats) == 0 {
		return ""
	}
	subject, others := "This", ""
	if card.Shared() {
		subject = fmt.Sprint("Step ", repeats[0].Position()+1)
	}
	if len(repeats) > 1 {
		others = fmt.Sprintf(" In all, %d steps are repeats.", len(repeats))
	}
	earlier := repeats[0].Outside.Repeats
	return "⚠️ " + subject + " repeats " + Code(earlier.ID) + ", which " + whatBecameOf(earlier) + ". Approving may do it a second time." + others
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

// placeLines lists where a call runs, and the files that came with it.
func placeLines(r *approval.View) (lines []string) {
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(r.Place)), func(part string) bool { return slices.Contains(placeOrder, part) })
	for _, part := range slices.Concat(placeOrder, others) {
		if value, has := r.Place[part]; has {
			lines = append(lines, entry(part, cmp.Or(value, "(not known)")))
		}
	}
	if r.Dir != "" {
		lines = append(lines, entry("folder", r.Dir))
	}
	if r.Files != nil {
		lines = append(lines, entry("files", strings.Join(r.Files, ", ")))
	}
	return lines
}

const whereCaption = "Where, as the agent says"

// whereItRuns draws placeLines, and reports whether that is all of them.
func whereItRuns(r *approval.View) (_ []slack.Block, whole bool) {
	lines := placeLines(r)
	if lines == nil {
		return nil, true
	}
	text, whole := Room{900, 14}.cut(strings.Join(lines, "\n"))
	return []slack.Block{Listing(whereCaption, text)}, whole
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
