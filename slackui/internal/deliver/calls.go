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

// This file sends a direct message to each outsider: someone whose vote a card needs, but whom its mentions do not
// notify. A mention notifies only those in the card's channel. People and user groups are first queued in
// s.state.ApproversToMessage, and tellApproversOutsideChannel then works out which of them are outsiders.

// queuePeopleToAsk queues the people whom the reply to an audit record asks to vote. A reminder asks the holders of the
// seats that are still empty. An escalation asks the backup, and so does someone who pages the backup before that.
// Anyone whose vote became void is asked again.
func (s *sender) queuePeopleToAsk(record *approval.Record) {
	lead := s.batch.Card.Lead()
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

// queueHolders adds the holders of some seats to ApproversToMessage, once each.
func (s *sender) queueHolders(seats ...approval.Seat) {
	for _, seat := range seats {
		for _, id := range seat.Who {
			if !slices.Contains(s.state.ApproversToMessage, id) {
				s.state.ApproversToMessage = append(s.state.ApproversToMessage, id)
			}
		}
	}
}

// tellApproversOutsideChannel sends a link to each outsider in ApproversToMessage. The first time, it adds everyone
// whose vote the card awaits. It skips anyone whom Slack refuses to write to, and returns a transient failure so that
// it is tried again.
func (s *sender) tellApproversOutsideChannel() error {
	lead := s.batch.Card.Lead()
	// A card that only the requester can approve is in their direct messages already.
	if lead.State != approval.Pending || lead.Terms.OnlyRequester() {
		return nil
	}
	hadQueue := len(s.state.ApproversToMessage) > 0
	if !s.state.ApproversQueued {
		s.queueHolders(lead.Awaited()...)
	}
	if len(s.state.ApproversToMessage) == 0 {
		return nil
	}
	outsiders, err := s.outsiders(lead)
	if err != nil && client.Classify(err) == client.Transient {
		return slackError{err}
	} else if err != nil {
		s.Log.Warn("cannot tell who is in a card's channel", "channel", s.cardChannel(), "error", err)
	}
	// changed is set while the state differs from the stored one, and so needs a save.
	changed := !s.state.ApproversQueued || hadQueue
	s.state.ApproversQueued = true
	s.state.ApproversToMessage = outsiders
	for len(s.state.ApproversToMessage) > 0 {
		words := "✋ A call needs your vote, in <#" + s.cardChannel() + ">. " + s.Client.Link(s.ctx, s.state.Root, "Open the card")
		directMessage := outgoing.Location{Channel: s.state.ApproversToMessage[0]}
		_, err := s.post(directMessage, render.PlainMessage(words))
		if err != nil && client.Classify(err) == client.Transient {
			return err
		}
		s.state.ApproversToMessage = s.state.ApproversToMessage[1:]
		if err := s.saveAndResetFailures(work.Commit{}); err != nil {
			return err
		}
		changed = false
	}
	if changed {
		return s.saveAndResetFailures(work.Commit{})
	}
	return nil
}

// outsiders lists the people in ApproversToMessage, and in its user groups, who may still vote but are not in the
// channel or not mentioned.
func (s *sender) outsiders(lead *approval.View) (outsiders []string, _ error) {
	channelMembers, err := s.Client.ChannelMembers(s.ctx, s.cardChannel())
	if err != nil {
		return nil, err
	}
	isInChannel := func(id string) bool { return slices.Contains(channelMembers, id) }
	// Drawing the card's seats again is the way to learn whom the card mentions.
	seats := &render.SeatWriter{Request: lead}
	seats.Needs()
	// A card mentions at most MaxMentions users and groups. Below that, it has mentioned everyone.
	mentionsAll := len(seats.Mentioned) < render.MaxMentions
	for _, id := range s.state.ApproversToMessage {
		users := []string{id}
		if slackid.IsUserGroup(id) {
			users, err = s.Client.GroupMembers(s.ctx, id)
			if err != nil {
				return nil, err
			}
		}
		isMentioned := mentionsAll || slices.Contains(seats.Mentioned, id)
		for _, user := range render.Candidates(lead, users) { // those who may still vote
			wasNotified := isInChannel(user) && isMentioned
			if wasNotified || slices.Contains(outsiders, user) {
				continue
			}
			member, err := s.Client.Member(s.ctx, user)
			if err != nil {
				return nil, err
			}
			// In an Enterprise Grid one person can have two IDs.
			isInChannelUnderOtherID := !isInChannel(user) && slices.ContainsFunc(member.IDs, isInChannel)
			mayUseBot := member.WhyBarred == ""
			if mayUseBot && !isInChannelUnderOtherID {
				outsiders = append(outsiders, user)
			}
		}
	}
	return outsiders, nil
}
