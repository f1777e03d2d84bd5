package deliver

import (
	"cmp"
	"errors"
	"slices"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/client"
	"github.com/mastbot/mastbot/slackui/internal/markdown"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// This file delivers the thread of a conversation with the hosted agent: its answers, its progress, and links to its
// cards. They are all replies under the root, which is the first message of the Slack thread.

// maxToolsUsed is how many tools the summary of a turn names.
const maxToolsUsed = 10

// deliverConversation delivers a conversation's waiting notices in order. Each case below removes its notice from the
// queue, unless it fails.
func (s *sender) deliverConversation() error {
	conversation, _ := s.thread.Conversation()
	// A conversation that a person began in Slack has its root in its ID. One for an alert, or for a task that came
	// over HTTP, gets its root from an Opening notice.
	if thread, inSlack := threadOf(conversation); inSlack && s.state.Root.TS == "" {
		s.state.Root = thread
	}
	for i, n := range s.batch.Notices {
		isLast := i == len(s.batch.Notices)-1
		var err error
		switch {
		case n.Kind == outgoing.Opening:
			err = s.deliverOpening(n)
		case s.state.Root.TS == "": // There is nowhere to post it.
			err = s.dequeueNotice()
		case n.Kind == outgoing.Working && !isLast: // A later notice has made it out of date.
			err = s.dequeueNotice()
		case n.Kind == outgoing.Working:
			err = s.deliverWorking(n.Text)
		case n.Kind == outgoing.StopRefused:
			to := client.Audience{User: n.Person.SlackID, Channel: s.state.Root.Channel, Thread: s.state.Root.TS}
			s.Client.PostPrivately(s.ctx, s.Log, to, render.MayNotStop)
			err = s.dequeueNotice()
		case n.Kind == outgoing.CardPosted:
			s.endWorking()
			err = s.deliverCardLink(n)
		case n.Kind == outgoing.Released:
			err = s.deliverReleased()
		case n.Kind == outgoing.Held, n.Kind == outgoing.HeldForCheck:
			s.endWorking()
			err = s.deliverHeld(n)
		case n.Kind == outgoing.Recorded && n.Record != nil:
			s.endWorking()
			err = s.deliverEnding(n.Record)
		default:
			s.endWorking()
			err = s.postAndDequeue(s.messagesFor(n)...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// messagesFor draws a notice. It returns nil for one that has nothing to say.
func (s *sender) messagesFor(n outgoing.Notice) []render.Message {
	switch n.Kind {
	case outgoing.Idle, outgoing.Recorded: // A Recorded notice gets here only if its record was trimmed from the log.
		return nil
	case outgoing.Answer:
		return markdown.Answer(n.Text)
	}
	return []render.Message{render.ThreadNotice(n)}
}

// deliverEnding tells the conversation what became of a call, from its audit record. The steps of a shared card are
// told together, once all are settled.
func (s *sender) deliverEnding(record *approval.Record) error {
	card, err := s.Store.Card(s.ctx, record.Request)
	switch {
	case errors.Is(err, work.ErrNotFound): // The call never became a request, as when policy denies it.
		return s.postAndDequeue(render.ThreadReport(record))
	case err != nil:
		return err
	}
	s.removeLinkButtons(card)
	step := card.Step(record.Request)
	isEnding := approval.State(record.Event).Ended() || record.Event == approval.EventPostchecked
	toldAlone := !card.Shared() || !isEnding
	switch {
	// The full report has the call's arguments. So it is given only if there is no card, or in the card's own channel.
	case !step.HasCard(), toldAlone && step.Terms.Channel == s.state.Root.Channel:
		return s.postAndDequeue(render.ThreadReport(record))
	case toldAlone:
		return s.postAndDequeue(render.BriefReport(record, step, s.linkTo(card)))
	case !card.Settled(): // Another step, or a postcheck, has yet to end.
		return s.dequeueNotice()
	case slices.Contains(s.state.Concluded, card.ID): // The steps have been told already.
		return s.dequeueNotice()
	}
	if err := s.postReplies(render.PlanReport(card, s.linkTo(card))); err != nil {
		return err
	}
	// Only the latest cards need to be remembered, so the list is kept short.
	const mostCardsInAPlan = 10
	forgotten := max(0, len(s.state.Concluded)-mostCardsInAPlan)
	s.state.Concluded = append(s.state.Concluded[forgotten:], card.ID)
	return s.dequeueNotice()
}

// deliverCardLink posts a link to a card that has been posted. While the card is open the message has buttons, so it
// is noted in s.state.Links for removeLinkButtons.
func (s *sender) deliverCardLink(n outgoing.Notice) error {
	var card *approval.Card // This stays nil if the card cannot be found, and the link is still posted.
	if n.Request != "" {
		var err error
		card, err = s.Store.Card(s.ctx, n.Request)
		if err != nil && !errors.Is(err, work.ErrNotFound) {
			return err
		}
	}
	link := s.Client.Link(s.ctx, n.Location, "Open the card")
	posted, err := s.post(s.state.Root, render.CardNotice(n.Text, link, card))
	if err != nil {
		return err
	}
	if card != nil && !card.Ended() {
		s.state.Links = append(s.state.Links, cardLink{Card: card.ID, TS: posted.TS, Link: link})
	}
	return s.dequeueNotice()
}

// removeLinkButtons takes the buttons off the links to a card, if it has ended. It tries only once. If Slack is
// busy the buttons stay, and a click on one is told that the card is decided.
func (s *sender) removeLinkButtons(card *approval.Card) {
	s.state.Links = slices.DeleteFunc(s.state.Links, func(l cardLink) bool {
		if l.Card != card.ID || !card.Ended() {
			return false
		}
		title := render.TitleOf(card, hideEdits) // The conversation may be in another channel than the card.
		_ = s.update(s.replyAt(l.TS), render.CardNotice(title, l.Link, card))
		return true
	})
}

// replyAt returns the location of the thread's reply with a timestamp.
func (s *sender) replyAt(ts string) outgoing.Location {
	return outgoing.Location{Channel: s.state.Root.Channel, TS: ts}
}

// linkTo links to a card, or names its channel if it is not posted.
func (s *sender) linkTo(card *approval.Card) string {
	posts, err := Roots(s.ctx, s.Store, outgoing.ForCard(card.ID))
	if err != nil || posts[0].TS == "" {
		return "Its card is in " + render.Destination(card.Lead().Terms.Channel) + "."
	}
	return s.Client.Link(s.ctx, posts[0], "Open the card")
}

// deliverHeld tells a person that their message to the agent must wait, either for a card's verdict or for a postcheck.
// The reply has a button that ends the wait, so it is noted in s.state.Holds for deliverReleased.
func (s *sender) deliverHeld(n outgoing.Notice) error {
	posted, err := s.post(s.state.Root, render.ThreadNotice(n))
	if err != nil {
		return err
	}
	s.state.Holds = append(s.state.Holds, posted.TS)
	return s.dequeueNotice()
}

// deliverReleased takes the buttons off the replies that deliverHeld posted, once their plan is over.
func (s *sender) deliverReleased() error {
	for len(s.state.Holds) > 0 {
		err := s.update(s.replyAt(s.state.Holds[0]), render.ThreadNotice(outgoing.Notice{Kind: outgoing.Released}))
		if err != nil && client.Classify(err) == client.Transient {
			return err
		}
		s.state.Holds = s.state.Holds[1:]
	}
	return s.dequeueNotice()
}

// deliverOpening posts the first message of a task's or an alert's thread, which becomes the root.
func (s *sender) deliverOpening(n outgoing.Notice) error {
	root, err := s.post(n.Location, render.ThreadNotice(n))
	if err != nil {
		return err
	}
	s.state.Root = root
	commit := work.Commit{Dequeue: 1}
	// The subject lets a later mention in the Slack thread find its way to this conversation.
	Subjects.New(ConversationAt(root), string(s.thread)).Save(&commit)
	return s.saveAndResetFailures(commit)
}

// deliverWorking shows that the agent is working, and with which tool. tool is "" while the model is at work.
//
// The first such notice posts a "working" message with a Stop button. Later ones name the tool in Slack's own status
// line or, if that fails, in the message. A send that fails is not tried again.
func (s *sender) deliverWorking(tool string) error {
	if tool != "" && !slices.Contains(s.state.ToolsUsed, tool) && len(s.state.ToolsUsed) < maxToolsUsed {
		s.state.ToolsUsed = append(s.state.ToolsUsed, tool)
	}
	conversation, _ := s.thread.Conversation()
	status := "is working…"
	if tool != "" {
		status = "is using " + render.VisibleExcerpt(tool, 60) + "…"
	}
	if s.state.WorkingTS == "" {
		posted, err := s.post(s.state.Root, render.ProgressLine(tool, conversation))
		if err == nil {
			s.state.WorkingTS = posted.TS
			_ = s.setStatus(status)
		}
		return s.dequeueNotice()
	}
	if err := s.setStatus(status); err != nil {
		_ = s.update(s.replyAt(s.state.WorkingTS), render.ProgressLine(tool, conversation))
	}
	return s.dequeueNotice()
}

// setStatus sets the status line that Slack itself shows in the thread. "" clears it.
func (s *sender) setStatus(status string) error {
	root := s.state.Root
	return s.send(root.Channel, "assistant.threads.setStatus", func() error {
		params := slack.AssistantThreadsSetStatusParameters{ChannelID: root.Channel, ThreadTS: root.TS, Status: status}
		return s.Client.API.SetAssistantThreadsStatusContext(s.ctx, params)
	})
}

// endWorking puts the "working" message in the past tense. If Slack does not take that, the next notice tries again.
func (s *sender) endWorking() {
	if s.state.WorkingTS == "" {
		return
	}
	_ = s.setStatus("")
	err := s.update(s.replyAt(s.state.WorkingTS), render.ProgressSummary(s.state.ToolsUsed))
	if err == nil || client.Classify(err) != client.Transient {
		s.state.WorkingTS = ""
		s.state.ToolsUsed = nil
	}
}

// replaceRoot finds the thread's replies a new place, after their root was deleted. A person's conversation moves to
// their direct messages. A task's or an alert's gets a new root in the same channel. A card is posted again.
func (s *sender) replaceRoot() error {
	conversation, isConversation := s.thread.Conversation()
	if !isConversation { // This is a card's thread. drawRoot tries an update, finds the root gone, and posts the card.
		s.state.Outdated = append(s.state.Outdated, s.state.Root)
		return s.drawRoot()
	}
	to := outgoing.Location{Channel: s.state.Root.Channel}
	if _, inSlack := threadOf(conversation); inSlack {
		snapshot, err := s.Store.Peek(s.ctx, conversation)
		if err != nil {
			return err
		}
		to.Channel = cmp.Or(snapshot.Conversation.User, to.Channel) // A post to a user's ID is a direct message.
	}
	words := "The first message of a thread in <#" + s.state.Root.Channel + "> was deleted, so its replies go on here."
	root, err := s.post(to, render.PlainMessage(words))
	if err != nil {
		return err
	}
	s.state.Root = root
	s.state.WorkingTS = ""
	s.state.Holds = nil
	s.state.Links = nil
	var commit work.Commit
	Subjects.New(ConversationAt(root), string(s.thread)).Save(&commit)
	return s.saveAndResetFailures(commit)
}
