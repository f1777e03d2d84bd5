package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
)

// A card with more steps than this has one line for each, in place of a block.
const mostStepsInBlocks = 8

// isBulk reports whether a card's steps are shown as what they have in common, and one line each.
func isBulk(card *approval.Card) bool { return len(card.Steps) > mostStepsInBlocks }

// drawBulk draws the steps of a bulk card, each within some room. It returns the numbers of those that it cuts short.
func drawBulk(card *approval.Card, c comparison, space Room) (blocks []slack.Block, cut []string) {
	var common []slack.Block
	isCut := map[string]bool{}
	for _, tool := range c.tools {
		if c.common[tool] != nil {
			text, whole := space.cut(strings.Join(c.common[tool], "\n"))
			common = append(common, Listing("Each "+Excerpt(tool, 64)+", unless its line says otherwise", text))
			isCut[tool] = !whole
		}
	}
	var lines, odd []string
	for i, r := range card.Steps {
		own, whole := space.cut(c.differs[i])
		if !whole || isCut[r.Tool] {
			cut = append(cut, strconv.Itoa(r.Position()+1))
		}
		if len(c.tools) > 1 {
			own = strings.TrimSpace(Excerpt(r.Tool, 64) + " " + own)
		}
		line := fmt.Sprintf("%d. %s%s", r.Position()+1, stepMarks(card, r), cmp.Or(own, "(as above)"))
		if c.isOdd[i] {
			odd = append(odd, line)
			line = "⚠️ " + line
		}
		lines = append(lines, line)
	}
	// Odd steps are repeated at the top only while they are few, and while someone still has to decide.
	if len(odd) > 0 && len(odd) <= len(lines)/4 && card.Lead().State == approval.Pending {
		blocks = append(blocks, Listing("⚠️ Unlike the rest", strings.Join(odd, "\n")))
	}
	blocks = append(blocks, joined(common)...)
	return append(blocks, listings("The steps, in order", strings.Join(lines, "\n"))...), cut
}

// stepMarks is what a step's line says before its arguments, where no argument can imitate it.
func stepMarks(card *approval.Card, r *approval.View) (marks string) {
	if r.State != approval.Pending {
		marks += "[" + string(r.State) + "] "
	}
	if finding := r.Ending.Finding(); finding != "" && finding != approval.CheckPassed {
		marks += "[check " + string(finding) + "] "
	}
	if r.LatestUndo != nil && r.LatestUndo.Worked {
		marks += "[undone] "
	}
	if r.Proposed != nil {
		marks += "[edited by " + Excerpt(r.Editor.String(), 40) + "] "
	}
	if earlier, repeats := card.Repeats[r.ID]; repeats {
		marks += fmt.Sprintf("[the same as step %d] ", earlier+1)
	}
	return marks
}

// listings is [Listing] for a text that may be too long for one block.
func listings(caption, text string) (blocks []slack.Block) {
	for _, part := range Split(text, listingChars) {
		blocks = append(blocks, Listing(caption, strings.TrimSuffix(part, "\n")))
		caption = ""
	}
	return blocks
}

// bulkOutcome says how far a bulk card's steps have got, who decided, and why the first one that went wrong did.
// It is empty while no step is decided. who writes the people.
func bulkOutcome(card *approval.Card, who func([]approval.Person) string) []slack.Block {
	var groups []string
	counts := map[string]int{}
	var details []slack.Block
	var notes []string
	for _, r := range card.Steps {
		if r.State == approval.Pending {
			continue
		}
		verdict := verdictOf(r, who)
		counts[verdict]++
		if counts[verdict] > 1 {
			continue
		}
		groups = append(groups, verdict)
		if e := r.Ending; e != nil && r.State != approval.Succeeded {
			details = append(details, quote(fmt.Sprint("Step ", r.Position()+1), stateMeanings[r.State]+" "+e.Reason, 400)...)
		}
		if r.Ending.Finding() != approval.CheckPassed {
			details = append(details, checkDetails(r.Ending, 400)...)
		}
		if e := r.Ending; e != nil && !slices.Contains(notes, e.Note) {
			notes = append(notes, e.Note)
			details = append(details, quote("Note", e.Note, 400)...)
		}
	}
	if groups == nil {
		return nil
	}
	for i, verdict := range groups {
		groups[i] = fmt.Sprintf("%d of %d: %s", counts[verdict], len(card.Steps), verdict)
	}
	return append(sections(groups), joined(details)...)
}

// sections draws lines of mrkdwn, in as many sections as they need.
func sections(lines []string) (blocks []slack.Block) {
	for part := range slices.Chunk(lines, 7) {
		blocks = append(blocks, Section(strings.Join(part, "\n")))
	}
	return blocks
}

// bulkReply is [PlanReply] for a bulk card.
func bulkReply(card *approval.Card, records map[string]int64) []slack.Block {
	const budget = 5000
	results, whole := fit(budget, func(space Room) ([]slack.Block, bool) {
		var lines []string
		whole := true
		for _, r := range card.Steps {
			line := fmt.Sprintf("%d. %s · record %d", r.Position()+1, r.State, records[r.ID])
			if r.Ending.Result != nil {
				text, all := showResult(r.Ending.Result, space)
				line = entry(line, text)
				whole = whole && all
			}
			lines = append(lines, line)
		}
		return listings("", strings.Join(lines, "\n")), whole
	})
	blocks := append(bulkOutcome(card, persons), results...)
	if !whole {
		blocks = append(blocks, Footnote(excerptsNote))
	}
	return blocks
}

// StepsView lists the pending steps of a bulk card, each with a button to edit it.
func StepsView(card *approval.Card) slack.ModalViewRequest {
	isEditable := func(r *approval.View) bool { return r.State == approval.Pending && r.Uneditable == nil }
	return stepsView("Edit a step", card, isEditable, func(card *approval.Card, r *approval.View) *slack.ButtonBlockElement {
		return button(ActionEdit, "Edit", Ref{Request: r.ID, version: card.Version})
	})
}

// stepsView lists some steps of a card, each with a button.
func stepsView(title string, card *approval.Card, isListed func(*approval.View) bool, buttonOf func(*approval.Card, *approval.View) *slack.ButtonBlockElement) slack.ModalViewRequest {
	c := compare(card.Steps)
	blocks := []slack.Block{cardHeading(card)}
	for i, r := range card.Steps {
		if isListed(r) {
			words := fmt.Sprintf("*%d.* %s", r.Position()+1, Code(r.Tool+" "+c.differs[i]))
			blocks = append(blocks, slack.NewSectionBlock(mrkdwn(words), nil, slack.NewAccessory(buttonOf(card, r))))
		}
	}
	return Modal(title, "", "", refTo(card), blocks...)
}
