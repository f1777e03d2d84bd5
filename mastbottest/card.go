package mastbottest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
)

// Card is an approval card in the stand-in for Slack. A test gets one from [Team.Card], and decides it through its
// methods. In each of those, name is that of an approver in the policy.
type Card struct {
	// Title names its call, such as "refund cents=1200", and Text is all that it said when it was posted.
	Title, Text string

	team *Team
	post slacksim.Message // as it was first posted; slack.Reload gives it as it is now
}

// Card waits for the oldest card that it has not returned yet.
func (team *Team) Card() *Card {
	isCard := func(m slacksim.Message) bool { return m.Blocks.Find("header") != nil }
	m := team.next("a card", &team.cardsReturned, isCard)
	header := m.Blocks[:1]
	return &Card{Title: header.String(), Text: m.String(), team: team, post: m}
}

// click has an approver press a button. On a card with several steps, it presses the one that covers them all.
func (c *Card) click(name, label string) slacksim.Person {
	person := c.team.as(name)
	now := c.team.slack.Reload(c.post)
	if slices.Contains(now.Blocks.Buttons(), label+" all") {
		label += " all"
	}
	c.team.must(person.Click(now, label))
	return person
}

// submit fills in the form that a button opens. fields maps the label of an input to the text to type there. Any form
// that follows, such as a confirmation, is submitted unchanged.
func (c *Card) submit(name, label string, fields map[string]string) {
	person := c.click(name, label)
	canSubmit := func(view *slacksim.View) bool { return view.Node["submit"] != nil }
	c.team.await("the form of "+label, func() bool { return person.Modal() != nil && canSubmit(person.Modal()) })
	view := person.Modal()
	for view != nil {
		var err error
		view, err = person.Submit(fields) // view is what shows next, or nil once the form has closed
		c.team.must(err)
		if view != nil && (len(view.Errors) > 0 || !canSubmit(view)) {
			c.team.must(fmt.Errorf("the form was refused: %v\n%s", view.Errors, view))
		}
		fields = nil
	}
}

// Approve has an approver press Approve. As in Slack, a click that is refused changes nothing.
func (c *Card) Approve(name string) { c.click(name, "Approve") }

// Reject has an approver reject the card.
func (c *Card) Reject(name, reason string) {
	c.submit(name, "Reject", map[string]string{"Reason": reason})
}

// Edit has an approver change some arguments, each given as they would type it, and confirm that.
func (c *Card) Edit(name string, arguments map[string]string) { c.submit(name, "Edit", arguments) }

// Outcome waits until the card's request has ended, and returns its final state. For a card with several steps, that is
// the state of the first step that was not rejected.
func (c *Card) Outcome() (state approval.State) {
	c.team.await("the card to end", func() bool {
		// Once a card's request has ended, the message's text begins with its state and a colon.
		word, _, _ := strings.Cut(c.team.slack.Reload(c.post).Text, ":")
		state = approval.State(word)
		return state.Ended()
	})
	return state
}

// Undo waits until the card offers an Undo, and has an approver press that. [Team.Card] then returns the Undo's own card.
func (c *Card) Undo(name string) {
	c.team.await("an Undo button", func() bool { return slices.Contains(c.team.slack.Reload(c.post).Blocks.Buttons(), "Undo") })
	c.click(name, "Undo")
}

// Finding waits until the postcheck of the card's call has ended, and returns what it found.
func (c *Card) Finding() (found approval.Finding) {
	// The card says "Its check " and then one of these.
	words := map[approval.Finding]string{
		approval.CheckPassed:     "*passed*",
		approval.CheckFailed:     "*failed*",
		approval.CheckUnreadable: "*could not tell*",
	}
	c.team.await("the postcheck to end", func() bool {
		for finding, word := range words {
			if strings.Contains(c.team.slack.Reload(c.post).String(), "Its check "+word) {
				found = finding
			}
		}
		return found != ""
	})
	return found
}
