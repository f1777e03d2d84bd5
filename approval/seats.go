package approval

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// This file says who must approve a call, and counts votes against that. A person holds roles, such as their own name
// and their groups. The terms of a call ask for votes from certain roles, and each person can cast only one of those.

// AnyApprover is the role that every named approver holds.
const AnyApprover = "*"

// Requester is the name that the configuration uses for the seat of whoever asked for a call.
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

// Seat asks for Count different people who hold a role: a group, an approver's name, [AnyApprover] or a [RequesterRole].
type Seat struct {
	Role  string   `json:"role"`
	Count int      `json:"count"`
	Who   []string `json:"who"` // the Slack IDs of the users and user groups that hold the role
	// HasGroup is set if Who names a user group, whose size is not known here.
	HasGroup bool `json:"has_group,omitempty"`
}

// IsForRequester reports whether the seat is that of whoever asked for the call.
func (s Seat) IsForRequester() bool { return strings.HasPrefix(s.Role, RequesterRole("")) }

// Name is what the configuration calls the seat's role.
func (s Seat) Name() string {
	if s.IsForRequester() {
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
func (t Terms) OnlyRequester() bool { return len(t.Seats) == 1 && t.Seats[0].IsForRequester() }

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
	// Imagine that everyone but the requester votes. A member of the backup is counted as holding every role.
	rolesByPerson := map[string][]string{}
	for _, seat := range t.Seats {
		if seat.HasGroup || t.Backup.HasGroup {
			return false
		}
		for _, id := range slices.Concat(seat.Who, t.Backup.Who) {
			rolesByPerson[id] = append(rolesByPerson[id], seat.Role)
		}
	}
	delete(rolesByPerson, requester.SlackID)
	voters := slices.Collect(maps.Values(rolesByPerson))
	return Unfilled(t.Seats, voters) > 0
}

// Vote is one person's approval of one version of a card.
type Vote struct {
	By      Person    `json:"by"`
	At      time.Time `json:"at"`
	Version int       `json:"version"`
	Note    string    `json:"note,omitempty"`
	Via     Surface   `json:"via,omitempty"`
}

// Unfilled returns how many more votes the seats need. Each voter is given as the roles that they hold, and counts
// for only one of them. The voters are assigned so that as few votes as possible are missing.
//
// For example, take one seat for "sre" and one for "dba". A single voter with both roles leaves 1 missing. A second
// voter with only "sre" leaves 0, since the first then counts as the "dba".
func Unfilled(seats []Seat, voters [][]string) int {
	var slots []string // the role of each vote that is needed
	for _, seat := range seats {
		slots = append(slots, slices.Repeat([]string{seat.Role}, seat.Count)...)
	}
	const nobody = -1
	occupant := slices.Repeat([]int{nobody}, len(slots)) // the index of the voter in each slot
	// assign finds a slot for a voter, moving its occupant to another if need be. This is bipartite matching by
	// augmenting paths. tried marks the slots that the search has visited.
	var assign func(voter int, tried []bool) bool
	assign = func(voter int, tried []bool) bool {
		for i, role := range slots {
			if tried[i] || !slices.Contains(voters[voter], role) {
				continue
			}
			tried[i] = true
			if occupant[i] == nobody || assign(occupant[i], tried) {
				occupant[i] = voter
				return true
			}
		}
		return false
	}
	missing := len(slots)
	for voter := range voters {
		tried := make([]bool, len(slots))
		if assign(voter, tried) {
			missing--
		}
	}
	return missing
}

// Wanted returns the seats that a further vote could help to fill. The Count of each is the most votes that it could
// still use. voters is as for [Unfilled].
func Wanted(seats []Seat, voters [][]string) []Seat {
	var wanted []Seat
	missing := Unfilled(seats, voters)
	for _, seat := range seats {
		// See how much it would help if enough people with only this role voted.
		extraVoters := slices.Repeat([][]string{{seat.Role}}, seat.Count)
		missingThen := Unfilled(seats, slices.Concat(voters, extraVoters))
		seat.Count = missing - missingThen
		if seat.Count > 0 {
			wanted = append(wanted, seat)
		}
	}
	return wanted
}
