package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// MaxMentions keeps a list of seats within one section. Whoever it leaves out is told by direct message.
const MaxMentions = 100

// SeatWriter writes out who could fill a request's seats, as mentions that notify them. Use a new one for each
// message, since it stops at [MaxMentions].
type SeatWriter struct {
	Request *approval.View
	// Mentioned collects the users and user groups that have been mentioned for a seat so far.
	Mentioned []string
}

// Needs says who has voted on a pending request, and who still must.
func (l *SeatWriter) Needs() string {
	r := l.Request
	if r.Terms.Unfillable(r.Requester) {
		return "⚠️ *Too few people may approve this.* When it was asked, its seats needed the requester, whom policy leaves out. Have someone else ask, or add an approver."
	}
	var lines []string
	label := "*Needs* "
	if len(r.Votes) > 0 {
		total := places(r.Terms.Seats)
		lines = []string{fmt.Sprintf("*%d of %d:* %s ✓", total-r.Missing, total, mentions(r.Voters()))}
		label = "*Still needs* "
	}
	joint := " and "
	if places(r.Wanted) > r.Missing { // A voter could fill either of two seats, so not all that are listed are needed.
		label = fmt.Sprintf("%s%d more: ", label, r.Missing)
		joint = " or "
	}
	lines = append(lines, label+strings.Join(l.seats(), joint))
	if r.Escalated && r.Terms.Backup.Role != "" {
		lines = append(lines, "*Escalated:* "+l.holders(r.Terms.Backup)+" may fill any seat")
	}
	return strings.Join(lines, "\n")
}

func needs(r *approval.View) string { return (&SeatWriter{Request: r}).Needs() }

// places counts the votes that some seats need.
func places(seats []approval.Seat) (total int) {
	for _, seat := range seats {
		total += seat.Count
	}
	return total
}

// seats words each seat that is still to be filled.
func (l *SeatWriter) seats() (words []string) {
	for _, seat := range l.Request.Wanted {
		switch who := l.holders(seat); {
		case seat.IsRequesters():
			words = append(words, who+", who asked")
		case seat.Role != approval.AnyApprover:
			words = append(words, fmt.Sprintf("%d from %s (%s)", seat.Count, plaintext.Clip(name(seat.Role), 40), who))
		case len(Candidates(l.Request, seat.Who)) > 1:
			words = append(words, "any one of "+who)
		default:
			words = append(words, who)
		}
	}
	return words
}

// holders mentions those who could still take a seat.
func (l *SeatWriter) holders(seat approval.Seat) string {
	ids := Candidates(l.Request, seat.Who)
	shown := ids[:min(len(ids), MaxMentions-len(l.Mentioned))]
	l.Mentioned = append(l.Mentioned, shown...)
	var names []string
	for _, id := range shown {
		names = append(names, mention(id))
	}
	if left := len(ids) - len(shown); left > 0 {
		names = append(names, fmt.Sprintf("%d others", left))
	}
	return cmp.Or(strings.Join(names, ", "), "nobody else")
}

// Candidates returns ids without those who have voted, and without the requester if policy excludes them. It does
// not expand user groups or change ids.
func Candidates(r *approval.View, ids []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		voted := slices.ContainsFunc(r.Votes, func(v approval.Vote) bool { return v.By.SlackID == id })
		excluded := r.Terms.Excluded(r.Requester)
		return voted || excluded != nil && id == excluded.SlackID
	})
}
