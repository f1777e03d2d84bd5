package render

import (
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
)

// This file has the frame that all modals share, and the small modals that ask for a note.

// These are the callback IDs of the modals. Slack sends one back with a submit, to say which form it came from.
const (
	FormEdit         = "edit"
	FormReview       = "review" // confirms an edit
	FormReject       = "reject"
	FormApprove      = "approve" // the last page of a call that is shown in full
	FormChoose       = "choose"  // approves some steps of a card, and rejects the rest
	FormWhatHappened = "finding" // a person's note on an unknown outcome, and not the finding of a postcheck
)

// NoteBlock is the block ID of a modal's [NoteInput].
const NoteBlock = "note"

// Modal returns a modal whose submit brings back callback, which is one of the IDs above, and about. submit labels the
// submit button. If it is "", the modal can only be closed.
func Modal(title, callback, submit string, about Ref, blocks ...slack.Block) slack.ModalViewRequest {
	view := slack.ModalViewRequest{
		Type:            slack.VTModal,
		Title:           Plain(title),
		Close:           Plain("Close"),
		CallbackID:      callback,
		PrivateMetadata: about.String(),
		Blocks:          slack.Blocks{BlockSet: blocks},
	}
	if submit != "" {
		view.Submit = Plain(submit)
		view.Close = Plain("Cancel")
	}
	return view
}

// readOnlyModal returns a modal that has no submit button.
func readOnlyModal(title string, about Ref, blocks ...slack.Block) slack.ModalViewRequest {
	const noCallback, noSubmit = "", ""
	return Modal(title, noCallback, noSubmit, about, blocks...)
}

// Heading returns a header block that names a request's call.
func Heading(r *approval.View) slack.Block {
	return slack.NewHeaderBlock(Plain(HeadlineOf(r)))
}

func cardHeading(card *approval.Card) slack.Block {
	return slack.NewHeaderBlock(Plain(headerOf(card)))
}

// NoteHint says who reads a note on a request.
func NoteHint(r *approval.View) string {
	if r.Undoing != nil { // An Undo is proposed by a person, so no agent waits for its outcome.
		return "This goes in the audit record."
	}
	return "The agent reads this, and it goes in the audit record."
}

// NoteInput returns an input for up to 2,000 characters of free text. Its block ID is [NoteBlock], so a modal can
// have only one.
func NoteInput(label, hint string, optional bool) slack.Block {
	element := slack.NewPlainTextInputBlockElement(nil, InputAction).WithMultiline(true).WithMaxLength(2000)
	return slack.NewInputBlock(NoteBlock, Plain(label), Plain(hint), element).WithOptional(optional)
}

// reasonInput returns the optional input in which a person says why they reject steps of a card.
func reasonInput(card *approval.Card) slack.Block {
	const optional = true
	return NoteInput("Reason", NoteHint(card.Lead()), optional)
}

// RejectView asks for an optional reason to reject a card. It warns if that ends later steps of the plan too.
func RejectView(card *approval.Card) slack.ModalViewRequest {
	title := "Reject call"
	if card.Shared() {
		title = "Reject all steps"
	}
	blocks := []slack.Block{cardHeading(card)}
	const subject = "Rejecting"
	if warning := laterStepsWarning(subject, card); warning != "" {
		blocks = append(blocks, Section(strings.TrimSpace(warning)))
	}
	blocks = append(blocks, reasonInput(card))
	return Modal(title, FormReject, "Reject", refTo(card), blocks...)
}

// WhatHappenedView asks a person for a note on what became of a call whose outcome is unknown.
// about.Request must be a step of the card. For the button of a bulk card it lists the unknown steps instead, each
// with a button of its own.
func WhatHappenedView(card *approval.Card, about Ref) slack.ModalViewRequest {
	if about.listsSteps {
		return stepsView("Record what happened", card, isUnknown, whatHappenedButton)
	}
	const optional = false
	heading := Heading(card.Step(about.Request))
	note := NoteInput("What you found", "Did the call take effect? This joins the audit record, and the state stays unknown.", optional)
	return Modal("Record what happened", FormWhatHappened, "Record", about, heading, note)
}

// NoticeView replaces a form that can no longer be used. words is mrkdwn.
func NoticeView(words string) slack.ModalViewRequest {
	return readOnlyModal("Not done", Ref{}, Section(words))
}

// InputAction is the action ID of every input. The ID of its block tells one input from another.
const InputAction = "value"

// HelpBlock is the block ID of the Edit form's last line.
const HelpBlock = "help"

// AsUpdate prepares a modal to replace one that is already open. Slack may submit the untouched inputs of such a modal
// as empty. So its checkboxes start unticked, and the Edit form's help says that an empty field stays as it is.
// It also sets Ref.Updated, so that the code which reads the submit knows that an empty input may be an untouched one.
// The blocks of view are changed in place.
func AsUpdate(view slack.ModalViewRequest) slack.ModalViewRequest {
	about := ParseRef(view.PrivateMetadata)
	about.Updated = true
	view.PrivateMetadata = about.String()
	for i, block := range view.Blocks.BlockSet {
		if block.ID() == HelpBlock {
			const help = "Nothing runs until you confirm, on the next screen. An empty field stays as it is. To leave an argument out, close this and click Edit again."
			view.Blocks.BlockSet[i] = slack.NewContextBlock(HelpBlock, Plain(help))
		}
		if input, isInput := block.(*slack.InputBlock); isInput {
			if boxes, hasBoxes := input.Element.(*slack.CheckboxGroupsBlockElement); hasBoxes {
				boxes.InitialOptions = nil
			}
		}
	}
	return view
}
