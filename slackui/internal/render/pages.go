package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

const (
	listingChars = 2900 // in one block
	pageChars    = 3 * listingChars
	pageBlocks   = 60
	// ChoicesInList is the most checkboxes that one input holds.
	ChoicesInList = 10
	// ChoiceBlock begins the block ID of each input in which steps are ticked.
	ChoiceBlock = "steps"
	// FirstChoiceBlock is the block ID of the first of them.
	FirstChoiceBlock = ChoiceBlock + "1"
)

// Pages is all of a card's calls and previews, laid out over the pages of a modal.
type Pages struct {
	card  *approval.Card
	about Ref
	all   [][]slack.Block // the blocks of each page
	// filled counts the characters on the last page.
	filled int
}

// NewPages lays a card out. If unmasked is not nil, it holds the arguments to show for every step, by request ID.
func NewPages(card *approval.Card, about Ref, unmasked map[string]approval.Args) Pages {
	p := Pages{card: card, about: about, all: [][]slack.Block{nil}}
	for _, r := range card.Steps {
		args := r.Args
		step := ""
		if unmasked != nil {
			args = unmasked[r.ID]
		}
		if card.Shared() {
			step = fmt.Sprintf("%d. %s · ", r.Position()+1, Excerpt(r.Tool, 64))
		}
		if card.Shared() && r.State == approval.Rejected {
			step += "rejected · "
		}
		p.add(step+"Change", plaintext.Spell(strings.Join(previewLines(r.Preview), "\n")))
		text, _ := ShowArgs(args, unlimited)
		p.add(step+"Arguments", text)
		p.add(step+whereCaption, plaintext.Spell(strings.Join(placeLines(r), "\n")))
	}
	return p
}

// NewFilePages lays out the files that came with a card's call.
func NewFilePages(card *approval.Card, about Ref, files []approval.File) Pages {
	p := Pages{card: card, about: about, all: [][]slack.Block{nil}}
	for _, file := range files {
		caption := Excerpt(file.Name, maxTitle)
		if card.Lead().Proposed != nil {
			caption += ", as it was sent before the edit"
		}
		p.add(caption, plaintext.Spell(cmp.Or(strings.ReplaceAll(file.Text, "\r\n", "\n"), "(empty)")))
	}
	return p
}

// add lays out a text, and begins new pages as it needs them.
func (p *Pages) add(caption, text string) {
	for _, part := range Split(text, listingChars) {
		p.filled += utf8.RuneCountInString(part)
		if p.filled > pageChars || len(p.all[len(p.all)-1]) == pageBlocks {
			p.all = append(p.all, nil)
			p.filled = utf8.RuneCountInString(part)
		}
		p.all[len(p.all)-1] = append(p.all[len(p.all)-1], Listing(caption, part))
		caption = ""
	}
}

// IsLast reports whether a page, counted from 0, is the last one or beyond it.
func (p Pages) IsLast(page int) bool { return page >= len(p.all)-1 }

// View shows one page, counted from 0. A number out of range gives the nearest page. Only the last page can have a
// button that votes.
func (p Pages) View(page int) slack.ModalViewRequest {
	page = min(max(page, 0), len(p.all)-1)
	facts := fmt.Sprintf("Page %d of %d", page+1, len(p.all))
	if r := p.card.Steps[0]; !p.card.Shared() {
		facts += fmt.Sprintf(" · revision %d · %s · digest %s", r.Revision, Size(r.Bytes), Code(shortDigest(r.Digest)))
	}
	title := "The whole call"
	if p.card.Shared() {
		title = "The whole plan"
	}
	if p.about.Files {
		title = "Files"
		facts += "\nThese are as they were when the agent asked. A part of its command that runs first could still change them."
	}
	if p.about.Unmasked {
		title = "Reveal"
		facts += "\n🔓 Secrets are shown here, to you alone. The audit log says that you looked."
	}
	blocks := append([]slack.Block{cardHeading(p.card), Footnote(facts)}, p.all[page]...)
	var buttons []slack.BlockElement
	if page > 0 {
		buttons = append(buttons, button(ActionPage+strconv.Itoa(page-1), "Previous", p.about))
	}
	if !p.IsLast(page) {
		buttons = append(buttons, button(ActionPage+strconv.Itoa(page+1), "Next", p.about))
	}
	if len(buttons) > 0 {
		blocks = append(blocks, slack.NewActionBlock("", buttons...))
	}
	switch {
	case !p.IsLast(page) || p.card.Lead().State != approval.Pending || !p.about.OffersVote:
		return Modal(title, "", "", p.about, blocks...)
	case p.about.OffersChoice:
		return Modal(title, FormChoose, "Submit", p.about, append(blocks, choices(p.card)...)...)
	case p.card.Shared():
		return Modal(title, FormApprove, "Approve all", p.about, blocks...)
	}
	return Modal(title, FormApprove, "Approve", p.about, blocks...)
}

// ChooseView lets a person pick which pending steps of a shared card to approve. All start out ticked.
func ChooseView(card *approval.Card) slack.ModalViewRequest {
	return Modal("Choose steps", FormChoose, "Submit", refTo(card), choices(card)...)
}

// choices has a ticked box for each pending step, and room for a reason.
func choices(card *approval.Card) []slack.Block {
	var options []*slack.OptionBlockObject
	for _, r := range card.Steps {
		if r.State == approval.Pending {
			// With false, an edited step's title shows its arguments too.
			options = append(options, slack.NewOptionBlockObject(r.ID, Plain(fmt.Sprintf("%d. %s", r.Position()+1, stepTitle(r, false, 70))), nil))
		}
	}
	blocks := []slack.Block{Section("You approve the ticked steps, and reject the rest. The ticked ones then run *without* those that you leave out." + endsLaterSteps("Leaving any out", card))}
	for list := range slices.Chunk(options, ChoicesInList) {
		boxes := slack.NewCheckboxGroupsBlockElement(InputAction, list...)
		boxes.InitialOptions = list
		label := "Steps to run"
		if len(blocks) > 1 {
			label = fmt.Sprintf("More steps to run (%d)", len(blocks))
		}
		blocks = append(blocks, slack.NewInputBlock(fmt.Sprint(ChoiceBlock, len(blocks)), Plain(label), nil, boxes).WithOptional(true))
	}
	return append(blocks, NoteInput("Reason", NoteHint(card.Lead()), true)) // The reason is optional.
}

// endsLaterSteps warns that a rejection ends the plan's later cards too. It is "" if there are none.
func endsLaterSteps(act string, card *approval.Card) string {
	last := card.Steps[len(card.Steps)-1]
	next := last.Position() + 2 // counted from 1
	total := len(last.Steps)
	switch {
	case next > total:
		return ""
	case next == total:
		return fmt.Sprintf(" %s also ends step %d, which comes after this card.", act, next)
	}
	return fmt.Sprintf(" %s also ends steps %d to %d, which come after this card.", act, next, total)
}
