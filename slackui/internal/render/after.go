package render

import (
	"fmt"
	"slices"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
)

// This file draws the parts of a card that are about postchecks and Undos. The call that an Undo takes back is called
// the first call.

// postcheckWords has a line of mrkdwn for each finding of a postcheck.
var postcheckWords = map[approval.Finding]string{
	"":                       "⏳ Checking whether it worked…", // The postcheck has no finding yet.
	approval.CheckPassed:     "💚 Its check *passed*.",
	approval.CheckFailed:     "🔴 Its check *failed*.",
	approval.CheckUnreadable: "❔ Its check *could not tell* whether it worked.",
}

// undoAndPostcheckLines returns a line about the latest Undo of a request, and one about its postcheck. Each begins
// with a line break, so that it can follow the request's state. The result is "" if the request has neither.
func undoAndPostcheckLines(r *approval.View) (words string) {
	switch undo := r.LatestUndo; {
	case undo == nil:
	case undo.Worked: // It succeeded unedited, and passed any postcheck.
		words += "\n⏪ It was *undone*. " + undo.Link
	case undo.State == approval.Succeeded:
		words += "\n⏪ Its Undo ran, but was edited or has not passed its check. " + undo.Link
	case undo.State.Ended():
		words += fmt.Sprintf("\n⏪ Its Undo ended as *%s*. %s", undo.State, undo.Link)
	default:
		words += "\n⏪ An Undo is proposed. " + undo.Link
	}
	if r.Ending != nil && r.Ending.Postcheck != nil {
		words += "\n" + postcheckWords[r.Ending.Finding()]
	}
	return words
}

// postcheckDetails quotes the reason for a postcheck's finding, and what the postcheck read. It returns nil if ending
// is nil, or has no finding.
func postcheckDetails(ending *approval.Ending, maxChars int) []slack.Block {
	if ending.Finding() == "" {
		return nil
	}
	return quotePostcheck(ending.Postcheck.Reason, ending.Postcheck.Shown, maxChars)
}

// quotePostcheck quotes a postcheck's reason, followed by what it last read, if anything.
func quotePostcheck(reason, lastRead string, maxChars int) []slack.Block {
	if lastRead != "" {
		reason += "\nIt read: " + lastRead
	}
	return clippedQuote(noCaption, reason, maxChars)
}

// undoWarning says that a pending card is an Undo, and whether things are still as the first call left them.
func undoWarning(r *approval.View) []slack.Block {
	undoing := r.Undoing
	switch {
	case undoing == nil || r.State != approval.Pending:
		return nil
	case undoing.Found == "": // The present state of what the first call changed could not be read.
		return []slack.Block{Section("⏪ This is an *Undo*. ⚠️ mastbot *cannot tell* whether anything has changed since the first call, so this could overwrite a newer change.")}
	case len(undoing.Moved) == 0: // Moved is the diff from the state that the first call left to the present one.
		return []slack.Block{Section("⏪ This is an *Undo*. What the first call changed is still as it left it.")}
	}
	blocks := []slack.Block{Section("⏪ This is an *Undo*. ⚠️ *Things are no longer as the first call left them,* so this may overwrite someone's newer change.")}
	if undoing.Channel != r.Terms.Channel { // The first call's card is in another channel, so the diff is not shown here.
		return blocks
	}
	text, _ := ShowLines(undoing.Moved, tightRoom)
	return append(blocks, Listing("Since the first call", text))
}

func isUndoable(r *approval.View) bool { return r.Undoable }

func undoButton(card *approval.Card, r *approval.View) *slack.ButtonBlockElement {
	return button(ActionUndo, "Undo", Ref{Request: r.ID, version: card.Version})
}

// undoButtons returns the Undo button for the foot of a card, if a step can be undone. A bulk card, which has one line
// for each of its many steps, gets a button that opens [UndoStepsView]. Any other card of several steps gets none,
// because each step has a button beside it.
func undoButtons(card *approval.Card) []slack.BlockElement {
	switch {
	case !slices.ContainsFunc(card.Steps, isUndoable):
	case !card.Shared():
		return []slack.BlockElement{undoButton(card, card.Steps[0])}
	case showsStepsAsLines(card):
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
	return readOnlyModal("Undo a step", Ref{}, Section("The Undo is proposed. Nothing runs until its card is approved."))
}
