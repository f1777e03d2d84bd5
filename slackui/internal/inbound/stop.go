package inbound

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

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

// isStop reports whether text is the word "stop" with only spaces, punctuation and backticks around it. "stop?" counts,
// since a stop that is missed costs more than one that was not meant.
func isStop(text string) bool {
	word := strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsPunct(r) || r == '`' })
	return strings.EqualFold(word, "stop")
}

// stop asks the agent to stop some conversations, and tells the person the result in one reply. rcv.Intake must not be
// nil. key identifies the message or click, so that one which Slack sends again is ignored. at is when the person asked,
// and from says who they are and where to reply.
func (rcv *Receiver) stop(ctx context.Context, key string, conversations []string, at time.Time, from client.Audience) receipt {
	// Each stop may wait for Slack to say who asks. They run together, so that all fit before the acknowledgement.
	results := make([]error, len(conversations))
	var stops sync.WaitGroup
	for i, id := range conversations {
		ownKey := key
		if i > 0 { // The intake takes each key only once.
			ownKey = key + "-" + id
		}
		stops.Go(func() { results[i] = rcv.Intake.Stop(ctx, ownKey, id, approval.Person{SlackID: from.User}, at) })
	}
	stops.Wait()
	notIdle := slices.DeleteFunc(results, func(err error) bool { return errors.Is(err, intake.ErrIdle) })
	err := errors.Join(notIdle...)
	switch {
	case len(notIdle) == 0:
		return rcv.privateReply(from, "The agent is not working on anything here. To stop it, mention me in the thread where it works and say only `stop`.")
	case err == nil:
		return rcv.privateReply(from, "Stopping. A call that has already started will finish.")
	case errors.As(err, new(*people.Refusal)):
		return rcv.privateReply(from, render.MayNotStop)
	default:
		rcv.Log.Warn("a stop was not confirmed", "conversations", conversations, "error", err)
		unconfirmed := rcv.privateReply(from, "Your stop is *not confirmed*: I could not be sure that it was stored. Try again.")
		isClick := from.ResponseURL != ""
		unconfirmed.retry = !isClick // Slack sends an unacknowledged message again, but not a click.
		return unconfirmed
	}
}

// conversationsToStop returns the conversations that a post's "stop" means. Usually that is just its thread's. Under an
// open card, it is the one that asked for the call. At the top of a direct message, where each message begins a
// conversation, the recent ones are meant too.
func (rcv *Receiver) conversationsToStop(ctx context.Context, post conversation.Post) ([]string, error) {
	thread := outgoing.Location{Channel: post.Channel, TS: cmp.Or(post.Thread, post.TS)}
	atTopOfDirectMessage := post.Thread == "" && !slackid.IsChannel(post.Channel)
	if atTopOfDirectMessage {
		ids := []string{deliver.ConversationAt(thread)}
		earlier, err := rcv.Client.LastAsked(ctx, post)
		for _, m := range earlier {
			ids = append(ids, deliver.ConversationAt(outgoing.Location{Channel: post.Channel, TS: m.TS}))
		}
		return ids, err
	}
	id, card, err := rcv.subjectOf(ctx, thread)
	if card != nil && !card.Ended() {
		// A caller's request has no conversation, and an Undo runs outside of any turn.
		if r := card.Lead(); r.Conversation != "" && r.Undoing == nil {
			return []string{r.Conversation}, nil
		}
	}
	return []string{id}, err
}
