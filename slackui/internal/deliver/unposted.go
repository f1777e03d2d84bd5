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
func (s *sender) needsNoCard() bool {
	card := s.out.Card
	r := card.Lead()
	mayBePosted := len(s.state.posts()) > 0 || len(s.state.PostedIn) > 0
	// Proposed is set once someone has edited the call.
	wasDecided := r.State.Started() || r.State == approval.Rejected || len(r.Votes) > 0 || r.Proposed != nil
	if !card.Ended() || card.Shared() || r.Origin == approval.FromAgent || r.Undoing != nil || r.Terms.OnlyRequester() || mayBePosted || wasDecided {
		return false
	}
	isLimited := s.pace.leave(s.channel(), s.thread)
	return isLimited || time.Since(r.Created) > postedWithin
}

// skipCard hands the card's request to its channel's summary, once, and drops the card's replies.
func (s *sender) skipCard() error {
	commit := work.Commit{Sent: len(s.out.Notices)}
	if !s.state.Skipped {
		commit.Notify(outgoing.ForChannel(s.channel()), outgoing.Notice{Kind: outgoing.Unposted, Text: render.UnpostedLine(s.out.Card.Lead())})
	}
	s.state.Skipped = true
	return s.save(commit)
}

// deliverUnposted posts one message for the requests of a channel that got no card.
func (s *sender) deliverUnposted(channel string) error {
	var lines []string
	for _, n := range s.out.Notices {
		lines = append(lines, n.Text)
	}
	if lines == nil {
		return nil
	}
	if _, err := s.post(outgoing.Place{Channel: channel}, render.Unposted(lines)); err != nil {
		return err
	}
	return s.save(work.Commit{Sent: len(lines)})
}
