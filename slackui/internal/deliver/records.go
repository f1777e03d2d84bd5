package deliver

import (
	"fmt"
	"time"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// This file turns a request's audit records, such as a vote or an outcome, into replies under its card. To keep the
// replies few, some records share one.

// deliverRecord posts the replies to the audit record of the first waiting notice, and removes that notice from the
// queue. A nil record has no reply.
//
// On a card of one step, a call that ends quickly gets one reply for its last vote and its outcome together.
func (s *sender) deliverRecord(record *approval.Record) error {
	if record == nil {
		return s.dequeueNotice()
	}
	card := s.batch.Card
	// Waited is how long the request waited. Of its votes, only the one that completes its approval has that set.
	isLastVote := record.Event == approval.EventApproved && record.Waited > 0
	if isLastVote && !card.Shared() {
		isLastNotice := s.dequeued+1 == len(s.batch.Notices) // s.dequeued is the index of this record's notice
		if wait := quickCall - time.Since(record.Time).Abs(); isLastNotice && wait > 0 {
			// If the call ends sooner, its record wakes the thread.
			return tooSoon(wait)
		}
		isPartlyPosted := s.state.PartsSent != 0 // by an earlier try at this notice
		if outcome := s.nextOutcome(); outcome != nil && !isPartlyPosted {
			if err := s.postReplies(render.VoteAndEnding(record, outcome, card.Lead())); err != nil {
				return err
			}
			return s.saveAndResetFailures(work.Commit{Dequeue: 2})
		}
	}
	// The records that one commit writes for a card's steps have the same event and time.
	eventAndTime := fmt.Sprint(record.Event, record.Time.UnixMicro())
	siblingReported := eventAndTime == s.state.Reported
	if err := s.postReplies(s.repliesTo(record, siblingReported)...); err != nil {
		return err
	}
	if !siblingReported {
		s.queuePeopleToAsk(record)
	}
	s.state.Reported = eventAndTime
	return s.saveAndResetFailures(work.Commit{Dequeue: 1})
}

// repliesTo draws the replies to a record, of which there may be none. siblingReported is set if the same event has
// just been dealt with for another step of the card.
//
// The endings of a shared card's steps get one reply, after the last. So repliesTo notes each in s.state.Endings,
// as the number of the step's last audit record.
func (s *sender) repliesTo(record *approval.Record, siblingReported bool) (replies []render.Message) {
	card := s.batch.Card
	isEnding := approval.State(record.Event).Ended() // An ending's event is named for its state.
	switch {
	case !card.Shared(), record.Event == approval.EventLateResult, record.Event == approval.EventUnreadable:
		replies = append(replies, render.AuditReply(record, card.Step(record.Request)))
	case record.Checking: // No reply yet. A postcheck follows, and its record will be the step's last.
	case isEnding, record.Event == approval.EventPostchecked:
		if s.state.Endings == nil {
			s.state.Endings = map[string]int64{}
		}
		s.state.Endings[record.Request] = record.Seq
		// Rejecting a step can make void the votes on the others. Those voters are asked again.
		if askAgain := render.AskAgain(record, card.Lead()); askAgain != "" {
			replies = append(replies, render.PlainMessage("🚫 "+render.Person(record.Actor)+" left out part of this plan."+askAgain))
		}
		if len(s.state.Endings) == len(card.Steps) && card.Settled() {
			replies = append(replies, render.PlanReply(card, s.state.Endings))
		}
	case record.Event == approval.EventEdited: // The reply says which step was edited.
		reply := render.AuditReply(record, card.Step(record.Request))
		step := fmt.Sprint("Step ", card.Step(record.Request).IndexInPlan()+1)
		blocks := append([]slack.Block{render.Footnote(step)}, reply.Blocks...)
		replies = append(replies, render.Message{Text: step + ": " + reply.Text, Blocks: blocks})
	case siblingReported: // No reply. The other step's stands for this one too.
	case record.Waited > 0: // No reply. This is the last vote, whose voters the plan's final reply names.
	default:
		replies = append(replies, render.AuditReply(record, card.Lead()))
	}
	return replies
}

// nextOutcome returns the record of the second waiting notice, if that is the outcome of a call that ran. Otherwise
// it returns nil.
func (s *sender) nextOutcome() *approval.Record {
	if s.dequeued+1 >= len(s.batch.Notices) {
		return nil
	}
	next := s.batch.Notices[s.dequeued+1].Record
	if next == nil || !approval.State(next.Event).MayHaveRun() || !approval.State(next.Event).Ended() {
		return nil
	}
	return next
}
