package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
)

// Ref is what a button or a modal carries: which card it is about, and what is being done with that. It goes to Slack
// as a short text, and comes back with the click or the submit.
//
// The pages below are those of a modal that shows in full what a card cuts short or masks.
type Ref struct {
	// Request is a request's ID. A card has the ID of its first step. On a Stop button it is a conversation's ID.
	Request string
	version int    // of the card as it was shown, so that a vote on a card that has since changed can be refused
	Draft   string // the ID of a stored edit that its author has yet to confirm
	// MustReadFirst is set on Approve all and Choose if their shared card leaves text out. The click then opens its pages.
	MustReadFirst bool
	// Unmasked is set if a modal's pages show secrets.
	Unmasked bool
	// OffersVote is set if a modal's last page has a button that votes.
	OffersVote bool
	// OffersChoice is set if the voter then picks which steps of the plan to approve.
	OffersChoice bool
	// Files is set if the pages show the files that came with the call.
	Files bool
	// Updated is set on a form that replaced another view. Slack may submit its untouched inputs as empty.
	Updated bool
	// listsSteps is set on a bulk card's Record what happened, which first asks which step the note is about.
	listsSteps bool
}

func refTo(card *approval.Card) Ref { return Ref{Request: card.ID, version: card.Version} }

// flags points to each of r's flags, by the letter that stands for it in the text form.
func (r *Ref) flags() map[rune]*bool {
	return map[rune]*bool{
		'r': &r.MustReadFirst,
		'u': &r.Unmasked,
		'v': &r.OffersVote,
		'c': &r.OffersChoice,
		'b': &r.Updated,
		'f': &r.Files,
		'l': &r.listsSteps,
	}
}

// ParseRef reads "request:version:draft:flags", such as "r1:2" or "r1:2::uv". It never fails: a part that is missing
// or malformed is zero.
func ParseRef(text string) Ref {
	parts := append(strings.Split(text, ":"), "", "", "") // padded, so that there are at least four
	r := Ref{Request: parts[0], Draft: parts[2]}
	r.version, _ = strconv.Atoi(parts[1])
	for letter, flag := range r.flags() {
		*flag = strings.ContainsRune(parts[3], letter)
	}
	return r
}

// String writes the form that [ParseRef] reads.
func (r Ref) String() string {
	var letters []rune
	for letter, flag := range r.flags() {
		if *flag {
			letters = append(letters, letter)
		}
	}
	slices.Sort(letters)
	return strings.TrimRight(fmt.Sprintf("%s:%d:%s:%s", r.Request, r.version, r.Draft, string(letters)), ":")
}

// ClickBy returns a click by a Slack user on the request and card version that r names.
func (r Ref) ClickBy(user string) requests.Click {
	return requests.Click{Request: r.Request, Version: r.version, Person: approval.Person{SlackID: user}, Via: approval.ViaSlack}
}
