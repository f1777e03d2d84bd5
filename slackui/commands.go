package slackui

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"unicode"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/people"
	"github.com/mastbot/mastbot/internal/requests"
)

type command struct {
	User string `json:"user_id"`
	Name string `json:"command"`
	Text string `json:"text"`
}

// onCommand answers the app's one slash command, whatever it was named.
func (ui *UI) onCommand(ctx context.Context, c command) receipt {
	text := readable(c.Text, "")
	word, rest := text, ""
	if i := strings.IndexFunc(text, unicode.IsSpace); i >= 0 {
		word, rest = text[:i], strings.TrimSpace(text[i:])
	}
	var m message
	switch strings.ToLower(word) {
	case "", "list":
		m = ui.inbox(ctx, c.User)
	case "freeze":
		m = ui.setFrozen(ctx, c, true, rest)
	case "unfreeze":
		m = ui.setFrozen(ctx, c, false, "")
	default:
		m = help(c)
	}
	return receipt{body: map[string]any{"response_type": slack.ResponseTypeEphemeral, "text": m.Text, "blocks": m.Blocks}}
}

func (c command) spelt(words string) string {
	return code(strings.TrimSpace(cmp.Or(c.Name, "/mastbot") + " " + words))
}

func help(c command) message {
	return says(strings.Join([]string{
		c.spelt("") + " lists the cards that wait for you.",
		c.spelt("freeze REASON") + " keeps every call from starting, and " + c.spelt("unfreeze") + " ends that.",
		"Mention me, or send me a message, to talk to the agent. Say only `stop` in its thread to stop it.",
	}, "\n"))
}

func (ui *UI) setFrozen(ctx context.Context, c command, frozen bool, reason string) message {
	if frozen && reason == "" {
		return says("Nothing is frozen yet. Give a reason: " + c.spelt("freeze REASON") + ".")
	}
	switch err := ui.requests.SetFrozen(ctx, frozen, requests.Order{By: approval.Person{SlackID: c.User}, Via: approval.ViaSlack, Reason: reason}); {
	case err == nil && frozen:
		return says("Approvals are frozen. No call starts until " + c.spelt("unfreeze") + ".")
	case err == nil:
		return says("Approvals are no longer frozen.")
	case errors.Is(err, requests.ErrFrozenAlready), errors.Is(err, requests.ErrNotFrozen):
		return says("Nothing changed: " + err.Error() + ".")
	case people.NotAllowed.Is(err):
		return says("Only an approver may do that.")
	case errors.As(err, new(*people.Refusal)):
		return says(refusalWords(err))
	default:
		ui.log.Warn("a freeze or its end was not confirmed", "error", err)
		return says("That is *not confirmed*: Redis did not answer. Try again.")
	}
}
