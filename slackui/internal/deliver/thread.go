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

// maxToolsUsed is how many tools the summary of a turn names.
const maxToolsUsed = 10

// deliverThread says a conversation's notices in order. Each ends with s.reply, which posts any messages that it is
// given and marks the notice as delivered. So s.reply() with no messages only marks it.
func (s *sender) deliverThread() error {
	conversation, _ := s.thread.Conversation()
	if thread, inSlack := threadOf(conversation); inSlack && s.state.Root.TS == "" {
		s.state.Root = thread
	}
	for i, n := range s.out.Notices {
		var err error
		switch {
		case n.Kind == outgoing.Opening:
			err = s.open(n)
		case s.state.Root.TS == "", n.Kind == outgoing.Working && i < len(s.out.Notices)-1: // nowhere to say it, or out of date
			err = s.reply()
		case n.Kind == outgoing.Working:
			err = s.showProgress(n.Text)
		case n.Kind == outgoing.NotStopped:
			s.Client.Whisper(s.ctx, s.Log, client.Audience{User: n.Person.SlackID, Channel: s.state.Root.Channel, Thread: s.state.Root.TS}, render.MayNotStop)
			err = s.reply()
		case n.Kind == outgoing.CardPosted:
			s.endProgress()
			err = s.announce(n)
		case n.Kind == outgoing.Released:
			err = s.release()
		case n.Kind == outgoing.Held, n.Kind == outgoing.HeldForCheck:
			s.endProgress()
			err = s.hold(n)
		case n.Kind == outgoing.Recorded && n.Record != nil:
			s.endProgress()
			err = s.tellEnding(n.Record)
		default:
			s.endProgress()
			err = s.reply(s.messagesFor(n)...)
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

// tellEnding tells the conversation what became of a call. The steps of a shared card are told together.
func (s *sender) tellEnding(record *approval.Record) error {
	card, err := s.Store.Card(s.ctx, record.Request)
	switch {
	case errors.Is(err, work.ErrNotFound): // it never became a request
		return s.reply(render.ThreadReport(record))
	case err != nil:
		return err
	}
	s.removeLinkButtons(card)
	step := card.Step(record.Request)
	ends := approval.State(record.Event).Ended() || record.Event == approval.EventPostchecked
	switch {
	// The full report has the call's arguments. So it is given only if there is no card, or in the card's own channel.
	case !step.HasCard(), step.Terms.Channel == s.state.Root.Channel && (!card.Shared() || !ends):
		return s.reply(render.ThreadReport(record))
	case !card.Shared() || !ends:
		return s.reply(render.BriefReport(record, step, s.linkTo(card)))
	case !card.Settled() || slices.Contains(s.state.Concluded, card.ID):
		return s.reply()
	}
	if err := s.say(render.PlanReport(card, s.linkTo(card))); err != nil {
		return err
	}
	const mostCardsInAPlan = 10
	s.state.Concluded = append(s.state.Concluded[max(0, len(s.state.Concluded)-mostCardsInAPlan):], card.ID)
	return s.reply()
}

// announce links to a card, and notes where, to take the buttons away later.
func (s *sender) announce(n outgoing.Notice) error {
	var card *approval.Card
	if n.Request != "" {
		var err error
		card, err = s.Store.Card(s.ctx, n.Request)
		if err != nil && !errors.Is(err, work.ErrNotFound) {
			return err
		}
	}
	link := s.Client.Link(s.ctx, n.Place, "Open the card")
	posted, err := s.post(s.state.Root, render.CardNotice(n.Text, link, card))
	if err != nil {
		return err
	}
	if card != nil && !card.Ended() {
		s.state.Links = append(s.state.Links, cardLink{Card: card.ID, TS: posted.TS, Link: link})
	}
	return s.reply()
}

// removeLinkButtons takes the buttons off the links to a card, if it has ended. It tries only once. If Slack is
// busy the buttons stay, and a click on one is told that the card is decided.
func (s *sender) removeLinkButtons(card *approval.Card) {
	s.state.Links = slices.DeleteFunc(s.state.Links, func(l cardLink) bool {
		if l.Card != card.ID || !card.Ended() {
			return false
		}
		// The conversation may be in another channel, so the title leaves out an edited step's arguments.
		_ = s.update(outgoing.Place{Channel: s.state.Root.Channel, TS: l.TS}, render.CardNotice(render.TitleOf(card, true), l.Link, card))
		return true
	})
}

// linkTo links to a card, or names its channel if it is not posted.
func (s *sender) linkTo(card *approval.Card) string {
	posts, err := Roots(s.ctx, s.Store, outgoing.ForCard(card.ID))
	if err != nil || posts[0].TS == "" {
		return "Its card is in <#" + card.Lead().Terms.Channel + ">."
	}
	return s.Client.Link(s.ctx, posts[0], "Open the card")
}

// hold tells a person that their message to the agent must wait, either for a card's verdict or for a postcheck.
// The reply has a button that ends the wait. hold notes where that is, to take it away later.
func (s *sender) hold(n outgoing.Notice) error {
	posted, err := s.post(s.state.Root, render.ThreadNotice(n))
	if err != nil {
		return err
	}
	s.state.Holds = append(s.state.Holds, posted.TS)
	return s.reply()
}

// release takes the buttons off the replies that hold posted, once their plan is over.
func (s *sender) release() error {
	for len(s.state.Holds) > 0 {
		err := s.update(outgoing.Place{Channel: s.state.Root.Channel, TS: s.state.Holds[0]}, render.ThreadNotice(outgoing.Notice{Kind: outgoing.Released}))
		if err != nil && client.Classify(err) == client.Transient {
			return err
		}
		s.state.Holds = s.state.Holds[1:]
	}
	return s.reply()
}

// open posts the first message of a task's thread.
func (s *sender) open(n outgoing.Notice) error {
	root, err := s.post(n.Place, render.ThreadNotice(n))
	if err != nil {
		return err
	}
	s.state.Root = root
	commit := work.Commit{Sent: 1}
	// This lets a later mention in the Slack thread find its way to this conversation.
	Subjects.New(ConversationAt(root), string(s.thread)).Save(&commit)
	return s.save(commit)
}

// showProgress posts the one message with a Stop button, and names the tool in Slack's own
// status line or, failing that, in the message. What Slack does not take is dropped.
func (s *sender) showProgress(tool string) error {
	if tool != "" && !slices.Contains(s.state.Used, tool) && len(s.state.Used) < maxToolsUsed {
		s.state.Used = append(s.state.Used, tool)
	}
	conversation, _ := s.thread.Conversation()
	status := "is working…"
	if tool != "" {
		status = "is using " + render.Excerpt(tool, 60) + "…"
	}
	if s.state.Status == "" {
		if posted, err := s.post(s.state.Root, render.ProgressLine(tool, conversation)); err == nil {
			s.state.Status = posted.TS
			_ = s.setStatus(status)
		}
	} else if s.setStatus(status) != nil {
		_ = s.update(outgoing.Place{Channel: s.state.Root.Channel, TS: s.state.Status}, render.ProgressLine(tool, conversation))
	}
	return s.reply()
}

func (s *sender) setStatus(status string) error {
	root := s.state.Root
	return s.send(root.Channel, "assistant.threads.setStatus", func() error {
		return s.Client.API.SetAssistantThreadsStatusContext(s.ctx, slack.AssistantThreadsSetStatusParameters{ChannelID: root.Channel, ThreadTS: root.TS, Status: status})
	})
}

// endProgress puts the "working" message in the past tense. If Slack does not take that, the next notice tries again.
func (s *sender) endProgress() {
	if s.state.Status == "" {
		return
	}
	_ = s.setStatus("") // This clears Slack's own status line.
	err := s.update(outgoing.Place{Channel: s.state.Root.Channel, TS: s.state.Status}, render.ProgressSummary(s.state.Used))
	if err == nil || client.Classify(err) != client.Transient {
		s.state.Status = ""
		s.state.Used = nil
	}
}

// replaceRoot finds the thread's replies a new place, after the message that they went under was
// deleted. A person's conversation moves to their direct messages, and a card is posted again.
func (s *sender) replaceRoot() error {
	conversation, isThread := s.thread.Conversation()
	if !isThread { // these are a card's replies, and a post that is listed as Behind is drawn again
		s.state.Behind = append(s.state.Behind, s.state.Root)
		return s.showRoot()
	}
	to := outgoing.Place{Channel: s.state.Root.Channel}
	if _, inSlack := threadOf(conversation); inSlack {
		snapshot, err := s.Store.Peek(s.ctx, conversation)
		if err != nil {
			return err
		}
		to.Channel = cmp.Or(snapshot.Conversation.User, to.Channel)
	}
	root, err := s.post(to, render.Says("The first message of a thread in <#"+s.state.Root.Channel+"> was deleted, so its replies go on here."))
	if err != nil {
		return err
	}
	s.state.Root = root
	s.state.Status = ""
	s.state.Holds = nil
	s.state.Links = nil
	var commit work.Commit
	Subjects.New(ConversationAt(root), string(s.thread)).Save(&commit)
	return s.save(commit)
}
