package work

import (
	"strings"

	"github.com/mastbot/mastbot/approval"
)

// Lane is an ordered stream of things to say in one Slack thread: a card's, or a conversation's.
type Lane string

// CardLane is the lane of a request's card.
func CardLane(request string) Lane { return Lane("card/" + request) }

// ThreadLane is the lane of a conversation.
func ThreadLane(conversation string) Lane { return Lane("thread/" + conversation) }

// Request returns the request of a card's lane.
func (l Lane) Request() (string, bool) { return strings.CutPrefix(string(l), "card/") }

// Conversation returns the conversation of a thread's lane.
func (l Lane) Conversation() (string, bool) { return strings.CutPrefix(string(l), "thread/") }

// Place is a Slack message.
type Place struct {
	Channel string `json:"channel"`
	TS      string `json:"ts,omitempty"`
}

// Kind is what a Notice says.
type Kind string

// The kinds of Notice.
const (
	Opening     Kind = "opening"     // starts the thread of a task or alert: Text, in Place.Channel
	Answer      Kind = "answer"      // the agent's Markdown: Text
	Progress    Kind = "progress"    // the agent is working, with the tool in Text
	Idle        Kind = "idle"        // the agent has stopped working
	Carded      Kind = "carded"      // Request's card, summed up in Text, is at Place
	Undelivered Kind = "undelivered" // a card cannot be posted in Place.Channel, because of Text
	Held        Kind = "held"        // Person's message waits for Request
	Stopped     Kind = "stopped"     // the turn was given up, because of Text
	Resolved    Kind = "resolved"    // the alert is over
	Recorded    Kind = "recorded"    // Record was written
	Clicked     Kind = "clicked"     // the card was clicked at Place, which may be a post that a crash left unnoted
	Overwritten Kind = "overwritten" // the card at Place may have been given older content
)

// Notice is one thing to say in a lane. Its text is masked.
type Notice struct {
	Lane    Lane             `json:"-"`
	Kind    Kind             `json:"kind"`
	Text    string           `json:"text,omitempty"`
	Request string           `json:"request,omitempty"`
	Person  approval.Person  `json:"person,omitzero"`
	Place   Place            `json:"place,omitzero"`
	Record  *approval.Record `json:"-"`
}

// Delivery is how far a lane has got.
type Delivery struct {
	Lane    Lane   `json:"-"`
	Version string `json:"-"`
	// Root is the message that the lane's replies go under: the card, or a thread's first message.
	Root Place `json:"root,omitzero"`
	// Copies are further posts of the card, which are kept up to date too.
	Copies []Place `json:"copies,omitempty"`
	// Shown is the version of the request that the card is to show.
	Shown string `json:"shown,omitempty"`
	// Behind lists the posts of the card that do not show that yet.
	Behind []Place `json:"behind,omitempty"`
	// Announced is the post that the conversation was given a link to.
	Announced Place `json:"announced,omitzero"`
	// Origin links a card to its conversation.
	Origin string `json:"origin,omitempty"`
	// Part counts the messages already sent of the first notice.
	Part int `json:"part,omitempty"`
	// Status is the "working" message that is showing, and Used the tools that it has named.
	Status string   `json:"status,omitempty"`
	Used   []string `json:"used,omitempty"`
	// Warned is set once the conversation knows that the card cannot be posted.
	Warned   bool `json:"warned,omitempty"`
	Failures int  `json:"failures,omitempty"`
}

// Outgoing is a lane's state and its next few notices.
type Outgoing struct {
	*Delivery
	Request *approval.Request // of a card's lane; nil if it has been deleted
	Notices []Notice
	More    bool
}
