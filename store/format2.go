package store

import (
	"strings"

	"github.com/mastbot/mastbot/approval"
)

// Format 2 is how an earlier release stored its data. It is read, and never written. These functions fill in the
// fields that formats 1 and 2 both lacked.

// upgradeRequestFrom2 sets the Origin, Direct and Authority of r, which was just decoded from stored. It decodes
// stored once more, for the old field that said who runs the call.
func upgradeRequestFrom2(stored record, r *approval.Request) error {
	var old struct{ Runner string }
	if _, err := stored.unpack(&old); err != nil {
		return err
	}
	switch old.Runner {
	case "gateway":
		r.Origin = approval.FromGateway
	case "caller": // The old field does not tell a hook from any other user of the API.
		r.Origin = approval.FromAPI
	default:
		r.Origin = approval.FromAgent
		r.Direct = mayBeDirect(r.Conversation)
	}
	// Authority says what lets the call run: people's votes, or the policy alone.
	r.Authority = approval.ByPeople
	if !r.HasCard() {
		r.Authority = approval.ByPolicy
	}
	return nil
}

// mayBeDirect guesses whether a conversation is in a direct or group message, from the channel ID with which
// its own ID begins. It misses a group message whose ID looks like a channel's.
func mayBeDirect(conversation string) bool {
	return strings.HasPrefix(conversation, "D") || strings.HasPrefix(conversation, "G")
}
