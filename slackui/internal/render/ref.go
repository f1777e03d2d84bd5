package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
)

// Ref is what a button or a modal carries: which card it is about, and what is being done with that.
type Ref struct {
	Request string
	version int    // of the card
	Draft   string // of an edit under review
	// Unread is set on the buttons of a card that leaves text out, which must be read first.
	Unread bool
	// These say what a modal's pages show, and what the last one offers.
	Unmasked, Votes, Chooses bool
}

func refTo(card *approval.Card) Ref { return Ref{Request: card.ID, version: card.Version} }

// flags gives the letter under which each flag is written.
func (r *Ref) flags() map[rune]*bool {
	return map[rune]*bool{'r': &r.Unread, 'u': &r.Unmasked, 'v': &r.Votes, 'c': &r.Chooses}
}

// ParseRef reads "request:version:draft:flags", whose end may be missing.
func ParseRef(text string) Ref {
	parts := append(strings.Split(text, ":"), "", "", "")
	r := Ref{Request: parts[0], Draft: parts[2]}
	r.version, _ = strconv.Atoi(parts[1])
	for letter, flag := range r.flags() {
		*flag = strings.ContainsRune(parts[3], letter)
	}
	return r
}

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

func (r Ref) By(user string) requests.Click {
	return requests.Click{Request: r.Request, Version: r.version, Person: approval.Person{SlackID: user}, Via: approval.ViaSlack}
}
