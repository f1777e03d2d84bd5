package deliver

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/mastbot/mastbot/internal/text/slackid"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/client"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// Slack cannot refuse an update for being older than the last. So a send whose sender died, was paused or got no clear
// answer can land (take effect) after a newer one. This file keeps a card right in spite of that. Each send of a card is
// noted in the store before it is made. If its result stays unknown, the card is drawn again once that send can no
// longer land.

// landsWithin is how long after it was begun a send may still take effect. The sender gives up after
// client.CallTimeout, and Slack is allowed as long again.
const landsWithin = 2 * client.CallTimeout

// updateCard gives one post of the card new content.
func (s *sender) updateCard(at outgoing.Location, m render.Message) error {
	return s.send(at.Channel, "chat.update", func() error {
		return s.sendCard(at, func(ctx context.Context) error {
			err := s.Client.UpdateMessage(ctx, at, m)
			if err == nil {
				s.shownSinceCommit = at
			}
			return err
		})
	})
}

// postCard posts the card as a new message, which becomes the root.
func (s *sender) postCard(m render.Message) error {
	to := outgoing.Location{Channel: s.cardChannel()}
	paceKey := to.Channel // Slack limits the rate of posts by channel, and that of other calls by method.
	return s.send(to.Channel, paceKey, func() error {
		return s.sendCard(to, func(ctx context.Context) error {
			posted, err := s.Client.PostMessage(ctx, to, m)
			if err == nil {
				s.state.Root = posted
				s.state.WarnedOfNoCard = false
				s.shownSinceCommit = posted
			}
			return err
		})
	})
}

// sendCard makes a call that shows the card at a location, which has no TS for a new post. Before the call it stores
// that the result is unknown, so that the next sender redraws the card if this one dies. It takes that back once
// the result is clear.
func (s *sender) sendCard(at outgoing.Location, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(s.ctx, client.CallTimeout)
	defer cancel()
	before := s.state.unsure
	s.state.noteSend(at)
	// Before a new post, wait until every Redis replica holds the note. If it were lost, nobody would look for the post.
	isNewPost := at.TS == ""
	if err := s.saveProgress(work.Commit{WaitForRedisReplicas: isNewPost}); err != nil {
		return storeError{err}
	}
	err := call(ctx)
	if mayLand(err) {
		s.shownSinceCommit = at
		s.state.noteSend(at) // Count the wait from now, in case this process was paused during the call.
		return err
	}
	s.state.unsure = before
	// The note is now taken back in memory, and the sender's next commit stores that. After a rate limit, the sender waits
	// without making a commit, so one is made here.
	if _, limited := client.RateLimited(err); limited {
		if err := s.saveProgress(work.Commit{}); err != nil {
			return storeError{err}
		}
	}
	return err
}

// mayLand reports whether a call that ended with err failed in a way that leaves open whether Slack acts on it.
func mayLand(err error) bool {
	_, limited := client.RateLimited(err)
	connection, _ := errors.AsType[*net.OpError](err)
	neverSent := connection != nil && (connection.Op == "dial" || connection.Op == "proxyconnect")
	return err != nil && client.Classify(err) == client.Transient && !limited && !neverSent
}

// unsure is what is left to do about sends of a card whose result is not known.
type unsure struct {
	// Redraw, if set, is when the last of them can no longer land.
	Redraw time.Time `json:"redraw,omitzero"`
	// MaybePostedIn lists the channels in which one of them may have made a post. A user's ID stands for their direct
	// message until that channel's own ID is known.
	MaybePostedIn []string `json:"posted_in,omitempty"`
}

// noteSend notes a send that may land late, and puts the redraw off until it cannot. at has no TS for a new post.
func (u *unsure) noteSend(at outgoing.Location) {
	u.Redraw = time.Now().Add(landsWithin)
	if at.TS == "" && !slices.Contains(u.MaybePostedIn, at.Channel) {
		u.MaybePostedIn = append(slices.Clone(u.MaybePostedIn), at.Channel) // sendCard may put the old list back
	}
}

// noteChannelID takes the ID of the channel in which a post to a destination has landed. If the destination is a user,
// lost posts to them can be looked for only now, so a search is scheduled.
func (u *unsure) noteChannelID(destination, channel string) {
	if i := slices.Index(u.MaybePostedIn, destination); i >= 0 && channel != destination {
		u.MaybePostedIn = slices.Delete(u.MaybePostedIn, i, i+1)
		u.noteSend(outgoing.Location{Channel: channel})
	}
}

// reportUnsaved tells whoever has the thread next about a send that this sender could not save, as after
// losing its lease. If this process was paused, that send may have come after the next sender's redraw, so another
// redraw is needed.
func (s *sender) reportUnsaved() error {
	if s.shownSinceCommit == (outgoing.Location{}) {
		return nil
	}
	notice := outgoing.Notice{Thread: s.thread, Kind: outgoing.Overwritten, Location: s.shownSinceCommit}
	return s.Store.Commit(s.ctx, &work.Commit{Label: work.LabelDelivery, Notices: []outgoing.Notice{notice}})
}

// markRedrawIfDue marks every post of the card as out of date, once no older send can land on it.
func (s *sender) markRedrawIfDue() {
	if !s.state.Redraw.IsZero() && !time.Now().Before(s.state.Redraw) {
		s.state.Redraw = time.Time{}
		s.state.Outdated = s.state.posts()
	}
}

// findLostPosts searches Slack's history for posts of the card whose sends got no answer, and keeps those up to date
// from then on. It looks before the card is posted again, and for the last time once no post can still land. If the
// Slack app lacks the history scopes, it finds none.
func (s *sender) findLostPosts() error {
	card := s.batch.Card
	isLast := s.state.Redraw.IsZero() // markRedrawIfDue has cleared it if no post can still land
	if s.state.Root.TS != "" && !isLast {
		return nil
	}
	for _, channel := range s.state.MaybePostedIn {
		if slackid.IsUser(channel) { // Slack gives no history for a user's ID, so this waits for noteChannelID.
			continue
		}
		err := s.send(channel, "conversations.history", func() error {
			since := card.Steps[0].Created
			posts, err := s.Client.CardPosts(s.ctx, channel, since)
			for _, post := range posts {
				if post.Card == card.ID {
					s.trackPost(post.Location)
				}
			}
			return err
		})
		if err != nil && client.Classify(err) == client.Transient {
			return err
		}
	}
	if isLast {
		s.state.MaybePostedIn = slices.DeleteFunc(s.state.MaybePostedIn, func(id string) bool { return !slackid.IsUser(id) })
	}
	return nil
}
