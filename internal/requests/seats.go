package requests

import (
	"context"
	"slices"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
)

// eligibility judges who may vote on a request under some terms.
type eligibility struct {
	terms     approval.Terms
	escalated bool             // the backup may vote
	lookup    lookup           // how long to wait for Slack when voters are looked up
	excluded  *people.Identity // the requester, if the terms keep them out
}

func (s *Service) eligibility(ctx context.Context, how lookup, r *approval.Request, terms approval.Terms) (eligibility, error) {
	e := eligibility{terms: terms, escalated: r.Escalated, lookup: how}
	if terms.Excluded(r.Requester) == nil {
		return e, nil
	}
	requester, err := s.find(ctx, how, *r.Requester)
	e.excluded = &requester
	return e, err
}

// roles returns the roles in which a person may vote, or why they may not. After an escalation, the backup has
// the role of every seat but the requester's.
func (e eligibility) roles(who people.Identity) ([]string, *people.Refusal) {
	backup := e.escalated && who.Holds(e.terms.Backup)
	switch {
	case !backup && !who.Holds(e.terms.Seats...) && who.Holds(e.terms.Backup):
		return nil, who.Refuse(people.TooEarly)
	case !backup && !who.Holds(e.terms.Seats...):
		return nil, who.Refuse(people.NotAllowed)
	case e.excluded != nil && who.Is(*e.excluded):
		return nil, &people.Refusal{Ground: people.OwnRequest}
	case !backup:
		return who.Roles, nil
	}
	var every []string
	for _, seat := range e.terms.Seats {
		if !seat.IsRequesters() || who.Holds(seat) {
			every = append(every, seat.Role)
		}
	}
	return every, nil
}

// tally is the votes of a request that still count.
type tally struct {
	votes   []approval.Vote
	voters  []people.Identity
	roles   [][]string        // of each voter
	void    []approval.Person // voted, but may no longer
	partial bool              // a voter may hold more roles than are known
}

func (t *tally) add(vote approval.Vote, voter people.Identity, roles []string) {
	t.votes = append(t.votes, vote)
	t.voters = append(t.voters, voter)
	t.roles = append(t.roles, roles)
}

func (t *tally) has(who people.Identity) bool { return slices.ContainsFunc(t.voters, who.Is) }

// tally looks each voter up again, and sorts the votes into those that still count and those that are void. A
// person counts once. If a voter cannot be checked, the error is a refusal on the ground people.CannotCheck.
func (s *Service) tally(ctx context.Context, e eligibility, votes []approval.Vote) (tally, error) {
	var t tally
	for _, vote := range votes {
		who, err := s.find(ctx, e.lookup, vote.By)
		if err != nil {
			return t, err
		}
		roles, refusal := e.roles(who)
		t.partial = t.partial || who.Partial
		switch {
		case refusal != nil && refusal.Ground == people.CannotCheck:
			return t, refusal
		case refusal != nil || t.has(who):
			t.void = append(t.void, vote.By)
		default:
			t.add(vote, who, roles)
		}
	}
	return t, nil
}

// countSeats records on r which seats stay empty, given the roles of each voter.
func countSeats(r *approval.Request, voters [][]string) {
	r.Missing = approval.Unfilled(r.Terms.Seats, voters)
	r.Wanted = approval.Wanted(r.Terms.Seats, voters)
}
