package client

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// CardPost is one post of a card, as Slack has it.
type CardPost struct {
	outgoing.Place
	Card string // the card's ID
	// State is the state that the post's notification text names.
	State approval.State
}

// CardPosts lists the bot's cards in a channel, from about a time on. The oldest is first.
func (c *Client) CardPosts(ctx context.Context, channel string, since time.Time) (found []CardPost, _ error) {
	const clockSkew = 5 * time.Minute
	if _, err := c.Identify(ctx); err != nil {
		return nil, err
	}
	query := url.Values{
		"channel": {channel}, "limit": {"200"}, "oldest": {fmt.Sprint(since.Add(-clockSkew).Unix())},
		"latest": {fmt.Sprint(time.Now().Add(clockSkew).Unix())}, // without it, Slack begins with the oldest
	}
	for reached := false; !reached; {
		page, err := c.readPage(ctx, "conversations.history", query)
		if err != nil {
			return nil, err
		}
		for _, m := range page.Messages {
			if card, isCard := render.CardIn(m.firstBlockID()); isCard && m.User == c.me().UserID {
				found = append(found, CardPost{outgoing.Place{Channel: channel, TS: m.TS}, card, render.StateIn(m.Text)})
			}
			// Reading stops with the page that goes back past since. In a busy channel that may cover less than clockSkew.
			reached = m.TS < fmt.Sprint(since.Unix()-1)
		}
		query.Set("cursor", page.Metadata.Cursor)
		if page.Metadata.Cursor == "" {
			break
		}
	}
	slices.Reverse(found)
	return found, nil
}

func (m Written) firstBlockID() string {
	for _, block := range jsonval.Children(m.Blocks) {
		first, _ := block.(jsonval.Object)
		id, _ := first["block_id"].(string)
		return id
	}
	return ""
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
