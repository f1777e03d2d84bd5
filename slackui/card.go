package slackui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/plaintext"
)

// Action IDs. Each button's value is a request's ID and its card's version.
const (
	actionApprove  = "approve"
	actionEdit     = "edit"
	actionReject   = "reject"
	actionView     = "view_all"
	actionFinding  = "finding"
	actionWithdraw = "withdraw"
	actionPage     = "page:" // and the page's number
)

// Room on a card. Together these stay well under the 8,000 characters that Slack is known to take.
var (
	argsRoom        = room{2400, 30}
	argsRoomPreview = room{1200, 14} // beside a preview, which says more
	previewRoom     = room{1200, 12}
	tightRoom       = room{300, 6}
)

const purposeRoom = 400

func button(action, label string, about ref) *slack.ButtonBlockElement {
	return slack.NewButtonBlockElement(action, about.String(), plain(label))
}

// drawCard draws a card. origin links to its conversation. A tight card is the
// second try, should Slack refuse the first.
func drawCard(card *approval.Card, origin string, tight bool) message {
	r := card.Steps[0]
	args := r.Args
	title := headline(r.Tool, args)
	blocks := []slack.Block{slack.NewHeaderBlock(plain(plaintext.Clip(title, 150)))}
	if r.State != approval.Pending {
		blocks = append(blocks, section(outcome(r)))
		if e := r.Ending; e != nil {
			blocks = slices.Concat(blocks, quote("", e.Reason, 700), quote("Note", e.Note, 400))
		}
	}
	space, previewSpace := argsRoom, previewRoom
	if tight {
		space, previewSpace = tightRoom, tightRoom
	} else if r.Preview != nil && len(r.Preview.Diff) > 0 {
		space = argsRoomPreview
	}
	preview, wholePreview := showPreview("Change", r.Preview, previewSpace, r.State == approval.Pending)
	shown, wholeArgs := showArgs(args, space)
	caption := "Arguments"
	if r.Proposed != nil {
		caption = "Arguments, as edited"
	}
	blocks = append(append(blocks, preview...), listing(caption, shown))
	cutNote := ""
	if !wholeArgs || !wholePreview {
		cutNote = fmt.Sprintf("Too long to show in full: the arguments are %s, digest %s.", size(r.Bytes), shortDigest(r.Digest))
		blocks = append(blocks, footnote("✂️ "+cutNote+" *View all* has the rest."))
	}
	if r.State == approval.Pending {
		blocks = append(blocks, maskWarning(r.Obscured)...)
		blocks = append(append(blocks, quote("The agent's reason", r.Purpose, purposeRoom)...), section(needs(r)))
	}
	blocks = append(blocks, footnote(provenance(r, origin)))
	if r.Uneditable != nil {
		blocks = append(blocks, slack.NewContextBlock("", plain("Editing is off: "+excerpt(r.Uneditable.Error(), 200))))
	}
	if buttons := cardButtons(r, refTo(card), cutNote); len(buttons) > 0 {
		blocks = append(blocks, slack.NewActionBlock("", buttons...))
	}
	text := string(r.State) + ": " + name(title)
	if r.State == approval.Pending {
		text = "Approval needed: " + name(title)
	}
	return message{text, blocks}
}

func maskWarning(names []string) []slack.Block {
	if len(names) == 0 {
		return nil
	}
	return []slack.Block{section("⚠️ A mask in " + code(strings.Join(names, ", ")) + " may hide more than a secret: it covers several words, or text that matches a secret elsewhere.")}
}

func cardButtons(r *approval.View, about ref, cutNote string) (buttons []slack.BlockElement) {
	add := func(action, label string) *slack.ButtonBlockElement {
		b := button(action, label, about)
		buttons = append(buttons, b)
		return b
	}
	if r.State == approval.Pending {
		approve := add(actionApprove, "Approve").WithStyle(slack.StylePrimary)
		if cutNote != "" {
			approve.Confirm = slack.NewConfirmationBlockObject(plain("Approve all of it?"),
				plain(cutNote+" Approving runs the whole call, also the part that the card leaves out."), plain("Approve"), plain("Back"))
		}
		if r.Uneditable == nil {
			add(actionEdit, "Edit")
		}
		add(actionReject, "Reject").WithStyle(slack.StyleDanger)
	}
	if cutNote != "" {
		add(actionView, "View all")
	}
	if r.State == approval.Unknown {
		add(actionFinding, "Record what happened")
	}
	return buttons
}

func showPreview(caption string, p *approval.Preview, space room, open bool) (blocks []slack.Block, whole bool) {
	if p == nil {
		return nil, true
	}
	whole = true
	if len(p.Diff) > 0 {
		var text string
		text, whole = showLines(p.Diff, space)
		blocks = append(blocks, listing(caption, text))
	} else if p.HasDiff {
		blocks = append(blocks, section("*No change:* the preview found it as the call would leave it."))
	}
	if p.Failure != "" && open {
		words := "⚠️ *The preview failed*, so the effect of this call is not shown."
		if p.Pinned && p.Pin == "" {
			words += " Its rule pins the current state, so it will lapse instead of running."
		}
		blocks = append(append(blocks, section(words)), quote("", p.Failure, 300)...)
	}
	return blocks, whole && p.Omitted == 0
}

