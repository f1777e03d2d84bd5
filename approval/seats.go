package approval

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// AnyApprover is the role that every named approver holds.
const AnyApprover = "*"

// Requester names the seat of whoever asked for a call.
const Requester = "requester"

// RequesterRole is the role of a requester's seat, which only the person with this Slack ID holds.
func RequesterRole(slackID string) string { return Requester + ":" + slackID }

// Person is someone who asks or votes. Name is their name in the configuration, if they have one.
type Person struct {
	Name    string `json:"name,omitempty"`
	SlackID string `json:"slack_id"`
	// SlackName is what Slack calls someone who has no Name. They may have chosen it themselves.
	SlackName string `json:"slack_name,omitempty"`
}

// String returns the configured name, or else the Slack ID. It never returns SlackName.
func (p Person) String() string {
	if p.Name != "" {
		return p.Name
	}
	return p.SlackID
}

// Seat asks for Count different people who hold a role: a group or an approver's name.
type Seat struct {
	Role  string   `json:"role"`
	Count int      `json:"count"`
	Who   []string `json:"who"` // Slack user and user group IDs
	// HasGroup is set if Who names a user group, whose size is not known here.
	HasGroup bool `json:"has_group,omitempty"`
}

// IsRequesters reports whether the seat is that of whoever asked for the call.
func (s Seat) IsRequesters() bool { return strings.HasPrefix(s.Role, RequesterRole("")) }

// Name is what the configuration calls the seat's role.
func (s Seat) Name() string {
	if s.IsRequesters() {
		return Requester
	}
	return s.Role
}

// Terms are what policy demands of one call.
type Terms struct {
	Rule                string        `json:"rule"`              // a name, such as "default" or "rules[2]"
	Policy              string        `json:"policy"`            // digest of the policy that set them
	Channel             string        `json:"channel,omitempty"` // "" if there is no card; a user's ID for their direct messages
	Seats               []Seat        `json:"seats,omitempty"`
	RequesterMayApprove bool          `json:"requester_may_approve"`
	RemindAfter         time.Duration `json:"remind_after"`
	EscalateAfter       time.Duration `json:"escalate_after,omitempty"`
	Backup              Seat          `json:"backup,omitzero"` // after escalation, may fill any seat but the requester's
	ExpireAfter         time.Duration `json:"expire_after"`
}

// AllSeats lists the seats, and the backup's if there is one.
func (t Terms) AllSeats() []Seat {
	if t.Backup.Role == "" {
		return t.Seats
	}
	return append(slices.Clone(t.Seats), t.Backup)
}

// OnlyRequester reports whether the requester's is the only seat. The card then goes to their direct messages.
func (t Terms) OnlyRequester() bool { return len(t.Seats) == 1 && t.Seats[0].IsRequesters() }

// IsApprover reports whether someone with these roles is a named approver, or could fill one of the seats.
func IsApprover(roles []string, seats []Seat) bool {
	fits := func(seat Seat) bool { return slices.Contains(roles, seat.Role) }
	return slices.Contains(roles, AnyApprover) || slices.ContainsFunc(seats, fits)
}

// Excluded returns the requester if the terms keep them from voting, and otherwise nil.
func (t Terms) Excluded(requester *Person) *Person {
	if t.RequesterMayApprove {
		return nil
	}
	return requester
}

// Unfillable reports whether the terms exclude the requester, and too few others are left to fill the seats. It
// is false if a seat or the backup has a user group, whose size is not known here.
func (t Terms) Unfillable(requester *Person) bool {
	if t.Excluded(requester) == nil {
		return false
	}
	roles := map[string][]string{}
	for _, seat := range t.Seats {
		if seat.HasGroup || t.Backup.HasGroup {
			return false
		}
		for _, id := range slices.Concat(seat.Who, t.Backup.Who) {
			roles[id] = append(roles[id], seat.Role)
		}
	}
	delete(roles, requester.SlackID)
	return Unfilled(t.Seats, slices.Collect(maps.Values(roles))) > 0
}

// Vote is one person's approval of one version of a card.
type Vote struct {
	By      Person    `json:"by"`
	At      time.Time `json:"at"`
	Version int       `json:"version"`
	Note    string    `json:"note,omitempty"`
	Via     Surface   `json:"via,omitempty"`
}

// Unfilled seats as many voters as possible, one seat each, and returns how many
// places stay empty. A voter is given as the roles they hold.
func Unfilled(seats []Seat, voters [][]string) int {
	var places []string
	for _, seat := range seats {
		places = append(places, slices.Repeat([]string{seat.Role}, seat.Count)...)
	}
	sitter := slices.Repeat([]int{-1}, len(places)) // the voter in each place, or -1
	// seat finds voter a place, moving whoever sits there to another if need be.
	var seat func(voter int, tried []bool) bool
	seat = func(voter int, tried []bool) bool {
		for i, role := range places {
			if tried[i] || !slices.Contains(voters[voter], role) {
				continue
			}
			tried[i] = true
			if sitter[i] < 0 || seat(sitter[i], tried) {
				sitter[i] = voter
				return true
			}
		}
		return false
	}
	empty := len(places)
	for voter := range voters {
		if seat(voter, make([]bool, len(places))) {
			empty--
		}
	}
	return empty
}

// Wanted returns the seats that a further vote could help to fill, each with
// the most votes that it could still use.
func Wanted(seats []Seat, voters [][]string) []Seat {
	var wanted []Seat
	now := Unfilled(seats, voters)
	for _, seat := range seats {
		more := slices.Repeat([][]string{{seat.Role}}, seat.Count)
		seat.Count = now - Unfilled(seats, slices.Concat(voters, more))
		if seat.Count > 0 {
			wanted = append(wanted, seat)
		}
	}
	return wanted
}
