package deliver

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
	"github.com/mastbot/mastbot/slackui/internal/client"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// This file has the job that sends one thread's notices to Slack, and the steps that all kinds of thread share:
// calling Slack, saving progress and retrying.
//
// There are four kinds of outgoing.Thread: a card with its replies, a conversation of the hosted agent, the announcements
// to everyone, and a channel's summary of requests that ended before their cards were posted.

// sender posts one thread's notices, during one call of Deliver. It saves its progress after Slack has taken each
// message, so a crash can repeat a message but cannot lose one.
type sender struct {
	*Deliverer
	thread   outgoing.Thread
	batch    outgoing.Batch // the next few notices, and the card if it is a card's thread, as read when Deliver began
	state    delivery       // how far the thread has got; each commit stores it
	dequeued int            // how many of the batch's notices have been removed from the store's queue
	// shownSinceCommit is where the card was, or may have been, shown since the last commit.
	shownSinceCommit outgoing.Location
	lease            work.Lease
	ctx              context.Context // outlives shutdown, so that a send and its save stay together
	cancelled        func() error    // returns an error once Deliver's own context has ended, after which no send may begin
}

// slackError marks an error as Slack's, not the store's.
type slackError struct{ error }

func (e slackError) Unwrap() error { return e.error }

// storeError marks an error as the store's, in the middle of a send.
type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

// Deliver sends the waiting notices of the thread that the lease names, and says when that thread is due again. A
// failure of Slack's is not returned: the send is rescheduled, or dropped if Slack will never take it. Once ctx
// ends, the send under way is finished and saved, and no other is begun.
func (d *Deliverer) Deliver(ctx context.Context, lease work.Lease) (work.Reschedule, error) {
	batch, err := d.Store.Outgoing(ctx, outgoing.Thread(lease.Job))
	if err != nil {
		return work.Reschedule{}, err
	}
	s := &sender{
		Deliverer: d,
		thread:    batch.Progress.Thread,
		batch:     batch,
		lease:     lease,
		ctx:       context.WithoutCancel(ctx),
		cancelled: ctx.Err,
	}
	s.state, err = decodeDelivery(batch.Progress)
	if err != nil {
		return work.Reschedule{}, err
	}
	next, err := s.deliver()
	// If the card was shown and that could not be saved, reportUnsaved has the thread's next sender draw it again.
	return next, errors.Join(err, s.reportUnsaved())
}

// deliver sends what it can, and says when the thread is due again.
func (s *sender) deliver() (_ work.Reschedule, err error) {
	if _, isCard := s.thread.Card(); isCard {
		err = s.deliverCard()
	} else if s.thread == outgoing.Announcements {
		err = s.deliverAnnouncements()
	} else if channel, isChannel := s.thread.Channel(); isChannel {
		err = s.deliverUnposted(channel)
	} else {
		err = s.deliverConversation()
	}
	if errors.Is(err, client.ErrRootGone) {
		err = s.replaceRoot()
		if err == nil {
			return work.Reschedule{}, nil // The thread is due again at once.
		}
	}
	if wait, ok := errors.AsType[tooSoon](err); ok {
		return work.Reschedule{After: time.Duration(wait)}, nil
	}
	if errors.As(err, new(slackError)) {
		if s.isPermanent(err) {
			return s.giveUp(err)
		}
		return s.retryLater(err)
	}
	next := s.nextDue(s.batch.More)
	next.SeenVersion = s.batch.Progress.Version // If the store holds another version, the thread is due again at once.
	return next, err
}

// nextDue says when the thread is due again. That is at once if it has more to say, and otherwise when its card is
// to be redrawn, if ever. A redraw is planned after a send that may still land late, and so overwrite a newer one.
func (s *sender) nextDue(more bool) work.Reschedule {
	switch {
	case more:
		return work.Reschedule{}
	case s.batch.Card != nil && !s.state.Redraw.IsZero():
		return work.Reschedule{After: max(time.Until(s.state.Redraw), 0)}
	}
	return work.Reschedule{Done: true}
}

// These are counts of failures in a row.
const (
	failuresBeforeWarning = 5   // after this many, even a transient failure to post a card is told to its conversation
	failuresBeforeSlowing = 60  // after this many, retries are minutes apart, and not seconds
	failuresInADay        = 350 // this many take about a day, given the waits in retryLater
)

