package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// ThreadNotice draws a notice other than an answer, a card or a record. Any kind that it does not list is drawn as
// a failed turn.
func ThreadNotice(n outgoing.Notice) Message {
	switch n.Kind {
	case outgoing.Opening:
		m := Says("📥 *New task*", quote("", n.Text, 2500)...)
		m.Text = "New task: " + Notification(n.Text)
		return m
	case outgoing.Undelivered:
		return Says("⚠️ I cannot post the approval card in <#"+n.Place.Channel+">. Nothing runs until it is answered, and I will keep trying.", quote("", n.Text, 300)...)
	case outgoing.Held:
		return Says(mention(n.Person.SlackID)+", your message is held while a call waits for approval, and will be answered afterwards. Withdraw the call to go on now.",
			slack.NewActionBlock("", button(ActionWithdraw, "Withdraw", Ref{Request: n.Request})))
	case outgoing.HeldForCheck: // Its Text is the conversation's ID.
		return Says(mention(n.Person.SlackID)+", your message is held until the agent's calls have ended and been checked. To go on now, stop the agent and send it again.",
			slack.NewActionBlock("", button(ActionStop, "Stop", Ref{Request: n.Text})))
	case outgoing.Released:
		return Says("A message was held here while a call waited for approval or for its check.")
	case outgoing.Stopped:
		return Says("🛑 *Stopped* by " + Person(n.Person) + ". The agent makes no further call until a new message or alert arrives.")
	case outgoing.Dropped:
		return Says(mention(n.Person.SlackID) + ", your message was sent before the stop, so the agent did not act on it. Send it again if you still want that.")
	case outgoing.Unread:
		return Says("ℹ️ The agent was not given these:", quote("", n.Text, 1500)...)
	case outgoing.News:
		m := Says("🔔 *Alerts have changed*", quote("", n.Text, 2500)...)
		m.Text = "Alerts have changed: " + Notification(n.Text)
		return m
	case outgoing.NeedsOperator:
		return Says("⚠️ I could not finish this turn, because the model's provider refuses it. Writing the same again will not help. Whoever runs mastbot can look for the cause with `mastbot check`.", quote("", n.Text, 600)...)
	case outgoing.Resolved:
		return Says("💚 The alert is resolved.")
	}
	return Says("⚠️ I could not finish this turn. Write again to carry on.", quote("", n.Text, 600)...)
}

// ProgressLine says that the agent is working, with a button that stops the conversation. tool may be "".
func ProgressLine(tool, conversation string) Message {
	words := "⏳ The agent is working…"
	if tool != "" {
		words = "⏳ The agent is working, using " + Code(tool) + "…"
	}
	return Message{words, []slack.Block{Footnote(words), slack.NewActionBlock("", button(ActionStop, "Stop", Ref{Request: conversation}))}}
}

// CardNotice links a conversation to its card. Until the card ends, it has the requester's buttons. A nil card
// counts as ended.
func CardNotice(title, link string, card *approval.Card) Message {
	isUndo := card != nil && card.Lead().Undoing != nil
	subject := "✋ " + Code(title)
	if isUndo {
		subject = "✋ The Undo " + Code(title)
	}
	if card == nil || card.Ended() {
		return Says(subject + " needed approval" + editors(card) + ". " + link)
	}
	buttons := []slack.BlockElement{button(ActionWithdraw, "Withdraw", refTo(card))}
	if card.Lead().Terms.EscalateAfter > 0 {
		buttons = append(buttons, button(ActionBackup, "Page backup", refTo(card)))
	}
	if !isUndo { // An Undo is no part of the agent's turn, so there is nothing to stop.
		buttons = append(buttons, button(ActionStop, "Stop", Ref{Request: card.Lead().Conversation}))
	}
	return Says(subject+" needs approval. "+link, slack.NewActionBlock("", buttons...))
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

// ProgressSummary replaces a [ProgressLine] once the work is over. It lists the tools that were used, and has no
// button.
func ProgressSummary(used []string) Message {
	words := "The agent worked on this."
	if len(used) > 0 {
		var tools []string
		for _, tool := range used {
			tools = append(tools, Code(tool))
		}
		words = "The agent used " + strings.Join(tools, ", ") + "."
	}
	return Message{words, []slack.Block{Footnote(words)}}
}

// Notification makes the start of someone else's prose safe for a message's top-level text.
func Notification(text string) string {
	return Escape(strings.Join(strings.Fields(plaintext.Clip(SpellProse(plaintext.Clip(text, 200)), 200)), " "))
}

// Announcement draws a record that concerns everyone: a freeze, its end, or a loss of data. Any other record is
// drawn as unreadable. A nil record gives no message.
// freezes has the words of each freeze that is in force.
func Announcement(record *approval.Record, freezes []string) []Message {
	if record == nil {
		return nil
	}
	subject, covered := "Approvals", "No change"
	if record.Scope != "" {
		subject, covered = "Approvals for "+Code(record.Scope), "None of its changes"
	}
	switch record.Event {
	case approval.EventFrozen:
		return []Message{Says("🧊 "+subject+" are *frozen*, by "+Person(record.Actor)+". "+covered+" starts until they are unfrozen.", quote("", record.Note, 600)...)}
	case approval.EventUnfrozen:
		return []Message{Says("☀️ "+subject+" are *unfrozen*, by "+Person(record.Actor)+".", StillFrozen(freezes)...)}
	case approval.EventRewound:
		return []Message{Says("⚠️ *Redis lost recent data,* as after a restore or a failover. Every open request has ended unknown, " +
			"and the latest messages and cards may be forgotten. Check what has run before you ask again.")}
	}
	return []Message{unreadableReport(record)}
}

// CheckpointNotice draws a checkpoint of the audit log.
func CheckpointNotice(checkpoint string) Message {
	return Says("🔏 Today's checkpoint of the audit log. An auditor can hold an export against it, with `mastbot audit verify --checkpoint`.", Listing("", checkpoint))
}

// StillFrozen lists the words of some freezes, or is empty if there are none.
func StillFrozen(freezes []string) []slack.Block {
	return quote("Still frozen", strings.Join(freezes, "\n"), 2500)
}

// MayNotStop answers someone who may not stop the agent's turn.
const MayNotStop = "Only the person who asked, or an approver, may stop this."

// UnpostedLine sums up, as plain text, a request that ended before its card was posted.
func UnpostedLine(r *approval.View) string {
	return fmt.Sprintf("%s from %s: %s", Excerpt(r.Tool, 40), Excerpt(r.Caller, 30), r.State)
}

// Unposted lists such lines. It gives a line that is repeated once, with its count.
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
	return Says("These requests ended before Slack took their cards. None was run, and the audit log has each one.", Listing("", strings.Join(list, "\n")))
}
