package slackui

// Slack has no fence: a send whose sender died, froze or stopped waiting can land after a newer one.
// This file keeps a card right in spite of that.

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/internal/lane"
	"github.com/mastbot/mastbot/internal/work"
)

// landsWithin is how long after it was begun a send may still take effect. The sender
// gives up after callTimeout, and Slack is allowed as long again.
const landsWithin = 2 * callTimeout

// sendCard makes a call that shows the card. It first stores when to redraw the card, and takes that
// back once the call is known to be over. So whoever has the lane next outlasts a call that is not.
func (c *courier) sendCard(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(c.ctx, callTimeout)
	defer cancel()
	earlier := c.state.Redraw
	c.state.Redraw = time.Now().Add(landsWithin)
	if err := c.commit(work.Commit{}); err != nil {
		return storeError{err}
	}
	err := call(ctx)
	if !mayStillLand(err) {
		c.state.Redraw = earlier
	}
	if _, limited := rateLimited(err); limited { // nothing else is saved before the wait
		if err := c.commit(work.Commit{}); err != nil {
			return storeError{err}
		}
	}
	return err
}

// mayStillLand reports whether Slack may yet act on a call that ended with err.
func mayStillLand(err error) bool {
	if status, ok := errors.AsType[slack.StatusCodeError](err); ok {
		return status.Code == http.StatusGatewayTimeout
	}
	if connection, ok := errors.AsType[*net.OpError](err); ok && connection.Op == "dial" {
		return false
	}
	_, unanswered := errors.AsType[*url.Error](err)
	return unanswered
}

// redrawIfDue marks every post of the card as out of date, once no older send can land on it.
func (c *courier) redrawIfDue() {
	if !c.state.Redraw.IsZero() && !time.Now().Before(c.state.Redraw) {
		c.state.Redraw = time.Time{}
		c.state.Behind = c.state.posts()
	}
}

// updateCard gives one post of the card new content.
func (c *courier) updateCard(at lane.Place, m message) error {
	return c.send(at.Channel, "chat.update", func() error {
		return c.sendCard(func(ctx context.Context) error { return c.ui.client.updateMessage(ctx, at, m) })
	})
}

// postCard posts the card anew. The post counts as unsure until Slack has said what became of it.
func (c *courier) postCard(m message) error {
	to := lane.Place{Channel: c.channel()}
	return c.send(to.Channel, to.Channel, func() error {
		c.state.Unsure++
		return c.sendCard(func(ctx context.Context) error {
			posted, err := c.ui.client.postMessage(ctx, to, m)
			if _, limited := rateLimited(err); err == nil || limited || classify(err) != transient {
				c.state.Unsure--
			}
			if err == nil {
				c.state.Root, c.state.Warned = posted, false
			}
			return err
		})
	})
}

// findLostPosts adopts the posts of the card that the bot never learned of. It looks before
// posting again, and for the last time once the card has ended and no post can still land.
// Without the history scopes it finds none.
func (c *courier) findLostPosts() error {
	card := c.out.Card
	if c.state.Unsure == 0 || c.state.Root.TS != "" && !card.Ended() {
		return nil
	}
	found, err := c.ui.client.findPosts(c.ctx, c.channel(), card.Steps[0].Created, cardMark(card.ID))
	if err != nil && classify(err) == transient {
		return slackError{err}
	}
	for _, place := range found {
		c.adopt(lane.Notice{Kind: lane.Clicked, Place: place})
	}
	if card.Ended() && c.state.Redraw.IsZero() {
		c.state.Unsure = 0
	}
	return nil
}

// saveSent saves that a card was sent. If the lease was lost meanwhile, the send may have
// landed on a newer one, and is queued to be made again at once.
func (c *courier) saveSent(at lane.Place, commit work.Commit) error {
	err := c.save(commit)
	if err != nil {
		again := work.Commit{Label: work.LabelDelivery, Notices: []lane.Notice{{Lane: c.lane, Kind: lane.Overwritten, Place: at}}}
		return errors.Join(err, c.ui.store.Commit(c.ctx, &again))
	}
	return nil
}
