package slackui

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

const maxCopies = 20

// deliverCard brings a card into line with its requests, posts the records that
// belong under it, and tells those who would not see it.
func (c *sender) deliverCard() error {
	card := c.out.Card
	if card == nil {
		c.out.More = false
		return nil
	}
	readsBack := card.Lead().ReadBackDue && card.Lead().State == approval.Pending
	if readsBack {
		if err := c.readBack(); err != nil {
			return err
		}
		c.outdate(c.state.Root) // only an update that works shows that Slack was there to be asked
	}
	c.heedNotices()
	if c.state.Root.Channel != c.channel() { // an edit put it under another rule
		c.keepCopy(c.state.Root)
		c.state.Called = c.state.Called && c.state.Root.TS == ""
		c.state.Root = outgoing.Place{}
	}
	if c.state.Shown != card.Stamp {
		if c.state.Shown == "" && c.aheadOfItsTurn() {
			return tooSoon(25 * time.Millisecond)
		}
		if c.state.Shown == "" {
			c.state.Origin = c.originLink()
		}
		c.state.Shown = card.Stamp
		c.state.Behind = c.state.posts()
	}
	c.redrawIfDue()
	searchErr := c.findLostPosts()
	err := c.showRoot()
	if err == nil && readsBack {
		err = c.ui.requests.NoteReadBack(c.ctx, card.ID)
	}
	for i := 0; i < len(c.out.Notices) && err == nil; i++ {
		switch n := c.out.Notices[i]; n.Kind {
		case outgoing.Refused:
			c.tellRefused(n)
			err = c.reply()
		case outgoing.News:
			err = c.reply(threadNotice(n))
		default:
			err = c.report(n.Record)
		}
	}
	if err != nil && !errors.As(err, new(slackError)) {
		return err
	}
	// One broken channel must not leave a copy's buttons live.
	copiesErr := c.showCopies()
	if c.isPermanent(err) { // giving up must wait for all that can still be done
		return cmp.Or(copiesErr, searchErr, err)
	}
	if err := cmp.Or(err, copiesErr); err != nil {
		return err
	}
	return cmp.Or(c.tellOutsiders(), searchErr)
}

// heedNotices takes in what new notices say of the card's posts. Each counts once, however long it waits behind a reply.
func (c *sender) heedNotices() {
	for _, n := range c.out.Notices[min(c.state.Heeded, len(c.out.Notices)):] {
		switch n.Kind {
		case outgoing.Clicked:
			c.adopt(n.Place)
		case outgoing.Overwritten:
			c.adopt(n.Place)
			c.outdate(n.Place)
			c.state.doubt(n.Place)
		case outgoing.AskedAfter: // an update finds out whether it is still there
			c.outdate(c.state.Root)
		}
	}
	c.state.Heeded = len(c.out.Notices)
}

// tellRefused tells someone why their stored click did not count.
func (c *sender) tellRefused(n outgoing.Notice) {
	refusal := &people.Refusal{Ground: people.Ground(n.Text), Request: c.out.Card.Lead()}
	words := "Your click on " + code(titleOf(c.out.Card, true)) + " did not count. " + refusalWords(refusal)
	switch refusal.Ground {
	case people.Barred, people.NotAllowed:
		words = "Your click did not count: you may not decide that call."
	case people.Overdue:
		words = refusalWords(refusal)
	}
	c.ui.whisper(c.ctx, audience{user: n.Person.SlackID, channel: c.channel()}, words)
}

// channel is where the thread's card belongs.
func (c *sender) channel() string { return c.out.Card.Lead().Terms.Channel }

// tellConversation adds a notice for the conversation that the thread's card comes from, if there is one.
func (c *sender) tellConversation(commit *work.Commit, n outgoing.Notice) {
	if r := c.out.Card.Lead(); r.Origin == approval.FromAgent {
		commit.Notify(outgoing.ForConversation(r.Conversation), n)
	}
}

// adopt keeps a post of the card up to date from now on.
func (c *sender) adopt(post outgoing.Place) {
	switch {
	case post.TS == "", post == c.state.Root, slices.Contains(c.state.Copies, post):
		return
	case c.state.Root.TS == "" && post.Channel == c.channel():
		c.state.Root = post
	default:
		c.keepCopy(post)
	}
	c.outdate(post)
}