// isPermanent reports whether to stop trying after an error. It is never true for an open card that is not posted
// yet.
func (s *sender) isPermanent(cause error) bool {
	kind := client.Classify(cause)
	if card := s.batch.Card; card != nil && !card.Ended() && s.state.Root.TS == "" {
		return false
	}
	closedForADay := kind == client.BadDestination && s.state.Failures > failuresInADay
	return client.ClosedForGood(cause) || kind == client.BadContent || closedForADay
}

// giveUp drops what Slack will never take, so that it holds up nothing behind it. That is the first waiting notice,
// if there is one, and any direct messages to approvers that are still to be sent.
func (s *sender) giveUp(cause error) (work.Reschedule, error) {
	s.Client.Dropped.Add(1)
	s.Log.Error("Slack refused a message for good, and it was dropped", "thread", s.thread, "error", client.WithReasons(cause))
	s.state.PartsSent = 0
	s.state.ApproversToMessage = nil
	waiting := len(s.batch.Notices) - s.dequeued
	next := s.nextDue(waiting > 0 || s.batch.More)
	return next, s.saveAndResetFailures(work.Commit{Dequeue: min(waiting, 1)})
}

// retryLater counts a failure and schedules the next try. If a card cannot be posted, its conversation is told
// once.
func (s *sender) retryLater(cause error) (work.Reschedule, error) {
	kind := client.Classify(cause)
	longestWait := 10 * time.Second
	if s.state.Failures > failuresBeforeSlowing {
		longestWait = 5 * time.Minute
	}
	next := work.Reschedule{After: client.Backoff(s.state.Failures, longestWait)}
	s.state.Failures++
	commit := work.Commit{}
	cardIsUnposted := s.batch.Card != nil && s.state.Root.TS == ""
	looksLasting := kind != client.Transient || s.state.Failures > failuresBeforeWarning
	if cardIsUnposted && looksLasting && !s.state.WarnedOfNoCard {
		s.state.WarnedOfNoCard = true
		warning := outgoing.Notice{Kind: outgoing.Undelivered, Text: cause.Error(), Location: outgoing.Location{Channel: s.cardChannel()}}
		s.notifyConversation(&commit, warning)
	}
	log := s.Log.Warn
	if kind == client.BadToken {
		log = s.Log.Error
	}
	log("Slack did not take a message; retrying", "thread", s.thread, "in", next.After.String(), "error", client.WithReasons(cause))
	return next, s.saveProgress(commit)
}

// saveAndResetFailures is saveProgress for when there is nothing to retry, as after a send that worked.
func (s *sender) saveAndResetFailures(commit work.Commit) error {
	s.state.Failures = 0
	return s.saveProgress(commit)
}

// saveProgress stores s.state, along with whatever commit holds, provided that the lease is still held. commit.Dequeue
// is how many notices to remove from the front of the thread's queue.
func (s *sender) saveProgress(commit work.Commit) (err error) {
	commit.Label = work.LabelDelivery
	commit.Lease = &s.lease
	commit.Progress = s.batch.Progress
	s.dequeued += commit.Dequeue
	s.state.NoticesApplied = max(s.state.NoticesApplied-commit.Dequeue, 0)
	commit.Progress.State, err = json.Marshal(s.state)
	if err != nil {
		return err
	}
	err = s.Store.Commit(s.ctx, &commit)
	if err == nil {
		s.shownSinceCommit = outgoing.Location{}
	}
	return err
}

// ticket gives the thread's next send its rank and owner, which decide the order of sends while Slack limits the rate.
func (s *sender) ticket() ticket {
	t := ticket{thread: s.thread, rank: otherReply}
	conversation, _ := s.thread.Conversation()
	_, beganInSlack := threadOf(conversation)
	card := s.batch.Card
	cardNeedsDrawing := s.state.Root.TS == "" || len(s.state.Outdated) > 0
	switch {
	case s.thread == outgoing.Announcements:
		t.rank = announcement
	case beganInSlack:
		t.rank = personsThread
	case card == nil: // The rank stays otherReply.
	case !cardNeedsDrawing && card.Lead().State != approval.Pending:
		// Only replies are left, so the rank stays otherReply. A pending card's replies rank as the card does, since
		// they ask for votes.
	case card.Lead().Origin == approval.FromAgent && card.Lead().Requester != nil:
		t.rank = personsCard
	default:
		t.rank = callersCard
		t.owner = card.Lead().Caller
	}
	return t
}

