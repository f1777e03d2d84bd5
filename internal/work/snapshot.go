package work

import (
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/conversation"
)

// Stops holds a person's order to stop the hosted agent's turn, under the conversation's ID. The value exists until the
// conversation's worker has acted on it.
var Stops = Kind[conversation.Stop]{Prefix: "stop:", Life: Forever}

// Snapshot is a conversation of the hosted agent, with all that was read along with it. A worker decides from it what
// the conversation does next.
type Snapshot struct {
	Conversation *conversation.Conversation // never nil; its Version is "" if it has never been saved
	Inbox        []conversation.Message     // the messages that wait for a turn, oldest first
	// Plan is the plan that the current turn waits on, including its steps that have ended. It is empty if there is
	// none, or if the agent has been told of every ending.
	Plan approval.Plan
	Now  time.Time // the store's clock at the time of the read
	// Stop is set while an order to stop has yet to be acted on.
	Stop *Value[conversation.Stop]
	// Epoch is the store's, in Unix milliseconds. It is 0 if Redis has never lost commits.
	Epoch int64
	// HasFreeze is set if any freeze may be in force. It does not say which calls that covers, so each must be checked.
	HasFreeze bool
}

// Requester is who asked for the turn that is under way, or else for the next. It is nil if no person did.
func (s Snapshot) Requester() *approval.Person {
	if turn := s.Conversation.Turn; turn != nil {
		return turn.Requester
	}
	if len(s.Inbox) > 0 {
		return s.Inbox[0].Author
	}
	return nil
}

// Exists is false for a conversation that never began, or that has been deleted.
func (s Snapshot) Exists() bool { return s.Conversation.Version != "" || len(s.Inbox) > 0 }
