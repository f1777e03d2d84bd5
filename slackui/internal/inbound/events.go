package inbound

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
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

// eventPayload is the part of a payload of Slack's Events API that the bot uses.
type eventPayload struct {
	SharedOutside bool `json:"is_ext_shared_channel"`
	Event         struct {
		client.ReadMessage        // the message: its author, text, timestamps and files
		Type               string `json:"type"`
		Channel            string `json:"channel"`
		ChannelType        string `json:"channel_type"` // "im" for a direct message
		Edited             *edit  `json:"edited"`       // nil unless the message has been edited
		Tab                string `json:"tab"`          // which of the app's tabs was opened
	} `json:"event"`
}

// edit is the latest edit of a message.
type edit struct {
	TS string `json:"ts"`
}

// onEvent passes a mention or a direct message to the agent, and draws App Home when that is opened. It ignores
// every other event. If a message cannot be stored, the receipt asks Slack to send it again.
func (rcv *Receiver) onEvent(ctx context.Context, p eventPayload) receipt {
	e := p.Event
	if _, err := rcv.Client.Identify(ctx); err != nil { // BotUserID is known only once this has worked.
		return receipt{retry: true}
	}
	if e.Type == "app_home_opened" && e.Tab == "home" {
		return receipt{after: func(ctx context.Context) { rcv.publishHome(ctx, e.User) }}
	}
	addressed := e.Type == "app_mention" || e.Type == "message" && e.ChannelType == "im"
	fromPerson := e.User != "" && e.User != rcv.Client.BotUserID() &&
		slices.Contains([]string{"", "thread_broadcast", "file_share"}, e.Subtype)
	// Editing a mention sends it again. The intake drops a recent one as a repeat. It may have forgotten an old one,
	// so that is ignored here.
	oldEdit := e.Edited != nil && time.Since(client.TimeOf(e.TS)) > 24*time.Hour
	if !addressed || !fromPerson || oldEdit || e.TS == "" || e.Channel == "" {
		return receipt{}
	}
	return rcv.onMessage(ctx, p)
}

// onMessage stores a person's message for the agent, or stops the agent if the message is just "stop". If the message
// is refused, its author is told why in private.
func (rcv *Receiver) onMessage(ctx context.Context, p eventPayload) receipt {
	e := p.Event
	sent := client.TimeOf(e.TS)
	author := client.Audience{User: e.User, Channel: e.Channel, Thread: e.ThreadTS}
	tell := func(words string) receipt { return rcv.privateReply(author, words) }
	post := conversation.Post{Channel: e.Channel, TS: e.TS, Thread: e.ThreadTS, At: sent}
	if len(e.Files)+len(e.Attachments) > 0 { // Carried holds both of these.
		post.Carried = json.RawMessage(jsonval.Compact(e.Carried))
	}
	// key names this one message, so that a repeat of it is dropped. It only borrows the form of a conversation's ID.
	key := deliver.ConversationAt(outgoing.Location{Channel: e.Channel, TS: e.TS})
	text := client.WithoutMarkup(e.Text, rcv.Client.BotUserID())
	isDirect := e.ChannelType == "im"
	isEmpty := text == "" && post.Carried == nil
	isInChannelThread := e.ThreadTS != "" && !isDirect
	switch {
	case p.SharedOutside && !isDirect:
		return tell("I do not work in channels that are shared with another organisation.")
	case rcv.Intake == nil:
		return tell("I host no agent to talk to. Other agents ask me before they change something, and I post a card for you to decide. `/mastbot help` lists what I can do.")
	case isStop(text):
		ids, err := rcv.conversationsToStop(ctx, post)
		if err != nil {
			return receipt{retry: true}
		}
		if e.Edited == nil {
			return rcv.stop(ctx, key, ids, sent, author)
		}
		// An edit to "stop" is no repeat of its message, and comes after it. Slack may round an edit's time down to the second.
		editedAt := client.TimeOf(e.Edited.TS)
		if !editedAt.After(sent) {
			editedAt = sent.Add(time.Microsecond)
		}
		return rcv.stop(ctx, key+"-"+e.Edited.TS, ids, editedAt, author)
	// A bare mention in a channel's thread does go to the agent, which is given the thread to read.
	case isEmpty && !isInChannelThread:
		return tell("Tell me what you need in the same message, and I will pass it to the agent.")
	}
	// For a message under a card, preface tells the agent which call that is. People are shown the text without it.
	id, preface, err := rcv.conversationIn(ctx, e.Channel, e.TS, e.ThreadTS)
	if err == nil {
		err = rcv.Intake.Say(ctx, key, conversation.Message{
			Conversation: id,
			Author:       &approval.Person{SlackID: e.User},
			Text:         preface + text,
			Shown:        text,
			Post:         &post,
			Sent:         sent,
		})
	}
	refusal, isRefusal := errors.AsType[*people.Refusal](err)
	switch {
	case err == nil:
		return receipt{}
	case people.Barred.Is(err) && e.BotID != "": // It was refused because another app wrote it, so there is nobody to tell.
		return receipt{}
	case isRefusal && refusal.Ground != people.CannotCheck: // A failed look-up of the author is retried, below.
		return tell(render.RefusalWords(err))
	case errors.Is(err, work.ErrFull):
		return tell("Your message did not reach the agent: " + err.Error() + ".")
	}
	rcv.Log.Warn("a message was not stored; Slack will send it again", "channel", e.Channel, "error", err)
	return receipt{retry: true}
}