// send makes one call to Slack, unless the channel is shared with another organisation. It returns tooSoon if the
// rate limit for paceKey requires a wait, and a slackError if Slack fails. paceKey names what Slack limits: the
// channel for a post, and otherwise the API method.
func (s *sender) send(channel, paceKey string, call func() error) error {
	if err := s.cancelled(); err != nil {
		return err
	}
	if err := s.pace.admit(paceKey, s.ticket()); err != nil {
		return err
	}
	err := s.Client.CheckUnshared(s.ctx, channel)
	conversation, _ := s.thread.Conversation()
	beganInThisChannel := strings.HasPrefix(conversation, channel+"-") // Such a conversation's ID is CHANNEL-TIMESTAMP.
	if client.ErrorCode(err) == "missing_scope" && beganInThisChannel {
		// The scope for looking up a group message is optional. The event that began this conversation said that the
		// channel is not shared.
		err = nil
	}
	if err == nil {
		err = call()
	}
	if err == nil || errors.As(err, new(storeError)) {
		return err
	}
	if wait, limited := client.RateLimited(err); limited {
		s.pace.block(paceKey, wait)
		// Asking again gives the thread its place among those that wait.
		if err := s.pace.admit(paceKey, s.ticket()); err != nil {
			return err
		}
		return tooSoon(wait)
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		// A block of no length still starts the spacing of sends. So a channel that hangs cannot take every worker.
		s.pace.block(paceKey, 0)
	} else if client.Classify(err) != client.Transient {
		// The send after a refused one need not wait for the usual gap. If it did, a send that always fails would use
		// up every chance to send, and the thread's next send would never get one.
		s.pace.skipGap(paceKey)
	}
	return slackError{err}
}

// post sends a message to a channel, or to the thread under to.TS.
func (s *sender) post(to outgoing.Location, m render.Message) (posted outgoing.Location, err error) {
	err = s.send(to.Channel, to.Channel, func() (err error) {
		posted, err = s.Client.PostMessage(s.ctx, to, m)
		return err
	})
	return posted, err
}

// update replaces the content of a message. A card's own posts go through updateCard instead, which also stores
// each send before it is made.
func (s *sender) update(at outgoing.Location, m render.Message) error {
	return s.send(at.Channel, "chat.update", func() error { return s.Client.UpdateMessage(s.ctx, at, m) })
}

// postAndDequeue posts the messages of the first waiting notice under the root, and then removes that notice from
// the queue. The list may be empty.
func (s *sender) postAndDequeue(messages ...render.Message) error {
	if err := s.postReplies(messages...); err != nil {
		return err
	}
	return s.dequeueNotice()
}

// dequeueNotice removes the first waiting notice from the queue, and saves the thread's progress. It posts nothing.
func (s *sender) dequeueNotice() error {
	s.state.PartsSent = 0
	return s.saveAndResetFailures(work.Commit{Dequeue: 1})
}

// postReplies posts one notice's messages under the root, going on from where an earlier try stopped. It saves its
// progress after each message but the last. The caller makes that last save, as it removes the notice from the queue.
func (s *sender) postReplies(messages ...render.Message) error {
	for s.state.PartsSent < len(messages) {
		message := messages[s.state.PartsSent]
		_, err := s.post(s.state.Root, message)
		if client.Classify(err) == client.BadContent { // one message must not block those behind it
			s.Log.Error("Slack refused a message's content", "thread", s.thread, "error", client.WithReasons(err))
			_, err = s.post(s.state.Root, render.PlainMessage("Slack refused the content of a message here. It began: "+message.Text))
		}
		if err != nil {
			return err
		}
		s.state.PartsSent++
		if s.state.PartsSent < len(messages) {
			if err := s.saveAndResetFailures(work.Commit{}); err != nil {
				return err
			}
		}
	}
	s.state.PartsSent = 0
	return nil
}
