package deliver

import (
	"strings"
	"time"

	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// A conversation that began in Slack is named for its thread.
func ConversationAt(p outgoing.Place) string { return p.Channel + "-" + p.TS }

func threadOf(conversation string) (outgoing.Place, bool) {
	channel, ts, _ := strings.Cut(conversation, "-")
	return outgoing.Place{Channel: channel, TS: ts}, channel != "" && channel == strings.ToUpper(channel)
}

// Subjects leads from a Slack thread that the bot began to what it is about, which is an outgoing.Thread: a task's, or a card's.
// A thread's ID here is its conversationAt.
var Subjects = work.Kind[string]{Prefix: "thread:", Life: 90 * 24 * time.Hour}
