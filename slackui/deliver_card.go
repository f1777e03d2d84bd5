package slackui

import (
	"errors"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

const maxCopies = 5

// deliverCard brings a card into line with its request, then posts the records that belong under it.
func (c *courier) deliverCard() error {
	if c.Request == nil {
		c.More = false
		return nil
	}
	for _, n := range c.Notices {
		if n.Kind == work.Clicked || n.Kind == work.Overwritten {
			c.adopt(n)
		}
	}
	if err := c.showCard(); err != nil {
		return err
	}
	for _, n := range c.Notices {
		var replies []message
		if n.Record != nil {
			replies = []message{auditReply(n.Record, c.Request)}
		}
		if err := c.reply(replies...); err != nil {
			return err
		}
	}
	return c.showCopies()
}

// adopt keeps a post of the card up to date from now on.
func (c *courier) adopt(n work.Notice) {
	known := n.Place == c.Root || slices.Contains(c.Copies, n.Place)
	switch {
	case c.Root.TS == "":
		c.Root, c.Shown = n.Place, ""
	case known && n.Kind == work.Clicked, slices.Contains(c.Behind, n.Place):
	default:
		if c.Behind = append(c.Behind, n.Place); !known {
			c.keepCopy(n.Place)
		}
	}
}

func (c *courier) keepCopy(p work.Place) {
	if p.TS != "" && !slices.Contains(c.Copies, p) {
		c.Copies = append(c.Copies, p)[max(len(c.Copies)+1-maxCopies, 0):]
	}
}

func (c *courier) showCard() error {
	r := c.Request
	if c.Shown == r.Version {
		return nil
	}
	if c.Root.TS == "" {
		if c.aheadOfItsTurn() {
			return tooSoon(25 * time.Millisecond)
		}
		c.Origin = c.originLink()
	}
	if c.Root.Channel != r.Terms.Channel { // it is new, or an edit put it under another rule
		c.keepCopy(c.Root)
		c.Root = work.Place{}
	}
	m := card(r, c.Origin, false)
	commit, err := c.place(m)
	if classify(err) == badContent {
		c.log.Error("Slack refused a card's content; sending a shorter one", "request", r.ID, "error", err)
		m = card(r, c.Origin, true)
		commit, err = c.place(m)
	}
	if err != nil {
		return err
	}
	c.Shown, c.Behind = r.Version, slices.Clone(c.Copies)
	return c.noteSent(c.Root, commit)
}

// noteSent notes a card's update. Slack has no fence, so if the lease was lost
// meanwhile, the update may have landed on a newer one, and is queued to be made again.
func (c *courier) noteSent(at work.Place, commit work.Commit) error {
	err := c.note(commit)
	if err != nil {
		again := work.Commit{Notices: []work.Notice{{Lane: c.Lane, Kind: work.Overwritten, Place: at}}}
		return errors.Join(err, c.store.Commit(c.ctx, &again))
	}
	return nil
}

// showCopies updates the copies that are out of date. One that is gone for good is left.
func (c *courier) showCopies() error {
	for len(c.Behind) > 0 {
		at := c.Behind[0]
		if err := c.update(at, card(c.Request, c.Origin, false)); err != nil && classify(err) == transient {
			return err
		}
		c.Behind = c.Behind[1:]
		if err := c.noteSent(at, work.Commit{}); err != nil {
			return err
		}
	}
	return nil
}

// place updates the card, or posts it if there is none or it was deleted.
func (c *courier) place(m message) (commit work.Commit, err error) {
	r := c.Request
	if c.Root.TS != "" {
		if err := c.update(c.Root, m); classify(err) != messageGone {
			return commit, err
		}
	}
	posted, err := c.post(work.Place{Channel: r.Terms.Channel}, m)
	if err != nil {
		return commit, err
	}
	if c.Root, c.Warned = posted, false; !r.State.Ended() {
		commit.Notices = []work.Notice{{Lane: work.ThreadLane(r.Conversation), Kind: work.Carded, Text: headlineOf(r), Place: posted}}
	}
	return commit, nil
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
