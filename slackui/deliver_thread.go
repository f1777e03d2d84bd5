package slackui

import (
	"slices"

	"github.com/mastbot/mastbot/internal/lane"
	"github.com/mastbot/mastbot/internal/work"
)

const maxToolsUsed = 10

// deliverThread says a conversation's notices in order.
func (c *courier) deliverThread() error {
	conversation, _ := c.lane.Conversation()
	if thread, inSlack := threadOf(conversation); inSlack {
		c.state.Root = thread
	}
	for i, n := range c.out.Notices {
		var err error
		switch {
		case n.Kind == lane.Opening:
			err = c.open(n)
		case c.state.Root.TS == "", n.Kind == lane.Working && i < len(c.out.Notices)-1: // nowhere to say it, or out of date
			err = c.reply()
		case n.Kind == lane.Working:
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

func (c *courier) word(n lane.Notice) []message {
	switch n.Kind {
	case lane.Idle:
		return nil
	case lane.Answer:
		return answer(n.Text)
	case lane.Carded:
		return []message{says("✋ " + code(n.Text) + " needs approval. " + c.ui.client.link(c.ctx, n.Place, "Open the card"))}
	case lane.Recorded:
		if n.Record == nil {
			return nil
		}
		return []message{threadReport(n.Record)}
	}
	return []message{threadNotice(n)}
}

// open posts the first message of a task's thread.
func (c *courier) open(n lane.Notice) error {
	root, err := c.post(n.Place, threadNotice(n))
	if err != nil {
		return err
	}
	c.state.Root = root
	return c.save(work.Commit{Sent: true, Marks: []*work.Mark{alias(root, c.lane)}})
}

// showProgress posts or updates the one status line. A line that Slack does not take is dropped.
func (c *courier) showProgress(tool string) error {
	if tool != "" && !slices.Contains(c.state.Used, tool) && len(c.state.Used) < maxToolsUsed {
		c.state.Used = append(c.state.Used, tool)
	}
	if c.state.Status != "" {
		_ = c.update(lane.Place{Channel: c.state.Root.Channel, TS: c.state.Status}, progressLine(tool))
	} else if posted, err := c.post(c.state.Root, progressLine(tool)); err == nil {
		c.state.Status = posted.TS
	}
	return c.reply()
}

// endProgress puts the status line in the past tense. If Slack does not take that, the next notice tries again.
func (c *courier) endProgress() {
	if c.state.Status == "" {
		return
	}
	if err := c.update(lane.Place{Channel: c.state.Root.Channel, TS: c.state.Status}, progressSummary(c.state.Used)); err == nil || classify(err) != transient {
		c.state.Status, c.state.Used = "", nil
	}
}
