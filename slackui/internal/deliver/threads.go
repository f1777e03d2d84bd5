package deliver

import (
	"strings"
	"time"

	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// ConversationAt returns the ID of the conversation in the Slack thread whose first message is root. An example
// is "C0123-1712345678.000100".
func ConversationAt(root outgoing.Location) string { return root.Channel + "-" + root.TS }

// threadOf undoes ConversationAt. It reports false for a conversation that did not begin in Slack.
func threadOf(conversation string) (outgoing.Location, bool) {
	channel, ts, _ := strings.Cut(conversation, "-")
	// A Slack channel's ID has no lower-case letters, which tells it from the start of any other conversation's ID.
	return outgoing.Location{Channel: channel, TS: ts}, channel != "" && channel == strings.ToUpper(channel)
}

// Subjects records what each Slack thread that the bot began is about, so that a message written there can be traced to
// its card or conversation. The key is the thread's [ConversationAt], and the value is an outgoing.Thread.
var Subjects = work.Kind[string]{Prefix: "thread:", Life: 90 * 24 * time.Hour}
