package slackui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/lane"
	"github.com/mastbot/mastbot/internal/mask"
	"github.com/mastbot/mastbot/internal/plaintext"
)

var recordRoom = room{1000, 16}

// auditReply reports a record under its card. r is the request as it is now.
func auditReply(record *approval.Record, r *approval.View) message {
	var words string
	var blocks []slack.Block
	whole := true
	list := func(caption string, args approval.Args) {
		text, all := showArgs(args, recordRoom)
		blocks, whole = append(blocks, listing(caption, text)), whole && all
	}
	switch state := approval.State(record.Event); record.Event {
	case approval.EventApproved:
		words = "👍 *approved* by " + person(record.Actor)
	case approval.EventEdited:
		words = "✏️ *edited* and approved by " + person(record.Actor)
		if diff := (mask.Mask{}).Diff("", record.ProposedArgs, record.Args, false); len(diff) > 0 {
			var text string
			text, whole = showLines(diff, recordRoom)
			blocks = append(blocks, listing("Change from what the agent proposed", text))
		}
	case approval.EventReminded:
		words = "⏰ Reminder: this call was still waiting."
		if r.State == approval.Pending {
			words = "⏰ Reminder: this call is still waiting, until " + date(r.Deadline) + ".\n*Needs* " + strings.Join(seatWords(r, r.Wanted), ", ")
		}
	case approval.EventEscalated:
		words = "📣 *escalated* to " + holders(r, r.Terms.Backup) + ", who may now fill any seat."
	case approval.EventUnreadable:
		return unreadableReport(record)
	case approval.EventLateResult:
		words = lateWords(record)
	default:
		if words = endingWords(record, "", person); !state.Started() {
			list("Not run", record.Args)
			break
		}
		if record.ProposedArgs != nil {
			list("Proposed", record.ProposedArgs)
		}
		list("Called with", record.Args)
	}
	if record.Result != nil {
		text, all := showResult(record.Result)
		blocks, whole = append(blocks, listing("Result", text)), whole && all
	}
	facts := fmt.Sprintf("Record %d · %s · rule %s · digest %s", record.Seq, date(record.Time), code(record.Rule), code(shortDigest(record.Digest)))
	if !whole {
		facts += " · long values are excerpts; the audit log has them whole"
	}
	return says(words, slices.Concat(quote("", record.Reason, 1000), quote("Note", record.Note, 2000), blocks, []slack.Block{footnote(facts)})...)
}

func showResult(result approval.Args) (string, bool) {
	if output, only := result["output"]; only && len(result) == 1 {
		object, isObject := output.(approval.Args)
		if text := jsonval.Text(output); !isObject && strings.TrimSpace(text) != "" {
			return recordRoom.cut(text)
		}
		result = object
	}
	if len(result) == 0 {
		return "(empty)", true
	}
	return showArgs(result, recordRoom)
}

func endingWords(record *approval.Record, subject string, who func(approval.Person) string) string {
	state := approval.State(record.Event)
	words := fmt.Sprintf("%s %s*%s*", stateIcons[state], subject, state)
	if state.Started() {
		var names []string
		for _, p := range record.Approvers {
			names = append(names, who(p))
		}
		if len(names) > 0 {
			words += " · approved by " + strings.Join(names, " and ")
		}
	} else if record.Actor.SlackID != "" {
		words += " by " + who(record.Actor)
	}
	return strings.TrimSpace(words + "\n" + stateMeanings[state])
}

func unreadableReport(record *approval.Record) message {
	return says("⚠️ Something that belongs here cannot be shown.", quote("", record.Reason, 300)...)
}

func lateWords(record *approval.Record) string {
	if record.Actor.SlackID != "" {
		return "🔎 " + person(record.Actor) + " recorded what happened to " + code(record.Tool) + "."
	}
	return "🔎 A late result arrived for " + code(record.Tool) + ". Its state stays unknown."
}

// threadReport tells a conversation how a call ended, in the bot's own words, whatever the model says.
func threadReport(record *approval.Record) message {
	subject := code(headline(record.Tool, record.Args))
	shown, _ := showArgs(record.Args, tightRoom)
	reason, args := quote("", record.Reason, 700), listing("", shown)
	switch record.Event {
	case approval.EventUnreadable:
		return unreadableReport(record)
	case approval.EventDenied:
		return says("⛔ "+subject+" was *denied*. Nothing was run.", append(reason, args)...)
	case approval.EventDryRun:
		return says("🧪 *Dry run:* "+subject+" was not run.", args)
	case approval.EventLateResult:
		return says(lateWords(record), append(reason, quote("", record.Note, 700)...)...)
	}
	words := endingWords(record, subject+" ", func(p approval.Person) string { return mention(p.SlackID) })
	blocks := slices.Concat(reason, quote("Note", record.Note, 700))
	if approval.State(record.Event).Started() && record.ProposedArgs != nil {
		blocks = append(blocks, listing("Called with edited arguments", shown))
	}
	return says(words, blocks...)
}

// threadNotice words what a conversation is told, besides answers, cards and records.
func threadNotice(n lane.Notice) message {
	switch n.Kind {
	case lane.Opening:
		m := says("📥 *New task*", quote("", n.Text, 2500)...)
		m.Text = "New task: " + notification(n.Text)
		return m
	case lane.Undelivered:
		return says("⚠️ I cannot post the approval card in <#"+n.Place.Channel+">. Nothing runs until it is answered, and I will keep trying.", quote("", n.Text, 300)...)
	case lane.Held:
		return says(mention(n.Person.SlackID)+", your message is held while a call waits for approval, and will be answered afterwards. Withdraw the call to go on now.",
			slack.NewActionBlock("", button(actionWithdraw, "Withdraw", ref{request: n.Request})))
	case lane.Resolved:
		return says("💚 The alert is resolved.")
	}
	return says("⚠️ I could not finish this turn. Write again to carry on.", quote("", n.Text, 600)...)
}

func progressLine(tool string) message {
	words := "⏳ The agent is working…"
	if tool != "" {
		words = "⏳ The agent is working, using " + code(tool) + "…"
	}
	return message{words, []slack.Block{footnote(words)}}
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
