package work

import (
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/conversation"
)

// Stops holds the requests to stop a conversation, by its ID, until its worker has acted on them.
var Stops = Kind[conversation.Stop]{Prefix: "stop:", Life: Forever}

// Snapshot is a conversation at one moment of the store's clock.
type Snapshot struct {
	Conversation *conversation.Conversation // with no Version if it has not begun
	Inbox        []conversation.Message
	// Plan is the requests that its turn is parked on, if the agent has yet to hear of any.
	Plan approval.Plan
	Now  time.Time
	// Stop is set while someone's request to stop has yet to be acted on.
	Stop *Value[conversation.Stop]
	// Epoch is when Redis last lost commits, or may have, in milliseconds. It is 0 if it never has.
	Epoch int64
	// HasFreeze is set if anything may be frozen.
	HasFreeze bool
}

// Requester is who asked for the turn that is under way, or else for the next. It is nil if no person did.
func (s Snapshot) Requester() *approval.Person {
	if turn := s.Conversation.Turn; turn != nil {
		return turn.Requester
	} else if len(s.Inbox) > 0 {
		return s.Inbox[0].Author
	}
	return nil
}

// Exists is false for a conversation that never began, or that has been deleted.
func (s Snapshot) Exists() bool { return s.Conversation.Version != "" || len(s.Inbox) > 0 }
