package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/mastbot/mastbot/approval"
)

// This file checks the people of a Config, and says which roles a person holds. A role is written as a group's name, an
// approver's name, approval.AnyApprover or an approval.RequesterRole.

// everyone admits any person. It may stand among the roles of two settings: requesters, which says who may talk to the
// hosted agent, and the who of an entry in personal_tokens.
const everyone = "everyone"

// checkPeople checks approvers, groups and requesters.
func (c *compiler) checkPeople() {
	if len(c.config.Approvers) == 0 {
		c.addFault("approvers", "nobody could approve; add a name and Slack user ID, such as `ana: U0123456789`")
	}
	nameOfID := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(c.config.Approvers)) {
		id := c.config.Approvers[name]
		path := "approvers." + name
		switch {
		case id == "":
			c.addFault(path, "has no ID")
		case nameOfID[id] != "":
			c.addFault(path, "%s is already listed as %s; list a person once", id, nameOfID[id])
		case isReservedName(name):
			c.addFault(path, "this name is reserved; choose another")
		}
		nameOfID[id] = name
	}
	for _, group := range slices.Sorted(maps.Keys(c.config.Groups)) {
		if _, taken := c.config.Approvers[group]; taken || isReservedName(group) {
			c.addFault("groups."+group, "this name is reserved or is an approver's; choose another")
		}
		if len(c.config.Groups[group]) == 0 {
			c.addFault("groups."+group, "has no members")
		}
	}
	c.checkRoles("requesters", c.config.Requesters)
}

// checkRoles adds a fault for each role that is not a group, an approver or everyone.
func (c *compiler) checkRoles(path string, roles []string) {
	for i, role := range roles {
		if role != everyone {
			c.checkRole(fmt.Sprintf("%s[%d]", path, i), role)
		}
	}
}

// holdsAny reports whether someone with these roles is among those wanted, which may list everyone.
func holdsAny(roles, wanted []string) bool {
	return slices.ContainsFunc(wanted, func(role string) bool { return role == everyone || slices.Contains(roles, role) })
}

func isReservedName(name string) bool {
	return name == "" || name == everyone || name == approval.AnyApprover
}

func (c *compiler) checkRole(path, role string) {
	if !c.hasRole(role) {
		c.addFault(path, "%q is not listed under groups or approvers", role)
	}
}

// hasRole reports whether the configuration has an approver or a group of this name.
func (p *Policy) hasRole(role string) bool {
	_, isApprover := p.config.Approvers[role]
	_, isGroup := p.config.Groups[role]
	return isApprover || isGroup
}

// seatRequester gives the requester's seat, if the terms have one, to the person who asked. requester is an approver's
// name or a Slack ID, and is "" if no person asked.
func (p *Policy) seatRequester(terms approval.Terms, requester string) (approval.Terms, error) {
	i := slices.IndexFunc(terms.Seats, approval.Seat.IsForRequester)
	switch {
	case i < 0:
		return terms, nil
	case requester == "":
		return terms, fmt.Errorf("the rule %s needs the approval of whoever asked, and no person asked for this call", terms.Rule)
	}
	id := cmp.Or(p.config.Approvers[requester], requester)
	terms.Seats = slices.Clone(terms.Seats) // every call under the rule shares the original
	terms.Seats[i] = approval.Seat{Role: approval.RequesterRole(id), Count: 1, Who: []string{id}}
	if terms.OnlyRequester() {
		// The card goes to their direct messages, and no backup may decide for them.
		terms.Channel = id
		terms.EscalateAfter = 0
		terms.Backup = approval.Seat{}
	}
	return terms, nil
}

// seat returns the seat for a role, with its members as Slack IDs. A member that is no approver's name is
// taken for a user group.
func (p *Policy) seat(role string, count int) approval.Seat {
	members, isGroup := p.config.Groups[role]
	if role == approval.AnyApprover {
		members = slices.Sorted(maps.Keys(p.config.Approvers))
	} else if !isGroup {
		members = []string{role}
	}
	seat := approval.Seat{Role: role, Count: count}
	for _, member := range members {
		if id, named := p.config.Approvers[member]; named {
			member = id
		} else {
			seat.HasGroup = true
		}
		seat.Who = append(seat.Who, member)
	}
	return seat
}

// Approvers lists the named approvers, sorted by name.
func (p *Policy) Approvers() []approval.Person {
	var people []approval.Person
	for _, name := range slices.Sorted(maps.Keys(p.config.Approvers)) {
		people = append(people, approval.Person{Name: name, SlackID: p.config.Approvers[name]})
	}
	return people
}

// UserGroups lists the user groups whose members hold a role: each member of a group that is no approver's name.
func (p *Policy) UserGroups() []string {
	all := slices.Concat(slices.Collect(maps.Values(p.config.Groups))...)
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(member string) bool {
		_, named := p.config.Approvers[member]
		return named
	})
}

// ApproverName returns the approver's name for a person with these Slack IDs, or "". On Enterprise Grid a person has two.
func (p *Policy) ApproverName(ids []string) string {
	for _, person := range p.Approvers() {
		if slices.Contains(ids, person.SlackID) {
			return person.Name
		}
	}
	return ""
}

// Roles lists the roles of a person who has these Slack IDs and is in these user groups, in no fixed order. A
// named approver holds approval.AnyApprover and their own name, besides their groups.
func (p *Policy) Roles(ids, userGroups []string) []string {
	var roles []string
	name := p.ApproverName(ids)
	if name != "" {
		roles = []string{approval.AnyApprover, name}
	}
	includesPerson := func(member string) bool { return (name != "" && member == name) || slices.Contains(userGroups, member) }
	for group, members := range p.config.Groups {
		if slices.ContainsFunc(members, includesPerson) {
			roles = append(roles, group)
		}
	}
	if p.hasRequesterSeat { // anyone can fill the requester's seat of a call that they asked for
		for _, id := range ids {
			roles = append(roles, approval.RequesterRole(id))
		}
	}
	return roles
}

// rolesByID lists the roles that a person holds without counting Slack's user groups, whose members are not known here.
func (p *Policy) rolesByID(id string) []string { return p.Roles([]string{id}, nil) }

// MayAsk reports whether someone with these roles may talk to the agent. It does not know who is a guest or a
// bot, so check that first.
func (p *Policy) MayAsk(roles []string) bool {
	if len(p.config.Requesters) == 0 { // the default is the named approvers, and whoever could fill a seat
		return approval.IsApprover(roles, p.AllSeats())
	}
	return holdsAny(roles, p.config.Requesters)
}

// AllSeats lists the seats and the backups of every rule. The caller must not change the list.
func (p *Policy) AllSeats() []approval.Seat { return p.allSeats }
