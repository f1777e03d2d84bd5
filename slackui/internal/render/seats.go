package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// MaxMentions keeps a list of seats within the length of one section block. Whoever it leaves out is told by direct message.
const MaxMentions = 100

// SeatWriter writes out who could fill a request's seats, as mentions that notify them. Use a new one for each
// message, since it stops at [MaxMentions].
type SeatWriter struct {
	Request *approval.View
	// Mentioned collects the users and user groups that have been mentioned for a seat so far.
	Mentioned []string
}

// Needs says in mrkdwn who has voted on a pending request, and who still must. It adds to Mentioned. For example:
//
//	*1 of 2:* @ana ✓
//	*Still needs* 1 from sre (@ben, @cho)
func (w *SeatWriter) Needs() string {
	r := w.Request
	if r.Terms.Unfillable(r.Requester) {
		return "⚠️ *Too few people may approve this.* When it was asked, its seats needed the requester, whom policy leaves out. Have someone else ask, or add an approver."
	}
	var lines []string
	label := "*Needs* "
	if len(r.Votes) > 0 {
		total := countVotes(r.Terms.Seats)
		lines = []string{fmt.Sprintf("*%d of %d:* %s ✓", total-r.Missing, total, mentionsOf(r.Voters()))}
		label = "*Still needs* "
	}
	separator := " and "
	// Wanted has the seats that a further vote could fill, and Missing counts the votes that are needed. They differ if
	// someone who has voted could fill either of two seats. Both are then wanted, but one more vote for either is enough.
	if countVotes(r.Wanted) > r.Missing {
		label = fmt.Sprintf("%s%d more: ", label, r.Missing)
		separator = " or "
	}
	lines = append(lines, label+strings.Join(w.openSeats(), separator))
	if r.Escalated && r.Terms.Backup.Role != "" {
		lines = append(lines, "*Escalated:* "+w.mentionCandidates(r.Terms.Backup)+" may fill any seat")
	}
	return strings.Join(lines, "\n")
}

// votesNeeded is [SeatWriter.Needs] for a message that lists seats only once.
func votesNeeded(r *approval.View) string { return (&SeatWriter{Request: r}).Needs() }

func countVotes(seats []approval.Seat) (total int) {
	for _, seat := range seats {
		total += seat.Count
	}
	return total
}

// openSeats describes each seat that is still to be filled, and mentions those who could fill it.
func (w *SeatWriter) openSeats() (words []string) {
	for _, seat := range w.Request.Wanted {
		who := w.mentionCandidates(seat)
		switch {
		case seat.IsForRequester():
			words = append(words, who+", who asked")
		case seat.Role != approval.AnyApprover:
			words = append(words, fmt.Sprintf("%d from %s (%s)", seat.Count, plaintext.Clip(safeName(seat.Role), 40), who))
		case len(Candidates(w.Request, seat.Who)) > 1: // A seat for any approver always needs just one vote.
			words = append(words, "any one of "+who)
		default:
			words = append(words, who)
		}
	}
	return words
}

// mentionCandidates mentions those who could still fill a seat, and adds them to Mentioned. Any beyond [MaxMentions]
// are only counted.
func (w *SeatWriter) mentionCandidates(seat approval.Seat) string {
	ids := Candidates(w.Request, seat.Who)
	shown := ids[:min(len(ids), MaxMentions-len(w.Mentioned))]
	w.Mentioned = append(w.Mentioned, shown...)
	var names []string
	for _, id := range shown {
		names = append(names, mention(id))
	}
	if left := len(ids) - len(shown); left > 0 {
		names = append(names, fmt.Sprintf("%d others", left))
	}
	return cmp.Or(strings.Join(names, ", "), "nobody else")
}

// Candidates returns a copy of ids without those who have voted, and without the requester if policy excludes them.
// ids are Slack IDs of users and user groups, such as a seat's Who. User groups are not expanded.
func Candidates(r *approval.View, ids []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		voted := slices.ContainsFunc(r.Votes, func(v approval.Vote) bool { return v.By.SlackID == id })
		excluded := r.Terms.Excluded(r.Requester)
		return voted || excluded != nil && id == excluded.SlackID
	})
}
