// Package render draws requests as Slack blocks: cards, audit replies, notices and modals.
//
// It does no I/O. Text from users, models and tools is always drawn as text, never as mrkdwn, which is Slack's markup.
// Each message keeps within Slack's limits. A card says so when it has to leave something out. Start at [Card].
package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// These are the action IDs of the buttons. Each button's value is a [Ref].
const (
	ActionApprove      = "approve"
	ActionChoose       = "choose" // lets a voter approve only some steps of a shared card
	ActionEdit         = "edit"
	ActionReject       = "reject"
	ActionReveal       = "reveal"
	ActionViewAll      = "view_all" // shows in full what the card had to cut
	ActionFiles        = "files"    // shows the files that came with the call
	ActionEditSteps    = "steps"    // lists the steps that can be edited
	ActionUndo         = "undo"
	ActionUndoSteps    = "undo_steps" // lists the steps that can be undone
	ActionWhatHappened = "finding"    // asks for a person's note on a call whose outcome is unknown
	ActionWithdraw     = "withdraw"
	ActionBackup       = "page_backup" // notifies the backup before the request escalates
	ActionStop         = "stop"        // stops a turn; its Ref names a conversation
	ActionPage         = "page:"       // turns to a page of a modal, whose number follows this prefix
)

// Room on a card. Together these stay under the 8,000 characters that Slack is known to take.
var (
	argsRoom              = Room{Chars: 2400, Lines: 30}
	ArgsRoomBesidePreview = Room{Chars: 1200, Lines: 14} // for arguments beside a preview, which says more
	previewRoom           = Room{Chars: 1000, Lines: 12}
	tightRoom             = Room{Chars: 300, Lines: 6} // for a card that Slack has refused once, and for side notes
)

const (
	// PurposeRoom is how many characters of the agent's reason a card shows.
	PurposeRoom = 400
	askedRoom   = 200 // characters of what the person or the alert asked
)

func button(action, label string, about Ref) *slack.ButtonBlockElement {
	return slack.NewButtonBlockElement(action, about.String(), Plain(label))
}

// cardBlockPrefix begins the block ID of a card's header, by which the card's posts are found in a channel's history.
func cardBlockPrefix(card string) string { return "card:" + card + ":" }

// CardIn reports whether the ID of a message's first block is one that [Card] gives, and returns that card's ID. It
// does not check who posted the message.
func CardIn(blockID string) (id string, isCard bool) {
	rest, isCard := strings.CutPrefix(blockID, "card:")
	id, _, _ = strings.Cut(rest, ":")
	return id, isCard
}

// StateIn reads a card's state from the notification text that [Card] gave it. Any other text reads as Pending.
func StateIn(notification string) approval.State {
	word, _, _ := strings.Cut(notification, ": ")
	if state := approval.State(word); state == approval.Approved || state == approval.Running || state.Ended() {
		return state
	}
	return approval.Pending
}

// Card draws a card. origin is a mrkdwn link to its conversation or to the card that it undoes, or "".
// With tight it shows less of each call, for a second try after Slack has refused the first.
func Card(card *approval.Card, origin string, tight bool) Message {
	const hideEdits = false // The card's own channel may see edited arguments.
	lead := card.Lead()
	title := TitleOf(card, hideEdits)
	// Slack wants a new block ID for each update of a message, and Stamp changes whenever the card does.
	blockID := cardBlockPrefix(card.ID) + shortDigest(approval.Digest("", card.Stamp))
	header := slack.NewHeaderBlock(Plain(headerOf(card)), slack.HeaderBlockOptionBlockID(blockID))
	drawBody := drawSingleBody
	if card.Shared() {
		drawBody = drawSharedBody
	}
	body, cutNote := drawBody(card, tight)
	blocks := append([]slack.Block{header}, body...)
	if lead.State == approval.Pending {
		blocks = slices.Concat(blocks, warnings(card), reasons(lead), aboutCaller(card), []slack.Block{Section(votesNeeded(lead))})
	}
	blocks = append(blocks, Footnote(footer(card, origin)))
	if buttons := cardButtons(card, cutNote); len(buttons) > 0 {
		blocks = append(blocks, slack.NewActionBlock(noBlockID, buttons...))
	}
	if lead.State == approval.Pending {
		return Message{Text: "Approval needed: " + Escape(title), Blocks: blocks}
	}
	return Message{Text: string(lead.State) + ": " + Escape(title), Blocks: blocks}
}

