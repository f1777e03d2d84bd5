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
	if err := c.showCard(); err != nil {
		return err
	}
	for _, n := range c.Notices {
		var replies []message
		if n.Kind == work.Copy {
			if n.Place != c.Root {
				c.keepCopy(n.Place)
			}
			c.Shown = ""
			if err := c.showCard(); err != nil {
				return err
			}
		} else if n.Record != nil {
			replies = []message{auditReply(n.Record, c.Request)}
		}
		if err := c.reply(replies...); err != nil {
			return err
		}
	}
	return nil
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
	if c.Root.TS == "" && c.Origin == "" {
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
	var behind error
	for _, p := range c.Copies {
		if err := c.update(p, m); err != nil && classify(err) == transient {
			behind = err
		}
	}
	if behind == nil {
		c.Shown = r.Version
	}
	if err := c.note(commit); err != nil {
		// Slack has no fence: this send may have landed on top of a newer one, or be a card that nobody knows of.
		again := work.Commit{Notices: []work.Notice{{Lane: c.Lane, Kind: work.Copy, Place: c.Root}}}
		return errors.Join(err, c.store.Commit(c.ctx, &again))
	}
	return behind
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
