package slackui

import (
	"slices"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// threadNotice words what a conversation is told, besides answers, cards and records.
func threadNotice(n outgoing.Notice) message {
	switch n.Kind {
	case outgoing.Opening:
		m := says("📥 *New task*", quote("", n.Text, 2500)...)
		m.Text = "New task: " + notification(n.Text)
		return m
	case outgoing.Undelivered:
		return says("⚠️ I cannot post the approval card in <#"+n.Place.Channel+">. Nothing runs until it is answered, and I will keep trying.", quote("", n.Text, 300)...)
	case outgoing.Held:
		return says(mention(n.Person.SlackID)+", your message is held while a call waits for approval, and will be answered afterwards. Withdraw the call to go on now.",
			slack.NewActionBlock("", button(actionWithdraw, "Withdraw", ref{request: n.Request})))
	case outgoing.Released:
		return says("A message was held here while a call waited for approval.")
	case outgoing.Stopped:
		return says("🛑 *Stopped* by " + person(n.Person) + ". The agent makes no further call until a new message or alert arrives.")
	case outgoing.Dropped:
		return says(mention(n.Person.SlackID) + ", your message was sent before the stop, so the agent did not act on it. Send it again if you still want that.")
	case outgoing.Unread:
		return says("ℹ️ The agent was not given these:", quote("", n.Text, 1500)...)
	case outgoing.News:
		m := says("🔔 *Alerts have changed*", quote("", n.Text, 2500)...)
		m.Text = "Alerts have changed: " + notification(n.Text)
		return m
	case outgoing.Resolved:
		return says("💚 The alert is resolved.")
	}
	return says("⚠️ I could not finish this turn. Write again to carry on.", quote("", n.Text, 600)...)
}

func progressLine(tool, conversation string) message {
	words := "⏳ The agent is working…"
	if tool != "" {
		words = "⏳ The agent is working, using " + code(tool) + "…"
	}
	return message{words, []slack.Block{footnote(words), slack.NewActionBlock("", button(actionStop, "Stop", ref{request: conversation}))}}
}

// cardNotice tells a conversation of its card. While that is pending, it has the requester's buttons.
func cardNotice(title, link string, card *approval.Card) message {
	if card == nil || card.Ended() {
		return says("✋ " + code(title) + " needed approval" + editors(card) + ". " + link)
	}
	buttons := []slack.BlockElement{button(actionWithdraw, "Withdraw", refTo(card))}
	if card.Lead().Terms.EscalateAfter > 0 {
		buttons = append(buttons, button(actionBackup, "Page backup", refTo(card)))
	}
	buttons = append(buttons, button(actionStop, "Stop", ref{request: card.Lead().Conversation}))
	return says("✋ "+code(title)+" needs approval. "+link, slack.NewActionBlock("", buttons...))
}

// editors says who edited a card's steps, as the end of a sentence. It is "" if nobody did, or there is no card.
func editors(card *approval.Card) string {
	var all []approval.Person
	for i := 0; card != nil && i < len(card.Steps); i++ {
		if r := card.Steps[i]; r.Proposed != nil && !slices.Contains(all, r.Editor) {
			all = append(all, r.Editor)
		}
	}
	if all == nil {
		return ""
	}
	return ", and was edited by " + persons(all)
}

func progressSummary(used []string) message {
	words := "The agent worked on this."
	if len(used) > 0 {
		var tools []string
		for _, tool := range used {
			tools = append(tools, code(tool))
		}
		words = "The agent used " + strings.Join(tools, ", ") + "."
	}
	return message{words, []slack.Block{footnote(words)}}
}

// notification makes the start of someone else's prose safe for a message's top-level text.
func notification(text string) string {
	return escape(strings.Join(strings.Fields(plaintext.Clip(spellProse(plaintext.Clip(text, 200)), 200)), " "))
}
