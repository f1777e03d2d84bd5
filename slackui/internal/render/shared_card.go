package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
)

// This file draws the body of a shared card. If its steps are few, each gets blocks of its own. A card with many is a
// bulk card, which has one line for each (see bulk_card.go).

// stepsRoom is how many characters the steps of a shared card may take together.
const stepsRoom = 4200

// drawSharedBody draws the body of a shared card. With tight it takes a third of the room, for a second try after Slack
// has refused the card. cutNote is a sentence that names the steps that are too long to show in full, or "" if there are none.
func drawSharedBody(card *approval.Card, tight bool) (blocks []slack.Block, cutNote string) {
	maxChars := stepsRoom
	if tight {
		maxChars /= 3
	}
	var cutSteps []string
	if showsStepsAsLines(card) {
		compared := compareSteps(card.Steps)
		blocks, cutSteps = shrinkToFit(maxChars, func(space Room) ([]slack.Block, []string) { return drawBulk(card, compared, space) })
		blocks = append(bulkOutcome(card, mentionsOf), blocks...)
	} else {
		blocks, cutSteps = shrinkToFit(maxChars, func(space Room) ([]slack.Block, []string) { return drawEachStep(card, space) })
	}
	if len(cutSteps) == 0 {
		return blocks, ""
	}
	cutNote = "Too long to show in full: step " + strings.Join(cutSteps, ", ") + "."
	if card.Lead().State == approval.Pending {
		return append(blocks, cutFootnote(card, cutNote, "Voting takes you through all of it")), cutNote
	}
	return append(blocks, cutFootnote(card, cutNote, "*View all* has the rest")), cutNote
}

// drawEachStep gives each step a heading and a body. space is the room for each part of a body. cutSteps has the
// numbers of the steps that are not shown in full.
func drawEachStep(card *approval.Card, space Room) (blocks []slack.Block, cutSteps []string) {
	for _, r := range card.Steps {
		body, whole := stepBody(r, space)
		if !whole {
			cutSteps = append(cutSteps, strconv.Itoa(r.IndexInPlan()+1))
		}
		blocks = append(blocks, stepHeading(card, r, stepTitleChars(space)))
		blocks = append(blocks, body...)
	}
	return blocks, cutSteps
}

// stepTitleChars is how long a step's title may be, given the room for each of the step's other parts.
func stepTitleChars(space Room) int { return min(max(space.Chars, 30), 80) }

// shrinkToFit calls draw with ever less room for each part, until its blocks hold at most maxChars characters. It
// returns both results of the last call. If even the least room is too much, it returns that drawing anyway.
func shrinkToFit[T any](maxChars int, draw func(perPart Room) ([]slack.Block, T)) ([]slack.Block, T) {
	const minChars, minLines = 20, 3
	perPart := Room{Chars: 1200, Lines: 14}
	for {
		blocks, result := draw(perPart)
		if perPart.Chars < minChars || countChars(blocks) <= maxChars {
			return blocks, result
		}
		perPart = Room{Chars: perPart.Chars * 2 / 3, Lines: max(perPart.Lines*2/3, minLines)}
	}
}

// stepHeading numbers and names a step, gives its state, and has its own button beside it.
func stepHeading(card *approval.Card, r *approval.View, titleChars int) slack.Block {
	words := fmt.Sprintf("*%d.* %s", r.IndexInPlan()+1, Code(actionAndTarget(r, titleChars)))
	if earlier, repeats := card.Repeats[r.ID]; repeats {
		words += fmt.Sprintf(" · ⚠️ the same as step %d", earlier+1)
	}
	if r.Proposed != nil {
		words += " · edited by " + Person(r.Editor)
	}
	if r.State != approval.Pending {
		words += "\n" + stateSummary(r, mentionsOf)
	}
	var beside *slack.Accessory
	switch {
	case r.State == approval.Pending && r.Uneditable == nil: // Uneditable is an error if no edit could be checked.
		beside = slack.NewAccessory(editButton(card, r))
	case r.Undoable:
		beside = slack.NewAccessory(undoButton(card, r))
	case r.State == approval.Unknown:
		words += "\n" + stateMeanings[r.State]
		beside = slack.NewAccessory(whatHappenedButton(card, r))
	}
	return slack.NewSectionBlock(mrkdwn(words), nil, beside)
}

// stepBody shows in one block what there is to quote of a step's ending, then its preview, and then its arguments. It
// reports whether the preview and the arguments are shown in full.
func stepBody(r *approval.View, space Room) (_ []slack.Block, whole bool) {
	var parts []slack.Block
	whole = true
	if r.Ending != nil {
		parts = endingQuotes(r.Ending, space.Chars)
	}
	if lines := previewLines(r.Preview); len(lines) > 0 {
		var text string
		text, whole = ShowLines(lines, space)
		parts = append(parts, Listing(noCaption, text))
	}
	if len(r.Args) > 0 {
		text, all := ShowArgs(r.Args, space)
		parts = append(parts, Listing(noCaption, text))
		whole = whole && all
	}
	return mergeRichText(parts), whole
}

// endingQuotes quotes whichever of these an ending has: its postcheck's details, its reason, and people's notes.
func endingQuotes(ending *approval.Ending, maxChars int) []slack.Block {
	return slices.Concat(
		postcheckDetails(ending, maxChars),
		clippedQuote(noCaption, ending.Reason, maxChars),
		clippedQuote(noCaption, ending.Note, maxChars),
	)
}

// previewLines gives all that a preview showed, line by line.
func previewLines(p *approval.Preview) []string {
	if p == nil {
		return nil
	}
	lines := slices.Clone(p.Diff)
	if p.HasDiff && len(lines) == 0 {
		lines = append(lines, "(no change: the preview found it as the call would leave it)")
	}
	if p.Text != "" {
		lines = append(lines, strings.Split(strings.TrimRight(p.Text, "\n"), "\n")...)
	}
	if p.Omitted > 0 {
		lines = append(lines, fmt.Sprintf("… and %d more lines, which were not kept", p.Omitted))
	}
	if p.Failure != "" {
		lines = append(lines, "(the preview failed: "+p.Failure+")")
	}
	return lines
}
