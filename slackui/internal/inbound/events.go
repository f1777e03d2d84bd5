package inbound

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/client"
	"github.com/mastbot/mastbot/slackui/internal/deliver"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

type eventPayload struct {
	SharedOutside bool `json:"is_ext_shared_channel"`
	Event         struct {
		client.Written
		Type        string          `json:"type"`
		Channel     string          `json:"channel"`
		ChannelType string          `json:"channel_type"`
		Edited      json.RawMessage `json:"edited"`
		Tab         string          `json:"tab"`
	} `json:"event"`
}

// onEvent passes a mention or a direct message to the agent, and draws App Home when that is opened. It ignores
// every other event. If a message cannot be stored, the receipt asks Slack to send it again.
func (rcv *Receiver) onEvent(ctx context.Context, p eventPayload) receipt {
	e := p.Event
	if _, err := rcv.Client.Identify(ctx); err != nil {
		return receipt{retry: true}
	}
	if e.Type == "app_home_opened" && e.Tab == "home" {
		return receipt{after: func(ctx context.Context) { rcv.publishHome(ctx, e.User) }}
	}
	addressed := e.Type == "app_mention" || e.Type == "message" && e.ChannelType == "im"
	fromPerson := e.User != "" && e.User != rcv.Client.BotID() &&
		slices.Contains([]string{"", "thread_broadcast", "file_share"}, e.Subtype)
	// Editing a mention sends it again. The intake drops a recent one as a repeat. It may have forgotten an old one,
	// so that is ignored here.
	sent := client.TimeOf(e.TS)
	oldEdit := e.Edited != nil && time.Since(sent) > 24*time.Hour
	if !addressed || !fromPerson || oldEdit || e.TS == "" || e.Channel == "" {
		return receipt{}
	}
	author := client.Audience{User: e.User, Channel: e.Channel, Thread: e.ThreadTS}
	tell := func(words string) receipt { return rcv.tell(author, words) }
	post := conversation.Post{Channel: e.Channel, TS: e.TS, Thread: e.ThreadTS, At: sent}
	if len(e.Files)+len(e.Attachments) > 0 {
		post.Carried = json.RawMessage(jsonval.Compact(e.Carried))
	}
	// key names this one message, so that a repeat of it is dropped.
	key := deliver.ConversationAt(outgoing.Place{Channel: e.Channel, TS: e.TS})
	text := readable(e.Text, rcv.Client.BotID())
	switch {
	case p.SharedOutside && e.ChannelType != "im":
		return tell("I do not work in channels that are shared with another organisation.")
	case rcv.Intake == nil:
		return tell("I host no agent to talk to. Other agents ask me before they change something, and I post a card for you to decide. `/mastbot help` lists what I can do.")
	case strings.EqualFold(strings.Trim(text, " .!*_"), "stop"):
		id, err := rcv.conversationToStop(ctx, post)
		if err != nil {
			return receipt{retry: true}
		}
		return rcv.stop(ctx, key, id, sent, author)
	// A bare mention in a channel's thread does go to the agent, which is given the thread to read.
	case text == "" && post.Carried == nil && (e.ThreadTS == "" || e.ChannelType == "im"):
		return tell("Tell me what you need in the same message, and I will pass it to the agent.")
	}
	id, preface, err := rcv.conversationIn(ctx, e.Channel, e.TS, e.ThreadTS)
	if err == nil {
		err = rcv.Intake.Say(ctx, key, conversation.Message{
			Conversation: id, Author: &approval.Person{SlackID: e.User}, Text: preface + text, Shown: text, Post: &post, Sent: sent,
		})
	}
	if people.Barred.Is(err) && e.BotID != "" { // another app's own message
		return receipt{}
	}
	if refusal, ok := errors.AsType[*people.Refusal](err); ok && refusal.Ground != people.CannotCheck {
		return tell(render.RefusalWords(err))
	}
	if errors.Is(err, work.ErrFull) {
		return tell("Your message did not reach the agent: " + err.Error() + ".")
	}
	if err != nil {
		rcv.Log.Warn("a message was not stored; Slack will send it again", "channel", e.Channel, "error", err)
	}
	return receipt{retry: err != nil}
}

// bracketed matches Slack's markup for links and mentions: <target> or <target|label>.
var bracketed = regexp.MustCompile(`<([^<>|]*)(?:\|([^<>]*))?>`)

// readable turns a message's markup into what its author typed. It drops mentions of self, the bot's user ID, which may be "".
func readable(text, self string) string {
	return strings.TrimSpace(render.Unescape(bracketed.ReplaceAllStringFunc(text, func(markup string) string {
		parts := bracketed.FindStringSubmatch(markup)
		target, label := parts[1], parts[2]
		switch {
		case target == "@"+self:
			return ""
		case strings.HasPrefix(target, "!"):
			return cmp.Or(label, "@"+target[1:])
		case label == "":
			return target
		case strings.HasPrefix(target, "#"), strings.HasPrefix(target, "@"):
			return target[:1] + label
		case slices.Contains([]string{label, "http://" + label, "mailto:" + label}, target): // linked by Slack, not by the author
			return label
		}
		return label + " (" + target + ")"
	})))
}
