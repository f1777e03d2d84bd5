package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
)

// recordRoom is the room for each list of arguments, diff or result in a record's reply.
var recordRoom = Room{1000, 16}

const excerptsNote = "Long results are excerpts; the audit log has them whole."

// AuditReply reports a record under its card. r is the request as it is now.
func AuditReply(record *approval.Record, r *approval.View) Message {
	var words string
	var blocks []slack.Block
	whole := true
	list := func(caption string, args approval.Args) {
		text, all := ShowArgs(args, recordRoom)
		blocks = append(blocks, Listing(caption, text))
		whole = whole && all
	}
	switch state := approval.State(record.Event); record.Event {
	case approval.EventApproved:
		words = "👍 *approved* by " + Person(record.Actor)
	case approval.EventEdited:
		words = "✏️ *edited* and approved by " + Person(record.Actor)
		if record.NoVote {
			words = "✏️ *edited* by " + Person(record.Actor)
		}
		words += AskAgain(record, r)
		// A record is masked already. The false makes an argument that the edit removed count as a change.
		if diff := (mask.Mask{}).Diff("", record.ProposedArgs, record.Args, false); len(diff) > 0 {
			var text string
			text, whole = ShowLines(diff, recordRoom)
			blocks = append(blocks, Listing("Change from what the agent proposed", text))
		}
	case approval.EventReminded:
		words = "⏰ Reminder: this call was still waiting."
		if r.State == approval.Pending {
			words = "⏰ Reminder: this call is still waiting, until " + Date(r.Deadline) + ".\n*Needs* " + strings.Join((&SeatWriter{Request: r}).seats(), ", ")
		}
	case approval.EventEscalated:
		words = "📣 *escalated* to " + (&SeatWriter{Request: r}).holders(r.Terms.Backup) + ", who may now fill any seat."
	case approval.EventPaged:
		words = "📟 " + Person(record.Actor) + " *paged* " + (&SeatWriter{Request: r}).holders(r.Terms.Backup) +
			". You can fill any seat from " + Date(r.Created.Add(r.Terms.EscalateAfter)) + "."
	case approval.EventUnreadable:
		return unreadableReport(record)
	case approval.EventLateResult:
		words = lateWords(record)
	case approval.EventPostchecked:
		return Says(findingWords[record.Finding], append(checkFacts(record.Reason, record.Shown, 600), Footnote(fmt.Sprintf("Record %d · %s", record.Seq, Date(record.Time))))...)
	default:
		words = endingWords(record, "")
		if !state.Started() {
			list("Not run", record.Args)
			break
		}
		if record.ProposedArgs != nil {
			list("Proposed", record.ProposedArgs)
		}
		list("Called with", record.Args)
	}
	if record.Result != nil {
		text, all := showResult(record.Result, recordRoom)
		blocks = append(blocks, Listing("Result", text))
		whole = whole && all
	}
	blocks = append(blocks, outputFacts(record.ExitStatus, record.PrivateBytes)...)
	facts := fmt.Sprintf("Record %d · %s · rule %s · digest %s", record.Seq, Date(record.Time), Code(record.Rule), Code(shortDigest(record.Digest)))
	if !whole {
		facts += " · long values are excerpts; the audit log has them whole"
	}
	return Says(words, slices.Concat(quote("", record.Reason, 1000), quote("Note", record.Note, 2000), blocks, []slack.Block{Footnote(facts)})...)
}

// VoteAndEnding is the one reply for a call's last vote and the end of its run, which names the approvers and has their notes.
func VoteAndEnding(vote, ending *approval.Record, r *approval.View) Message {
	m := AuditReply(ending, r)
	m.Blocks = append(m.Blocks, Footnote(fmt.Sprintf("Record %d · %s · 👍 *approved* by %s", vote.Seq, Date(vote.Time), Person(vote.Actor))))
	return m
}

// AskAgain returns a line, after a line break, that mentions those whose votes a record made void. It returns ""
// if there are none, or if the request is no longer pending.
func AskAgain(record *approval.Record, r *approval.View) string {
	if len(record.Voided) == 0 || r.State != approval.Pending {
		return ""
	}
	return "\n" + mentions(record.Voided) + ", that voids your approval. Please look again."
}

// showResult lists a call's result, and reports whether that is all of it. A lone "output" member is shown without its name.
func showResult(result approval.Args, space Room) (string, bool) {
	if output, only := result["output"]; only && len(result) == 1 {
		object, isObject := output.(approval.Args)
		if text := jsonval.Text(output); !isObject && strings.TrimSpace(text) != "" {
			return space.cut(text)
		}
		result = object
	}
	if len(result) == 0 {
		return "(empty)", true
	}
	return ShowArgs(result, space)
}

// endingWords says how a request ended, and who decided. subject names the call and ends with a space, or is "".
func endingWords(record *approval.Record, subject string) string {
	state := approval.State(record.Event)
	words := fmt.Sprintf("%s %s*%s*", stateIcons[state], subject, state)
	if len(record.Approvers) > 0 {
		words += " · approved by " + persons(record.Approvers)
	} else if record.Actor != (approval.Person{}) {
		words += " by " + Person(record.Actor)
	}
	if record.Checking {
		words += " · a check follows"
	}
	return strings.TrimSpace(words + "\n" + stateMeanings[state])
}

func unreadableReport(record *approval.Record) Message {
	return Says("⚠️ Something that belongs here cannot be shown.", quote("", record.Reason, 300)...)
}

