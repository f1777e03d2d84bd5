package deliver

import (
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// A card and its reply cost two posts. So while Slack is slow, requests that ended before their cards were posted are
// listed together in one message.

// postedWithin is how soon a card is posted if nothing holds it up.
const postedWithin = 2 * time.Second

// needsNoCard reports whether a caller's request ended while its card waited for Slack, with no run and no verdict.
// It is false for a card that nothing has held up. Either way, such a request's thread leaves the channel's waitList.
func (s *sender) needsNoCard() bool {
	card := s.batch.Card
	r := card.Lead() // the card's only request, unless it has several steps
	// A shared card, the hosted agent's, an Undo's and one in the requester's direct messages are never skipped.
	alwaysPosted := card.Shared() || r.Origin == approval.FromAgent || r.Undoing != nil || r.Terms.OnlyRequester()
	mayBePosted := len(s.state.posts()) > 0 || len(s.state.MaybePostedIn) > 0
	wasEdited := r.Proposed != nil // the original arguments are kept only after an edit
	wasDecided := r.State.MayHaveRun() || r.State == approval.Rejected || len(r.Votes) > 0 || wasEdited
	if !card.Ended() || alwaysPosted || mayBePosted || wasDecided {
		return false
	}
	isRateLimited := s.pace.leave(s.cardChannel(), s.thread)
	return isRateLimited || time.Since(r.Created) > postedWithin
}

// skipCard hands the card's request to its channel's summary, once, and drops the card's replies.
func (s *sender) skipCard() error {
	commit := work.Commit{Dequeue: len(s.batch.Notices)}
	if !s.state.Skipped {
		line := render.UnpostedLine(s.batch.Card.Lead())
		commit.Notify(outgoing.ForChannel(s.cardChannel()), outgoing.Notice{Kind: outgoing.Unposted, Text: line})
	}
	s.state.Skipped = true
	return s.saveAndResetFailures(commit)
}

// deliverUnposted posts one message for the requests of a channel that got no card.
func (s *sender) deliverUnposted(channel string) error {
	var lines []string
	for _, n := range s.batch.Notices {
		lines = append(lines, n.Text)
	}
	if lines == nil {
		return nil
	}
	if _, err := s.post(outgoing.Location{Channel: channel}, render.Unposted(lines)); err != nil {
		return err
	}
	return s.saveAndResetFailures(work.Commit{Dequeue: len(lines)})
}
