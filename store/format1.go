package store

import (
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/slackid"
	"github.com/mastbot/mastbot/internal/work"
)

// Format 1 is how an earlier release stored its data. It is read, and never written. These functions are called on a
// request or conversation that was just decoded from it, and fill in the fields that it lacked.

func upgradeRequestFrom1(r *approval.Request) {
	for i, step := range r.Steps {
		r.Steps[i].Card = step.Request // each step had a card of its own, which goes by the ID of its request
	}
	for i := range r.Votes {
		r.Votes[i].Version = r.Revision // a vote is for a version of a card, which was then the request's revision
	}
	for i, seat := range r.Terms.Seats {
		r.Terms.Seats[i].HasGroup = slices.ContainsFunc(seat.Who, slackid.IsUserGroup)
	}
	r.Terms.Backup.HasGroup = slices.ContainsFunc(r.Terms.Backup.Who, slackid.IsUserGroup)
	if r.State == approval.Running {
		// A claim had no deadline, and lasted as long as its conversation's lease. So it is given a distant one.
		// Its token is the version under which the request was claimed, for which the stored version stands in.
		r.Claim = &approval.Claim{Token: r.Version, Deadline: r.Deadline.Add(24 * time.Hour)}
	}
}

// upgradeConversationFrom1 fills in Earlier for each call that the agent is blocked from proposing again. A person's
// message lifts such a block, but only if it was written after the block began. Earlier counts the messages that were
// waiting before that. Format 1 lacks it, so the count of messages whose authors were told to wait stands in.
func upgradeConversationFrom1(s *work.Snapshot) {
	if s.Conversation.Turn == nil { // Messages are held only during a turn.
		return
	}
	for digest, block := range s.Conversation.Blocked {
		block.Earlier = s.Conversation.HeldNotified
		s.Conversation.Blocked[digest] = block
	}
}
