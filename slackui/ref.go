package slackui

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
)

// ref is what a button or a modal carries: which card it is about, and what is being done with that.
type ref struct {
	request string
	version int    // of the card
	draft   string // of an edit under review
	// unread is set on the buttons of a card that leaves text out, which must be read first.
	unread bool
	// These say what a modal's pages show, and what the last one offers.
	unmasked, votes, chooses bool
}

func refTo(card *approval.Card) ref { return ref{request: card.ID, version: card.Version} }

// flags gives the letter under which each flag is written.
func (r *ref) flags() map[rune]*bool {
	return map[rune]*bool{'r': &r.unread, 'u': &r.unmasked, 'v': &r.votes, 'c': &r.chooses}
}

// parseRef reads "request:version:draft:flags", whose end may be missing.
func parseRef(text string) ref {
	parts := append(strings.Split(text, ":"), "", "", "")
	r := ref{request: parts[0], draft: parts[2]}
	r.version, _ = strconv.Atoi(parts[1])
	for letter, flag := range r.flags() {
		*flag = strings.ContainsRune(parts[3], letter)
	}
	return r
}

func (r ref) String() string {
	var letters []rune
	for letter, flag := range r.flags() {
		if *flag {
			letters = append(letters, letter)
		}
	}
	slices.Sort(letters)
	return strings.TrimRight(fmt.Sprintf("%s:%d:%s:%s", r.request, r.version, r.draft, string(letters)), ":")
}

func (r ref) by(user string) requests.Click {
	return requests.Click{Request: r.request, Version: r.version, Person: approval.Person{SlackID: user}, Via: approval.ViaSlack}
}
