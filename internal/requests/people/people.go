// Package people works out who someone is and which roles they hold, and words the reasons for turning them
// down.
//
// It caches nothing: each lookup goes by the policy and the [Directory] as they are now. A failed lookup never
// adds a role.
//
// Start with [Finder.Find], and then [Refusal].
package people

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/policy"
)

// Member is what a Directory says about a user.
type Member struct {
	IDs       []string // every ID the user has; two on Enterprise Grid
	Name      string
	WhyBarred string // why they may neither ask nor approve, such as "a guest"; "" if they may
}

// These are the values of WhyBarred that the code tells apart. Any other is only shown.
const (
	Deactivated = "deactivated" // the account has been switched off
	Bot         = "a bot"
)

// Directory looks up Slack's users and user groups by their IDs.
type Directory interface {
	Member(ctx context.Context, userID string) (Member, error)
	GroupMembers(ctx context.Context, userGroupID string) ([]string, error)
}

// Identity is a person, with all their IDs and the roles that they hold.
type Identity struct {
	Person approval.Person
	// IDs and WhyBarred are as in Member.
	IDs       []string
	WhyBarred string
	// Roles is what the policy makes of their IDs and user groups. Each seat names the role that can fill it.
	// Roles is empty for someone who is barred.
	Roles []string
	// UserGroups lists those of the configuration's Slack user groups that they are in.
	UserGroups []string
	// RolesIncomplete is set if a user group could not be read, so that they may hold more than Roles.
	RolesIncomplete bool
	// SlackNotAsked is set if Slack could not be asked, so that only the configuration speaks for them.
	SlackNotAsked bool
}

// Refuse returns the refusal for a person who lacks a role that they need. Its ground is normally the one given. It is
// Barred for someone who can hold no role, and CannotCheck for someone who may hold more roles than are known.
func (i Identity) Refuse(ground Ground) *Refusal {
	switch {
	case i.WhyBarred != "":
		return &Refusal{Ground: Barred, Detail: i.WhyBarred}
	case i.RolesIncomplete:
		return cannotCheck()
	}
	return &Refusal{Ground: ground}
}

func cannotCheck() *Refusal {
	return &Refusal{Ground: CannotCheck, Detail: "Slack did not say who may do this."}
}

// Is reports whether two identities are one person.
func (i Identity) Is(other Identity) bool { return i.hasAny(other.IDs) }

// Matches reports whether p, as it was recorded, is this person.
func (i Identity) Matches(p approval.Person) bool { return slices.Contains(i.IDs, p.SlackID) }

func (i Identity) hasAny(ids []string) bool {
	return slices.ContainsFunc(i.IDs, func(id string) bool { return slices.Contains(ids, id) })
}

// Holds reports whether the person has the role of any of the seats.
func (i Identity) Holds(seats ...approval.Seat) bool {
	return slices.ContainsFunc(seats, func(seat approval.Seat) bool { return slices.Contains(i.Roles, seat.Role) })
}

// RequireApproverOrRequester returns a refusal unless the person is named under the policy's approvers, could fill one
// of the seats, or is the requester. With a nil requester, only the first two pass. A barred person never passes.
func (i Identity) RequireApproverOrRequester(seats []approval.Seat, requester *approval.Person) error {
	isRequester := requester != nil && i.Matches(*requester)
	if i.WhyBarred == "" && (isRequester || approval.IsApprover(i.Roles, seats)) {
		return nil
	}
	return i.Refuse(NotAllowed)
}

// Finder identifies people.
type Finder struct {
	Policy    *policy.Policy
	Directory Directory
	Log       *slog.Logger
	// OnBarred, if set, is called with the ID of each person whom Find finds to be barred.
	OnBarred func(slackID string)
}

// Find identifies someone by their user ID or, lacking one, by an approver's name. When that cannot be done,
// the error is a *Refusal on the ground CannotCheck. A barred person is no error, and has no roles. An
// unreadable user group is no error either, and sets RolesIncomplete.
func (f Finder) Find(ctx context.Context, p approval.Person) (Identity, error) {
	who := Identity{Person: approval.Person{SlackID: p.SlackID}}
	if p.SlackID == "" {
		approvers := f.Policy.Approvers()
		i := slices.IndexFunc(approvers, func(approver approval.Person) bool { return approver.Name == p.Name })
		if i < 0 {
			return who, &Refusal{Ground: CannotCheck, Detail: fmt.Sprintf("The configuration does not say who %q is.", p.Name)}
		}
		who.Person.SlackID = approvers[i].SlackID
	}
	// The person, and the members of every user group that the policy names, are looked up at the same time.
	groups := f.Policy.UserGroups()
	members := make([][]string, len(groups))
	var lookups errgroup.Group
	for i, group := range groups {
		lookups.Go(func() (err error) {
			members[i], err = f.Directory.GroupMembers(ctx, group)
			return err
		})
	}
	member, err := f.Directory.Member(ctx, who.Person.SlackID)
	groupErr := lookups.Wait()
	if groupErr != nil && err == nil {
		f.Log.WarnContext(ctx, "cannot read a user group in Slack", "error", groupErr)
		who.RolesIncomplete = true
	}
	if err != nil {
		f.Log.WarnContext(ctx, "cannot look a person up in Slack", "user", who.Person.SlackID, "error", err)
		return who, cannotCheck()
	}
	who.IDs, who.WhyBarred = member.IDs, member.WhyBarred
	if who.WhyBarred != "" {
		if f.OnBarred != nil {
			f.OnBarred(who.Person.SlackID)
		}
		return who, nil
	}
	for i, group := range groups {
		if who.hasAny(members[i]) {
			who.UserGroups = append(who.UserGroups, group)
		}
	}
	// Name is only ever an approver's name in the configuration. Slack's name is kept apart, since people choose their own.
	who.Person.Name = f.Policy.ApproverName(who.IDs)
	if who.Person.Name == "" {
		who.Person.SlackName = member.Name
	}
	who.Roles = f.Policy.Roles(who.IDs, who.UserGroups)
	return who, nil
}

// FindEvenOffline is Find for work that must go on without Slack, such as a verdict that came with a token. If Slack
// does not answer, the person holds only the roles that the configuration gives them without any Slack user group.
func (f Finder) FindEvenOffline(ctx context.Context, p approval.Person) (Identity, error) {
	who, err := f.Find(ctx, p)
	// An empty SlackID means that the configuration lacks the name, which is no fault of Slack's.
	if !CannotCheck.Is(err) || who.Person.SlackID == "" {
		return who, err
	}
	who.IDs = []string{who.Person.SlackID}
	who.SlackNotAsked = true
	who.Person.Name = f.Policy.ApproverName(who.IDs)
	who.Roles = f.Policy.Roles(who.IDs, nil)
	// Anyone may be in a user group, and someone with no name here may have one under another of their IDs.
	who.RolesIncomplete = len(f.Policy.UserGroups()) > 0 || who.Person.Name == ""
	return who, nil
}

// FindApproverOrRequester is Find for someone who must be an approver under some rule, or the requester.
// With a nil requester, only an approver passes. Anyone else gets a *Refusal.
func (f Finder) FindApproverOrRequester(ctx context.Context, p approval.Person, requester *approval.Person) (Identity, error) {
	who, err := f.Find(ctx, p)
	if err != nil {
		return who, err
	}
	return who, who.RequireApproverOrRequester(f.Policy.AllSeats(), requester)
}
