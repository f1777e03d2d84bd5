package inbound

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/agent/intake"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/slackid"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/client"
	"github.com/mastbot/mastbot/slackui/internal/deliver"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// stop asks the agent to stop a conversation, and tells the person the result. rcv.Intake must not be nil.
// A stop whose key was seen before is ignored. at is when the person asked.
func (rcv *Receiver) stop(ctx context.Context, key, conversation string, at time.Time, from client.Audience) receipt {
	err := rcv.Intake.Stop(ctx, key, conversation, approval.Person{SlackID: from.User}, at)
	switch {
	case err == nil:
		return rcv.tell(from, "Stopping. A call that has already started will finish.")
	case errors.Is(err, intake.ErrIdle):
		return rcv.tell(from, "The agent is not working on anything here. To stop it, say `stop` in the thread where it works.")
	case errors.As(err, new(*people.Refusal)):
		return rcv.tell(from, render.MayNotStop)
	default:
		rcv.Log.Warn("a stop was not confirmed", "conversation", conversation, "error", err)
		unconfirmed := rcv.tell(from, "Your stop is *not confirmed*: I could not be sure that it was stored. Try again.")
		unconfirmed.retry = from.ResponseURL == "" // Only a click has one. Slack sends a message again, but not a click.
		return unconfirmed
	}
}

// conversationToStop returns the conversation that a post's "stop" means. Usually that is its thread's. Under an
// open card, it is the one that asked for the call. At the top of a direct message, it is that of the last thing
// asked there.
func (rcv *Receiver) conversationToStop(ctx context.Context, post conversation.Post) (string, error) {
	thread := outgoing.Place{Channel: post.Channel, TS: cmp.Or(post.Thread, post.TS)}
	if post.Thread == "" && !slackid.IsChannel(post.Channel) {
		earlier, err := rcv.Client.LastAsked(ctx, post, 1)
		if len(earlier) > 0 {
			thread.TS = earlier[0].TS
		}
		return deliver.ConversationAt(thread), err
	}
	// A thread that the bot began has a subject, which is a task's conversation or a card. Any other has an empty one.
	subject, err := deliver.Subjects.Read(ctx, rcv.Store, deliver.ConversationAt(thread))
	if err != nil {
		return "", err
	}
	if id, isThread := outgoing.Thread(subject.Data).Conversation(); isThread {
		return id, nil
	}
	if id, isCard := outgoing.Thread(subject.Data).Card(); isCard {
		card, err := rcv.Store.Card(ctx, id)
		if err != nil && !errors.Is(err, work.ErrNotFound) {
			return "", err
		}
		if err == nil && !card.Ended() && card.Lead().Conversation != "" && card.Lead().Undoing == nil {
			return card.Lead().Conversation, nil
		}
	}
	return deliver.ConversationAt(thread), nil
}
