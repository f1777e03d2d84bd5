package slackui

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// sender empties one thread. It saves its progress after Slack has taken each
// message, so a crash can repeat a message but cannot lose one.
type sender struct {
	ui     *UI
	thread outgoing.Thread
	out    outgoing.Batch
	state  delivery
	sent   int // how many of out's notices are off the thread
	// unsaved is where the card was, or may have been, shown since the last commit.
	unsaved outgoing.Place
	lease   work.Lease
	ctx     context.Context // outlives shutdown, so that a send and its save stay together
	stop    func() error
}

// slackError marks an error as Slack's, not the store's.
type slackError struct{ error }

func (e slackError) Unwrap() error { return e.error }

// storeError marks an error as the store's, in the middle of a send.
type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

// Deliver sends what one thread has to say.
func (ui *UI) Deliver(ctx context.Context, lease work.Lease) (work.Reschedule, error) {
	out, err := ui.store.Outgoing(ctx, outgoing.Thread(lease.Job))
	if err != nil {
		return work.Reschedule{}, err
	}
	c := &sender{ui: ui, thread: out.Progress.Thread, out: out, lease: lease, ctx: context.WithoutCancel(ctx), stop: ctx.Err}
	if c.state, err = decodeDelivery(out.Progress); err != nil {
		return work.Reschedule{}, err
	}
	next, err := c.deliver()
	return next, errors.Join(err, c.reportUnsaved())
}

// deliver sends what it can, and says when the thread is due again.
func (c *sender) deliver() (_ work.Reschedule, err error) {
	if _, isCard := c.thread.Card(); isCard {
		err = c.deliverCard()
	} else if c.thread == outgoing.Announcements {
		err = c.deliverAnnouncements()
	} else {
		err = c.deliverThread()
	}
	if errors.Is(err, errRootGone) {
		err = c.replaceRoot()
		if err == nil {
			return work.Reschedule{}, nil
		}
	}
	if wait, ok := errors.AsType[tooSoon](err); ok {
		return work.Reschedule{After: time.Duration(wait)}, nil
	}
	if errors.As(err, new(slackError)) && c.isPermanent(err) {
		return c.giveUp(err)
	}
	if errors.As(err, new(slackError)) {
		return c.retryLater(err)
	}
	next := c.rest(c.out.More)
	next.Seen = c.out.Progress.Version
	return next, err
}

// rest says when the thread is due again: at once if it has more to say, else when its card is to be redrawn, else never.
func (c *sender) rest(more bool) work.Reschedule {
	switch {
	case more:
		return work.Reschedule{}
	case c.out.Card != nil && !c.state.Redraw.IsZero():
		return work.Reschedule{After: max(time.Until(c.state.Redraw), 0)}
	}
	return work.Reschedule{Done: true}
}

// aboutADay is that many failures of one thread, with the waits between them.
const aboutADay = 350

// isPermanent reports whether to stop trying. An open card is tried for as long as it is open.
func (c *sender) isPermanent(cause error) bool {
	kind := classify(cause)
	if card := c.out.Card; card != nil && !card.Ended() && c.state.Root.TS == "" {
		return false
	}
	return closedForGood(cause) || kind == badContent || kind == badDestination && c.state.Failures > aboutADay
}

// giveUp drops what Slack will never take, so that it holds up nothing behind it.
func (c *sender) giveUp(cause error) (work.Reschedule, error) {
	c.ui.client.dropped.Add(1)
	c.ui.log.Error("Slack refused a message for good, and it was dropped", "thread", c.thread, "error", withReasons(cause))
	c.state.Part, c.state.ToTell = 0, nil
	more := c.sent < len(c.out.Notices)
	return c.rest(more || c.out.More), c.save(work.Commit{Sent: more})
}