func lateWords(record *approval.Record) string {
	if record.Actor.SlackID != "" {
		return "🔎 " + Person(record.Actor) + " recorded what happened to " + Code(record.Tool) + "."
	}
	return "🔎 A late result arrived for " + Code(record.Tool) + ". Its state stays as it is."
}

// ThreadReport tells a conversation how a call ended, in the bot's own words, whatever the model says.
func ThreadReport(record *approval.Record) Message {
	subject := undoPrefix(record) + Code(headline(record.Tool, record.Args, record.Digest, maxTitle))
	shown, _ := ShowArgs(record.Args, tightRoom)
	reason := quote("", record.Reason, 700)
	args := Listing("", shown)
	switch record.Event {
	case approval.EventUnreadable:
		return unreadableReport(record)
	case approval.EventPostchecked:
		return Says(subject+": "+findingWords[record.Finding], checkFacts(record.Reason, record.Shown, 600)...)
	case approval.EventDenied:
		return Says("⛔ "+subject+" was *denied*. Nothing was run.", append(reason, args)...)
	case approval.EventDryRun:
		return Says("🧪 *Dry run:* "+subject+" was not run.", args)
	case approval.EventLateResult:
		return Says(lateWords(record), append(reason, quote("", record.Note, 700)...)...)
	}
	blocks := slices.Concat(reason, quote("Note", record.Note, 700))
	if approval.State(record.Event).Started() && record.ProposedArgs != nil {
		blocks = append(blocks, Listing("Called with edited arguments", shown))
	}
	return Says(endingWords(record, subject+" "), blocks...)
}

// reportedStep names a step for readers outside its card's channel, who may not see an edit. So an edited step is named
// only by its tool and its editor.
func reportedStep(r *approval.View, limit int) string {
	title := Code(stepTitle(r, true, limit))
	if r.Proposed == nil {
		return title
	}
	return title + ", as edited by " + Person(r.Editor) + ","
}

// outputFacts gives a call's exit status, and the size of output that is private. It is empty if there is neither.
func outputFacts(exitStatus, privateBytes *int) []slack.Block {
	var facts []string
	if exitStatus != nil {
		facts = append(facts, fmt.Sprint("Exit status ", *exitStatus))
	}
	if privateBytes != nil && *privateBytes > 0 {
		facts = append(facts, "🔒 Its output of "+Size(*privateBytes)+" is private")
	}
	if facts == nil {
		return nil
	}
	return []slack.Block{Footnote(strings.Join(facts, " · "))}
}

// BriefReport is [ThreadReport] for a thread outside the card's channel: the state, who decided, and a link.
func BriefReport(record *approval.Record, r *approval.View, link string) Message {
	if record.Event == approval.EventLateResult {
		return Says(lateWords(record) + " " + link)
	}
	subject := undoPrefix(record) + reportedStep(r, maxTitle)
	if record.Event == approval.EventPostchecked {
		return Says(subject + ": " + findingWords[record.Finding] + " " + link)
	}
	return Says(endingWords(record, subject+" ") + " " + link)
}

func undoPrefix(record *approval.Record) string {
	if record.Undoes == "" {
		return ""
	}
	return "The Undo "
}

// PlanReport tells a conversation how the steps of a shared card ended: their states, who decided, and a link.
func PlanReport(card *approval.Card, link string) Message {
	var lines []string
	for _, r := range card.Steps {
		lines = append(lines, fmt.Sprintf("*%d.* %s\n%s", r.Position()+1, reportedStep(r, 50), verdictOf(r, persons)))
	}
	return Message{"The plan has ended: " + tally(card), sections(append(lines, link))}
}

// tally counts a card's steps by state, such as "5 succeeded, 1 rejected".
func tally(card *approval.Card) string {
	var order []approval.State
	counts := map[approval.State]int{}
	for _, r := range card.Steps {
		counts[r.State]++
		if counts[r.State] == 1 {
			order = append(order, r.State)
		}
	}
	var words []string
	for _, state := range order {
		words = append(words, fmt.Sprint(counts[state], " ", state))
	}
	return strings.Join(words, ", ")
}

// PlanReply is the one audit reply under a shared card. Every step must have ended. records holds the number of
// each step's last record, by request ID.
func PlanReply(card *approval.Card, records map[string]int64) Message {
	if isBulk(card) {
		return Message{"The plan has ended: " + tally(card), bulkReply(card, records)}
	}
	const budget = 7000
	blocks, whole := fit(budget, func(space Room) (blocks []slack.Block, whole bool) {
		whole = true
		for _, r := range card.Steps {
			// This reply is under the card, so an edited step's title shows its arguments too.
			words := fmt.Sprintf("*%d.* %s\n%s", r.Position()+1, Code(stepTitle(r, false, min(max(space.Chars, 30), 80))), verdictOf(r, persons))
			blocks = append(blocks, Section(fmt.Sprintf("%s · record %d", words, records[r.ID])))
			details := slices.Concat(checkDetails(r.Ending, space.Chars), quote("", r.Ending.Reason, space.Chars), quote("", r.Ending.Note, space.Chars))
			if r.Ending.Result != nil {
				text, all := showResult(r.Ending.Result, space)
				details = append(details, Listing("", text))
				whole = whole && all
			}
			if bytes := r.Ending.PrivateBytes; bytes != nil && *bytes > 0 {
				details = append(details, Listing("", "(its output of "+Size(*bytes)+" is private)"))
			}
			blocks = append(blocks, joined(details)...)
		}
		return blocks, whole
	})
	if !whole {
		blocks = append(blocks, Footnote(excerptsNote))
	}
	return Message{"The plan has ended: " + tally(card), blocks}
}
