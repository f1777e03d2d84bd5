package deliver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/slackid"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/client"
)

// This file detects a rewind by reading cards back from Slack. A restored Redis cannot know what it has forgotten,
// but the cards in Slack still show it.

// ShowsLoss reports whether the cards in Slack show that the store has lost data. One sign is a card in a later
// state than the store has. The other is a card that was posted after lastUsed and that the store does not know.
// lastUsed is when a replica last used the store, as far as the store knows. The zero time turns the second check off.
//
// False with an error means that not everything could be checked.
func (d *Deliverer) ShowsLoss(ctx context.Context, lastUsed time.Time) (bool, error) {
	since := map[string]time.Time{} // how far back to read each channel
	if !lastUsed.IsZero() {
		for _, channel := range d.CardChannels {
			since[channel] = lastUsed
		}
	}
	for r, err := range d.Store.OpenRequests(ctx) {
		if err != nil && !errors.Is(err, work.ErrUnreadable) {
			return false, err
		}
		if err != nil || !r.HasCard() {
			continue
		}
		channel := r.Terms.Channel
		if slackid.IsUser(channel) { // The card is in a person's direct messages. Only its post gives that channel's ID.
			posts, err := Roots(ctx, d.Store, outgoing.ForCard(r.Card()))
			if err != nil {
				return false, err
			}
			channel = cmp.Or(posts[0].Channel, channel)
		}
		if earliest, listed := since[channel]; !listed || r.Created.Before(earliest) {
			since[channel] = r.Created
		}
	}
	var readErrs error
	for channel, from := range since {
		lost, err := d.channelShowsLoss(ctx, channel, from, lastUsed)
		if lost {
			return true, nil
		}
		readErrs = errors.Join(readErrs, err)
	}
	return false, readErrs
}

// channelShowsLoss is ShowsLoss for the cards that were posted in one channel since some time. It reads Slack before
// the store, so that a store which has lost nothing is never the one behind.
func (d *Deliverer) channelShowsLoss(ctx context.Context, channel string, since, lastUsed time.Time) (bool, error) {
	posts, err := d.Client.CardPosts(ctx, channel, since)
	if err != nil {
		return false, err
	}
	for _, post := range posts {
		card, err := d.Store.Card(ctx, post.Card)
		switch {
		case errors.Is(err, work.ErrNotFound) && !lastUsed.IsZero() && client.TimeOf(post.TS).After(lastUsed):
			return true, nil
		// Any other card that cannot be had is no sign of loss. An old one may just have been deleted.
		case errors.Is(err, work.ErrNotFound), errors.Is(err, work.ErrUnreadable):
		case err != nil:
			return false, err
		case isAhead(post.State, card):
			return true, nil
		}
	}
	return false, nil
}

// isAhead reports whether the state shown in Slack is later than that of the card's lead in the store.
func isAhead(shown approval.State, card *approval.Card) bool {
	started := slices.ContainsFunc(card.Steps, func(r *approval.View) bool { return r.State.MayHaveRun() })
	showsUnrecordedRun := shown == approval.Running && !started
	switch {
	case shown == approval.Pending, shown == card.Lead().State:
		return false
	case card.Ended():
		// Slack may simply be behind a card that has ended. But a card that awaits its read-back was last drawn while
		// it was open, as far as the store knows. So an ending that Slack shows is one that the store has lost.
		return awaitsReadBack(card) && (shown.Ended() || showsUnrecordedRun)
	case card.Lead().State == approval.Pending, shown.Ended():
		return true
	}
	return showsUnrecordedRun
}

// awaitsReadBack reports whether the card was open when Redis may have lost commits, and has not been checked in Slack since.
func awaitsReadBack(card *approval.Card) bool {
	return slices.ContainsFunc(card.Steps, func(r *approval.View) bool { return r.ReadBackDue })
}

// errLossReported ends a delivery that has found that the store lost data. The card is drawn after the recovery.
var errLossReported = fmt.Errorf("%w: Slack shows that it has lost commits", work.ErrUnconfirmed)

// readBack checks the card's channel for signs of lost data before the card is drawn over. It is needed if Slack
// could not be asked when Redis came back. If the history stays unreadable, it gives up and returns nil.
func (s *sender) readBack() error {
	const tries = 30 // about four minutes
	channel := s.cardChannel()
	if s.isInCardChannel(s.state.Root) { // For a card in direct messages, only its post gives the channel's ID.
		channel = s.state.Root.Channel
	}
	// With the zero time, a card that the store does not know is no sign of loss.
	lost, err := s.channelShowsLoss(s.ctx, channel, s.batch.Card.Steps[0].Created, time.Time{})
	switch {
	case lost:
		if err := s.Store.ReportLoss(s.ctx); err != nil {
			return err
		}
		return errLossReported
	case err != nil && client.Classify(err) == client.Transient && s.state.Failures < tries:
		return slackError{err} // The delivery is tried again, and Failures counts this try.
	}
	return nil
}
