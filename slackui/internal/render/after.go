package render

import (
	"fmt"
	"slices"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
)

// This file draws what follows a run: its postcheck and its Undo.

var findingWords = map[approval.Finding]string{
	"":                       "⏳ Checking whether it worked…", // The postcheck has no finding yet.
	approval.CheckPassed:     "💚 Its check *passed*.",
	approval.CheckFailed:     "🔴 Its check *failed*.",
	approval.CheckUnreadable: "❔ Its check *could not tell* whether it worked.",
}

// afterwards has a line for a request's Undo and one for its postcheck, each after a line break. It may be "".
func afterwards(r *approval.View) (words string) {
	switch undo := r.LatestUndo; {
	case undo == nil:
	case undo.Worked:
		words += "\n⏪ It was *undone*. " + undo.Link
	case undo.State == approval.Succeeded:
		words += "\n⏪ Its Undo ran, but was edited or has not passed its check. " + undo.Link
	case undo.State.Ended():
		words += fmt.Sprintf("\n⏪ Its Undo ended as *%s*. %s", undo.State, undo.Link)
	default:
		words += "\n⏪ An Undo is proposed. " + undo.Link
	}
	if r.Ending != nil && r.Ending.Postcheck != nil {
		words += "\n" + findingWords[r.Ending.Finding()]
	}
	return words
}

// checkDetails says what a finished postcheck rests on. e may be nil.
func checkDetails(e *approval.Ending, room int) []slack.Block {
	if e.Finding() == "" {
		return nil
	}
	return checkFacts(e.Postcheck.Reason, e.Postcheck.Shown, room)
}

func checkFacts(reason, shown string, room int) []slack.Block {
	if shown != "" {
		reason += "\nIt read: " + shown
	}
	return quote("", reason, room)
}

// undoWarning says that a pending card is an Undo, and whether things are still as the first call left them.
func undoWarning(r *approval.View) []slack.Block {
	switch u := r.Undoing; {
	case u == nil || r.State != approval.Pending:
		return nil
	case u.Found == "": // The present state could not be read.
		return []slack.Block{Section("⏪ This is an *Undo*. ⚠️ mastbot *cannot tell* whether anything has changed since the first call, so this could overwrite a newer change.")}
	case len(u.Moved) == 0: // The state is no different from what the first call left.
		return []slack.Block{Section("⏪ This is an *Undo*. What the first call changed is still as it left it.")}
	}
	blocks := []slack.Block{Section("⏪ This is an *Undo*. ⚠️ *Things are no longer as the first call left them,* so this may overwrite someone's newer change.")}
	if r.Undoing.Channel != r.Terms.Channel { // The first card was in another channel, so its state is not shown here.
		return blocks
	}
	text, _ := ShowLines(r.Undoing.Moved, tightRoom)
	return append(blocks, Listing("Since the first call", text))
}

func isUndoable(r *approval.View) bool { return r.Undoable }

func undoButton(card *approval.Card, r *approval.View) *slack.ButtonBlockElement {
	return button(ActionUndo, "Undo", Ref{Request: r.ID, version: card.Version})
}

// undoButtons returns the card's own button for an Undo, if it has one. The steps of a small plan have theirs beside them.
func undoButtons(card *approval.Card) []slack.BlockElement {
	switch {
	case !slices.ContainsFunc(card.Steps, isUndoable):
	case !card.Shared():
		return []slack.BlockElement{undoButton(card, card.Steps[0])}
	case isBulk(card):
		return []slack.BlockElement{button(ActionUndoSteps, "Undo a step", refTo(card))}
	}
	return nil
}

// UndoStepsView lists the steps of a bulk card that can be undone, each with its button.
func UndoStepsView(card *approval.Card) slack.ModalViewRequest {
	return stepsView("Undo a step", card, isUndoable, undoButton)
}

// UndoProposedView replaces an [UndoStepsView] once one of its buttons has worked.
func UndoProposedView() slack.ModalViewRequest {
	return Modal("Undo a step", "", "", Ref{}, Section("The Undo is proposed. Nothing runs until its card is approved."))
}
