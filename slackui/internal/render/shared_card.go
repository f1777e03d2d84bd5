package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
)

// stepsRoom is how many characters the steps of a shared card may take together.
const stepsRoom = 4200

// drawSteps draws the body of a shared card, and says what it leaves out, if anything. With tight it takes a third of
// the room.
func drawSteps(card *approval.Card, tight bool) (blocks []slack.Block, cutNote string) {
	budget := stepsRoom
	if tight {
		budget /= 3
	}
	var cut []string
	if isBulk(card) {
		c := compare(card.Steps)
		blocks, cut = fit(budget, func(space Room) ([]slack.Block, []string) { return drawBulk(card, c, space) })
		blocks = append(bulkOutcome(card, mentions), blocks...)
	} else {
		blocks, cut = fit(budget, func(space Room) ([]slack.Block, []string) { return drawEach(card, space) })
	}
	if len(cut) == 0 {
		return blocks, ""
	}
	cutNote = "Too long to show in full: step " + strings.Join(cut, ", ") + "."
	if card.Lead().State == approval.Pending {
		return append(blocks, Footnote("✂️ "+cutNote+" Voting takes you through all of it.")), cutNote
	}
	return append(blocks, Footnote("✂️ "+cutNote+" *View all* has the rest.")), cutNote
}

// drawEach gives each step blocks of its own, within some room. It returns the numbers of those that it cuts short.
func drawEach(card *approval.Card, space Room) (blocks []slack.Block, cut []string) {
	for _, r := range card.Steps {
		body, whole := stepBody(r, space)
		if !whole {
			cut = append(cut, strconv.Itoa(r.Position()+1))
		}
		blocks = append(append(blocks, stepHeading(card, r, min(max(space.Chars, 30), 80))), body...)
	}
	return blocks, cut
}

// fit draws with ever less room for each part, until the whole is within a budget of characters. If even the least
// room is too much, it returns that drawing anyway.
func fit[T any](budget int, draw func(each Room) ([]slack.Block, T)) ([]slack.Block, T) {
	const least = 20
	for each := (Room{1200, 14}); ; each = (Room{each.Chars * 2 / 3, max(each.Lines*2/3, 3)}) {
		if blocks, more := draw(each); each.Chars < least || weight(blocks) <= budget {
			return blocks, more
		}
	}
}

// stepHeading numbers and names a step, gives its state, and has its own button beside it.
func stepHeading(card *approval.Card, r *approval.View, limit int) slack.Block {
	words := fmt.Sprintf("*%d.* %s", r.Position()+1, Code(shortTitle(r, limit)))
	if earlier, repeats := card.Repeats[r.ID]; repeats {
		words += fmt.Sprintf(" · ⚠️ the same as step %d", earlier+1)
	}
	// Proposed is set once someone has edited the call.
	if r.Proposed != nil {
		words += " · edited by " + Person(r.Editor)
	}
	if r.State != approval.Pending {
		words += "\n" + verdictOf(r, mentions)
	}
	about := Ref{Request: r.ID, version: card.Version}
	var beside *slack.Accessory
	switch {
	case r.State == approval.Pending && r.Uneditable == nil:
		beside = slack.NewAccessory(button(ActionEdit, "Edit", about))
	case r.Undoable:
		beside = slack.NewAccessory(undoButton(card, r))
	case r.State == approval.Unknown:
		words += "\n" + stateMeanings[r.State]
		beside = slack.NewAccessory(button(ActionFinding, "Record what happened", about))
	}
	return slack.NewSectionBlock(mrkdwn(words), nil, beside)
}

// stepBody shows a step's change and arguments in one block, and reports whether that is all of them.
func stepBody(r *approval.View, space Room) (_ []slack.Block, whole bool) {
	var parts []slack.Block
	whole = true
	if e := r.Ending; e != nil {
		parts = slices.Concat(checkDetails(e, space.Chars), quote("", e.Reason, space.Chars), quote("", e.Note, space.Chars))
	}
	if lines := previewLines(r.Preview); len(lines) > 0 {
		var text string
		text, whole = ShowLines(lines, space)
		parts = append(parts, Listing("", text))
	}
	if len(r.Args) > 0 {
		text, all := ShowArgs(r.Args, space)
		parts = append(parts, Listing("", text))
		whole = whole && all
	}
	return joined(parts), whole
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
