package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/slackid"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// This file draws the bot's short messages other than cards and the audit records under them. Most go to the thread in
// which people talk to the hosted agent. Announcements and checkpoints go to a channel.

// ThreadNotice draws a notice other than an answer, a card or a record. Any kind that it does not list is drawn as
// a failed turn.
func ThreadNotice(n outgoing.Notice) Message {
	switch n.Kind {
	case outgoing.Opening: // The first message of the thread for a task or an alert.
		m := PlainMessage("📥 *New task*", clippedQuote(noCaption, n.Text, 2500)...)
		m.Text = "New task: " + Notification(n.Text)
		return m
	case outgoing.Undelivered:
		words := "⚠️ I cannot post the approval card in " + Destination(n.Location.Channel) + ". Nothing runs until it is answered, and I will keep trying."
		return PlainMessage(words, clippedQuote(noCaption, n.Text, 300)...)
	case outgoing.Held:
		words := ", your message is held while a call waits for approval, and will be answered afterwards. Withdraw the call to go on now."
		withdraw := button(ActionWithdraw, "Withdraw", Ref{Request: n.Request})
		return PlainMessage(mention(n.Person.SlackID)+words, slack.NewActionBlock(noBlockID, withdraw))
	case outgoing.HeldForCheck: // Its Text is the conversation's ID.
		words := ", your message is held until the agent's calls have ended and been checked. To go on now, stop the agent and send it again."
		return PlainMessage(mention(n.Person.SlackID)+words, slack.NewActionBlock(noBlockID, stopButton(n.Text)))
	case outgoing.Released: // This replaces either of the two above, once the message is no longer held.
		return PlainMessage("A message was held here while a call waited for approval or for its check.")
	case outgoing.Stopped:
		return PlainMessage("🛑 *Stopped* by " + Person(n.Person) + ". The agent makes no further call until a new message or alert arrives.")
	case outgoing.Dropped:
		words := ", your message was sent before the stop, so the agent did not act on it. Send it again if you still want that."
		return PlainMessage(mention(n.Person.SlackID) + words)
	case outgoing.LeftOutOfInput:
		return PlainMessage("ℹ️ The agent was not given these:", clippedQuote(noCaption, n.Text, 1500)...)
	case outgoing.News:
		m := PlainMessage("🔔 *Alerts have changed*", clippedQuote(noCaption, n.Text, 2500)...)
		m.Text = "Alerts have changed: " + Notification(n.Text)
		return m
	case outgoing.NeedsOperator:
		words := "⚠️ I could not finish this turn, because the model's provider refuses it. Writing the same again will not help. Whoever runs mastbot can look for the cause with `mastbot check`."
		return PlainMessage(words, clippedQuote(noCaption, n.Text, 600)...)
	case outgoing.Resolved:
		return PlainMessage("💚 The alert is resolved.")
	}
	return PlainMessage("⚠️ I could not finish this turn. Write again to carry on.", clippedQuote(noCaption, n.Text, 600)...)
}

// stopButton carries the conversation's ID in Ref.Request, where other buttons have a request's.
func stopButton(conversation string) *slack.ButtonBlockElement {
	return button(ActionStop, "Stop", Ref{Request: conversation})
}

// ProgressLine says that the agent is working, with a button that stops the conversation. tool may be "".
func ProgressLine(tool, conversation string) Message {
	words := "⏳ The agent is working…"
	if tool != "" {
		words = "⏳ The agent is working, using " + Code(tool) + "…"
	}
	return Message{Text: words, Blocks: []slack.Block{Footnote(words), slack.NewActionBlock(noBlockID, stopButton(conversation))}}
}

// CardNotice tells a conversation that a call needs approval. title is plain text, and link is a mrkdwn link to the
// card. Until the card ends, the message has buttons for whoever asked. A nil card counts as ended.
func CardNotice(title, link string, card *approval.Card) Message {
	isUndo := card != nil && card.Lead().Undoing != nil
	subject := "✋ " + Code(title)
	if isUndo {
		subject = "✋ The Undo " + Code(title)
	}
	if card == nil || card.Ended() {
		return PlainMessage(subject + " needed approval" + editedByClause(card) + ". " + link)
	}
	buttons := []slack.BlockElement{button(ActionWithdraw, "Withdraw", refTo(card))}
	if card.Lead().Terms.EscalateAfter > 0 {
		buttons = append(buttons, button(ActionBackup, "Page backup", refTo(card)))
	}
	if !isUndo { // An Undo is no part of the agent's turn, so there is nothing to stop.
		buttons = append(buttons, stopButton(card.Lead().Conversation))
	}
	return PlainMessage(subject+" needs approval. "+link, slack.NewActionBlock(noBlockID, buttons...))
}

