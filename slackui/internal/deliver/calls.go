package deliver

import (
	"slices"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/slackid"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/client"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// A mention notifies only those in the card's channel. Anyone else whose vote is needed gets a direct message.

// queueAskedBy queues the people whom a record's reply asks to vote.
func (s *sender) queueAskedBy(record *approval.Record) {
	lead := s.out.Card.Lead()
	switch record.Event {
	case approval.EventReminded:
		s.queueHolders(lead.Wanted...)
	case approval.EventEscalated, approval.EventPaged:
		s.queueHolders(lead.Terms.Backup)
	}
	for _, p := range record.Voided {
		s.queueHolders(approval.Seat{Who: []string{p.SlackID}})
	}
}

// queueHolders adds the holders of some seats to ToTell, once each. tellOutsiders picks who needs a direct
// message.
func (s *sender) queueHolders(seats ...approval.Seat) {
	for _, seat := range seats {
		for _, id := range seat.Who {
			if !slices.Contains(s.state.ToTell, id) {
				s.state.ToTell = append(s.state.ToTell, id)
			}
		}
	}
}

// tellOutsiders sends a link to each person in ToTell whom the card's mentions do not reach. It skips anyone whom
// Slack refuses to write to, and returns a transient failure so that it is tried again.
func (s *sender) tellOutsiders() error {
	lead := s.out.Card.Lead()
	if lead.State != approval.Pending || lead.Terms.OnlyRequester() {
		return nil
	}
	stored := len(s.state.ToTell)
	if !s.state.Queued {
		s.queueHolders(lead.Awaited()...)
	}
	if len(s.state.ToTell) == 0 {
		return nil
	}
	outsiders, err := s.outsiders(lead)
	if err != nil && client.Classify(err) == client.Transient {
		return slackError{err}
	} else if err != nil {
		s.Log.Warn("cannot tell who is in a card's channel", "channel", s.channel(), "error", err)
	}
	// changed is set while the state differs from the stored one, and so needs a save.
	changed := !s.state.Queued || stored > 0
	s.state.Queued = true
	s.state.ToTell = outsiders
	for len(s.state.ToTell) > 0 {
		words := "✋ A call needs your vote, in <#" + s.channel() + ">. " + s.Client.Link(s.ctx, s.state.Root, "Open the card")
		_, err := s.post(outgoing.Place{Channel: s.state.ToTell[0]}, render.Says(words))
		if err != nil && client.Classify(err) == client.Transient {
			return err
		}
		s.state.ToTell = s.state.ToTell[1:]
		if err := s.save(work.Commit{}); err != nil {
			return err
		}
		changed = false
	}
	if changed {
		return s.save(work.Commit{})
	}
	return nil
}

// outsiders lists the people in ToTell, and in its user groups, who may still vote but are not in the channel or not mentioned.
func (s *sender) outsiders(lead *approval.View) (outsiders []string, _ error) {
	inside, err := s.Client.ChannelMembers(s.ctx, s.channel())
	if err != nil {
		return nil, err
	}
	card := &render.SeatWriter{Request: lead}
	card.Needs() // only to fill card.Mentioned
	for _, id := range s.state.ToTell {
		users := []string{id}
		if slackid.IsUserGroup(id) {
			users, err = s.Client.GroupMembers(s.ctx, id)
			if err != nil {
				return nil, err
			}
		}
		for _, user := range render.Candidates(lead, users) {
			// A card mentions at most MaxMentions users and groups. Below that, it has mentioned everyone.
			reached := slices.Contains(inside, user) && (len(card.Mentioned) < render.MaxMentions || slices.Contains(card.Mentioned, id))
			if reached || slices.Contains(outsiders, user) {
				continue
			}
			member, err := s.Client.Member(s.ctx, user)
			if err != nil {
				return nil, err
			}
			// Skip a barred account, and someone who is in the channel under their other Enterprise Grid ID.
			if member.Barred == "" && (!slices.ContainsFunc(member.IDs, func(id string) bool { return slices.Contains(inside, id) }) || slices.Contains(inside, user)) {
				outsiders = append(outsiders, user)
			}
		}
	}
	return outsiders, nil
}
