package slackui

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

const maxCopies = 5

// deliverCard brings a card into line with its request, then posts the records that belong under it.
func (c *courier) deliverCard() error {
	r := c.Request
	if r == nil {
		c.More = false
		return nil
	}
	for _, n := range c.Notices {
		if n.Kind == work.Clicked || n.Kind == work.Overwritten {
			c.adopt(n)
		}
	}
	if c.Root.Channel != r.Terms.Channel { // an edit put it under another rule
		c.keepCopy(c.Root)
		c.Root = work.Place{}
	}
	if c.Shown != r.Version {
		if c.Shown == "" && c.aheadOfItsTurn() {
			return tooSoon(25 * time.Millisecond)
		}
		if c.Shown == "" {
			c.Origin = c.originLink()
		}
		c.Shown, c.Behind = r.Version, slices.DeleteFunc(slices.Concat(c.Copies, []work.Place{c.Root}), func(p work.Place) bool { return p.TS == "" })
	}
	err := c.showRoot()
	for i := 0; i < len(c.Notices) && err == nil; i++ {
		var replies []message
		if record := c.Notices[i].Record; record != nil {
			replies = []message{auditReply(record, r)}
		}
		err = c.reply(replies...)
	}
	if err == nil || errors.As(err, new(slackError)) { // one broken channel must not leave a copy's buttons live
		return cmp.Or(err, c.showCopies())
	}
	return err
}

// adopt keeps a post of the card up to date from now on.
func (c *courier) adopt(n work.Notice) {
	known := n.Place == c.Root || slices.Contains(c.Copies, n.Place)
	if known && n.Kind == work.Clicked || slices.Contains(c.Behind, n.Place) {
		return
	}
	c.Behind = append(c.Behind, n.Place)
	switch {
	case known:
	case c.Root.TS == "":
		c.Root = n.Place
	default:
		c.keepCopy(n.Place)
	}
}

func (c *courier) keepCopy(p work.Place) {
	if p.TS != "" && !slices.Contains(c.Copies, p) {
		c.Copies = append(c.Copies, p)[max(len(c.Copies)+1-maxCopies, 0):]
	}
}

// withCard calls send with the card, and again with a shorter one if Slack refuses its content.
func (c *courier) withCard(send func(message) error) error {
	err := send(card(c.Request, c.Origin, false))
	if classify(err) != badContent {
		return err
	}
	c.log.Error("Slack refused a card's content; sending a shorter one", "request", c.Request.ID, "error", err)
	return send(card(c.Request, c.Origin, true))
}

// showRoot updates the card, or posts it if there is none or it was deleted.
func (c *courier) showRoot() error {
	r, at := c.Request, c.Root
	if at.TS != "" && !slices.Contains(c.Behind, at) {
		return nil
	}
	var commit work.Commit
	err := c.withCard(func(m message) (err error) {
		if at.TS != "" {
			if err = c.update(at, m); classify(err) != messageGone {
				return err
			}
		}
		posted, err := c.post(work.Place{Channel: r.Terms.Channel}, m)
		if err == nil {
			c.Root, c.Warned, commit.Marks = posted, false, []*work.Mark{alias(posted, c.Lane)}
		}
		return err
	})
	if err != nil {
		return err
	}
	if c.Announced != c.Root && !r.State.Ended() {
		c.Announced = c.Root
		commit.Notices = []work.Notice{{Lane: work.ThreadLane(r.Conversation), Kind: work.Carded, Text: headlineOf(r), Place: c.Root}}
	}
	c.Behind = slices.DeleteFunc(c.Behind, func(p work.Place) bool { return p == at })
	return c.saveSent(c.Root, commit)
}

// showCopies updates the copies that are out of date. One that is gone for good is left.
func (c *courier) showCopies() error {
	for _, at := range slices.Clone(c.Behind) {
		if at == c.Root {
			continue
		}
		err := c.withCard(func(m message) error { return c.update(at, m) })
		gone := classify(err) == messageGone || errors.Is(err, errShared) || errorCode(err) == "is_archived" || errorCode(err) == "channel_not_found"
		if err != nil && !gone {
			return err
		}
		c.Behind = slices.DeleteFunc(c.Behind, func(p work.Place) bool { return p == at })
		if err := c.saveSent(at, work.Commit{}); err != nil {
			return err
		}
	}
	return nil
}

// saveSent saves that a card was sent. Slack has no fence, so if the lease was lost
// meanwhile, the send may have landed on a newer one, and is queued to be made again.
func (c *courier) saveSent(at work.Place, commit work.Commit) error {
	err := c.save(commit)
	if err != nil {
		again := work.Commit{Notices: []work.Notice{{Lane: c.Lane, Kind: work.Overwritten, Place: at}}}
		return errors.Join(err, c.store.Commit(c.ctx, &again))
	}
	return nil
}

// aheadOfItsTurn reports whether the card of the step before is about to be
// posted. A plan reads best in order, but no card waits long for that.
func (c *courier) aheadOfItsTurn() bool {
	r := c.Request
	if r.Position() < 1 || time.Since(r.Created).Abs() > 2*time.Second {
		return false
	}
	roots, err := c.store.Roots(c.ctx, work.CardLane(r.Plan[r.Position()-1].Request))
	return err == nil && roots[0].TS == ""
}

// originLink links to the request's conversation, unless that is a DM or not posted yet.
func (c *courier) originLink() string {
	thread, inSlack := threadOf(c.Request.Conversation)
	if !inSlack {
		roots, err := c.store.Roots(c.ctx, work.ThreadLane(c.Request.Conversation))
		if thread = roots[0]; err != nil || thread.TS == "" {
			return ""
		}
	}
	if thread.Channel[0] == 'D' || c.Request.State != approval.Pending {
		return ""
	}
	return c.client.link(c.ctx, thread, "Conversation")
}
