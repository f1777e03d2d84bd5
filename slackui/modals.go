package slackui

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
)

// Callback IDs of the modals.
const (
	formEdit    = "edit"
	formReview  = "review"
	formReject  = "reject"
	formApprove = "approve"
	formChoose  = "choose"
	formFinding = "finding"
	noteBlock   = "note"
)

func modal(title, callback, submit string, about ref, blocks ...slack.Block) slack.ModalViewRequest {
	view := slack.ModalViewRequest{
		Type: slack.VTModal, Title: plain(title), Close: plain("Close"),
		CallbackID: callback, PrivateMetadata: about.String(), Blocks: slack.Blocks{BlockSet: blocks},
	}
	if submit != "" {
		view.Submit, view.Close = plain(submit), plain("Cancel")
	}
	return view
}

func heading(r *approval.View) slack.Block {
	return slack.NewHeaderBlock(plain(headlineOf(r)))
}

func cardHeading(card *approval.Card) slack.Block {
	return slack.NewHeaderBlock(plain(headerOf(card)))
}

func noteInput(label, hint string, optional bool) slack.Block {
	element := slack.NewPlainTextInputBlockElement(nil, inputAction).WithMultiline(true).WithMaxLength(2000)
	return slack.NewInputBlock(noteBlock, plain(label), plain(hint), element).WithOptional(optional)
}

func rejectView(card *approval.Card) slack.ModalViewRequest {
	title := "Reject call"
	if card.Shared() {
		title = "Reject all steps"
	}
	blocks := []slack.Block{cardHeading(card)}
	if warning := endsLaterSteps("Rejecting", card); warning != "" {
		blocks = append(blocks, section(strings.TrimSpace(warning)))
	}
	blocks = append(blocks, noteInput("Reason", "The agent reads this, and it goes in the audit record.", true))
	return modal(title, formReject, "Reject", refTo(card), blocks...)
}

func findingView(card *approval.Card, about ref) slack.ModalViewRequest {
	return modal("Record what happened", formFinding, "Record", about, heading(card.Step(about.request)),
		noteInput("What you found", "Did the call take effect? This joins the audit record, and the state stays unknown.", false))
}

// noticeView replaces a form that can no longer be used.
func noticeView(words string) slack.ModalViewRequest {
	return modal("Not done", "", "", ref{}, section(words))
}

// maxAckBytes stays under the size at which Slack silently drops a Socket Mode acknowledgement.
const maxAckBytes = 19_000

// reviewView shows an edit's before and after, for its author to confirm. kept names
// the arguments in which a difference was put down to Slack, and not to the author.
func reviewView(about ref, d *requests.Review, kept []string) slack.ModalViewRequest {
	r, diff := d.Call, d.Diff
	about.draft = d.Draft
	submit, consequence := "Approve", "Confirming approves this call, and it runs."
	if !d.Votes {
		submit, consequence = "Save edit", "Saving casts no vote: approve on the card afterwards."
	} else if d.Missing > 0 {
		consequence = fmt.Sprintf("Confirming counts as your approval. It will need %d more.", d.Missing)
	}
	if len(diff) > 0 && len(r.Votes) > 0 {
		consequence += " Earlier approvals are void."
	}
	for space := (room{2800, 40}); ; space.chars /= 2 {
		blocks := []slack.Block{heading(r), section("*You changed nothing.*")}
		if len(diff) > 0 {
			text, _ := showLines(diff, space)
			blocks[1] = listing("Your edit: before → after", text)
		}
		if len(kept) > 0 {
			blocks = append(blocks, section("⚠️ *Not changed:* the outer spaces, line ends, curly quotes or entities in "+code(strings.Join(kept, ", "))+
				" are kept as they were, since Slack can alter those by itself. If you meant it, go back and tick it under *"+exactLabel+"*."))
		}
		preview, _ := showPreview("Its effect: now → after", r.Preview, space, true)
		args, whole := showArgs(r.Args, room{space.chars, 20})
		blocks = append(append(blocks, preview...), listing("It will run with", args))
		if !whole {
			blocks = append(blocks, footnote("Long values are cut here. They run in full."))
		}
		view := modal("Review edit", formReview, submit, about,
			append(blocks, section(consequence), noteInput("Note", "The agent reads this, and it goes in the audit record.", true))...)
		view.Close = plain("Back")
		if text, _ := json.Marshal(view); len(text) <= maxAckBytes {
			return view
		}
	}
}
