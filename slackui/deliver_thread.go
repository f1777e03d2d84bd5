package slackui

import (
	"slices"

	"github.com/mastbot/mastbot/internal/work"
)

const maxToolsUsed = 10

// deliverThread says a conversation's notices in order.
func (c *courier) deliverThread() error {
	conversation, _ := c.Lane.Conversation()
	if thread, inSlack := threadOf(conversation); inSlack {
		c.Root = thread
	}
	for i, n := range c.Notices {
		var err error
		switch {
		case n.Kind == work.Opening:
			err = c.open(n)
		case c.Root.TS == "", n.Kind == work.Progress && i < len(c.Notices)-1: // nowhere to say it, or out of date
			err = c.reply()
		case n.Kind == work.Progress:
			err = c.showProgress(n.Text)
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

func (c *courier) word(n work.Notice) []message {
	switch n.Kind {
	case work.Idle:
		return nil
	case work.Answer:
		return answer(n.Text)
	case work.Carded:
		return []message{says("✋ " + code(n.Text) + " needs approval. " + c.client.link(c.ctx, n.Place, "Open the card"))}
	case work.Recorded:
		if n.Record == nil {
			return nil
		}
		return []message{threadReport(n.Record)}
	}
	return []message{threadNotice(n)}
}

// open posts the first message of a task's thread.
func (c *courier) open(n work.Notice) error {
	root, err := c.post(n.Place, threadNotice(n))
	if err != nil {
		return err
	}
	c.Root = root
	return c.save(work.Commit{Sent: true, Marks: []*work.Mark{alias(root, c.Lane)}})
}

// showProgress posts or updates the one status line. A line that Slack does not take is dropped.
func (c *courier) showProgress(tool string) error {
	if tool != "" && !slices.Contains(c.Used, tool) && len(c.Used) < maxToolsUsed {
		c.Used = append(c.Used, tool)
	}
	if c.Status != "" {
		_ = c.update(work.Place{Channel: c.Root.Channel, TS: c.Status}, progressLine(tool))
	} else if posted, err := c.post(c.Root, progressLine(tool)); err == nil {
		c.Status = posted.TS
	}
	return c.reply()
}

// endProgress puts the status line in the past tense. If Slack does not take that, the next notice tries again.
func (c *courier) endProgress() {
	if c.Status == "" {
		return
	}
	if err := c.update(work.Place{Channel: c.Root.Channel, TS: c.Status}, progressSummary(c.Used)); err == nil || classify(err) != transient {
		c.Status, c.Used = "", nil
	}
}
