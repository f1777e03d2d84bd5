// Package conversation defines what is stored about a conversation with the hosted agent, beside its ADK session.
package conversation

import (
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/mask"
)

// MaxHeld is how many messages may wait in one conversation's inbox.
const MaxHeld = 50

// Message is an input to a conversation.
type Message struct {
	Conversation string           `json:"conversation"`
	Author       *approval.Person `json:"author,omitempty"` // nil for a task or an alert
	Text         string           `json:"text"`
	// Shown is what its cards quote of it, if that is not all of Text.
	Shown string `json:"shown,omitempty"`
	// Resolves withdraws the open requests, with Text as the reason. The agent does not see it.
	Resolves bool `json:"resolves,omitempty"`
	// Era is the store's when it took the message.
	Era int64 `json:"era,omitempty"`
}

// Conversation is one Slack thread and one ADK session. Only the holder of its lease writes it.
type Conversation struct {
	ID      string `json:"id"`
	Version string `json:"-"`
	Owner   string `json:"owner"` // the session's user ID
	Turn    *Turn  `json:"turn,omitempty"`
	// Requests lists all that it ever made, so that they go when it does.
	Requests []string `json:"requests,omitempty"`
	// Settled maps the digest of a call not to be proposed again to what became of it.
	Settled map[string]Settlement `json:"settled,omitempty"`
	Mask    mask.Mask             `json:"mask,omitzero"`
	// Notified counts the held messages whose authors know that they are held.
	Notified int       `json:"notified,omitempty"`
	Answer   string    `json:"answer,omitempty"` // the start of the agent's last answer, masked
	Failed   bool      `json:"failed,omitempty"` // the last turn was given up
	Active   time.Time `json:"active"`
}

// Settlement is what became of a call. It holds until a person writes again.
type Settlement struct {
	Words string `json:"words"`
	// Earlier counts the messages in the inbox that were there already, and so do not lift it.
	Earlier int `json:"earlier,omitempty"`
}

// Turn is the handling of one message, from the agent's first step to its answer.
type Turn struct {
	Requester *approval.Person `json:"requester,omitempty"`
	// Asked is the start of the message, masked, for the turn's cards.
	Asked string `json:"asked,omitempty"`
	// Era is that of its message. If the store's is later, the turn may have been taken before.
	Era int64 `json:"era,omitempty"`
	// Plan lists the parked requests in order. The agent knows how those before Next ended.
	Plan     []string  `json:"plan,omitempty"`
	Next     int       `json:"next,omitempty"`
	Steps    int       `json:"steps,omitempty"`
	Failures int       `json:"failures,omitempty"`
	RetryAt  time.Time `json:"retry_at,omitzero"`
}

// Snapshot is a conversation at one moment of the store's clock.
type Snapshot struct {
	Conversation *Conversation // with no Version if it has not begun
	Inbox        []Message
	// Plan is the requests that its turn is parked on, if the agent has yet to hear of any.
	Plan approval.Plan
	Now  time.Time
	// Era grows each time that Redis may have lost commits.
	Era int64
}

// Parked lists the requests of the plan that the conversation is waiting on, if there is one.
func (c *Conversation) Parked() []string {
	if c.Turn == nil || c.Turn.Next == len(c.Turn.Plan) {
		return nil
	}
	return c.Turn.Plan
}
