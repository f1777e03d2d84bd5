// Package render draws requests as Slack blocks: cards, audit replies, notices and modals.
//
// It does no I/O. Text from users, models and tools is always drawn as text, never as markup, and each
// message keeps within Slack's limits. A card says so when it has to leave something out. Start at [Card].
package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// These are the action IDs of the buttons. Each button's value is a [Ref].
const (
	ActionApprove   = "approve"
	ActionChoose    = "choose"
	ActionEdit      = "edit"
	ActionReject    = "reject"
	ActionReveal    = "reveal"
	ActionView      = "view_all"
	ActionFiles     = "files"
	ActionSteps     = "steps"
	ActionUndo      = "undo"
	ActionUndoSteps = "undo_steps"
	ActionFinding   = "finding"
	ActionWithdraw  = "withdraw"
	ActionBackup    = "page_backup"
	ActionStop      = "stop"  // its Ref names a conversation
	ActionPage      = "page:" // a prefix, which the page's number follows
)

// Room on a card. Together these stay under the 8,000 characters that Slack is known to take.
var (
	argsRoom              = Room{2400, 30}
	ArgsRoomBesidePreview = Room{1200, 14} // for arguments beside a preview, which says more
	previewRoom           = Room{1000, 12}
	tightRoom             = Room{300, 6} // for a card that Slack has refused once, and for side notes
)

const (
	// PurposeRoom is how many characters of the agent's reason a card shows.
	PurposeRoom = 400
	askedRoom   = 200 // characters of what the person or the alert asked
)

func button(action, label string, about Ref) *slack.ButtonBlockElement {
	return slack.NewButtonBlockElement(action, about.String(), Plain(label))
}

// cardBlockPrefix begins the block ID of a card's header. That is how the card's posts are found in a channel's
// history.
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
	lead := card.Lead()
	title := TitleOf(card, false) // The card's own channel may see edited arguments.
	header := slack.NewHeaderBlock(Plain(headerOf(card)), slack.HeaderBlockOptionBlockID(cardBlockPrefix(card.ID)+shortDigest(approval.Digest("", card.Stamp))))
	draw := drawStep
	if card.Shared() {
		draw = drawSteps
	}
	body, cutNote := draw(card, tight)
	blocks := append([]slack.Block{header}, body...)
	if lead.State == approval.Pending {
		blocks = slices.Concat(blocks, warnings(card), reasons(lead), aboutCaller(card), []slack.Block{Section(needs(lead))})
	}
	blocks = append(blocks, Footnote(provenance(card, origin)))
	if buttons := cardButtons(card, cutNote); len(buttons) > 0 {
		blocks = append(blocks, slack.NewActionBlock("", buttons...))
	}
	if lead.State == approval.Pending {
		return Message{"Approval needed: " + Escape(title), blocks}
	}
	return Message{string(lead.State) + ": " + Escape(title), blocks}
}

// drawStep draws the body of a card with one step, and says what it leaves out, if anything.
func drawStep(card *approval.Card, tight bool) (blocks []slack.Block, cutNote string) {
	r := card.Steps[0]
	if r.State != approval.Pending {
		blocks = append(blocks, Section(outcome(r, mentions)))
		if e := r.Ending; e != nil {
			blocks = slices.Concat(blocks, checkDetails(e, 600), quote("", e.Reason, 700), quote("Note", e.Note, 400))
		}
	}
	space, previewSpace := argsRoom, previewRoom
	if tight {
		space, previewSpace = tightRoom, tightRoom
	} else if p := r.Preview; p != nil && len(p.Diff)+len(p.Text) > 0 {
		space = ArgsRoomBesidePreview
	}
	preview, wholePreview := ShowPreview("Change", r.Preview, previewSpace, r.State == approval.Pending)
	shown, wholeArgs := ShowArgs(r.Args, space)
	caption := "Arguments"
	if r.Proposed != nil { // An edit keeps the agent's own arguments there.
		caption = "Arguments, as edited"
	}
	where, wholeWhere := whereItRuns(r)
	blocks = slices.Concat(blocks, undoWarning(r), effectNote(r), preview, []slack.Block{Listing(caption, shown)}, where)
	if !wholeArgs || !wholePreview || !wholeWhere {
		cutNote = fmt.Sprintf("Too long to show in full: the arguments are %s, digest %s.", Size(r.Bytes), shortDigest(r.Digest))
		blocks = append(blocks, Footnote("✂️ "+cutNote+" *View all* has the rest."))
	}
	if r.Uneditable != nil {
		blocks = append(blocks, Footnote("Editing is off: "+r.Uneditable.Error()+"."))
	}
	return blocks, cutNote
}