func (c *sender) retryLater(cause error) (work.Reschedule, error) {
	kind, most := classify(cause), 10*time.Second
	if c.state.Failures > 60 {
		most = 5 * time.Minute
	}
	next := work.Reschedule{After: backoff(c.state.Failures, most)}
	c.state.Failures++
	commit := work.Commit{}
	if c.out.Card != nil && c.state.Root.TS == "" && !c.state.Warned && (kind != transient || c.state.Failures > 5) {
		c.state.Warned = true
		c.tellConversation(&commit, outgoing.Notice{Kind: outgoing.Undelivered, Text: cause.Error(), Place: outgoing.Place{Channel: c.channel()}})
	}
	log := c.ui.log.Warn
	if kind == badToken {
		log = c.ui.log.Error
	}
	log("Slack did not take a message; retrying", "thread", c.thread, "in", next.After.String(), "error", withReasons(cause))
	return next, c.commit(commit)
}

// save commits the thread's progress, after a send that worked.
func (c *sender) save(commit work.Commit) error {
	c.state.Failures = 0
	return c.commit(commit)
}

func (c *sender) commit(commit work.Commit) (err error) {
	commit.Label, commit.Lease, commit.Progress = work.LabelDelivery, &c.lease, c.out.Progress
	if commit.Sent {
		c.sent++
		c.state.Heeded = max(c.state.Heeded-1, 0)
	}
	if commit.Progress.State, err = json.Marshal(c.state); err != nil {
		return err
	}
	err = c.ui.store.Commit(c.ctx, &commit)
	if err == nil {
		c.unsaved = outgoing.Place{}
	}
	return err
}

// forPerson reports whether a person is waiting on the thread, as none is on an alert's.
func (c *sender) forPerson() bool {
	if card := c.out.Card; card != nil {
		return card.Lead().Requester != nil || card.Lead().Origin != approval.FromAgent
	}
	conversation, isThread := c.thread.Conversation()
	_, inSlack := threadOf(conversation)
	return inSlack || !isThread
}

// send makes one call to a channel, if that channel may be written to and the pacer agrees.
func (c *sender) send(channel, paceKey string, call func() error) error {
	if err := c.stop(); err != nil {
		return err
	}
	if err := c.ui.pace.admit(paceKey, c.thread, c.forPerson()); err != nil {
		return err
	}
	err := c.ui.client.checkUnshared(c.ctx, channel)
	if conversation, _ := c.thread.Conversation(); errorCode(err) == "missing_scope" && strings.HasPrefix(conversation, channel+"-") {
		err = nil // a group message, whose event said that it is not shared
	}
	if err == nil {
		err = call()
	}
	if err == nil || errors.As(err, new(storeError)) {
		return err
	}
	if wait, limited := rateLimited(err); limited {
		c.ui.pace.block(paceKey, wait)
		return tooSoon(wait)
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		c.ui.pace.block(paceKey, 0) // a channel that hangs must not take every worker
	}
	return slackError{err}
}

// post sends a message to a channel, or to the thread under to.TS.
func (c *sender) post(to outgoing.Place, m message) (posted outgoing.Place, err error) {
	err = c.send(to.Channel, to.Channel, func() (err error) {
		posted, err = c.ui.client.postMessage(c.ctx, to, m)
		return err
	})
	return posted, err
}

func (c *sender) update(at outgoing.Place, m message) error {
	return c.send(at.Channel, "chat.update", func() error { return c.ui.client.updateMessage(c.ctx, at, m) })
}

// reply says the messages of the thread's first notice, and takes the notice off the thread.
func (c *sender) reply(messages ...message) error {
	if err := c.say(messages...); err != nil {
		return err
	}
	return c.save(work.Commit{Sent: true})
}

// say posts messages under the thread's root, going on from where an earlier try stopped. The caller saves that they are all sent.
func (c *sender) say(messages ...message) error {
	for c.state.Part < len(messages) {
		_, err := c.post(c.state.Root, messages[c.state.Part])
		if classify(err) == badContent { // one message must not block those behind it
			c.ui.log.Error("Slack refused a message's content", "thread", c.thread, "error", withReasons(err))
			_, err = c.post(c.state.Root, says("Slack refused the content of a message here. It began: "+messages[c.state.Part].Text))
		}
		if err != nil {
			return err
		}
		c.state.Part++
		if c.state.Part < len(messages) {
			if err := c.save(work.Commit{}); err != nil {
				return err
			}
		}
	}
	c.state.Part = 0
	return nil
}
