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
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/client"
	"github.com/mastbot/mastbot/slackui/internal/deliver"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// stop asks the agent to stop a conversation, and tells the person the result. rcv.Intake must not be nil.
// key identifies the message or click, so that one which Slack sends again is ignored. at is when the person asked, and
// from says who they are and where to reply.
func (rcv *Receiver) stop(ctx context.Context, key, conversation string, at time.Time, from client.Audience) receipt {
	err := rcv.Intake.Stop(ctx, key, conversation, approval.Person{SlackID: from.User}, at)
	switch {
	case err == nil:
		return rcv.privateReply(from, "Stopping. A call that has already started will finish.")
	case errors.Is(err, intake.ErrIdle):
		return rcv.privateReply(from, "The agent is not working on anything here. To stop it, say `stop` in the thread where it works.")
	case errors.As(err, new(*people.Refusal)):
		return rcv.privateReply(from, render.MayNotStop)
	default:
		rcv.Log.Warn("a stop was not confirmed", "conversation", conversation, "error", err)
		unconfirmed := rcv.privateReply(from, "Your stop is *not confirmed*: I could not be sure that it was stored. Try again.")
		isClick := from.ResponseURL != ""
		unconfirmed.retry = !isClick // Slack sends an unacknowledged message again, but not a click.
		return unconfirmed
	}
}

// conversationToStop returns the conversation that a post's "stop" means. Usually that is its thread's. Under an
// open card, it is the one that asked for the call. At the top of a direct message, it is that of the last thing
// asked there.
func (rcv *Receiver) conversationToStop(ctx context.Context, post conversation.Post) (string, error) {
	thread := outgoing.Location{Channel: post.Channel, TS: cmp.Or(post.Thread, post.TS)}
	atTopOfDirectMessage := post.Thread == "" && !slackid.IsChannel(post.Channel)
	if atTopOfDirectMessage {
		const onlyTheLatest = 1
		earlier, err := rcv.Client.LastAsked(ctx, post, onlyTheLatest)
		if len(earlier) > 0 {
			thread.TS = earlier[0].TS
		}
		return deliver.ConversationAt(thread), err
	}
	id, card, err := rcv.subjectOf(ctx, thread)
	if card != nil && !card.Ended() {
		// A caller's request has no conversation, and an Undo runs outside of any turn.
		if r := card.Lead(); r.Conversation != "" && r.Undoing == nil {
			return r.Conversation, nil
		}
	}
	return id, err
}
