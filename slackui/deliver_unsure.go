package slackui

// Slack has no fence: a send whose sender died, froze or got no clear answer can land after a newer one.
// This file keeps a card right in spite of that.

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// landsWithin is how long after it was begun a send may still take effect. The sender
// gives up after callTimeout, and Slack is allowed as long again.
const landsWithin = 2 * callTimeout

// updateCard gives one post of the card new content.
func (c *sender) updateCard(at outgoing.Place, m message) error {
	return c.send(at.Channel, "chat.update", func() error {
		return c.sendCard(at, func(ctx context.Context) error {
			err := c.ui.client.updateMessage(ctx, at, m)
			if err == nil {
				c.unsaved = at
			}
			return err
		})
	})
}

// postCard posts the card anew.
func (c *sender) postCard(m message) error {
	to := outgoing.Place{Channel: c.channel()}
	return c.send(to.Channel, to.Channel, func() error {
		return c.sendCard(to, func(ctx context.Context) error {
			posted, err := c.ui.client.postMessage(ctx, to, m)
			if err == nil {
				c.state.Root, c.state.Warned = posted, false
				c.unsaved = posted
			}
			return err
		})
	})
}

// sendCard makes a call that shows the card at a place, which has no TS for a new post. It first stores that
// it is unsure of the call, and takes that back once Slack has said what became of it. So whoever has the thread next knows.
func (c *sender) sendCard(at outgoing.Place, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(c.ctx, callTimeout)
	defer cancel()
	before := c.state.unsure
	c.state.doubt(at)
	if err := c.commit(work.Commit{Barrier: at.TS == ""}); err != nil {
		return storeError{err}
	}
	err := call(ctx)
	if mayLand(err) {
		c.unsaved = at
		c.state.doubt(at) // from now, in case this process was frozen
		return err
	}
	c.state.unsure = before
	if _, limited := rateLimited(err); limited { // nothing else is saved before the wait
		if err := c.commit(work.Commit{}); err != nil {
			return storeError{err}
		}
	}
	return err
}

// mayLand reports whether a call that ended with err failed in a way that leaves open whether Slack acts on it.
func mayLand(err error) bool {
	_, limited := rateLimited(err)
	connection, _ := errors.AsType[*net.OpError](err)
	neverSent := connection != nil && connection.Op == "dial"
	return err != nil && classify(err) == transient && !limited && !neverSent
}

// unsure is what is left to do about sends of a card whose result is not known.
type unsure struct {
	// Redraw, if set, is when the last of them can no longer land.
	Redraw time.Time `json:"redraw,omitzero"`
	// PostedIn lists the channels in which one of them may have made a post.
	PostedIn []string `json:"posted_in,omitempty"`
}

// doubt notes a send to a place, which has no TS for a new post.
func (u *unsure) doubt(at outgoing.Place) {
	u.Redraw = time.Now().Add(landsWithin)
	if at.TS == "" && !slices.Contains(u.PostedIn, at.Channel) {
		u.PostedIn = append(slices.Clone(u.PostedIn), at.Channel)
	}
}

// reportUnsaved tells whoever has the thread next about a send that this sender could not save, as after
// losing its lease. A process that was frozen may have made it after the redraw that was meant to outlast it.
func (c *sender) reportUnsaved() error {
	if c.unsaved == (outgoing.Place{}) {
		return nil
	}
	notice := outgoing.Notice{Thread: c.thread, Kind: outgoing.Overwritten, Place: c.unsaved}
	return c.ui.store.Commit(c.ctx, &work.Commit{Label: work.LabelDelivery, Notices: []outgoing.Notice{notice}})
}

// redrawIfDue marks every post of the card as out of date, once no older send can land on it.
func (c *sender) redrawIfDue() {
	if !c.state.Redraw.IsZero() && !time.Now().Before(c.state.Redraw) {
		c.state.Redraw = time.Time{}
		c.state.Behind = c.state.posts()
	}
}

// findLostPosts adopts the posts of the card that the bot never learned of. It looks before
// posting again, and for the last time once no post can still land. Without the history scopes it finds none.
func (c *sender) findLostPosts() error {
	card, isLast := c.out.Card, c.state.Redraw.IsZero()
	if c.state.Root.TS != "" && !isLast {
		return nil
	}
	for _, channel := range c.state.PostedIn {
		err := c.send(channel, "conversations.history", func() error {
			posts, err := c.ui.client.cardPosts(c.ctx, channel, card.Steps[0].Created)
			for _, post := range posts {
				if post.Card == card.ID {
					c.adopt(post.Place)
				}
			}
			return err
		})
		if err != nil && classify(err) == transient {
			return err
		}
	}
	if isLast {
		c.state.PostedIn = nil
	}
	return nil
}