// drawSingleBody draws the body of a card with one step. cutNote is a sentence that says that the call is too long to
// show in full, or "" if all of it is shown.
func drawSingleBody(card *approval.Card, tight bool) (blocks []slack.Block, cutNote string) {
	r := card.Steps[0]
	if r.State != approval.Pending {
		blocks = append(blocks, Section(stateAndMeaning(r, mentionsOf)))
		if ending := r.Ending; ending != nil {
			const postcheckChars, reasonChars, noteChars = 600, 700, 400
			blocks = append(blocks, postcheckDetails(ending, postcheckChars)...)
			blocks = append(blocks, clippedQuote(noCaption, ending.Reason, reasonChars)...)
			blocks = append(blocks, clippedQuote("Note", ending.Note, noteChars)...)
		}
	}
	space, previewSpace := argsRoom, previewRoom
	if tight {
		space, previewSpace = tightRoom, tightRoom
	} else if p := r.Preview; p != nil && len(p.Diff)+len(p.Text) > 0 {
		space = ArgsRoomBesidePreview
	}
	showFailure := r.State == approval.Pending
	preview, wholePreview := ShowPreview("Change", r.Preview, previewSpace, showFailure)
	shown, wholeArgs := ShowArgs(r.Args, space)
	caption := "Arguments"
	if r.Proposed != nil { // Proposed is set once someone has edited the call.
		caption = "Arguments, as edited"
	}
	where, wholeWhere := whereItRuns(r)
	blocks = slices.Concat(blocks, undoWarning(r), effectNote(r), preview, []slack.Block{Listing(caption, shown)}, where)
	if !wholeArgs || !wholePreview || !wholeWhere {
		cutNote = fmt.Sprintf("Too long to show in full: the arguments are %s, digest %s.", Size(r.Bytes), shortDigest(r.Digest))
		blocks = append(blocks, cutFootnote(card, cutNote, "*View all* has the rest"))
	}
	if r.Uneditable != nil {
		blocks = append(blocks, Footnote("Editing is off: "+r.Uneditable.Error()+"."))
	}
	return blocks, cutNote
}

// cutFootnote says that a card leaves text out. whereToRead is a sentence, without its full stop, that says where that
// text is.
func cutFootnote(card *approval.Card, cutNote, whereToRead string) slack.Block {
	lostLines := func(r *approval.View) bool { return r.Preview != nil && r.Preview.Omitted > 0 }
	if slices.ContainsFunc(card.Steps, lostLines) {
		whereToRead += ", except the end of a preview that was too long to keep"
	}
	return Footnote("✂️ " + cutNote + " " + whereToRead + ".")
}

// warnings draws what an approver must know beyond the card's own calls. That is any edit of a step on an earlier
// card, a possible loss of data in Redis, a mask that may hide more than a secret, and a freeze.
func warnings(card *approval.Card) (blocks []slack.Block) {
	const maxLines = 6 // Beyond that, the lines about the earliest edits are dropped.
	var lines, changes []string
	for _, r := range card.EarlierEdits {
		lines = append(lines, fmt.Sprintf("✏️ Step %d, which runs before this, was edited by %s.", r.IndexInPlan()+1, Person(r.Editor)))
		// What an edit changed is shown only in the channel of the edited step's own card.
		if r.Terms.Channel == card.Lead().Terms.Channel {
			changes = append(changes, fmt.Sprintf("step %d:", r.IndexInPlan()+1))
			changes = append(changes, r.EditDiff...)
		}
	}
	if card.Lead().Doubted {
		lines = append(lines, "⚠️ Redis may have lost recent data, so this *may have been decided already*, and may even have run. Check before you approve.")
	}
	if doubtful := DoubtfulArguments(card); doubtful != "" {
		lines = append(lines, "⚠️ A mask in "+doubtful+" may hide more than a secret, so you must *Reveal* this before you can approve it.")
	}
	if len(lines) > 0 {
		lines = lines[max(0, len(lines)-maxLines):]
		blocks = append(blocks, Section(strings.Join(lines, "\n")))
	}
	isFrozen := func(r *approval.View) bool { return r.Frozen != "" && r.State == approval.Pending }
	if i := slices.IndexFunc(card.Steps, isFrozen); i >= 0 {
		blocks = append(blocks, clippedQuote("🧊 This cannot be approved for now", card.Steps[i].Frozen, 400)...)
	}
	if len(changes) > 0 {
		text, _ := ShowLines(changes, tightRoom)
		blocks = append(blocks, Listing(noCaption, text))
	}
	return blocks
}

