package slackui

import (
	"fmt"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

// report posts what belongs under the card of the thread's first notice, which holds a record or is nil.
func (c *sender) report(record *approval.Record) error {
	if record == nil {
		return c.reply()
	}
	card := c.out.Card
	together := fmt.Sprint(record.Event, record.Time.UnixMicro()) // one commit gives each step of a card such a record
	ends := approval.State(record.Event).Ended()
	var replies []message
	switch {
	case !card.Shared(), record.Event == approval.EventLateResult, record.Event == approval.EventUnreadable:
		replies = append(replies, auditReply(record, card.Step(record.Request)))
	case ends:
		if c.state.Endings == nil {
			c.state.Endings = map[string]int64{}
		}
		c.state.Endings[record.Request] = record.Seq
		if again := askAgain(record, card.Lead()); again != "" {
			replies = append(replies, says("🚫 "+person(record.Actor)+" left out part of this plan."+again))
		}
		if len(c.state.Endings) == len(card.Steps) && card.Ended() {
			replies = append(replies, planReply(card, c.state.Endings))
		}
	case record.Event == approval.EventEdited:
		reply := auditReply(record, card.Step(record.Request))
		step := fmt.Sprint("Step ", card.Step(record.Request).Position()+1)
		replies = append(replies, message{step + ": " + reply.Text, append([]slack.Block{footnote(step)}, reply.Blocks...)})
	case together == c.state.Reported, record.Waited > 0: // the last reply names who approved each step
	default:
		replies = append(replies, auditReply(record, card.Lead()))
	}
	if err := c.say(replies...); err != nil {
		return err
	}
	if together != c.state.Reported {
		c.callAgain(record)
	}
	c.state.Reported = together
	return c.save(work.Commit{Sent: true})
}
