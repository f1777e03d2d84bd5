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

// This file draws the modals that show in full what a card cuts short or masks. They open from the buttons View all,
// Reveal and Files, and before a vote on a card that must be read first. The modal for choosing among steps is here too.

const (
	listingChars = 2900             // the most characters in one listing
	pageChars    = 3 * listingChars // the most characters on one page
	pageBlocks   = 60               // the most listings on one page
	// ChoicesInList is the most checkboxes that one input holds.
	ChoicesInList = 10
	// ChoiceBlock begins the block ID of each input in which steps are ticked.
	ChoiceBlock = "steps"
	// FirstChoiceBlock is the block ID of the first of them.
	FirstChoiceBlock = ChoiceBlock + "1"
)

// Pages is all of a card's calls and previews, laid out over the pages of a modal.
type Pages struct {
	card          *approval.Card
	about         Ref             // says what kind of pages these are, and is carried by their buttons
	pages         [][]slack.Block // the blocks of each page; there is always at least one page
	lastPageChars int
}

// NewPages lays a card out. If unmasked is not nil, it holds the arguments to show for every step, by request ID.
func NewPages(card *approval.Card, about Ref, unmasked map[string]approval.Args) Pages {
	p := Pages{card: card, about: about, pages: [][]slack.Block{nil}}
	for _, r := range card.Steps {
		args := r.Args
		if unmasked != nil {
			args = unmasked[r.ID]
		}
		step := "" // begins each caption
		if card.Shared() {
			step = fmt.Sprintf("%d. %s · ", r.IndexInPlan()+1, VisibleExcerpt(r.Tool, 64))
		}
		if card.Shared() && r.State == approval.Rejected {
			step += "rejected · "
		}
		p.add(step+"Change", plaintext.SpellInvisible(strings.Join(previewLines(r.Preview), "\n")))
		argsText, _ := ShowArgs(args, unlimited)
		p.add(step+"Arguments", argsText)
		p.add(step+whereCaption, plaintext.SpellInvisible(strings.Join(placeLines(r), "\n")))
	}
	return p
}

// NewFilePages lays out the files that a coding agent's command uses, as they were sent with the call.
func NewFilePages(card *approval.Card, about Ref, files []approval.File) Pages {
	p := Pages{card: card, about: about, pages: [][]slack.Block{nil}}
	for _, file := range files {
		caption := VisibleExcerpt(file.Name, maxTitleChars)
		if card.Lead().Proposed != nil { // Someone has edited the call.
			caption += ", as it was sent before the edit"
		}
		text := strings.ReplaceAll(file.Text, "\r\n", "\n")
		p.add(caption, plaintext.SpellInvisible(cmp.Or(text, "(empty)")))
	}
	return p
}

// add lays out a text, and begins new pages as it needs them. An empty text adds nothing, not even its caption.
func (p *Pages) add(caption, text string) {
	for _, part := range Split(text, listingChars) {
		chars := utf8.RuneCountInString(part)
		last := len(p.pages) - 1
		if p.lastPageChars+chars > pageChars || len(p.pages[last]) == pageBlocks {
			p.pages = append(p.pages, nil)
			p.lastPageChars = 0
			last++
		}
		p.pages[last] = append(p.pages[last], Listing(caption, part))
		p.lastPageChars += chars
		caption = noCaption
	}
}

// IsLast reports whether a page, counted from 0, is the last one or beyond it.
func (p Pages) IsLast(page int) bool { return page >= len(p.pages)-1 }

// View shows one page, counted from 0. A number out of range gives the nearest page. Only the last page can have a
// button that votes.
func (p Pages) View(page int) slack.ModalViewRequest {
	page = min(max(page, 0), len(p.pages)-1)
	facts := fmt.Sprintf("Page %d of %d", page+1, len(p.pages))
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
	blocks := append([]slack.Block{cardHeading(p.card), Footnote(facts)}, p.pages[page]...)
	var buttons []slack.BlockElement
	if page > 0 {
		buttons = append(buttons, button(ActionPage+strconv.Itoa(page-1), "Previous", p.about))
	}
	if !p.IsLast(page) {
		buttons = append(buttons, button(ActionPage+strconv.Itoa(page+1), "Next", p.about))
	}
	if len(buttons) > 0 {
		blocks = append(blocks, slack.NewActionBlock(noBlockID, buttons...))
	}
	canVote := p.IsLast(page) && p.card.Lead().State == approval.Pending && p.about.OffersVote
	switch {
	case !canVote:
		return readOnlyModal(title, p.about, blocks...)
	case p.about.OffersChoice:
		return Modal(title, FormChoose, "Submit", p.about, append(blocks, choiceInputs(p.card)...)...)
	case p.card.Shared():
		return Modal(title, FormApprove, "Approve all", p.about, blocks...)
	}
	return Modal(title, FormApprove, "Approve", p.about, blocks...)
}

// ChooseView lets a person pick which pending steps of a shared card to approve. All start out ticked.
func ChooseView(card *approval.Card) slack.ModalViewRequest {
	return Modal("Choose steps", FormChoose, "Submit", refTo(card), choiceInputs(card)...)
}

// choiceInputs returns a ticked box for each pending step, and an input for a reason. The boxes are spread over inputs
// with the block IDs "steps1", "steps2" and so on. Each box's value is its step's request ID.
func choiceInputs(card *approval.Card) []slack.Block {
	const titleChars = 70 // Slack allows 75 in an option, and the step's number takes some.
	var options []*slack.OptionBlockObject
	for _, r := range card.Steps {
		if r.State == approval.Pending {
			label := fmt.Sprintf("%d. %s", r.IndexInPlan()+1, stepTitle(r, titleChars))
			options = append(options, slack.NewOptionBlockObject(r.ID, Plain(label), nil))
		}
	}
	const help = "You approve the ticked steps, and reject the rest. The ticked ones then run *without* those that you leave out."
	blocks := []slack.Block{Section(help + laterStepsWarning("Leaving any out", card))}
	number := 0
	for list := range slices.Chunk(options, ChoicesInList) {
		number++
		boxes := slack.NewCheckboxGroupsBlockElement(InputAction, list...)
		boxes.InitialOptions = list
		label := "Steps to run"
		if number > 1 {
			label = fmt.Sprintf("More steps to run (%d)", number)
		}
		blocks = append(blocks, slack.NewInputBlock(fmt.Sprint(ChoiceBlock, number), Plain(label), nil, boxes).WithOptional(true))
	}
	return append(blocks, reasonInput(card))
}

// laterStepsWarning warns that a rejection also ends the steps on the plan's later cards. It returns "" if there are
// none, and otherwise a sentence that begins with a space. act is that sentence's subject, such as "Rejecting".
func laterStepsWarning(act string, card *approval.Card) string {
	last := card.Steps[len(card.Steps)-1]
	next := last.IndexInPlan() + 2 // the number of the step after the card's last, counted from 1
	total := len(last.Steps)       // in the whole plan
	switch {
	case next > total:
		return ""
	case next == total:
		return fmt.Sprintf(" %s also ends step %d, which comes after this card.", act, next)
	}
	return fmt.Sprintf(" %s also ends steps %d to %d, which come after this card.", act, next, total)
}
