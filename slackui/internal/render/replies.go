package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file draws the messages that say what happened to a call. A reply goes in the thread under the call's card, and
// has the details of an audit record. A report goes to the conversation that asked for the call, and is shorter.

// recordRoom is the room for each list of arguments, diff or result in a record's reply.
var recordRoom = Room{Chars: 1000, Lines: 16}

const excerptsNote = "Long results are excerpts; the audit log has them whole."

// AuditReply draws an audit record for the thread under its card. r is the request now, and may be newer than the record.
func AuditReply(record *approval.Record, r *approval.View) Message {
	var words string
	var blocks []slack.Block
	whole := true // nothing has been cut
	addArgs := func(caption string, args approval.Args) {
		text, all := ShowArgs(args, recordRoom)
		blocks = append(blocks, Listing(caption, text))
		whole = whole && all
	}
	seats := &SeatWriter{Request: r}
	switch record.Event {
	case approval.EventApproved:
		words = "👍 *approved* by " + Person(record.Actor)
	case approval.EventEdited:
		words = "✏️ *edited* and approved by " + Person(record.Actor)
		if record.NoVote {
			words = "✏️ *edited* by " + Person(record.Actor)
		}
		words += AskAgain(record, r)
		if len(record.EditDiff) > 0 {
			var text string
			text, whole = ShowLines(record.EditDiff, recordRoom)
			blocks = append(blocks, Listing("Change from what the agent proposed", text))
		}
	case approval.EventReminded:
		words = "⏰ Reminder: this call was still waiting."
		if r.State == approval.Pending {
			words = "⏰ Reminder: this call is still waiting, until " + Date(r.Deadline) +
				".\n*Needs* " + strings.Join(seats.openSeats(), ", ")
		}
	case approval.EventEscalated:
		words = "📣 *escalated* to " + seats.mentionCandidates(r.Terms.Backup) + ", who may now fill any seat."
	case approval.EventPaged: // Someone had the backup told of the card before it was time to escalate.
		words = "📟 " + Person(record.Actor) + " *paged* " + seats.mentionCandidates(r.Terms.Backup) +
			". You can fill any seat from " + Date(r.Created.Add(r.Terms.EscalateAfter)) + "."
	case approval.EventUnreadable:
		return unreadableReport(record)
	case approval.EventLateResult:
		words = lateResultWords(record)
	case approval.EventPostchecked:
		blocks = quotePostcheck(record.Reason, record.Shown, 600) // Shown is what the postcheck last read.
		blocks = append(blocks, Footnote(fmt.Sprintf("Record %d · %s", record.Seq, Date(record.Time))))
		return PlainMessage(postcheckWords[record.Finding], blocks...)
	default: // The request has ended, and the event is the name of its final state.
		const noSubject = "" // The card above names the call.
		words = endingWords(record, noSubject)
		if !approval.State(record.Event).MayHaveRun() {
			addArgs("Not run", record.Args)
			break
		}
		if record.ProposedArgs != nil { // The call was edited.
			addArgs("Proposed", record.ProposedArgs)
		}
		addArgs("Called with", record.Args)
	}
	if record.Result != nil {
		text, all := showResult(record.Result, recordRoom)
		blocks = append(blocks, Listing("Result", text))
		whole = whole && all
	}
	blocks = append(blocks, outputFacts(record.ExitStatus, record.PrivateBytes)...)
	facts := fmt.Sprintf("Record %d · %s · rule %s · digest %s",
		record.Seq, Date(record.Time), Code(record.Rule), Code(shortDigest(record.Digest)))
	if !whole {
		facts += " · long values are excerpts; the audit log has them whole"
	}
	reason := clippedQuote(noCaption, record.Reason, 1000)
	note := clippedQuote("Note", record.Note, 2000)
	return PlainMessage(words, slices.Concat(reason, note, blocks, []slack.Block{Footnote(facts)})...)
}

// VoteAndEnding draws one reply for two records: a call's last vote, and the ending that soon followed. The vote gets
// only a footnote, because the ending's record names the approvers and has their notes.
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
	return "\n" + mentionsOf(record.Voided) + ", that voids your approval. Please look again."
}

// showResult lists a call's result, and reports whether that is all of it. A result whose only member is "output" is
// shown as that member's value.
func showResult(result approval.Args, space Room) (string, bool) {
	if output, only := result["output"]; only && len(result) == 1 {
		object, isObject := output.(approval.Args)
		if text := jsonval.StringOrJSON(output); !isObject && strings.TrimSpace(text) != "" {
			return space.cut(text)
		}
		result = object // This is nil if the output was blank text.
	}
	if len(result) == 0 {
		return "(empty)", true
	}
	return ShowArgs(result, space)
}

// endingWords says how a request ended, and who decided. The record's event must be a final state. subject names the
// call and ends with a space, or is "".
func endingWords(record *approval.Record, subject string) string {
	state := approval.State(record.Event)
	words := fmt.Sprintf("%s %s*%s*", stateIcons[state], subject, state)
	if len(record.Approvers) > 0 {
		words += " · approved by " + namesOf(record.Approvers)
	} else if record.Actor != (approval.Person{}) {
		words += " by " + Person(record.Actor)
	}
	if record.Checking {
		words += " · a check follows"
	}
	return strings.TrimSpace(words + "\n" + stateMeanings[state])
}

// unreadableReport stands in for a record that cannot be decoded.
func unreadableReport(record *approval.Record) Message {
	return PlainMessage("⚠️ Something that belongs here cannot be shown.", clippedQuote(noCaption, record.Reason, 300)...)
}