var stateIcons = map[approval.State]string{
	approval.Approved: "👍", approval.Running: "⚙️", approval.Succeeded: "✅", approval.Failed: "❌", approval.Unknown: "❓",
	approval.Rejected: "🚫", approval.Expired: "⌛", approval.Withdrawn: "↩️", approval.Lapsed: "⏹️",
}

var stateMeanings = map[approval.State]string{
	approval.Failed:    "The tool reported an error, and may have partly run.",
	approval.Unknown:   "Outcome unknown: it may have run, or may still run. It will not be run again, so check by hand.",
	approval.Rejected:  "Nothing was run.",
	approval.Expired:   "Nothing was run.",
	approval.Withdrawn: "Nothing was run.",
	approval.Lapsed:    "Nothing was run.",
}

// outcome gives a decided request's state, who decided, and what that means.
func outcome(r *approval.View) string {
	words := stateIcons[r.State] + " *" + string(r.State) + "*"
	switch {
	case r.State == approval.Approved:
		words += " by " + mentions(r.Voters())
	case r.State == approval.Running, r.State.Started() && len(r.Ending.By) > 0:
		words += " · approved by " + mentions(r.Voters())
	case r.Ending != nil && len(r.Ending.By) > 0:
		words += " by " + mentions(r.Ending.By)
	}
	meaning := stateMeanings[r.State]
	if r.State == approval.Approved && r.Position() > 0 {
		meaning = "It waits for the steps before it to end."
	}
	return strings.TrimSpace(words + "\n" + meaning)
}

// needs says who has voted on a pending request, and who still must.
func needs(r *approval.View) string {
	if r.Terms.ShutOut(r.Requester) {
		return "⚠️ *Too few people may approve this.* When it was asked, its seats needed the requester, whom policy leaves out. Have someone else ask, or add an approver."
	}
	var lines []string
	total := 0
	for _, seat := range r.Terms.Seats {
		total += seat.Count
	}
	label := "*Needs* "
	if len(r.Votes) > 0 {
		lines, label = []string{fmt.Sprintf("*%d of %d:* %s ✓", total-r.Missing, total, mentions(r.Voters()))}, "*Still needs* "
	}
	wanted, joint := 0, " and "
	for _, seat := range r.Wanted {
		wanted += seat.Count
	}
	if wanted > r.Missing { // someone who voted could sit in either
		label, joint = fmt.Sprintf("%s%d more: ", label, r.Missing), " or "
	}
	lines = append(lines, label+strings.Join(seatWords(r, r.Wanted), joint))
	if r.Escalated && r.Terms.Backup.Role != "" {
		lines = append(lines, "*Escalated:* "+holders(r, r.Terms.Backup)+" may fill any seat")
	}
	return strings.Join(lines, "\n")
}

func seatWords(r *approval.View, seats []approval.Seat) (words []string) {
	for _, seat := range seats[:min(len(seats), 8)] {
		if who := holders(r, seat); seat.Role == approval.AnyApprover {
			words = append(words, "any one of "+who)
		} else {
			words = append(words, fmt.Sprintf("%d from %s (%s)", seat.Count, name(seat.Role), who))
		}
	}
	return words
}

// holders mentions those who could still take a seat, which notifies them.
func holders(r *approval.View, seat approval.Seat) string {
	const most = 8
	var names []string
	for _, id := range seat.Who {
		voted := slices.ContainsFunc(r.Votes, func(v approval.Vote) bool { return v.By.SlackID == id })
		if !voted && (r.Terms.RequesterMayApprove || r.Requester == nil || id != r.Requester.SlackID) {
			names = append(names, mention(id))
		}
	}
	if len(names) > most {
		names = append(names[:most], fmt.Sprintf("%d others", len(names)-most))
	}
	return cmp.Or(strings.Join(names, ", "), "nobody else")
}

func askedBy(r *approval.View) string {
	if r.Requester == nil {
		return "From a task or alert"
	}
	return "Asked by " + mention(r.Requester.SlackID)
}

// provenance says who asked, where the request stands in its plan, and until when.
func provenance(r *approval.View, origin string) string {
	facts := []string{askedBy(r)}
	if origin != "" {
		facts = append(facts, origin)
	}
	if r.Proposed != nil {
		facts = append(facts, fmt.Sprintf("Edited by %s (revision %d)", mention(r.Editor.SlackID), r.Revision))
	}
	if r.State == approval.Pending {
		facts = append(facts, "Expires "+date(r.Deadline))
	}
	words := strings.Join(append(facts, code(r.ID)), " · ")
	if len(r.Steps) == 1 {
		return words
	}
	var steps []string
	for _, step := range r.Steps {
		if steps = append(steps, code(plaintext.Clip(step.Tool, 40))); step.Request == r.ID {
			steps[len(steps)-1] = "*this*"
		}
	}
	return fmt.Sprintf("Step %d of %d: %s\n%s", r.Position()+1, len(r.Steps), strings.Join(steps, " → "), words)
}
