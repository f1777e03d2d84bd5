package deliver

import (
	"cmp"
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

// sender posts one thread's notices, during one call of Deliver. It saves its progress after Slack has taken each
// message, so a crash can repeat a message but cannot lose one.
type sender struct {
	*Deliverer
	thread outgoing.Thread
	out    outgoing.Batch // the thread's next few notices and its card, as read when Deliver began
	state  delivery       // how far the thread has got; each commit stores it
	sent   int            // how many of out's notices have been removed from the store's queue
	// unsaved is where the card was, or may have been, shown since the last commit.
	unsaved outgoing.Place
	lease   work.Lease
	ctx     context.Context // outlives shutdown, so that a send and its save stay together
	stop    func() error    // returns an error once no further send may begin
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
	out, err := d.Store.Outgoing(ctx, outgoing.Thread(lease.Job))
	if err != nil {
		return work.Reschedule{}, err
	}
	s := &sender{Deliverer: d, thread: out.Progress.Thread, out: out, lease: lease, ctx: context.WithoutCancel(ctx), stop: ctx.Err}
	s.state, err = decodeDelivery(out.Progress)
	if err != nil {
		return work.Reschedule{}, err
	}
	next, err := s.deliver()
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
		err = s.deliverThread()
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
	if errors.As(err, new(slackError)) && s.isPermanent(err) {
		return s.giveUp(err)
	}
	if errors.As(err, new(slackError)) {
		return s.retryLater(err)
	}
	next := s.nextDue(s.out.More)
	next.Seen = s.out.Progress.Version
	return next, err
}

// nextDue says when the thread is due again. That is at once if it has more to say, and otherwise when its card is
// to be redrawn, if ever.
func (s *sender) nextDue(more bool) work.Reschedule {
	switch {
	case more:
		return work.Reschedule{}
	case s.out.Card != nil && !s.state.Redraw.IsZero():
		return work.Reschedule{After: max(time.Until(s.state.Redraw), 0)}
	}
	return work.Reschedule{Done: true}
}

// aboutADay is how many failures in a row take about a day, given the waits in retryLater.
const aboutADay = 350

// isPermanent reports whether to stop trying after an error. It is never true for an open card that is not posted
// yet.
func (s *sender) isPermanent(cause error) bool {
	kind := client.Classify(cause)
	if card := s.out.Card; card != nil && !card.Ended() && s.state.Root.TS == "" {
		return false
	}
	return client.ClosedForGood(cause) || kind == client.BadContent || kind == client.BadDestination && s.state.Failures > aboutADay
}

// giveUp drops what Slack will never take, so that it holds up nothing behind it.
func (s *sender) giveUp(cause error) (work.Reschedule, error) {
	s.Client.Dropped.Add(1)
	s.Log.Error("Slack refused a message for good, and it was dropped", "thread", s.thread, "error", client.WithReasons(cause))
	s.state.Part = 0
	s.state.ToTell = nil
	more := s.sent < len(s.out.Notices)
	return s.nextDue(more || s.out.More), s.save(work.Commit{Sent: min(len(s.out.Notices)-s.sent, 1)})
}

// retryLater counts a failure and schedules the next try. If a card cannot be posted, its conversation is told
// once.
func (s *sender) retryLater(cause error) (work.Reschedule, error) {
	kind := client.Classify(cause)
	most := 10 * time.Second
	if s.state.Failures > 60 {
		most = 5 * time.Minute
	}
	next := work.Reschedule{After: client.Backoff(s.state.Failures, most)}
	s.state.Failures++
	commit := work.Commit{}
	if s.out.Card != nil && s.state.Root.TS == "" && !s.state.Warned && (kind != client.Transient || s.state.Failures > 5) {
		s.state.Warned = true
		s.tellConversation(&commit, outgoing.Notice{Kind: outgoing.Undelivered, Text: cause.Error(), Place: outgoing.Place{Channel: s.channel()}})
	}
	log := s.Log.Warn
	if kind == client.BadToken {
		log = s.Log.Error
	}
	log("Slack did not take a message; retrying", "thread", s.thread, "in", next.After.String(), "error", client.WithReasons(cause))
	return next, s.commit(commit)
}

// save commits the thread's progress, after a send that worked.
func (s *sender) save(commit work.Commit) error {
	s.state.Failures = 0
	return s.commit(commit)
}

// commit stores the thread's progress along with whatever commit holds, under the lease. Unlike save, it keeps the
// count of failures.
func (s *sender) commit(commit work.Commit) (err error) {
	commit.Label = work.LabelDelivery
	commit.Lease = &s.lease
	commit.Progress = s.out.Progress
	s.sent += commit.Sent
	s.state.Applied = max(s.state.Applied-commit.Sent, 0)
	commit.Progress.State, err = json.Marshal(s.state)
	if err != nil {
		return err
	}
	err = s.Store.Commit(s.ctx, &commit)
	if err == nil {
		s.unsaved = outgoing.Place{}
	}
	return err
}

// claim gives the thread's next send its rank and owner, which decide its turn while Slack limits the rate.
func (s *sender) claim() claim {
	c := claim{thread: s.thread, rank: otherReply}
	conversation, _ := s.thread.Conversation()
	_, beganInSlack := threadOf(conversation)
	card := s.out.Card
	isCardBehind := s.state.Root.TS == "" || len(s.state.Behind) > 0
	switch {
	case s.thread == outgoing.Announcements:
		c.rank = announcement
	case beganInSlack:
		c.rank = personsThread
	case card == nil, !isCardBehind && card.Lead().State != approval.Pending: // a pending card's replies ask for votes
	case card.Lead().Origin == approval.FromAgent && card.Lead().Requester != nil:
		c.rank = personsCard
	default:
		c.rank = callersCard
		c.owner = card.Lead().Caller
	}
	return c
}

// send makes one call to Slack, unless the channel is shared with another organisation. It returns tooSoon if the
// rate limit for paceKey requires a wait, and a slackError if Slack fails. paceKey names what Slack limits: the
// channel for a post, and otherwise the API method.
func (s *sender) send(channel, paceKey string, call func() error) error {
	if err := s.stop(); err != nil {
		return err
	}
	if err := s.pace.admit(paceKey, s.claim()); err != nil {
		return err
	}
	err := s.Client.CheckUnshared(s.ctx, channel)
	if conversation, _ := s.thread.Conversation(); client.ErrorCode(err) == "missing_scope" && strings.HasPrefix(conversation, channel+"-") {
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
		return cmp.Or(s.pace.admit(paceKey, s.claim()), error(tooSoon(wait))) // so that it has its place in the line
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		s.pace.block(paceKey, 0) // a channel that hangs must not take every worker
	} else if client.Classify(err) != client.Transient {
		// Otherwise a send that always fails would use up each turn, and the thread's next send would never get one.
		s.pace.skipGap(paceKey)
	}
	return slackError{err}
}

// post sends a message to a channel, or to the thread under to.TS.
func (s *sender) post(to outgoing.Place, m render.Message) (posted outgoing.Place, err error) {
	err = s.send(to.Channel, to.Channel, func() (err error) {
		posted, err = s.Client.PostMessage(s.ctx, to, m)
		return err
	})
	return posted, err
}

func (s *sender) update(at outgoing.Place, m render.Message) error {
	return s.send(at.Channel, "chat.update", func() error { return s.Client.UpdateMessage(s.ctx, at, m) })
}

// reply posts the messages of the thread's first notice, and takes the notice off the thread. With no messages it
// only does the latter.
func (s *sender) reply(messages ...render.Message) error {
	if err := s.say(messages...); err != nil {
		return err
	}
	return s.save(work.Commit{Sent: 1})
}

// say posts messages under the thread's root, going on from where an earlier try stopped. The caller saves that they are all sent.
func (s *sender) say(messages ...render.Message) error {
	for s.state.Part < len(messages) {
		_, err := s.post(s.state.Root, messages[s.state.Part])
		if client.Classify(err) == client.BadContent { // one message must not block those behind it
			s.Log.Error("Slack refused a message's content", "thread", s.thread, "error", client.WithReasons(err))
			_, err = s.post(s.state.Root, render.Says("Slack refused the content of a message here. It began: "+messages[s.state.Part].Text))
		}
		if err != nil {
			return err
		}
		s.state.Part++
		if s.state.Part < len(messages) {
			if err := s.save(work.Commit{}); err != nil {
				return err
			}
		}
	}
	s.state.Part = 0
	return nil
}
