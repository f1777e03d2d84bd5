package slackui

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/internal/work"
)

// courier empties one lane. It saves its progress after Slack has taken each
// message, so a crash can repeat a message but cannot lose one.
type courier struct {
	*UI
	work.Outgoing
	lease work.Lease
	ctx   context.Context // outlives shutdown, so that a send and its save stay together
	stop  func() error
}

// slackError marks an error as Slack's, not the store's.
type slackError struct{ error }

func (e slackError) Unwrap() error { return e.error }

func (ui *UI) deliver(ctx context.Context, lease work.Lease) (work.Rest, error) {
	out, err := ui.store.Outgoing(ctx, work.Lane(lease.Job))
	if err != nil {
		return work.Rest{}, err
	}
	c := &courier{ui, out, lease, context.WithoutCancel(ctx), ctx.Err}
	if _, isCard := c.Lane.Request(); isCard {
		err = c.deliverCard()
	} else {
		err = c.deliverThread()
	}
	if wait, ok := errors.AsType[tooSoon](err); ok {
		return work.Rest{For: time.Duration(wait)}, nil
	}
	if errors.As(err, new(slackError)) {
		return c.retryLater(err)
	}
	return work.Rest{Done: !c.More, Seen: c.Version}, err
}

func (c *courier) retryLater(cause error) (work.Rest, error) {
	kind, most := classify(cause), 10*time.Second
	if c.Failures > 60 {
		most = 5 * time.Minute
	}
	rest := work.Rest{For: backoff(c.Failures, most)}
	c.Failures++
	commit := work.Commit{}
	if r := c.Request; r != nil && c.Root.TS == "" && !c.Warned && (kind != transient || c.Failures > 5) {
		c.Warned = true
		commit.Notices = []work.Notice{{Lane: work.ThreadLane(r.Conversation), Kind: work.Undelivered, Text: cause.Error(), Place: work.Place{Channel: r.Terms.Channel}}}
	}
	log := c.log.Warn
	if kind == badToken {
		log = c.log.Error
	}
	log("Slack did not take a message; retrying", "lane", c.Lane, "in", rest.For.String(), "error", cause)
	commit.Lease, commit.Delivery = &c.lease, c.Delivery
	return rest, c.store.Commit(c.ctx, &commit)
}

// save commits the lane's progress.
func (c *courier) save(commit work.Commit) error {
	c.Failures = 0
	commit.Lease, commit.Delivery = &c.lease, c.Delivery
	return c.store.Commit(c.ctx, &commit)
}

// send makes one call to a channel, if that channel may be written to and the pacer agrees.
func (c *courier) send(channel, paceKey string, call func() error) error {
	if err := c.stop(); err != nil {
		return err
	}
	if err := c.pace.admit(paceKey, c.Lane); err != nil {
		return err
	}
	err := c.client.checkUnshared(c.ctx, channel)
	if err == nil {
		err = call()
	}
	if err == nil {
		return nil
	}
	if wait, limited := rateLimited(err); limited {
		c.pace.block(paceKey, wait)
		return tooSoon(wait)
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		c.pace.block(paceKey, 0) // a channel that hangs must not take every worker
	}
	return slackError{err}
}

// post sends a message to a channel, or to the thread under to.TS.
func (c *courier) post(to work.Place, m message) (posted work.Place, err error) {
	options := m.options()
	if to.TS != "" {
		options = append(options, slack.MsgOptionTS(to.TS))
	}
	err = c.send(to.Channel, to.Channel, func() (err error) {
		if _, posted.TS, err = c.client.api.PostMessageContext(c.ctx, to.Channel, options...); err == nil && posted.TS == "" {
			return errors.New("the reply names no message")
		}
		return err
	})
	posted.Channel = to.Channel
	return posted, err
}

func (c *courier) update(at work.Place, m message) error {
	return c.send(at.Channel, "chat.update", func() error {
		_, ts, _, err := c.client.api.UpdateMessageContext(c.ctx, at.Channel, at.TS, m.options()...)
		if err == nil && ts == "" {
			return errors.New("the reply names no message")
		}
		return err
	})
}

// reply posts the messages of the lane's first notice under its root, and takes the notice off the lane.
func (c *courier) reply(messages ...message) error {
	for c.Part < len(messages) {
		_, err := c.post(c.Root, messages[c.Part])
		if classify(err) == badContent { // one message must not block those behind it
			c.log.Error("Slack refused a message's content", "lane", c.Lane, "error", err)
			_, err = c.post(c.Root, says("Slack refused the content of a message here. It began: "+messages[c.Part].Text))
		}
		if err != nil {
			return err
		}
		if c.Part++; c.Part < len(messages) {
			if err := c.save(work.Commit{}); err != nil {
				return err
			}
		}
	}
	c.Part = 0
	return c.save(work.Commit{Sent: true})
}
