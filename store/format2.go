package store

import (
	"strings"

	"github.com/mastbot/mastbot/approval"
)

// Format 2 is read, and never written. These functions fill in what its records, and those of format 1, lack.

func upgradeRequestFrom2(stored record, r *approval.Request) error {
	var then struct{ Runner string }
	if _, err := stored.unpack(&then); err != nil {
		return err
	}
	switch then.Runner {
	case "gateway":
		r.Origin = approval.FromGateway
	case "caller":
		r.Origin = approval.FromAPI
	default:
		r.Origin = approval.FromAgent
		r.Direct = mayBeDirect(r.Conversation)
	}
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
