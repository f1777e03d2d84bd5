package slackui

import (
	"context"
	"errors"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/internal/text/slackid"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// errRootGone is the error for a reply to a deleted message. Slack puts that in the channel, from where it is removed again.
var errRootGone = errors.New("the message to reply to was deleted")

var errNoMessage = errors.New("the reply names no message")

// postMessage sends a message to a channel, or to the thread under to.TS, and returns where it went.
func (c *Client) postMessage(ctx context.Context, to outgoing.Place, m message) (outgoing.Place, error) {
	options := m.options()
	if to.TS != "" {
		options = append(options, slack.MsgOptionTS(to.TS))
	}
	channel, ts, echo, err := c.api.PostMessageWithResponseContext(ctx, to.Channel, options...)
	switch {
	case err != nil:
		return outgoing.Place{}, err
	case ts == "":
		return outgoing.Place{}, errNoMessage
	case to.TS != "" && echo.Timestamp != "" && echo.ThreadTimestamp == "":
		_, _, _ = c.api.DeleteMessageContext(ctx, to.Channel, ts)
		return outgoing.Place{}, errRootGone
	case slackid.IsChannel(to.Channel) || channel == "":
		channel = to.Channel
	}
	return outgoing.Place{Channel: channel, TS: ts}, nil
}

// updateMessage replaces the content of a message.
func (c *Client) updateMessage(ctx context.Context, at outgoing.Place, m message) error {
	_, ts, _, err := c.api.UpdateMessageContext(ctx, at.Channel, at.TS, m.options()...)
	if err == nil && ts == "" {
		return errNoMessage
	}
	return err
}
