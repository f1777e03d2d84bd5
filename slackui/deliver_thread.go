package slackui

import (
	"cmp"
	"errors"
	"slices"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

const maxToolsUsed = 10

// deliverThread says a conversation's notices in order.
func (c *sender) deliverThread() error {
	conversation, _ := c.thread.Conversation()
	if thread, inSlack := threadOf(conversation); inSlack && c.state.Root.TS == "" {
		c.state.Root = thread
	}
	for i, n := range c.out.Notices {
		var err error
		switch {
		case n.Kind == outgoing.Opening:
			err = c.open(n)
		case c.state.Root.TS == "", n.Kind == outgoing.Working && i < len(c.out.Notices)-1: // nowhere to say it, or out of date
			err = c.reply()
		case n.Kind == outgoing.Working:
			err = c.showProgress(n.Text)
		case n.Kind == outgoing.NotStopped:
			c.ui.whisper(c.ctx, audience{user: n.Person.SlackID, channel: c.state.Root.Channel, thread: c.state.Root.TS}, mayNotStop)
			err = c.reply()
		case n.Kind == outgoing.Carded:
			c.endProgress()
			err = c.announce(n)
		case n.Kind == outgoing.Released:
			err = c.release()
		case n.Kind == outgoing.Held:
			c.endProgress()
			err = c.hold(n)
		case n.Kind == outgoing.Recorded && n.Record != nil:
			c.endProgress()
			err = c.tellEnding(n.Record)
		default:
			c.endProgress()
			err = c.reply(c.word(n)...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *sender) word(n outgoing.Notice) []message {
	switch n.Kind {
	case outgoing.Idle, outgoing.Recorded: // the record was trimmed away
		return nil
	case outgoing.Answer:
		return answer(n.Text)
	}
	return []message{threadNotice(n)}
}

// tellEnding tells the conversation what became of a call. The steps of a shared card are told together.
func (c *sender) tellEnding(record *approval.Record) error {
	card, err := c.ui.store.Card(c.ctx, record.Request)
	switch {
	case errors.Is(err, work.ErrNotFound): // it never became a request
		return c.reply(threadReport(record))
	case err != nil:
		return err
	}
	c.retire(card)
	step, ends := card.Step(record.Request), approval.State(record.Event).Ended()
	switch {
	case !step.HasCard(), step.Terms.Channel == c.state.Root.Channel && (!card.Shared() || !ends):
		return c.reply(threadReport(record))
	case !card.Shared() || !ends:
		return c.reply(briefReport(record, step, c.linkTo(card)))
	case !card.Ended() || slices.Contains(c.state.Concluded, card.ID):
		return c.reply()
	}
	if err := c.say(planReport(card, c.linkTo(card))); err != nil {
		return err
	}
	const mostCardsInAPlan = 10
	c.state.Concluded = append(c.state.Concluded[max(0, len(c.state.Concluded)-mostCardsInAPlan):], card.ID)
	return c.reply()
}

// announce links to a card, and notes where, to take the buttons away later.
func (c *sender) announce(n outgoing.Notice) error {
	var card *approval.Card
	if n.Request != "" {
		var err error
		card, err = c.ui.store.Card(c.ctx, n.Request)
		if err != nil && !errors.Is(err, work.ErrNotFound) {
			return err
		}
	}
	link := c.ui.client.link(c.ctx, n.Place, "Open the card")
	posted, err := c.post(c.state.Root, cardNotice(n.Text, link, card))
	if err != nil {
		return err
	}
	if card != nil && !card.Ended() {
		c.state.Links = append(c.state.Links, cardLink{Card: card.ID, TS: posted.TS, Link: link})
	}
	return c.reply()
}

// retire takes the buttons off the links to a card that has ended. That is not worth waiting for:
// if Slack is busy the buttons stay, and a click on one is told that the card is decided.
func (c *sender) retire(card *approval.Card) {
	c.state.Links = slices.DeleteFunc(c.state.Links, func(l cardLink) bool {
		if l.Card != card.ID || !card.Ended() {
			return false
		}
		_ = c.update(outgoing.Place{Channel: c.state.Root.Channel, TS: l.TS}, cardNotice(titleOf(card, true), l.Link, card))
		return true
	})
}

// linkTo links to a card, or names its channel if it is not posted.
func (c *sender) linkTo(card *approval.Card) string {
	roots, err := c.ui.roots(c.ctx, outgoing.ForCard(card.ID))
	if err != nil || roots[0].TS == "" {
		return "Its card is in <#" + card.Lead().Terms.Channel + ">."
	}
	return c.ui.client.link(c.ctx, roots[0], "Open the card")
}

// hold says that a message is held, and notes where, to take its button away later.
func (c *sender) hold(n outgoing.Notice) error {
	posted, err := c.post(c.state.Root, threadNotice(n))
	if err != nil {
		return err
	}
	c.state.Holds = append(c.state.Holds, posted.TS)
	return c.reply()
}

// release takes away the Withdraw buttons of a plan that is over.
func (c *sender) release() error {
	for len(c.state.Holds) > 0 {
		err := c.update(outgoing.Place{Channel: c.state.Root.Channel, TS: c.state.Holds[0]}, threadNotice(outgoing.Notice{Kind: outgoing.Released}))
		if err != nil && classify(err) == transient {
			return err
		}
		c.state.Holds = c.state.Holds[1:]
	}
	return c.reply()
}

// open posts the first message of a task's thread.
func (c *sender) open(n outgoing.Notice) error {
	root, err := c.post(n.Place, threadNotice(n))
	if err != nil {
		return err
	}
	c.state.Root = root
	commit := work.Commit{Sent: true}
	subjects.New(conversationAt(root), string(c.thread)).Save(&commit)
	return c.save(commit)
}

// showProgress posts the one message with a Stop button, and names the tool in Slack's own
// status line or, failing that, in the message. What Slack does not take is dropped.
func (c *sender) showProgress(tool string) error {
	if tool != "" && !slices.Contains(c.state.Used, tool) && len(c.state.Used) < maxToolsUsed {
		c.state.Used = append(c.state.Used, tool)
	}
	conversation, _ := c.thread.Conversation()
	status := "is working…"
	if tool != "" {
		status = "is using " + excerpt(tool, 60) + "…"
	}
	if c.state.Status == "" {
		if posted, err := c.post(c.state.Root, progressLine(tool, conversation)); err == nil {
			c.state.Status = posted.TS
			_ = c.setStatus(status)
		}
	} else if c.setStatus(status) != nil {
		_ = c.update(outgoing.Place{Channel: c.state.Root.Channel, TS: c.state.Status}, progressLine(tool, conversation))
	}
	return c.reply()
}

func (c *sender) setStatus(status string) error {
	root := c.state.Root
	return c.send(root.Channel, "assistant.threads.setStatus", func() error {
		return c.ui.client.api.SetAssistantThreadsStatusContext(c.ctx, slack.AssistantThreadsSetStatusParameters{ChannelID: root.Channel, ThreadTS: root.TS, Status: status})
	})
}

// endProgress puts the status line in the past tense. If Slack does not take that, the next notice tries again.
func (c *sender) endProgress() {
	if c.state.Status == "" {
		return
	}
	_ = c.setStatus("")
	if err := c.update(outgoing.Place{Channel: c.state.Root.Channel, TS: c.state.Status}, progressSummary(c.state.Used)); err == nil || classify(err) != transient {
		c.state.Status, c.state.Used = "", nil
	}
}

// replaceRoot finds the thread's replies a new place, after the message that they went under was
// deleted. A person's conversation moves to their direct messages, and a card is posted again.
func (c *sender) replaceRoot() error {
	conversation, isThread := c.thread.Conversation()
	if !isThread {
		c.state.Behind = append(c.state.Behind, c.state.Root)
		return c.showRoot()
	}
	to := outgoing.Place{Channel: c.state.Root.Channel}
	if _, inSlack := threadOf(conversation); inSlack {
		snapshot, err := c.ui.store.Peek(c.ctx, conversation)
		if err != nil {
			return err
		}
		to.Channel = cmp.Or(snapshot.Conversation.User, to.Channel)
	}
	root, err := c.post(to, says("The first message of a thread in <#"+c.state.Root.Channel+"> was deleted, so its replies go on here."))
	if err != nil {
		return err
	}
	c.state.Root, c.state.Status, c.state.Holds, c.state.Links = root, "", nil, nil
	var commit work.Commit
	subjects.New(conversationAt(root), string(c.thread)).Save(&commit)
	return c.save(commit)
}
