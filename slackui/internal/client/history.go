package client

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// CardPost is one post of a card, as Slack has it.
type CardPost struct {
	outgoing.Place
	Card string
	// State is what its notification says.
	State approval.State
}

// CardPosts lists the bot's cards in a channel, from about a time on. The oldest is first.
func (c *Client) CardPosts(ctx context.Context, channel string, since time.Time) (found []CardPost, _ error) {
	const clockSkew = 5 * time.Minute
	if _, err := c.Identify(ctx); err != nil {
		return nil, err
	}
	query := &slack.GetConversationHistoryParameters{
		ChannelID: channel, Limit: 200, Oldest: fmt.Sprint(since.Add(-clockSkew).Unix()),
		Latest: fmt.Sprint(time.Now().Add(clockSkew).Unix()), // without it, Slack begins with the oldest
	}
	for reached := false; !reached; {
		page, err := c.API.GetConversationHistoryContext(ctx, query)
		if err != nil {
			return nil, err
		}
		for _, m := range page.Messages {
			if card, isCard := render.CardIn(m.Blocks.BlockSet); isCard && m.User == c.me().UserID {
				found = append(found, CardPost{outgoing.Place{Channel: channel, TS: m.Timestamp}, card, render.StateIn(m.Text)})
			}
			reached = m.Timestamp < fmt.Sprint(since.Unix()-1) // in a busy channel, the rest of this page is all the room for skew
		}
		query.Cursor = page.ResponseMetaData.NextCursor
		if query.Cursor == "" {
			break
		}
	}
	slices.Reverse(found)
	return found, nil
}

// TimeOf reads one of Slack's timestamps. It is zero for anything else.
func TimeOf(ts string) time.Time {
	seconds, fraction, _ := strings.Cut(ts, ".")
	micros, err := strconv.ParseInt(seconds+(fraction + "000000")[:6], 10, 64)
	if err != nil || micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}
