package requests

import (
	"context"
	"slices"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
)

// This file says who may vote on a request, and which of its votes still count. A voter with several roles counts only
// once. A vote stores no roles, so voters are looked up at each count.

// eligibility judges who may vote on a request under some terms.
type eligibility struct {
	terms     approval.Terms
	escalated bool             // the backup may vote
	lookup    lookup           // how long to wait for Slack when voters are looked up
	excluded  *people.Identity // the requester, if the terms keep them out
}

// eligibilityFor returns who may vote on r under terms, which may be newer than r's own. If the terms exclude the
// requester it looks them up, so that they are known under any of their Slack IDs.
func (s *Service) eligibilityFor(ctx context.Context, how lookup, r *approval.Request, terms approval.Terms) (eligibility, error) {
	e := eligibility{terms: terms, escalated: r.Escalated, lookup: how}
	if terms.Excluded(r.Requester) == nil {
		return e, nil
	}
	requester, err := s.findPerson(ctx, how, *r.Requester)
	e.excluded = &requester
	return e, err
}

// roles returns the roles in which a person may vote, or why they may not. After an escalation, the backup has
// the role of every seat but the requester's.
//
// For someone with no seat, the ground may also be Barred or CannotCheck: see [people.Identity.Refuse].
func (e eligibility) roles(who people.Identity) ([]string, *people.Refusal) {
	isBackup := who.Holds(e.terms.Backup)
	votesAsBackup := isBackup && e.escalated
	hasSeat := votesAsBackup || who.Holds(e.terms.Seats...)
	switch {
	case !hasSeat && isBackup:
		return nil, who.Refuse(people.TooEarly)
	case !hasSeat:
		return nil, who.Refuse(people.NotAllowed)
	case e.excluded != nil && who.Is(*e.excluded):
		return nil, &people.Refusal{Ground: people.OwnRequest}
	case !votesAsBackup:
		return who.Roles, nil
	}
	var backupRoles []string
	for _, seat := range e.terms.Seats {
		if !seat.IsForRequester() || who.Holds(seat) { // a backup who is the requester keeps that seat
			backupRoles = append(backupRoles, seat.Role)
		}
	}
	return backupRoles, nil
}

// tally is the votes of a request that still count. votes, voters and roles each have one element for each such vote.
type tally struct {
	votes  []approval.Vote
	voters []people.Identity
	roles  [][]string        // of each voter
	void   []approval.Person // whose votes do not count: they may no longer vote, or were counted already
	// rolesIncomplete is set if some voter may hold more roles than are known.
	rolesIncomplete bool
}

func (t *tally) add(vote approval.Vote, voter people.Identity, roles []string) {
	t.votes = append(t.votes, vote)
	t.voters = append(t.voters, voter)
	t.roles = append(t.roles, roles)
}

func (t *tally) has(who people.Identity) bool { return slices.ContainsFunc(t.voters, who.Is) }

// tallyVotes looks each voter up again, and sorts the votes into those that still count and those that are void. A
// person counts once. If a voter cannot be checked, the error is a refusal on the ground people.CannotCheck. A lookup
// that may do without Slack keeps such a vote instead, and it fills no seat until Slack answers.
func (s *Service) tallyVotes(ctx context.Context, e eligibility, votes []approval.Vote) (tally, error) {
	var t tally
	for _, vote := range votes {
		who, err := s.findPerson(ctx, e.lookup, vote.By)
		if err != nil {
			return t, err
		}
		roles, refusal := e.roles(who)
		t.rolesIncomplete = t.rolesIncomplete || who.RolesIncomplete
		unchecked := refusal != nil && refusal.Ground == people.CannotCheck
		switch {
		case unchecked && !e.lookup.orOffline:
			return t, refusal
		case (refusal != nil && !unchecked) || t.has(who):
			t.void = append(t.void, vote.By)
		default:
			t.add(vote, who, roles)
		}
	}
	return t, nil
}

// setOpenSeats sets how many votes r still needs, and for which seats. voterRoles holds the roles of each voter so far,
// and is nil if there is none.
func setOpenSeats(r *approval.Request, voterRoles [][]string) {
	r.Missing = approval.Unfilled(r.Terms.Seats, voterRoles)
	r.Wanted = approval.Wanted(r.Terms.Seats, voterRoles)
}
