package inbound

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
	"github.com/mastbot/mastbot/slackui/internal/render"
)

type command struct {
	User string `json:"user_id"`
	Name string `json:"command"`
	Text string `json:"text"`
}

// onCommand answers the app's one slash command, whatever it was named.
func (rcv *Receiver) onCommand(ctx context.Context, c command) receipt {
	text := readable(c.Text, "")
	word, rest := text, ""
	if i := strings.IndexFunc(text, unicode.IsSpace); i >= 0 {
		word, rest = text[:i], strings.TrimSpace(text[i:])
	}
	var m render.Message
	switch strings.ToLower(word) {
	case "", "list":
		m = rcv.inbox(ctx, c.User)
	case "freeze":
		m = rcv.setFrozen(ctx, c, true, rest)
	case "unfreeze":
		m = rcv.setFrozen(ctx, c, false, "")
	case "clear":
		m = rcv.clear(ctx, c, rest)
	case "connect":
		m = rcv.connect(ctx, c)
	case "disconnect":
		m = rcv.disconnect(ctx, c)
	default:
		m = help(c)
	}
	return receipt{body: map[string]any{"response_type": slack.ResponseTypeEphemeral, "text": m.Text, "blocks": m.Blocks}}
}

// spelt writes a subcommand as code, under the name that this workspace gave the slash command.
func (c command) spelt(words string) string {
	return render.Code(strings.TrimSpace(cmp.Or(c.Name, "/mastbot") + " " + words))
}

func help(c command) render.Message {
	return render.Says(strings.Join([]string{
		c.spelt("") + " lists the cards that wait for you.",
		c.spelt("freeze REASON") + " keeps every change from starting, and " + c.spelt("unfreeze") + " ends that.",
		c.spelt("clear CALLER") + " withdraws all of one caller's open requests.",
		c.spelt("connect") + " gives you a token for your own agent, if this bot hands those out, and " + c.spelt("disconnect") + " ends it.",
		"Mention me, or send me a message, to talk to the agent. Say only `stop` in its thread to stop it.",
	}, "\n"))
}

func (rcv *Receiver) setFrozen(ctx context.Context, c command, frozen bool, reason string) render.Message {
	if frozen && reason == "" {
		return render.Says("Nothing is frozen yet. Give a reason: " + c.spelt("freeze REASON") + ".")
	}
	err := rcv.Requests.SetFrozen(ctx, frozen, requests.Order{By: approval.Person{SlackID: c.User}, Via: approval.ViaSlack, Reason: reason})
	switch {
	case err == nil && frozen:
		return render.Says("Approvals are frozen. No change starts until " + c.spelt("unfreeze") + ".")
	case err == nil:
		return render.Says("Approvals are no longer frozen.")
	case errors.Is(err, requests.ErrFrozenAlready), errors.Is(err, requests.ErrNotFrozen):
		return render.Says("Nothing changed: " + err.Error() + ".")
	case people.NotAllowed.Is(err):
		return render.Says("Only an approver may do that.")
	case errors.As(err, new(*people.Refusal)):
		return render.Says(render.RefusalWords(err))
	default:
		rcv.Log.Warn("a freeze or its end was not confirmed", "error", err)
		return render.Says("That is *not confirmed*: Redis did not answer. Try again.")
	}
}

func (rcv *Receiver) clear(ctx context.Context, c command, caller string) render.Message {
	caller = strings.Trim(caller, "`")
	if caller == "" {
		return render.Says("Nothing was withdrawn. Name the caller as its cards do: " + c.spelt("clear CALLER") + ".")
	}
	count, err := rcv.Requests.Clear(ctx, approval.Person{SlackID: c.User}, caller)
	switch {
	case err == nil && count == 0:
		return render.Says("Nothing was withdrawn: no request of " + render.Code(caller) + " is waiting. Check the name on one of its cards.")
	case err == nil:
		return render.Says(fmt.Sprintf("Withdrawn: %d of %s, which is all that had not started. It can still ask again.", count, render.Code(caller)))
	case people.NotAllowed.Is(err):
		return render.Says("Only an approver may do that.")
	case errors.As(err, new(*people.Refusal)):
		return render.Says(render.RefusalWords(err))
	default:
		rcv.Log.Warn("a clear was not confirmed", "error", err)
		return render.Says("That is *not confirmed*: Redis did not answer. Try again.")
	}
}

func (rcv *Receiver) connect(ctx context.Context, c command) render.Message {
	if rcv.URL == "" {
		return render.Says("This bot hands out no tokens, since it does not know its own address. Whoever runs it can set `MASTBOT_URL`, along with `personal_tokens`.")
	}
	token, err := rcv.Tokens.Connect(ctx, approval.Person{SlackID: c.User})
	if people.NotAllowed.Is(err) {
		return render.Says("You may not have a token. Whoever runs this bot can add you under `personal_tokens`.")
	} else if err != nil {
		rcv.Log.Warn("cannot give a personal token", "user", c.User, "error", err)
		return render.Says("I cannot make a token just now. Try again in a moment.")
	}
	return render.Says("Here is your token, which only you can see. It can ask in your name, but never decide. It lasts 90 days, and any earlier one has ended.",
		render.Listing("In your shell", fmt.Sprintf("export MASTBOT_URL=%s\nexport MASTBOT_TOKEN=%s", rcv.URL, token)),
		render.Listing("For Claude Code", `claude mcp add --transport http mastbot "$MASTBOT_URL/mcp" --header "Authorization: Bearer $MASTBOT_TOKEN"`),
		render.Listing("For hooks, or another agent", "mastbot connect claude-code --write   # or codex, or gemini-cli"))
}

func (rcv *Receiver) disconnect(ctx context.Context, c command) render.Message {
	had, err := rcv.Tokens.Disconnect(ctx, approval.Person{SlackID: c.User})
	switch {
	case err != nil:
		rcv.Log.Warn("cannot end a personal token", "user", c.User, "error", err)
		return render.Says("That is *not confirmed*, and your token may still work. Try again.")
	case had:
		return render.Says("Your token has ended.")
	}
	return render.Says("You have no token.")
}
