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
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/slackui/internal/client"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// command is one use of the slash command, such as "/mastbot freeze bad deploy".
type command struct {
	User string `json:"user_id"`
	Name string `json:"command"` // "/mastbot", or whatever this workspace named it
	Text string `json:"text"`    // all that follows the name
}

// onCommand answers the app's one slash command, whatever it was named. The first word picks the subcommand. Only the
// person who typed it sees the answer, which goes back to Slack in the command's acknowledgement.
func (rcv *Receiver) onCommand(ctx context.Context, c command) receipt {
	const keepAllMentions = "" // in place of the bot's ID, whose mentions would be dropped
	text := client.WithoutMarkup(c.Text, keepAllMentions)
	word, rest := text, ""
	if i := strings.IndexFunc(text, unicode.IsSpace); i >= 0 {
		word, rest = text[:i], strings.TrimSpace(text[i:])
	}
	var m render.Message
	switch strings.ToLower(word) {
	case "", "list":
		m = rcv.listWaitingCards(ctx, c.User)
	case "freeze":
		m = rcv.freeze(ctx, c, rest)
	case "unfreeze":
		m = rcv.unfreeze(ctx, c, rest)
	case "clear":
		m = rcv.clear(ctx, c, rest)
	case "connect":
		m = rcv.connect(ctx, c, rest)
	case "disconnect":
		m = rcv.disconnect(ctx, c, rest)
	case "signin":
		m = rcv.signIn(ctx, c, rest)
	case "signout":
		m = rcv.signOut(ctx, c, rest)
	default:
		m = help(c)
	}
	return receipt{body: map[string]any{"response_type": slack.ResponseTypeEphemeral, "text": m.Text, "blocks": m.Blocks}}
}

// asCode writes a subcommand as code, under the name that this workspace gave the slash command. So "unfreeze" may
// become `/mastbot unfreeze`.
func (c command) asCode(words string) string {
	return render.Code(strings.TrimSpace(cmp.Or(c.Name, "/mastbot") + " " + words))
}

func help(c command) render.Message {
	return render.PlainMessage(strings.Join([]string{
		c.asCode("") + " lists the cards that wait for you.",
		c.asCode("freeze REASON") + " keeps every change from starting, and " + c.asCode("unfreeze") + " ends that. To narrow either, begin with `server:NAME`, `rule:NAME` or `caller:NAME`.",
		c.asCode("clear CALLER") + " withdraws all of one caller's open requests.",
		c.asCode("connect LABEL") + " gives you a token for your own agent, if this bot hands those out. " + c.asCode("disconnect LABEL") + " ends it, or all of yours with no label.",
		c.asCode("signin SERVER") + " lets agents use your own account on a server, and " + c.asCode("signout SERVER") + " ends that.",
		"Mention me, or send me a message, to talk to the agent. To stop it, mention me in its thread and say only `stop`.",
	}, "\n"))
}

// freezeOrder makes the argument of Freeze or Unfreeze from a command's text. It drops backticks, which come with text
// copied from a reply.
func (c command) freezeOrder(text string) requests.Order {
	return requests.Order{By: approval.Person{SlackID: c.User}, Via: approval.ViaSlack, Text: strings.ReplaceAll(text, "`", "")}
}

// freeze keeps changes from starting. text is the reason, and may begin with a scope, as in "server:db bad migration".
func (rcv *Receiver) freeze(ctx context.Context, c command, text string) render.Message {
	if text == "" {
		return render.PlainMessage("Nothing changed. Give a reason: " + c.asCode("freeze REASON") + ".")
	}
	covered, err := rcv.Requests.Freeze(ctx, c.freezeOrder(text))
	// covered.Unknown is set if the text has a scope that names nothing known. The freeze then covers everything.
	unknown := ""
	if covered.Unknown != "" {
		unknown = "I know no " + render.Code(covered.Unknown) + ", so this is about *everything*. "
	}
	switch {
	case errors.Is(err, requests.ErrFrozenAlready):
		return render.PlainMessage(unknown + "Nothing changed: " + err.Error() + ".")
	case err != nil:
		return rcv.commandFailed("a freeze", err)
	case covered.Scope != "":
		return render.PlainMessage("Approvals are frozen for " + render.Code(covered.Scope) + ". None of its changes starts until " + c.asCode("unfreeze "+covered.Scope) + ".")
	}
	return render.PlainMessage(unknown + "Approvals are frozen. No change starts until " + c.asCode("unfreeze") + ".")
}

// unfreeze ends a freeze, and lists those that are left. text may begin with the scope of the freeze to end.
func (rcv *Receiver) unfreeze(ctx context.Context, c command, text string) render.Message {
	left, err := rcv.Requests.Unfreeze(ctx, c.freezeOrder(text))
	words := "Approvals are no longer frozen."
	switch {
	case errors.Is(err, requests.ErrNotFrozen) && len(left) == 0:
		words = "Nothing changed: " + err.Error() + "."
	case errors.Is(err, requests.ErrNotFrozen):
		words = "Nothing changed: there is no such freeze."
	case err != nil:
		return rcv.commandFailed("the end of a freeze", err)
	case len(left) > 0:
		words = "That freeze has ended."
	}
	return render.PlainMessage(words, render.StillFrozen(left.Words())...)
}

// commandFailed answers an approver's command that failed. what names it in the log.
func (rcv *Receiver) commandFailed(what string, err error) render.Message {
	switch {
	case people.NotAllowed.Is(err):
		return render.PlainMessage("Only an approver may do that.")
	case errors.As(err, new(*people.Refusal)):
		return render.PlainMessage(render.RefusalWords(err))
	case errors.Is(err, work.ErrFull):
		return render.PlainMessage("Nothing changed: " + work.ErrFull.Error() + ".")
	}
	rcv.Log.Warn("a command was not confirmed", "command", what, "error", err)
	return render.PlainMessage("That is *not confirmed*: Redis did not answer. Try again.")
}

// clear withdraws all of one caller's requests that have not started.
func (rcv *Receiver) clear(ctx context.Context, c command, caller string) render.Message {
	caller = strings.Trim(caller, "`")
	if caller == "" {
		return render.PlainMessage("Nothing was withdrawn. Name the caller as its cards do: " + c.asCode("clear CALLER") + ".")
	}
	count, err := rcv.Requests.Clear(ctx, approval.Person{SlackID: c.User}, caller)
	switch {
	case err == nil && count == 0:
		return render.PlainMessage("Nothing was withdrawn: no request of " + render.Code(caller) + " is waiting. Check the name on one of its cards.")
	case err == nil:
		return render.PlainMessage(fmt.Sprintf("Withdrawn: %d of %s, which is all that had not started. It can still ask again.", count, render.Code(caller)))
	}
	return rcv.commandFailed("a clear", err)
}
