package slackui

import (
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
	listingChars = 2900
	pageChars    = 3 * listingChars
	pageBlocks   = 60
	// choicesInList is the most checkboxes that one input holds.
	choicesInList = 10
	choiceBlock   = "steps"
)

// pages is all of a card's calls and previews, laid out over the pages of a modal.
type pages struct {
	card  *approval.Card
	about ref
	all   [][]slack.Block
}

// newPages lays a card out. unmasked holds the arguments to show in place of the masked ones, by request.
func newPages(card *approval.Card, about ref, unmasked map[string]approval.Args) pages {
	p := pages{card: card, about: about, all: [][]slack.Block{nil}}
	filled := 0
	add := func(caption, text string) {
		for _, part := range split(text, listingChars) {
			filled += utf8.RuneCountInString(part)
			if filled > pageChars || len(p.all[len(p.all)-1]) == pageBlocks {
				p.all, filled = append(p.all, nil), utf8.RuneCountInString(part)
			}
			p.all[len(p.all)-1] = append(p.all[len(p.all)-1], listing(caption, part))
			caption = ""
		}
	}
	for _, r := range card.Steps {
		args, step := r.Args, ""
		if unmasked != nil {
			args = unmasked[r.ID]
		}
		if card.Shared() {
			step = fmt.Sprintf("%d. %s · ", r.Position()+1, excerpt(r.Tool, 64))
		}
		if card.Shared() && r.State == approval.Rejected {
			step += "rejected · "
		}
		add(step+"Change", plaintext.Spell(strings.Join(previewLines(r.Preview), "\n")))
		text, _ := showArgs(args, unlimited)
		add(step+"Arguments", text)
		add(step+"In the folder", plaintext.Spell(r.Dir))
	}
	return p
}

func (p pages) isLast(page int) bool { return page >= len(p.all)-1 }

// view shows one page, counted from 0. Only the last can vote.
func (p pages) view(page int) slack.ModalViewRequest {
	page = min(max(page, 0), len(p.all)-1)
	facts := fmt.Sprintf("Page %d of %d", page+1, len(p.all))
	if r := p.card.Steps[0]; !p.card.Shared() {
		facts += fmt.Sprintf(" · revision %d · %s · digest %s", r.Revision, size(r.Bytes), code(shortDigest(r.Digest)))
	}
	title := "The whole call"
	if p.card.Shared() {
		title = "The whole plan"
	}
	if p.about.unmasked {
		title, facts = "Reveal", facts+"\n🔓 Secrets are shown here, to you alone. The audit log says that you looked."
	}
	blocks := append([]slack.Block{cardHeading(p.card), footnote(facts)}, p.all[page]...)
	var buttons []slack.BlockElement
	if page > 0 {
		buttons = append(buttons, button(actionPage+strconv.Itoa(page-1), "Previous", p.about))
	}
	if !p.isLast(page) {
		buttons = append(buttons, button(actionPage+strconv.Itoa(page+1), "Next", p.about))
	}
	if len(buttons) > 0 {
		blocks = append(blocks, slack.NewActionBlock("", buttons...))
	}
	switch {
	case !p.isLast(page) || p.card.Lead().State != approval.Pending || !p.about.votes:
		return modal(title, "", "", p.about, blocks...)
	case p.about.chooses:
		return modal(title, formChoose, "Submit", p.about, append(blocks, choices(p.card)...)...)
	case p.card.Shared():
		return modal(title, formApprove, "Approve all", p.about, blocks...)
	}
	return modal(title, formApprove, "Approve", p.about, blocks...)
}

func chooseView(card *approval.Card) slack.ModalViewRequest {
	return modal("Choose steps", formChoose, "Submit", refTo(card), choices(card)...)
}

// choices has a ticked box for each pending step, and room for a reason.
func choices(card *approval.Card) []slack.Block {
	var options []*slack.OptionBlockObject
	for _, r := range card.Steps {
		if r.State == approval.Pending {
			options = append(options, slack.NewOptionBlockObject(r.ID, plain(fmt.Sprintf("%d. %s", r.Position()+1, stepTitle(r, false, 70))), nil))
		}
	}
	blocks := []slack.Block{section("You approve the ticked steps, and reject the rest. The ticked ones then run *without* those that you leave out." + endsLaterSteps("Leaving any out", card))}
	for list := range slices.Chunk(options, choicesInList) {
		boxes := slack.NewCheckboxGroupsBlockElement(inputAction, list...)
		boxes.InitialOptions = list
		label := "Steps to run"
		if len(blocks) > 1 {
			label = "More steps to run"
		}
		blocks = append(blocks, slack.NewInputBlock(fmt.Sprint(choiceBlock, len(blocks)), plain(label), nil, boxes).WithOptional(true))
	}
	return append(blocks, noteInput("Reason", "The agent reads this, and it goes in the audit record.", true))
}

// ticked lists the values of the boxes that are ticked in the inputs whose block IDs have a prefix.
func (s formState) ticked(prefix string) (values []string) {
	for block, input := range s {
		for _, option := range input[inputAction].Ticked {
			if strings.HasPrefix(block, prefix) {
				values = append(values, option.Value)
			}
		}
	}
	return values
}

// endsLaterSteps warns that a rejection ends the plan's later cards too. It is "" if there are none.
func endsLaterSteps(act string, card *approval.Card) string {
	last := card.Steps[len(card.Steps)-1]
	next, total := last.Position()+2, len(last.Steps)
	switch {
	case next > total:
		return ""
	case next == total:
		return fmt.Sprintf(" %s also ends step %d, which comes after this card.", act, next)
	}
	return fmt.Sprintf(" %s also ends steps %d to %d, which come after this card.", act, next, total)
}
