package deliver

import (
	"fmt"
	"time"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// report posts the replies to a record under the card, and takes its notice off the thread. A nil record has no
// reply. The endings of a shared card's steps get one reply, after the last.
func (s *sender) report(record *approval.Record) error {
	if record == nil {
		return s.reply()
	}
	card := s.out.Card
	// The records that one commit writes for a card's steps have the same event and time. They get one reply.
	together := fmt.Sprint(record.Event, record.Time.UnixMicro())
	ends := approval.State(record.Event).Ended()
	// Of a request's votes, only the one that completes its approval has Waited set.
	isLastVote := record.Event == approval.EventApproved && record.Waited > 0 && !card.Shared()
	wait := quickCall - time.Since(record.Time).Abs()
	var replies []render.Message
	switch {
	case isLastVote && s.sent+1 == len(s.out.Notices) && wait > 0:
		// A call that ends soon gets one reply for its vote and its ending. The ending's record wakes the thread.
		return tooSoon(wait)
	case isLastVote && s.nextEnding() != nil && s.state.Part == 0:
		if err := s.say(render.VoteAndEnding(record, s.nextEnding(), card.Lead())); err != nil {
			return err
		}
		return s.save(work.Commit{Sent: 2})
	case !card.Shared(), record.Event == approval.EventLateResult, record.Event == approval.EventUnreadable:
		replies = append(replies, render.AuditReply(record, card.Step(record.Request)))
	case record.Checking: // A postcheck follows, and its record will be the step's last.
	case ends, record.Event == approval.EventPostchecked:
		if s.state.Endings == nil {
			s.state.Endings = map[string]int64{}
		}
		s.state.Endings[record.Request] = record.Seq
		if again := render.AskAgain(record, card.Lead()); again != "" {
			replies = append(replies, render.Says("🚫 "+render.Person(record.Actor)+" left out part of this plan."+again))
		}
		if len(s.state.Endings) == len(card.Steps) && card.Settled() {
			replies = append(replies, render.PlanReply(card, s.state.Endings))
		}
	case record.Event == approval.EventEdited:
		reply := render.AuditReply(record, card.Step(record.Request))
		step := fmt.Sprint("Step ", card.Step(record.Request).Position()+1)
		replies = append(replies, render.Message{Text: step + ": " + reply.Text, Blocks: append([]slack.Block{render.Footnote(step)}, reply.Blocks...)})
	case together == s.state.Reported, record.Waited > 0:
		// A sibling step's record has had the reply, or this is the last vote, whose voters the plan's final reply names.
	default:
		replies = append(replies, render.AuditReply(record, card.Lead()))
	}
	if err := s.say(replies...); err != nil {
		return err
	}
	if together != s.state.Reported {
		s.queueAskedBy(record)
	}
	s.state.Reported = together
	return s.save(work.Commit{Sent: 1})
}

// nextEnding returns the record after the one that is being reported, if that is the end of a run. Otherwise it is nil.
func (s *sender) nextEnding() *approval.Record {
	if s.sent+1 >= len(s.out.Notices) {
		return nil
	}
	next := s.out.Notices[s.sent+1].Record
	if next == nil || !approval.State(next.Event).Started() || !approval.State(next.Event).Ended() {
		return nil
	}
	return next
}
