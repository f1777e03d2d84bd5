package slackui

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/plaintext"
	"github.com/mastbot/mastbot/internal/requests"
)

// Callback IDs of the modals.
const (
	formEdit    = "edit"
	formReview  = "review"
	formReject  = "reject"
	formFinding = "finding"
	noteBlock   = "note"
)

// ref is what a button or a modal carries: "request:version", and for a review ":draft".
type ref struct {
	request string
	version int // of the card
	draft   string
}

func refTo(card *approval.Card) ref { return ref{request: card.ID, version: card.Version} }

func parseRef(text string) ref {
	parts := append(strings.Split(text, ":"), "", "")
	version, _ := strconv.Atoi(parts[1])
	return ref{parts[0], version, parts[2]}
}

func (r ref) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s:%d:%s", r.request, r.version, r.draft), ":")
}

func (r ref) by(user string) requests.Click {
	return requests.Click{Request: r.request, Version: r.version, Person: approval.Person{SlackID: user}, Via: approval.ViaSlack}
}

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
	return slack.NewHeaderBlock(plain(plaintext.Clip(headlineOf(r), 150)))
}

func noteInput(label, hint string, optional bool) slack.Block {
	element := slack.NewPlainTextInputBlockElement(nil, inputAction).WithMultiline(true).WithMaxLength(2000)
	return slack.NewInputBlock(noteBlock, plain(label), plain(hint), element).WithOptional(optional)
}

func rejectView(card *approval.Card) slack.ModalViewRequest {
	return modal("Reject call", formReject, "Reject", refTo(card), heading(card.Lead()),
		noteInput("Reason", "The agent reads this, and it goes in the audit record.", true))
}

func findingView(card *approval.Card) slack.ModalViewRequest {
	return modal("Record what happened", formFinding, "Record", refTo(card), heading(card.Lead()),
		noteInput("What you found", "Did the call take effect? This joins the audit record, and the state stays unknown.", false))
}

// noticeView replaces a form that can no longer be used.
func noticeView(words string) slack.ModalViewRequest {
	return modal("Not done", "", "", ref{}, section(words))
}

// maxAckBytes stays under the size at which Slack silently drops a Socket Mode acknowledgement.
const maxAckBytes = 19_000

// reviewView shows an edit's before and after, for its author to confirm.
func reviewView(about ref, d *requests.Review) slack.ModalViewRequest {
	r, diff := d.Call, d.Diff
	about.draft = d.Draft
	consequence := "Confirming approves this call, and it runs."
	if d.Missing > 0 {
		consequence = fmt.Sprintf("Confirming counts as your approval. It will need %d more.", d.Missing)
	}
	if len(diff) > 0 && len(r.Votes) > 0 {
		consequence += " Earlier approvals are void."
	}
	for space := (room{2800, 40}); ; space.chars /= 2 {
		blocks := []slack.Block{heading(r), section("*You changed nothing.* " +
			"A change to only a value's outer spaces, curly quotes or entities does not count, since Slack makes those by itself.")}
		if len(diff) > 0 {
			text, _ := showLines(diff, space)
			blocks[1] = listing("Your edit: before → after", text)
		}
		preview, _ := showPreview("Its effect: now → after", r.Preview, space, true)
		args, whole := showArgs(r.Args, room{space.chars, 20})
		if blocks = append(append(blocks, preview...), listing("It will run with", args)); !whole {
			blocks = append(blocks, footnote("Long values are cut here. They run in full."))
		}
		view := modal("Review edit", formReview, "Approve", about,
			append(blocks, section(consequence), noteInput("Note", "The agent reads this, and it goes in the audit record.", true))...)
		view.Close = plain("Back")
		if text, _ := json.Marshal(view); len(text) <= maxAckBytes {
			return view
		}
	}
}

const (
	listingChars    = 2900
	listingsPerPage = 3
)

// pageView shows one page, counted from 0, of a whole call and its preview.
func pageView(card *approval.Card, page int) slack.ModalViewRequest {
	r := card.Steps[0]
	var listings []slack.Block
	add := func(caption, text string) {
		for _, part := range split(text, listingChars) {
			listings, caption = append(listings, listing(caption, part)), ""
		}
	}
	args, _ := showArgs(r.Args, unlimited)
	if p := r.Preview; p != nil {
		lines := p.Diff
		if p.Omitted > 0 {
			lines = append(slices.Clone(lines), fmt.Sprintf("… and %d more lines, which were not kept", p.Omitted))
		}
		add("Change", plaintext.Spell(strings.Join(lines, "\n")))
	}
	add("Arguments", args)
	pages := slices.Collect(slices.Chunk(listings, listingsPerPage))
	page = min(max(page, 0), len(pages)-1)
	blocks := []slack.Block{heading(r), footnote(fmt.Sprintf("Page %d of %d · revision %d · %s · digest %s",
		page+1, len(pages), r.Revision, size(r.Bytes), code(shortDigest(r.Digest))))}
	var buttons []slack.BlockElement
	if page > 0 {
		buttons = append(buttons, button(actionPage+strconv.Itoa(page-1), "Previous", refTo(card)))
	}
	if page < len(pages)-1 {
		buttons = append(buttons, button(actionPage+strconv.Itoa(page+1), "Next", refTo(card)))
	}
	if blocks = append(blocks, pages[page]...); len(buttons) > 0 {
		blocks = append(blocks, slack.NewActionBlock("", buttons...))
	}
	return modal("The whole call", "", "", refTo(card), blocks...)
}
