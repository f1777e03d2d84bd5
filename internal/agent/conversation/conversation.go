// Package conversation defines what is stored about a conversation with the hosted agent, beside its ADK
// session. It does no I/O.
//
// Start at [Conversation]. Each [Message] waits in an inbox until package resume handles it in a [Turn].
package conversation

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/mask"
)

// MaxHeld is the length of inbox at which a person's message is refused. Tasks and alerts are still taken.
const MaxHeld = 50

// Message is an input to a conversation.
type Message struct {
	Conversation string           `json:"conversation"`
	Author       *approval.Person `json:"author,omitempty"` // nil for a task or an alert
	Text         string           `json:"text"`
	// Shown is what people are shown of the message, as on its cards, if that is not all of Text.
	Shown string `json:"shown,omitempty"`
	// Resolves is set on the message which says that all of a conversation's alerts have resolved. It withdraws the open
	// requests, with Text as the reason, and begins no turn.
	Resolves bool `json:"resolves,omitempty"`
	// PeopleOnly is set on news or a thread's opening that begins no turn. The agent is given its Text along with
	// the next message that does, unless a stop or a message that Resolves comes first.
	PeopleOnly bool `json:"people_only,omitempty"`
	// Post is where a person wrote it.
	Post *Post `json:"post,omitempty"`
	// NewsInterval is set only for news, which is a later message about the conversation's alerts, such as that one more
	// fires or has resolved. News is gathered, and passed on to the thread and the agent at most this often.
	NewsInterval time.Duration `json:"gap,omitempty"`
	// Sent is when its author wrote it, on Slack's clock, or else when it was stored.
	Sent time.Time `json:"sent,omitzero"`
	// Epoch is the store's epoch when the message was stored.
	Epoch int64 `json:"era,omitempty"`
}

// Conversation is one Slack thread and one ADK session. Only the holder of its lease writes it.
type Conversation struct {
	ID      string `json:"id"`
	Version string `json:"-"`              // "" if it has never been saved
	User    string `json:"owner"`          // the session's user ID: the first author's Slack ID, or else ID
	Turn    *Turn  `json:"turn,omitempty"` // nil between turns
	// Requests lists the IDs of all the requests that it ever made, so that they are deleted along with it.
	Requests []string `json:"requests,omitempty"`
	// Blocked is the calls that the agent may not propose again until a person writes.
	Blocked calls.Blocked `json:"settled,omitempty"`
	// Mask holds the secrets that it has met, which are masked wherever they are repeated.
	Mask mask.Mask `json:"mask,omitzero"`
	// OnCards holds the values that its cards have masked. Those values are also masked in the agent's answers,
	// but are not looked for in the arguments of later calls, since one may be an ordinary word.
	OnCards mask.Mask `json:"on_cards,omitzero"`
	// Unvetted is set once a prompt has quoted an app, or someone who may not talk to the agent. It stays set, since the
	// quotation stays in the session, and the agent's own answers may repeat it.
	Unvetted bool `json:"unvetted,omitempty"`
	// StoppedAt is when someone last stopped it. No message from before then is acted on.
	StoppedAt time.Time `json:"stopped_at,omitzero"`
	// HeldNotified counts the messages at the front of the inbox whose authors were told that they wait for a parked turn.
	HeldNotified int `json:"notified,omitempty"`
	// NewsTold counts the messages at the front of the inbox whose news of alerts, if any, was sent to the thread.
	// ToldAt is when news was last sent.
	NewsTold int       `json:"told,omitempty"`
	ToldAt   time.Time `json:"told_at,omitzero"`
	// ReadUpTo is the Slack timestamp up to which the agent has been given the thread.
	ReadUpTo string `json:"read,omitempty"`
	// NoteForNextMessage is what the agent is to be told along with the next message, such as that someone stopped it.
	NoteForNextMessage string `json:"aside,omitempty"`
	// SkippedEvents counts the session's first events, which no longer fit the model's context.
	SkippedEvents int `json:"outgrown,omitempty"`
	// ProviderRefused is set from when a turn is given up for the provider's HTTP status 400 until the provider next
	// answers. Another such refusal meanwhile sets Turn.WithoutHistory.
	ProviderRefused bool `json:"refused,omitempty"`
	// Halvings counts the times that the provider has refused a model request as too long. Each halves the number of
	// tokens that later ones may hold.
	Halvings       int       `json:"halvings,omitempty"`
	Answer         string    `json:"answer,omitempty"` // the start of the agent's last answer, masked
	Failed         bool      `json:"failed,omitempty"` // the last turn was given up, or had no answer and parked no call
	LastProgressAt time.Time `json:"active"`           // when it last made progress; retention counts from here
}

