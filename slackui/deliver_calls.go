package slackui

import (
	"slices"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/slackid"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// A mention notifies only those in the card's channel. Anyone else whose vote is needed gets a direct message.

// callAgain lists for a direct message those whom a record's reply asks to vote.
func (c *sender) callAgain(record *approval.Record) {
	lead := c.out.Card.Lead()
	switch record.Event {
	case approval.EventReminded:
		c.call(lead.Wanted...)
	case approval.EventEscalated, approval.EventPaged:
		c.call(lead.Terms.Backup)
	}
	for _, p := range record.Voided {
		c.call(approval.Seat{Who: []string{p.SlackID}})
	}
}

func (c *sender) call(seats ...approval.Seat) {
	for _, seat := range seats {
		for _, id := range seat.Who {
			if !slices.Contains(c.state.ToTell, id) {
				c.state.ToTell = append(c.state.ToTell, id)
			}
		}
	}
}

// tellOutsiders sends a link to each listed person whom the card's mentions do not reach.
func (c *sender) tellOutsiders() error {
	lead := c.out.Card.Lead()
	if lead.State != approval.Pending {
		return nil
	}
	stored := len(c.state.ToTell)
	if !c.state.Called {
		c.call(lead.Awaited()...)
	}
	if len(c.state.ToTell) == 0 {
		return nil
	}
	outsiders, err := c.outsiders(lead)
	if err != nil && classify(err) == transient {
		return slackError{err}
	} else if err != nil {
		c.ui.log.Warn("cannot tell who is in a card's channel", "channel", c.channel(), "error", err)
	}
	changed := !c.state.Called || stored > 0
	c.state.Called, c.state.ToTell = true, outsiders
	for len(c.state.ToTell) > 0 {
		words := "✋ A call needs your vote, in <#" + c.channel() + ">. " + c.ui.client.link(c.ctx, c.state.Root, "Open the card")
		if _, err := c.post(outgoing.Place{Channel: c.state.ToTell[0]}, says(words)); err != nil && classify(err) == transient {
			return err
		}
		c.state.ToTell = c.state.ToTell[1:]
		if err := c.save(work.Commit{}); err != nil {
			return err
		}
		changed = false
	}
	if changed {
		return c.save(work.Commit{})
	}
	return nil
}

// outsiders lists the people in ToTell, and in its user groups, who may still vote but are not in the channel or not mentioned.
func (c *sender) outsiders(lead *approval.View) (outsiders []string, _ error) {
	inside, err := c.ui.client.ChannelMembers(c.ctx, c.channel())
	if err != nil {
		return nil, err
	}
	card := &seatWriter{request: lead}
	card.needs()
	for _, id := range c.state.ToTell {
		users := []string{id}
		if slackid.IsUserGroup(id) {
			if users, err = c.ui.client.GroupMembers(c.ctx, id); err != nil {
				return nil, err
			}
		}
		for _, user := range candidates(lead, users) {
			reached := slices.Contains(inside, user) && (len(card.mentioned) < maxMentions || slices.Contains(card.mentioned, id))
			if reached || slices.Contains(outsiders, user) {
				continue
			}
			member, err := c.ui.client.Member(c.ctx, user)
			if err != nil {
				return nil, err
			}
			if member.Barred == "" && (!slices.ContainsFunc(member.IDs, func(id string) bool { return slices.Contains(inside, id) }) || slices.Contains(inside, user)) {
				outsiders = append(outsiders, user)
			}
		}
	}
	return outsiders, nil
}