// DoubtfulArguments names, in mrkdwn, the pending arguments in which a mask may hide more than a secret. For a
// shared card it names the steps. It returns "" if there are none.
func DoubtfulArguments(card *approval.Card) string {
	var places []string
	for _, r := range card.Steps {
		switch {
		case r.Doubtful == nil || r.State != approval.Pending:
		case card.Shared():
			places = append(places, fmt.Sprint("step ", r.IndexInPlan()+1))
		default:
			places = append(places, Code(strings.Join(r.Doubtful, ", ")))
		}
	}
	return strings.Join(places, ", ")
}

// reasons quotes what was asked for, and why the agent proposes this, in one block.
func reasons(r *approval.View) []slack.Block {
	caption := "The task or alert"
	if r.Requester != nil {
		caption = "What was asked"
	}
	asked := clippedQuote(caption, r.Asked, askedRoom)
	purpose := clippedQuote("The agent's reason", r.Purpose, PurposeRoom)
	return mergeRichText(slices.Concat(asked, purpose))
}

// cardButtons returns the buttons that suit the card's state. cutNote is "" unless the card leaves text out.
func cardButtons(card *approval.Card, cutNote string) (buttons []slack.BlockElement) {
	lead := card.Lead()
	about := refTo(card)
	add := func(action, label string, about Ref) *slack.ButtonBlockElement {
		b := button(action, label, about)
		buttons = append(buttons, b)
		return b
	}
	switch {
	case lead.State != approval.Pending:
	case card.Shared():
		vote := about
		vote.MustReadFirst = cutNote != "" // The click then opens the whole plan, and the vote is cast on its last page.
		add(ActionApprove, "Approve all", vote).WithStyle(slack.StylePrimary)
		add(ActionChoose, "Choose", vote)
		if showsStepsAsLines(card) {
			add(ActionEditSteps, "Edit a step", about)
		}
		add(ActionReject, "Reject all", about).WithStyle(slack.StyleDanger)
	default:
		approve := add(ActionApprove, "Approve", about).WithStyle(slack.StylePrimary)
		// A call that is cut short needs a confirmation. It needs none if a mask may hide more than a secret, because
		// the approver must then page through the whole call anyway.
		if cutNote != "" && lead.Doubtful == nil {
			warning := Plain(cutNote + " Approving runs the whole call, also the part that the card leaves out.")
			approve.Confirm = slack.NewConfirmationBlockObject(Plain("Approve all of it?"), warning, Plain("Approve"), Plain("Back"))
		}
		if lead.Uneditable == nil {
			add(ActionEdit, "Edit", about)
		}
		add(ActionReject, "Reject", about).WithStyle(slack.StyleDanger)
	}
	buttons = append(buttons, undoButtons(card)...)
	hasMask := func(r *approval.View) bool { return r.Hides }
	if !card.Ended() && slices.ContainsFunc(card.Steps, hasMask) {
		add(ActionReveal, "Reveal", about)
	}
	if cutNote != "" {
		add(ActionViewAll, "View all", about)
	}
	if lead.Files != nil {
		add(ActionFiles, "Files", about)
	}
	return append(buttons, whatHappenedButtons(card)...)
}

func isUnknown(r *approval.View) bool { return r.State == approval.Unknown }

func whatHappenedButton(card *approval.Card, r *approval.View) *slack.ButtonBlockElement {
	return button(ActionWhatHappened, "Record what happened", Ref{Request: r.ID, version: card.Version})
}

// whatHappenedButtons returns the button for the foot of a card, if a step ended unknown. On a bulk card it opens a
// list of such steps. Any other card of several steps gets none, because each step has a button beside it.
func whatHappenedButtons(card *approval.Card) []slack.BlockElement {
	switch {
	case !slices.ContainsFunc(card.Steps, isUnknown):
	case !card.Shared():
		return []slack.BlockElement{whatHappenedButton(card, card.Steps[0])}
	case showsStepsAsLines(card):
		about := refTo(card)
		about.listsSteps = true
		return []slack.BlockElement{button(ActionWhatHappened, "Record what happened", about)}
	}
	return nil
}