// Turn is the handling of one message, from the agent's first step to its answer.
type Turn struct {
	Requester *approval.Person `json:"requester,omitempty"`
	// Asked is the start of the message, masked, for the turn's cards.
	Asked string `json:"asked,omitempty"`
	// Unvetted is set if the conversation was unvetted once it had the turn's prompt. The turn's calls then need a
	// person, even those that the policy would apply.
	Unvetted bool `json:"unvetted,omitempty"`
	// Direct is set if the message was written in a direct or group message, which keeps its calls' results private.
	Direct bool `json:"direct,omitempty"`
	// WithoutHistory gives the model nothing from before this turn, since its provider keeps refusing the conversation.
	WithoutHistory bool `json:"without_history,omitempty"`
	// Stopped is set if someone stopped the turn while it was parked. It ends once the session records how each call ended.
	Stopped bool `json:"stopped,omitempty"`
	// Epoch is that of the turn's message. If the store's is later, Redis may have lost an earlier run of this turn.
	Epoch int64 `json:"era,omitempty"`
	// Plan lists the IDs of the parked requests, in order. The agent knows how those before the index NextPlanStep ended.
	Plan          []string  `json:"plan,omitempty"`
	NextPlanStep  int       `json:"next,omitempty"`
	ModelRequests int       `json:"steps,omitempty"`
	Failures      int       `json:"failures,omitempty"` // failed tries since it last made progress
	RetryAt       time.Time `json:"retry_at,omitzero"`  // when to try again after a failure
}

// Parked lists all requests of the plan that the conversation is waiting on, including any that have ended. It
// returns nil if there is no plan, or the agent has been told of every ending.
func (c *Conversation) Parked() []string {
	if c.Turn == nil || c.Turn.NextPlanStep == len(c.Turn.Plan) {
		return nil
	}
	return c.Turn.Plan
}

// Post is a message as it stands in Slack.
type Post struct {
	Channel string    `json:"channel"`
	TS      string    `json:"ts"`               // Slack's timestamp, which is the message's ID in its channel
	Thread  string    `json:"thread,omitempty"` // the TS of its thread's first message, or "" if it is not a reply
	At      time.Time `json:"at"`
	// Carried is its files and forwarded messages, as Slack gave them.
	Carried json.RawMessage `json:"carried,omitempty"`
}

// Brief is the material that goes with a person's message, quoted for the agent: its files and attachments, and
// earlier messages in Slack.
type Brief struct {
	// Quotations is all of the material, as it is added to the prompt.
	Quotations string
	// QuotedTexts is each quotation's own text, in which secrets can be found.
	QuotedTexts []string
	// Missing names each thing that could not be read, and why.
	Missing []string
	// Unvetted is set if it quotes an app, or someone who may not talk to the agent.
	Unvetted bool
	// Direct is set if the message is in a direct or group message, or that cannot be ruled out.
	Direct bool
}

// Stop is the people who have asked a conversation to stop. It is stored apart from the Conversation, until the holder
// of that conversation's lease has checked whether any of them may stop it.
type Stop struct {
	By []approval.Person `json:"by"`
	// At is when each of them last asked, by Slack ID.
	At map[string]time.Time `json:"at,omitempty"`
}

// Add notes who asked, and when. It keeps only the first twenty people.
func (s *Stop) Add(by approval.Person, at time.Time) {
	const mostPeople = 20
	if !slices.Contains(s.By, by) {
		if len(s.By) == mostPeople {
			return
		}
		s.By = append(s.By, by)
	}
	if s.At == nil {
		s.At = map[string]time.Time{}
	}
	s.At[by.SlackID] = at
}

// RefusedToolsKey is the key in a model reply's CustomMetadata that lists the tools whose schemas its provider refuses.
const RefusedToolsKey = "mastbot_refused_tools"