// editedByClause returns words such as ", and was edited by ana". It returns "" if nobody edited a step, or card is nil.
func editedByClause(card *approval.Card) string {
	if card == nil {
		return ""
	}
	var editors []approval.Person
	for _, r := range card.Steps {
		isEdited := r.Proposed != nil
		if isEdited && !slices.Contains(editors, r.Editor) {
			editors = append(editors, r.Editor)
		}
	}
	if editors == nil {
		return ""
	}
	return ", and was edited by " + namesOf(editors)
}

// ProgressSummary replaces a [ProgressLine] once the work is over. It lists the tools that were used, and has no button.
func ProgressSummary(used []string) Message {
	words := "The agent worked on this."
	if len(used) > 0 {
		var tools []string
		for _, tool := range used {
			tools = append(tools, Code(tool))
		}
		words = "The agent used " + strings.Join(tools, ", ") + "."
	}
	return Message{Text: words, Blocks: []slack.Block{Footnote(words)}}
}

// Notification makes the start of someone else's prose safe for a message's top-level text.
func Notification(text string) string {
	const maxChars = 200
	words := strings.Fields(proseExcerpt(text, maxChars))
	return Escape(strings.Join(words, " "))
}

// Announcement draws a record that concerns everyone: a freeze, its end, or a loss of data. Any other record is
// drawn as a warning that it cannot be shown, and nil gives no message. freezes describes each freeze still in force.
func Announcement(record *approval.Record, freezes []string) []Message {
	if record == nil {
		return nil
	}
	subject, covered := "Approvals", "No change"
	if record.Scope != "" { // The freeze covers only one server, rule or caller, such as "server:db".
		subject, covered = "Approvals for "+Code(record.Scope), "None of its changes"
	}
	switch record.Event {
	case approval.EventFrozen:
		words := "🧊 " + subject + " are *frozen*, by " + Person(record.Actor) + ". " + covered + " starts until they are unfrozen."
		return []Message{PlainMessage(words, clippedQuote(noCaption, record.Note, 600)...)}
	case approval.EventUnfrozen:
		return []Message{PlainMessage("☀️ "+subject+" are *unfrozen*, by "+Person(record.Actor)+".", StillFrozen(freezes)...)}
	case approval.EventRewound:
		return []Message{PlainMessage("⚠️ *Redis lost recent data,* as after a restore or a failover. Every open request has ended unknown, " +
			"and the latest messages and cards may be forgotten. Check what has run before you ask again.")}
	}
	return []Message{unreadableReport(record)}
}

// CheckpointNotice draws the daily post of a checkpoint of the audit log.
func CheckpointNotice(checkpoint string) Message {
	const words = "🔏 Today's checkpoint of the audit log. An auditor can hold an export against it, with `mastbot audit verify --checkpoint`."
	return PlainMessage(words, Listing(noCaption, checkpoint))
}

// StillFrozen quotes the descriptions of the freezes that remain. It returns nil if there are none.
func StillFrozen(freezes []string) []slack.Block {
	return clippedQuote("Still frozen", strings.Join(freezes, "\n"), 2500)
}

// MayNotStop answers someone who may not stop the agent's turn.
const MayNotStop = "Only the person who asked, or an approver, may stop this."

// UnpostedLine sums up, as plain text, a request that ended before its card was posted.
func UnpostedLine(r *approval.View) string {
	return fmt.Sprintf("%s from %s: %s", VisibleExcerpt(r.Tool, 40), VisibleExcerpt(r.Caller, 30), r.State)
}

// Unposted draws one message from lines that [UnpostedLine] wrote. A repeated line is given once, with its count.
func Unposted(lines []string) Message {
	counts := map[string]int{}
	for _, line := range lines {
		counts[line]++
	}
	var list []string
	for _, line := range slices.Sorted(maps.Keys(counts)) {
		if counts[line] > 1 {
			line += fmt.Sprint(" × ", counts[line])
		}
		list = append(list, line)
	}
	const words = "These requests ended before Slack took their cards. None was run, and the audit log has each one."
	return PlainMessage(words, Listing(noCaption, strings.Join(list, "\n")))
}

// Destination names where a card goes, in mrkdwn. A user's ID stands for their direct messages.
func Destination(channel string) string {
	if slackid.IsUser(channel) {
		return "the direct messages of " + mention(channel)
	}
	return "<#" + channel + ">"
}
