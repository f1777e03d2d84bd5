package slackui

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
)

const mayNotStop = "Only the person who asked, or an approver, may stop this."

func (ui *UI) stop(ctx context.Context, key, conversation string, at time.Time, from audience) receipt {
	switch err := ui.intake.Stop(ctx, key, conversation, approval.Person{SlackID: from.user}, at); {
	case err == nil:
		return ui.tell(from, "Stopping. A call that has already started will finish.")
	case errors.Is(err, intake.ErrIdle):
		return ui.tell(from, "The agent is not working on anything here. To stop it, say `stop` in the thread where it works.")
	case errors.As(err, new(*people.Refusal)):
		return ui.tell(from, mayNotStop)
	default:
		ui.log.Warn("a stop was not confirmed", "conversation", conversation, "error", err)
		unconfirmed := ui.tell(from, "Your stop is *not confirmed*: I could not be sure that it was stored. Try again.")
		unconfirmed.retry = from.responseURL == "" // Slack sends a message again, but not a click
		return unconfirmed
	}
}

// conversationToStop is the conversation that a post's "stop" means: its thread's, its
// card's or, at the top of a direct message, that of the last thing that was asked there.
func (ui *UI) conversationToStop(ctx context.Context, post conversation.Post) (string, error) {
	thread := outgoing.Place{Channel: post.Channel, TS: cmp.Or(post.Thread, post.TS)}
	if post.Thread == "" && !slackid.IsChannel(post.Channel) {
		earlier, err := ui.client.lastAsked(ctx, post, 1)
		if len(earlier) > 0 {
			thread.TS = earlier[0].TS
		}
		return conversationAt(thread), err
	}
	subject, err := subjects.Read(ctx, ui.store, conversationAt(thread))
	if err != nil {
		return "", err
	}
	if id, isThread := outgoing.Thread(subject.Data).Conversation(); isThread {
		return id, nil
	}
	if id, isCard := outgoing.Thread(subject.Data).Card(); isCard {
		if card, err := ui.store.Card(ctx, id); err == nil && !card.Ended() && card.Lead().Conversation != "" {
			return card.Lead().Conversation, nil
		}
	}
	return conversationAt(thread), nil
}