// ShowPreview draws a preview's diff under caption, and then its text, such as the output of a tool's own dry run. Each
// of the two may take all of space. A preview's failure is shown only with showFailure. It reports whether nothing was
// cut, here or when the preview was made. A nil preview gives no blocks.
func ShowPreview(caption string, p *approval.Preview, space Room, showFailure bool) (blocks []slack.Block, whole bool) {
	if p == nil {
		return nil, true
	}
	whole = true
	if len(p.Diff) > 0 {
		var text string
		text, whole = ShowLines(p.Diff, space)
		blocks = append(blocks, Listing(caption, text))
	} else if p.HasDiff { // A diff was made, and it is empty.
		blocks = append(blocks, Section("*No change:* the preview found it as the call would leave it."))
	}
	if p.Text != "" {
		text, all := space.cut(strings.TrimRight(p.Text, "\n"))
		blocks = append(blocks, Listing("Dry run", text))
		whole = whole && all
	}
	if p.Failure != "" && showFailure {
		words := "⚠️ *The preview failed*, so the effect of this call is not shown."
		if p.Pinned && p.Pin == "" { // The value to pin could not be read.
			words += " Its rule pins the current state, so it will lapse instead of running."
		}
		blocks = append(blocks, Section(words))
		blocks = append(blocks, clippedQuote(noCaption, p.Failure, 300)...)
	}
	return blocks, whole && p.Omitted == 0
}

// AskedBy says in mrkdwn where a request came from, without notifying anyone.
func AskedBy(r *approval.View) string {
	switch {
	case r.Undoing != nil:
		return "An Undo of " + Code(r.Undoing.Request) + ", asked by " + Person(*r.Requester)
	case r.Caller != "" && r.Requester != nil:
		return "Asked by the agent " + Code(r.Caller) + ", for " + Person(*r.Requester)
	case r.Caller != "":
		return "Asked by the agent " + Code(r.Caller)
	case r.Requester == nil:
		return "From a task or alert"
	}
	return "Asked by " + Person(*r.Requester)
}

// footer writes the small print of a card: who asked, its servers and rules, when it expires, and its ID. If the plan
// has other cards too, a line about this card's position comes first.
func footer(card *approval.Card, origin string) string {
	r := card.Lead()
	var servers, rules []string
	for _, step := range card.Steps {
		servers = append(servers, step.Server)
		rules = append(rules, step.Terms.Rule)
	}
	facts := []string{AskedBy(r), origin, labelledList("Server", servers), labelledList("Rule", rules)}
	if slices.ContainsFunc(card.Steps, func(step *approval.View) bool { return step.RunsAsAsker }) && r.Requester != nil {
		facts = append(facts, "*Runs as "+Person(*r.Requester)+"*")
	}
	if r.Proposed != nil && !card.Shared() {
		facts = append(facts, fmt.Sprintf("Edited by %s (revision %d)", Person(r.Editor), r.Revision))
	}
	if r.State == approval.Pending {
		facts = append(facts, "Expires "+Date(r.Deadline))
	}
	facts = append(facts, Code(card.ID))
	facts = slices.DeleteFunc(facts, func(fact string) bool { return fact == "" })
	words := strings.Join(facts, " · ")
	if plan := r.Steps; len(plan) == len(card.Steps) { // The card holds the whole plan.
		return words
	}
	return positionInPlan(card) + "\n" + words
}

// positionInPlan says where a card stands in its plan, as in "Step 2 of 3: `drain` → *this* → `uncordon`".
func positionInPlan(card *approval.Card) string {
	plan := card.Lead().Steps
	var steps []string
	for _, step := range plan {
		if step.Request == card.ID { // A card has the ID of its first step, and "this" stands for all of its steps.
			steps = append(steps, "*this*")
		} else if step.Card != card.ID {
			steps = append(steps, Code(plaintext.Clip(step.Tool, 24)))
		}
	}
	first := card.Steps[0].IndexInPlan() + 1
	where := fmt.Sprint("Step ", first)
	if card.Shared() {
		where = fmt.Sprintf("Steps %d to %d", first, first+len(card.Steps)-1)
	}
	return fmt.Sprintf("%s of %d: %s", where, len(plan), strings.Join(steps, " → "))
}

// labelledList writes a label and the distinct names, as in "Server `files, k8s`". It returns "" if all names are empty.
func labelledList(label string, names []string) string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
	if len(names) == 0 {
		return ""
	}
	return label + " " + Code(strings.Join(names, ", "))
}