// lateResultWords says that more was learned about a call after it ended unknown: from a person's note, or from a result.
func lateResultWords(record *approval.Record) string {
	if record.Actor.SlackID != "" {
		return "🔎 " + Person(record.Actor) + " recorded what happened to " + Code(record.Tool) + "."
	}
	return "🔎 A late result arrived for " + Code(record.Tool) + ". Its state stays as it is."
}

// ThreadReport tells a conversation how a call ended, in the bot's own words, whatever the model says. It shows the
// call's arguments, so it is only for the card's own channel, or for a call that has no card.
func ThreadReport(record *approval.Record) Message {
	subject := undoPrefix(record) + Code(headline(record.Tool, record.Args, record.Digest, maxTitleChars))
	shown, _ := ShowArgs(record.Args, tightRoom)
	reason := clippedQuote(noCaption, record.Reason, 700)
	args := Listing(noCaption, shown)
	switch record.Event {
	case approval.EventUnreadable:
		return unreadableReport(record)
	case approval.EventPostchecked:
		return PlainMessage(subject+": "+postcheckWords[record.Finding], quotePostcheck(record.Reason, record.Shown, 600)...)
	case approval.EventDenied:
		return PlainMessage("⛔ "+subject+" was *denied*. Nothing was run.", append(reason, args)...)
	case approval.EventDryRun:
		return PlainMessage("🧪 *Dry run:* "+subject+" was not run.", args)
	case approval.EventLateResult:
		return PlainMessage(lateResultWords(record), append(reason, clippedQuote(noCaption, record.Note, 700)...)...)
	}
	blocks := slices.Concat(reason, clippedQuote("Note", record.Note, 700))
	if approval.State(record.Event).MayHaveRun() && record.ProposedArgs != nil {
		blocks = append(blocks, Listing("Called with edited arguments", shown))
	}
	return PlainMessage(endingWords(record, subject+" "), blocks...)
}

// reportedStep names a step for readers outside its card's channel, who may not see an edit. So an edited step is named
// only by its tool and its editor.
func reportedStep(r *approval.View, limit int) string {
	title := Code(stepTitleHidingEdit(r, limit))
	if r.Proposed == nil { // Nobody edited it.
		return title
	}
	return title + ", as edited by " + Person(r.Editor) + ","
}

// outputFacts gives a call's exit status, and the size of any private output, which the record leaves out. It is empty
// if there is neither.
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
// It is only for a record whose request is stored, so never for a denial or a dry run.
func BriefReport(record *approval.Record, r *approval.View, link string) Message {
	if record.Event == approval.EventLateResult {
		return PlainMessage(lateResultWords(record) + " " + link)
	}
	subject := undoPrefix(record) + reportedStep(r, maxTitleChars)
	if record.Event == approval.EventPostchecked {
		return PlainMessage(subject + ": " + postcheckWords[record.Finding] + " " + link)
	}
	return PlainMessage(endingWords(record, subject+" ") + " " + link)
}

// undoPrefix returns the words that go before a call's name if the record is about an Undo, and otherwise "".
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
		lines = append(lines, fmt.Sprintf("*%d.* %s\n%s", r.IndexInPlan()+1, reportedStep(r, 50), stateSummary(r, namesOf)))
	}
	return Message{Text: planEndedText(card), Blocks: sections(append(lines, link))}
}

// planEndedText counts a card's steps by state, as in "The plan has ended: 5 succeeded, 1 rejected".
func planEndedText(card *approval.Card) string {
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
	return "The plan has ended: " + strings.Join(words, ", ")
}

// PlanReply is the one audit reply under a shared card. Every step must have ended. records holds the number of
// each step's last record, by request ID.
func PlanReply(card *approval.Card, records map[string]int64) Message {
	if showsStepsAsLines(card) { // It has more than eight.
		return Message{Text: planEndedText(card), Blocks: bulkReply(card, records)}
	}
	const maxChars = 7000
	blocks, whole := shrinkToFit(maxChars, func(space Room) (blocks []slack.Block, whole bool) {
		whole = true
		for _, r := range card.Steps {
			stepBlocks, wholeResult := stepReply(r, records[r.ID], space)
			blocks = append(blocks, stepBlocks...)
			whole = whole && wholeResult
		}
		return blocks, whole
	})
	if !whole {
		blocks = append(blocks, Footnote(excerptsNote))
	}
	return Message{Text: planEndedText(card), Blocks: blocks}
}

// stepReply draws one step of a [PlanReply], and reports whether all of its result is shown.
func stepReply(r *approval.View, recordNumber int64, space Room) (_ []slack.Block, wholeResult bool) {
	// This reply is under the card, so the title may show an edit.
	title := Code(stepTitle(r, stepTitleChars(space)))
	heading := Section(fmt.Sprintf("*%d.* %s\n%s · record %d", r.IndexInPlan()+1, title, stateSummary(r, namesOf), recordNumber))
	details := endingQuotes(r.Ending, space.Chars)
	wholeResult = true
	if r.Ending.Result != nil {
		var text string
		text, wholeResult = showResult(r.Ending.Result, space)
		details = append(details, Listing(noCaption, text))
	}
	if bytes := r.Ending.PrivateBytes; bytes != nil && *bytes > 0 {
		details = append(details, Listing(noCaption, "(its output of "+Size(*bytes)+" is private)"))
	}
	return append([]slack.Block{heading}, mergeRichText(details)...), wholeResult
}