// warnings says what an approver must know beyond the card's own calls: edits of earlier steps, and doubtful masks.
func warnings(card *approval.Card) (blocks []slack.Block) {
	var lines, changes []string
	for _, r := range card.EarlierEdits {
		lines = append(lines, fmt.Sprintf("✏️ Step %d, which runs before this, was edited by %s.", r.Position()+1, Person(r.Editor)))
		// An edit is shown only in its own card's channel. The false makes an argument that it removed count as a change.
		if r.Terms.Channel == card.Lead().Terms.Channel {
			changes = append(changes, mask.Mask{}.Diff(fmt.Sprint("step ", r.Position()+1), r.Proposed, r.Args, false)...)
		}
	}
	if card.Lead().Doubted {
		lines = append(lines, "⚠️ Redis may have lost recent data, so this *may have been decided already*, and may even have run. Check before you approve.")
	}
	if doubtful := DoubtfulArguments(card); doubtful != "" {
		lines = append(lines, "⚠️ A mask in "+doubtful+" may hide more than a secret, so you must *Reveal* this before you can approve it.")
	}
	if len(lines) > 0 {
		blocks = append(blocks, Section(strings.Join(lines[max(0, len(lines)-6):], "\n")))
	}
	if i := slices.IndexFunc(card.Steps, func(r *approval.View) bool { return r.Frozen != "" && r.State == approval.Pending }); i >= 0 {
		blocks = append(blocks, quote("🧊 This cannot be approved for now", card.Steps[i].Frozen, 400)...)
	}
	if len(changes) > 0 {
		text, _ := ShowLines(changes, tightRoom)
		blocks = append(blocks, Listing("", text))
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
			places = append(places, fmt.Sprint("step ", r.Position()+1))
		default:
			places = append(places, Code(strings.Join(r.Doubtful, ", ")))
		}
	}
	return strings.Join(places, ", ")
}

// reasons quotes what was asked for, and why the agent proposes this, in one block.
func reasons(r *approval.View) []slack.Block {
	asked := "The task or alert"
	if r.Requester != nil {
		asked = "What was asked"
	}
	return joined(slices.Concat(quote(asked, r.Asked, askedRoom), quote("The agent's reason", r.Purpose, PurposeRoom)))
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
		vote.Unread = cutNote != ""
		add(ActionApprove, "Approve all", vote).WithStyle(slack.StylePrimary)
		add(ActionChoose, "Choose", vote)
		if isBulk(card) {
			add(ActionSteps, "Edit a step", about)
		}
		add(ActionReject, "Reject all", about).WithStyle(slack.StyleDanger)
	default:
		approve := add(ActionApprove, "Approve", about).WithStyle(slack.StylePrimary)
		// With a doubtful mask, they must page through the whole call before they can approve, so no confirmation is needed.
		if cutNote != "" && lead.Doubtful == nil {
			approve.Confirm = slack.NewConfirmationBlockObject(Plain("Approve all of it?"),
				Plain(cutNote+" Approving runs the whole call, also the part that the card leaves out."), Plain("Approve"), Plain("Back"))
		}
		if lead.Uneditable == nil {
			add(ActionEdit, "Edit", about)
		}
		add(ActionReject, "Reject", about).WithStyle(slack.StyleDanger)
	}
	buttons = append(buttons, undoButtons(card)...)
	if !card.Ended() && slices.ContainsFunc(card.Steps, func(r *approval.View) bool { return r.Hides }) {
		add(ActionReveal, "Reveal", about)
	}
	if cutNote != "" {
		add(ActionView, "View all", about)
	}
	if lead.Files != nil {
		add(ActionFiles, "Files", about)
	}
	unknown := slices.IndexFunc(card.Steps, func(r *approval.View) bool { return r.State == approval.Unknown })
	if unknown >= 0 && (!card.Shared() || isBulk(card)) {
		add(ActionFinding, "Record what happened", Ref{Request: card.Steps[unknown].ID, version: card.Version})
	}
	return buttons
}

// ShowPreview draws a preview's diff under caption, and then its dry run. Each of the two may take all of space. A
// preview's failure is shown only if open is set. It reports whether nothing was cut. A nil preview gives no
// blocks.
func ShowPreview(caption string, p *approval.Preview, space Room, open bool) (blocks []slack.Block, whole bool) {
	if p == nil {
		return nil, true
	}
	whole = true
	if len(p.Diff) > 0 {
		var text string
		text, whole = ShowLines(p.Diff, space)
		blocks = append(blocks, Listing(caption, text))
	} else if p.HasDiff {
		blocks = append(blocks, Section("*No change:* the preview found it as the call would leave it."))
	}
	if p.Text != "" {
		text, all := space.cut(strings.TrimRight(p.Text, "\n"))
		blocks = append(blocks, Listing("Dry run", text))
		whole = whole && all
	}
	if p.Failure != "" && open {
		words := "⚠️ *The preview failed*, so the effect of this call is not shown."
		if p.Pinned && p.Pin == "" {
			words += " Its rule pins the current state, so it will lapse instead of running."
		}
		blocks = append(append(blocks, Section(words)), quote("", p.Failure, 300)...)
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

// provenance says who asked, which server and rule the card is under, where it stands in its plan, and until when.
func provenance(card *approval.Card, origin string) string {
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
	words := strings.Join(slices.DeleteFunc(append(facts, Code(card.ID)), func(fact string) bool { return fact == "" }), " · ")
	if len(r.Steps) == len(card.Steps) { // The card holds the whole plan.
		return words
	}
	var steps []string
	for _, step := range r.Steps {
		if step.Request == card.ID {
			steps = append(steps, "*this*")
		} else if step.Card != card.ID {
			steps = append(steps, Code(plaintext.Clip(step.Tool, 24)))
		}
	}
	first := card.Steps[0].Position() + 1
	where := fmt.Sprint("Step ", first)
	if card.Shared() {
		where = fmt.Sprintf("Steps %d to %d", first, first+len(card.Steps)-1)
	}
	return fmt.Sprintf("%s of %d: %s\n%s", where, len(r.Steps), strings.Join(steps, " → "), words)
}

// labelledList gives a label and each of some names once, or "" if there are none.
func labelledList(label string, names []string) string {
	names = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool { return name == "" })
	if len(names) == 0 {
		return ""
	}
	return label + " " + Code(strings.Join(names, ", "))
}
