package client

import (
	"context"
	"errors"
	"log/slog"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/internal/text/slackid"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// ErrRootGone is the error for a reply to a deleted message. Slack posts such a reply in the channel itself, and
// PostMessage tries to delete it there.
var ErrRootGone = errors.New("the message to reply to was deleted")

// errNoMessage is the error for an answer from Slack that reports success, but has no timestamp.
var errNoMessage = errors.New("the reply names no message")

// PostMessage sends a message to a channel, or to the thread under to.TS, and returns where it went.
func (c *Client) PostMessage(ctx context.Context, to outgoing.Location, m render.Message) (outgoing.Location, error) {
	options := m.Options()
	if to.TS != "" {
		options = append(options, slack.MsgOptionTS(to.TS))
	}
	channel, ts, posted, err := c.API.PostMessageWithResponseContext(ctx, to.Channel, options...)
	// Slack's answer may leave out the posted message, and then says nothing about its thread.
	isOutsideThread := posted.Timestamp != "" && posted.ThreadTimestamp == ""
	switch {
	case err != nil:
		return outgoing.Location{}, err
	case ts == "":
		return outgoing.Location{}, errNoMessage
	case to.TS != "" && isOutsideThread:
		_, _, _ = c.API.DeleteMessageContext(ctx, to.Channel, ts)
		return outgoing.Location{}, ErrRootGone
	case slackid.IsChannel(to.Channel) || channel == "":
		channel = to.Channel
	}
	// A post to a user keeps the channel that Slack named, which is the ID of their direct message.
	return outgoing.Location{Channel: channel, TS: ts}, nil
}

// UpdateMessage replaces the content of a message.
func (c *Client) UpdateMessage(ctx context.Context, at outgoing.Location, m render.Message) error {
	_, ts, _, err := c.API.UpdateMessageContext(ctx, at.Channel, at.TS, m.Options()...)
	if err != nil {
		return err
	}
	if ts == "" {
		return errNoMessage
	}
	return nil
}

// Audience addresses a private reply to one person, in the place where they just acted. Thread and ResponseURL may
// be "".
type Audience struct {
	User        string
	Channel     string
	Thread      string // the timestamp of the thread's first message
	ResponseURL string // the address that Slack sends with a click or a command, for replies to it
}

// PostPrivately sends mrkdwn that only one person sees. It tries the ResponseURL first, and then the Channel, if there
// is one. Only a failure in the channel is logged.
func (c *Client) PostPrivately(ctx context.Context, log *slog.Logger, to Audience, words string) {
	m := render.PlainMessage(words)
	if to.ResponseURL != "" { // This works even in a channel that the person has not joined.
		err := slack.PostWebhookCustomHTTPContext(ctx, to.ResponseURL, c.http, &slack.WebhookMessage{
			ResponseType:    slack.ResponseTypeEphemeral,
			Text:            m.Text,
			Blocks:          &slack.Blocks{BlockSet: m.Blocks},
			ThreadTimestamp: to.Thread,
		})
		if err == nil {
			return
		}
	}
	if to.Channel == "" {
		return
	}
	options := m.Options()
	if to.Thread != "" {
		options = append(options, slack.MsgOptionTS(to.Thread))
	}
	_, err := c.API.PostEphemeralContext(ctx, to.Channel, to.User, options...)
	if err != nil {
		log.Warn("cannot reply privately", "user", to.User, "channel", to.Channel, "error", err)
	}
}
