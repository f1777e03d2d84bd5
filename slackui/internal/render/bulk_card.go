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

// This file draws a bulk card, which has too many steps to give each its own blocks. The card says once what the steps
// have in common, and then has one line for each step. The modals that list such a card's steps are here too.

const maxStepsInBlocks = 8

// showsStepsAsLines reports whether a card is a bulk card.
func showsStepsAsLines(card *approval.Card) bool { return len(card.Steps) > maxStepsInBlocks }

// drawBulk draws the steps of a bulk card. space is the room for each step's line, and for what the steps of each tool
// have in common. cutSteps has the numbers of the steps that are not shown in full.
func drawBulk(card *approval.Card, compared comparison, space Room) (blocks []slack.Block, cutSteps []string) {
	var common []slack.Block
	isCommonCut := map[string]bool{} // by tool
	for _, tool := range compared.tools {
		if compared.common[tool] != nil {
			text, whole := space.cut(strings.Join(compared.common[tool], "\n"))
			common = append(common, Listing("Each "+VisibleExcerpt(tool, 64)+", unless its line says otherwise", text))
			isCommonCut[tool] = !whole
		}
	}
	var lines, outliers []string
	for i, step := range card.Steps {
		own, whole := space.cut(compared.ownLines[i])
		if !whole || isCommonCut[step.Tool] {
			cutSteps = append(cutSteps, strconv.Itoa(step.IndexInPlan()+1))
		}
		if len(compared.tools) > 1 {
			own = strings.TrimSpace(VisibleExcerpt(step.Tool, 64) + " " + own)
		}
		line := fmt.Sprintf("%d. %s%s", step.IndexInPlan()+1, stepMarks(card, step), cmp.Or(own, "(as above)"))
		if compared.isOutlier[i] {
			outliers = append(outliers, line)
			line = "⚠️ " + line
		}
		lines = append(lines, line)
	}
	// Steps that are unlike the rest are repeated at the top only if they are few, and someone still has to decide.
	hasFewOutliers := len(outliers) > 0 && len(outliers) <= len(lines)/4
	if hasFewOutliers && card.Lead().State == approval.Pending {
		blocks = append(blocks, Listing("⚠️ Unlike the rest", strings.Join(outliers, "\n")))
	}
	blocks = append(blocks, mergeRichText(common)...)
	blocks = append(blocks, listings("The steps, in order", strings.Join(lines, "\n"))...)
	return blocks, cutSteps
}

// stepMarks returns the labels that begin a step's line, such as "[failed] [edited by ana] ". They go before the
// step's arguments, where no argument can imitate them.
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
	if wasEdited := r.Proposed != nil; wasEdited {
		marks += "[edited by " + VisibleExcerpt(r.Editor.String(), 40) + "] "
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
		caption = noCaption
	}
	return blocks
}

// bulkOutcome sums up the steps of a bulk card that are no longer pending, and returns nil if there are none. Steps
// with the same state and the same people form a group, which gets a line such as "9 of 12: ✅ *succeeded* · approved
// by ana". Reasons and notes follow, but only those of each group's first step.
func bulkOutcome(card *approval.Card, writePeople func([]approval.Person) string) []slack.Block {
	const quoteChars = 400
	var summaries []string     // one for each group
	counts := map[string]int{} // of steps, by summary
	var details []slack.Block
	var notesSeen []string
	for _, step := range card.Steps {
		if step.State == approval.Pending {
			continue
		}
		summary := stateSummary(step, writePeople)
		counts[summary]++
		if counts[summary] > 1 {
			continue
		}
		summaries = append(summaries, summary)
		ending := step.Ending // nil until the step has ended, which Finding and postcheckDetails allow
		if ending != nil && step.State != approval.Succeeded {
			caption := fmt.Sprint("Step ", step.IndexInPlan()+1)
			details = append(details, clippedQuote(caption, stateMeanings[step.State]+" "+ending.Reason, quoteChars)...)
		}
		if ending.Finding() != approval.CheckPassed {
			details = append(details, postcheckDetails(ending, quoteChars)...)
		}
		if ending != nil && !slices.Contains(notesSeen, ending.Note) {
			notesSeen = append(notesSeen, ending.Note)
			details = append(details, clippedQuote("Note", ending.Note, quoteChars)...)
		}
	}
	if summaries == nil {
		return nil
	}
	for i, summary := range summaries {
		summaries[i] = fmt.Sprintf("%d of %d: %s", counts[summary], len(card.Steps), summary)
	}
	return append(sections(summaries), mergeRichText(details)...)
}

// sections draws lines of mrkdwn, in as many sections as they need.
func sections(lines []string) (blocks []slack.Block) {
	const linesPerSection = 7 // Slack limits the length of a section.
	for part := range slices.Chunk(lines, linesPerSection) {
		blocks = append(blocks, Section(strings.Join(part, "\n")))
	}
	return blocks
}

// bulkReply draws the reply that goes under a bulk card once every step has ended. It lists each step's state and
// result. records holds the number of each step's last audit record, by request ID.
func bulkReply(card *approval.Card, records map[string]int64) []slack.Block {
	const maxChars = 5000
	results, whole := shrinkToFit(maxChars, func(space Room) ([]slack.Block, bool) {
		var lines []string
		whole := true
		for _, r := range card.Steps {
			line := fmt.Sprintf("%d. %s · record %d", r.IndexInPlan()+1, r.State, records[r.ID])
			if r.Ending.Result != nil {
				text, all := showResult(r.Ending.Result, space)
				line = labelledValue(line, text)
				whole = whole && all
			}
			lines = append(lines, line)
		}
		return listings(noCaption, strings.Join(lines, "\n")), whole
	})
	blocks := append(bulkOutcome(card, namesOf), results...)
	if !whole {
		blocks = append(blocks, Footnote(excerptsNote))
	}
	return blocks
}

// EditStepsView lists the pending steps of a bulk card, each with a button to edit it.
func EditStepsView(card *approval.Card) slack.ModalViewRequest {
	isEditable := func(r *approval.View) bool { return r.State == approval.Pending && r.Uneditable == nil }
	return stepsView("Edit a step", card, isEditable, editButton)
}

func editButton(card *approval.Card, r *approval.View) *slack.ButtonBlockElement {
	return button(ActionEdit, "Edit", Ref{Request: r.ID, version: card.Version})
}

// stepsView returns a modal that lists the steps for which isListed is true, each with a button beside it.
func stepsView(
	title string,
	card *approval.Card,
	isListed func(*approval.View) bool,
	buttonOf func(*approval.Card, *approval.View) *slack.ButtonBlockElement,
) slack.ModalViewRequest {
	compared := compareSteps(card.Steps)
	blocks := []slack.Block{cardHeading(card)}
	for i, r := range card.Steps {
		if isListed(r) {
			words := fmt.Sprintf("*%d.* %s", r.IndexInPlan()+1, Code(r.Tool+" "+compared.ownLines[i]))
			blocks = append(blocks, slack.NewSectionBlock(mrkdwn(words), nil, slack.NewAccessory(buttonOf(card, r))))
		}
	}
	return readOnlyModal(title, refTo(card), blocks...)
}
