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

// This file finds the bot's own cards in a channel's history. That is how the bot finds a card whose post Slack never
// confirmed, and how it notices cards that Redis has forgotten.

// CardPost is one post of a card, as Slack has it.
type CardPost struct {
	outgoing.Location
	Card string // the card's ID
	// State is the state that the post's notification text names, or Pending if it names none.
	State approval.State
}

// CardPosts lists the bot's cards that were posted in a channel from since on, the oldest first. Slack's clock may differ
// from ours, so it may also list some from a few minutes before.
func (c *Client) CardPosts(ctx context.Context, channel string, since time.Time) (found []CardPost, _ error) {
	const clockSkew = 5 * time.Minute
	if _, err := c.Identify(ctx); err != nil { // c.BotUserID is "" until this has succeeded
		return nil, err
	}
	query := url.Values{
		"channel": {channel},
		"limit":   {"200"},
		"oldest":  {fmt.Sprint(since.Add(-clockSkew).Unix())},
		"latest":  {fmt.Sprint(time.Now().Add(clockSkew).Unix())}, // With this, Slack gives the newest page first.
	}
	for reachedSince := false; !reachedSince; {
		page, err := c.readPage(ctx, "conversations.history", query)
		if err != nil {
			return nil, err
		}
		for _, m := range page.Messages {
			card, isCard := render.CardIn(m.firstBlockID())
			if isCard && m.User == c.BotUserID() {
				at := outgoing.Location{Channel: channel, TS: m.TS}
				found = append(found, CardPost{Location: at, Card: card, State: render.StateIn(m.Text)})
			}
			// Reading stops with the page that goes back past since. In a busy channel that may cover less than clockSkew.
			// A timestamp begins with its Unix seconds, so it can be compared as text.
			reachedSince = m.TS < fmt.Sprint(since.Unix()-1)
		}
		query.Set("cursor", page.Metadata.Cursor)
		if page.Metadata.Cursor == "" {
			break
		}
	}
	slices.Reverse(found)
	return found, nil
}

// firstBlockID returns the ID of a message's first block, or "". In a card, that ID contains the card's ID.
func (m ReadMessage) firstBlockID() string {
	for _, block := range jsonval.Children(m.Blocks) {
		first, _ := block.(jsonval.Object)
		id, _ := first["block_id"].(string)
		return id
	}
	return ""
}

// TimeOf reads one of Slack's timestamps, such as "1700000000.000200". It is zero for anything else.
func TimeOf(ts string) time.Time {
	seconds, fraction, _ := strings.Cut(ts, ".")
	sixDigits := (fraction + "000000")[:6]
	micros, err := strconv.ParseInt(seconds+sixDigits, 10, 64)
	if err != nil || micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}
