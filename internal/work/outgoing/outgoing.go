// Package outgoing defines the notices that wait to be sent to people. It only holds types, and sends nothing.
//
// Each [Notice] belongs to one [Thread], whose notices are delivered in order. Start with those two.
package outgoing

import (
	"encoding/json"
	"strings"

	"github.com/mastbot/mastbot/approval"
)

// Thread names a queue of notices by where in Slack they go. It is "card/ID", "thread/ID" for a conversation,
// "channel/ID", or Announcements.
type Thread string

// ForCard is the thread of a card.
func ForCard(card string) Thread { return Thread("card/" + card) }

// ForConversation is the thread of a conversation.
func ForConversation(conversation string) Thread { return Thread("thread/" + conversation) }

// ForChannel is the thread of a channel's Unposted notices. They are summed up in the channel itself, under no root.
func ForChannel(channel string) Thread { return Thread("channel/" + channel) }

// Channel returns the channel's ID, and whether this is a channel's thread.
func (t Thread) Channel() (string, bool) { return strings.CutPrefix(string(t), "channel/") }

// Announcements is the thread of what concerns everyone, which is said in the policy's channel.
const Announcements Thread = "announcements"

// Card returns the card's ID, and whether this is a card's thread.
func (t Thread) Card() (string, bool) { return strings.CutPrefix(string(t), "card/") }

// Conversation returns the conversation's ID, and whether this is a conversation's thread.
func (t Thread) Conversation() (string, bool) { return strings.CutPrefix(string(t), "thread/") }

// Location is where a message was posted.
type Location struct {
	Channel string `json:"channel"`
	TS      string `json:"ts,omitempty"` // the timestamp that is the message's ID in Slack
}

// Kind is what a Notice says. Its strings are stored in Redis, so they stay the same when a name in Go changes.
type Kind string

// The kinds of Notice. Text, Request, Person, Location and Record are the fields of Notice that a kind uses. Most kinds
// become a message. Some, such as Clicked and Overwritten, only tell the thread's sender something that it must know.
const (
	Opening         Kind = "opening"        // Text starts the thread of a task or an alert, in Location.Channel
	Answer          Kind = "answer"         // Text is the agent's answer, in Markdown
	Working         Kind = "progress"       // the agent is working, with the tool in Text
	Idle            Kind = "idle"           // the agent has stopped working
	CardPosted      Kind = "carded"         // Request's card, summed up in Text, is at Location
	Undelivered     Kind = "undelivered"    // a card cannot be posted in Location.Channel, because of Text
	Held            Kind = "held"           // Person's message waits for Request
	HeldForCheck    Kind = "held_for_check" // Person's message waits for a postcheck, and Text is the conversation's ID
	Released        Kind = "released"       // the plan is over, so the messages that were held for it wait no longer
	RepostIfDeleted Kind = "asked_after"    // someone is looking for the card, which may have been deleted
	GaveUp          Kind = "stopped"        // the turn was given up, because of Text
	NeedsOperator   Kind = "needs_operator" // like GaveUp, for a cause that another message will not mend
	Unposted        Kind = "unposted"       // a request, which Text sums up, ended before its card was posted
	Resolved        Kind = "resolved"       // the alert is over
	Recorded        Kind = "recorded"       // Record was added to the audit log
	Stopped         Kind = "stopped_by"     // Person stopped the turn
	Dropped         Kind = "dropped"        // Person's message was sent before a stop, and is not acted on
	StopRefused     Kind = "not_stopped"    // Person may not stop the turn
	LeftOutOfInput  Kind = "unread"         // Text lists the files and messages that were left out of the agent's input
	News            Kind = "news"           // Text lists the alerts that have joined the conversation's incident, or resolved
	Checkpoint      Kind = "checkpoint"     // Text is a checkpoint of the audit log
	Refused         Kind = "refused"        // Person's deferred verdict was turned down; Text says why, such as "too_early"
	Clicked         Kind = "clicked"        // a click shows that the card is at Location, in case a crash kept that from being stored
	Overwritten     Kind = "overwritten"    // an old send to Location may yet replace the card; if it was a new post, Location has no TS
)

// Notice is one thing to say in a thread. Its text is masked.
type Notice struct {
	Thread   Thread           `json:"-"`
	Kind     Kind             `json:"kind"`
	Text     string           `json:"text,omitempty"`
	Request  string           `json:"request,omitempty"` // a request's ID
	Person   approval.Person  `json:"person,omitzero"`
	Location Location         `json:"place,omitzero"`
	Record   *approval.Record `json:"-"` // only its number is queued, and the store reads it from the audit log
}

// Progress is how far a thread's delivery has got. Only the thread's sender, in package deliver, can decode its State.
type Progress struct {
	Thread  Thread
	Version string          // the store's token for this copy; a commit that saves an outdated copy fails
	State   json.RawMessage // nil before anything is delivered
}

// Batch is a thread's progress and its next few notices.
type Batch struct {
	Progress *Progress
	Card     *approval.Card // of a card's thread; nil if it has been deleted
	Notices  []Notice
	More     bool // further notices may wait behind these
}
