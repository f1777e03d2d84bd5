package resume

import (
	"strings"

	"google.golang.org/adk/v2/session"

	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// answerKept is how much of the last answer a task's status gives.
const answerKept = 4000

// said returns what the model wrote in an event, without its thoughts.
func said(event *session.Event) string {
	var text strings.Builder
	for _, part := range parts(event) {
		if event.Author != "user" && !part.Thought {
			text.WriteString(part.Text)
		}
	}
	return strings.TrimSpace(text.String())
}

// speak sends the thread what the model wrote since the last checkpoint. It is
// masked only now, when the secrets of the calls beside it are known.
func (r *run) speak() {
	for _, event := range r.staged {
		if text := said(event); text != "" {
			text = r.worker.secrets().Markdown(text)
			r.pending.Notify(r.worker.thread(), outgoing.Notice{Kind: outgoing.Answer, Text: text})
			r.worker.conv.Answer = plaintext.Clip(text, answerKept)
			r.spoke = true
		}
	}
}
