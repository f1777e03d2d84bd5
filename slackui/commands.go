package slackui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/people"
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
	case "connect":
		m = ui.connect(ctx, c)
	case "disconnect":
		m = ui.disconnect(ctx, c)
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
		c.spelt("connect") + " gives you a token for your own agent, if this bot hands those out, and " + c.spelt("disconnect") + " ends it.",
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

func (ui *UI) connect(ctx context.Context, c command) message {
	if ui.url == "" {
		return says("This bot hands out no tokens, since it does not know its own address. Whoever runs it can set `MASTBOT_URL`, along with `personal_tokens`.")
	}
	token, err := ui.tokens.Connect(ctx, approval.Person{SlackID: c.User})
	if people.NotAllowed.Is(err) {
		return says("You may not have a token. Whoever runs this bot can add you under `personal_tokens`.")
	} else if err != nil {
		ui.log.Warn("cannot give a personal token", "user", c.User, "error", err)
		return says("I cannot make a token just now. Try again in a moment.")
	}
	return says("Here is your token, which only you can see. It can ask in your name, but never decide. It lasts 90 days, and any earlier one has ended.",
		listing("In your shell", fmt.Sprintf("export MASTBOT_URL=%s\nexport MASTBOT_TOKEN=%s", ui.url, token)),
		listing("For Claude Code", `claude mcp add --transport http mastbot "$MASTBOT_URL/mcp" --header "Authorization: Bearer $MASTBOT_TOKEN"`),
		listing("For hooks, or another agent", "mastbot connect claude-code   # or codex, or gemini-cli"))
}

func (ui *UI) disconnect(ctx context.Context, c command) message {
	switch had, err := ui.tokens.Disconnect(ctx, approval.Person{SlackID: c.User}); {
	case err != nil:
		ui.log.Warn("cannot end a personal token", "user", c.User, "error", err)
		return says("That is *not confirmed*, and your token may still work. Try again.")
	case had:
		return says("Your token has ended.")
	}
	return says("You have no token.")
}
