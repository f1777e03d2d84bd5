package resume

import (
	"strings"

	"google.golang.org/adk/v2/session"

	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// answerKept is how many characters of the agent's last answer are stored with the conversation, for the API's report
// on a task.
const answerKept = 4000

// modelText returns what the model wrote in an event, without its thoughts.
func modelText(event *session.Event) string {
	var text strings.Builder
	for _, part := range parts(event) {
		if event.Author != "user" && !part.Thought {
			text.WriteString(part.Text)
		}
	}
	return strings.TrimSpace(text.String())
}

// queueAnswers adds what the model wrote since the run's last commit to its next one, to be posted in the Slack thread.
// The text is masked only now, when the secrets in the calls of the same reply have been learnt. The caller holds r.mu.
func (r *run) queueAnswers() {
	for _, event := range r.unsavedEvents {
		if text := modelText(event); text != "" {
			text = r.worker.secrets().Markdown(text)
			r.nextCommit.Notify(r.worker.thread(), outgoing.Notice{Kind: outgoing.Answer, Text: text})
			r.worker.conv.Answer = plaintext.Clip(text, answerKept)
			r.spoke = true
		}
	}
}