// outdate has a post of the card, if there is one, updated again.
func (c *sender) outdate(post outgoing.Place) {
	if post.TS != "" && !slices.Contains(c.state.Behind, post) {
		c.state.Behind = append(c.state.Behind, post)
	}
}

func (c *sender) keepCopy(p outgoing.Place) {
	if p.TS != "" && !slices.Contains(c.state.Copies, p) {
		c.state.Copies = append(c.state.Copies, p)[max(len(c.state.Copies)+1-maxCopies, 0):]
	}
}

// withCard calls send with the card, and again with a shorter one if Slack refuses its content.
func (c *sender) withCard(send func(message) error) error {
	err := send(drawCard(c.out.Card, c.state.Origin, false))
	if classify(err) != badContent {
		return err
	}
	c.ui.log.Error("Slack refused a card's content; sending a shorter one", "request", c.out.Card.ID, "error", withReasons(err))
	return send(drawCard(c.out.Card, c.state.Origin, true))
}

// showRoot updates the card, or posts it if there is none or it was deleted.
func (c *sender) showRoot() error {
	r, at := c.out.Card.Lead(), c.state.Root
	if at.TS != "" && !slices.Contains(c.state.Behind, at) {
		return nil
	}
	var commit work.Commit
	err := c.withCard(func(m message) (err error) {
		if at.TS != "" {
			err = c.updateCard(at, m)
			if classify(err) != messageGone {
				return err
			}
		}
		return c.postCard(m)
	})
	if err != nil {
		return err
	}
	if c.state.Aliased != c.state.Root {
		if err := c.noteSubject(&commit, c.state.Root != at); err != nil {
			return err
		}
		c.state.Aliased = c.state.Root
	}
	if c.state.Announced != c.state.Root && !r.State.Ended() {
		c.state.Announced = c.state.Root
		c.tellConversation(&commit, outgoing.Notice{Kind: outgoing.Carded, Request: c.out.Card.ID, Text: titleOf(c.out.Card, true), Place: c.state.Root})
	}
	c.state.Behind = slices.DeleteFunc(c.state.Behind, func(p outgoing.Place) bool { return p == at })
	return c.save(commit)
}

// noteSubject has commit store what the Slack thread under the root is about. For a root that is not new, that may be stored already.
func (c *sender) noteSubject(commit *work.Commit, isNew bool) (err error) {
	subject := subjects.New(conversationAt(c.state.Root), "")
	if !isNew {
		if subject, err = subjects.Read(c.ctx, c.ui.store, conversationAt(c.state.Root)); err != nil {
			return err
		}
	}
	subject.Data = string(c.thread)
	subject.Save(commit)
	return nil
}

// showCopies updates the copies that are out of date. One that is gone for good is left.
func (c *sender) showCopies() error {
	for _, at := range slices.Clone(c.state.Behind) {
		if at == c.state.Root {
			continue
		}
		err := c.withCard(func(m message) error { return c.updateCard(at, m) })
		gone := classify(err) == messageGone || errors.Is(err, errShared) || closedForGood(err) || errorCode(err) == "channel_not_found"
		if err != nil && !gone {
			return err
		}
		c.state.Behind = slices.DeleteFunc(c.state.Behind, func(p outgoing.Place) bool { return p == at })
		if err := c.save(work.Commit{}); err != nil {
			return err
		}
	}
	return nil
}

// aheadOfItsTurn reports whether the card of the step before is about to be
// posted. A plan reads best in order, but no card waits long for that.
func (c *sender) aheadOfItsTurn() bool {
	r := c.out.Card.Steps[0]
	if r.Position() < 1 || time.Since(r.Created).Abs() > 2*time.Second {
		return false
	}
	roots, err := c.ui.roots(c.ctx, outgoing.ForCard(r.Steps[r.Position()-1].Card))
	return err == nil && roots[0].TS == ""
}

// originLink links to the request's conversation, unless that is a DM or not posted yet.
func (c *sender) originLink() string {
	r := c.out.Card.Lead()
	if r.Origin != approval.FromAgent {
		return ""
	}
	thread, inSlack := threadOf(r.Conversation)
	if !inSlack {
		roots, err := c.ui.roots(c.ctx, outgoing.ForConversation(r.Conversation))
		if err != nil || roots[0].TS == "" {
			return ""
		}
		thread = roots[0]
	}
	if thread.Channel[0] == 'D' || r.State != approval.Pending {
		return ""
	}
	return c.ui.client.link(c.ctx, thread, "Conversation")
}
