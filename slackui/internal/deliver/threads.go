package deliver

import (
	"strings"
	"time"

	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// ConversationAt returns the ID of the conversation in the Slack thread whose first message is p. An example
// is "C0123-1712345678.000100".
func ConversationAt(p outgoing.Location) string { return p.Channel + "-" + p.TS }

// threadOf undoes ConversationAt. It reports false for a conversation that did not begin in Slack.
func threadOf(conversation string) (outgoing.Location, bool) {
	channel, ts, _ := strings.Cut(conversation, "-")
	// A Slack channel's ID has no lower-case letters, which tells it from the start of any other conversation's ID.
	return outgoing.Location{Channel: channel, TS: ts}, channel != "" && channel == strings.ToUpper(channel)
}

// Subjects records what each Slack thread that the bot began is about, so that a message written there can be traced
// to its task or card. The key is the thread's [ConversationAt]. The value is an outgoing.Thread, which names a queue of
// messages for Slack: "card/ID" for a card, or "thread/ID" for a task. A task is a conversation that was begun over HTTP.
// Each value is stored under Prefix and its key, and is kept for Life after it was last saved.
var Subjects = work.Kind[string]{Prefix: "thread:", Life: 90 * 24 * time.Hour}
