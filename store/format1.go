package store

import (
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/slackid"
	"github.com/mastbot/mastbot/internal/work"
)

// Format 1 is read, and never written. These functions fill in what its records lack.

func upgradeRequestFrom1(r *approval.Request) {
	for i, step := range r.Steps {
		r.Steps[i].Card = step.Request // each step had a card of its own
	}
	for i := range r.Votes {
		r.Votes[i].Version = r.Revision
	}
	for i, seat := range r.Terms.Seats {
		r.Terms.Seats[i].HasGroup = slices.ContainsFunc(seat.Who, slackid.IsUserGroup)
	}
	r.Terms.Backup.HasGroup = slices.ContainsFunc(r.Terms.Backup.Who, slackid.IsUserGroup)
	if r.State == approval.Running { // its claim lasted as long as its conversation's lease
		r.Claim = &approval.Claim{Token: r.Version, Deadline: r.Deadline.Add(24 * time.Hour)}
	}
}

// upgradeConversation keeps the messages that already wait in the inbox from unblocking a call. Only a message that
// was written after the block may do that, and format 1 stored no count of the earlier ones.
func upgradeConversation(s *work.Snapshot) {
	if s.Conversation.Turn == nil {
		return
	}
	for digest, block := range s.Conversation.Blocked {
		block.Earlier = s.Conversation.Notified
		s.Conversation.Blocked[digest] = block
	}
}
