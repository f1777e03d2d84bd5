package resume

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/mastbot/mastbot/approval"
)

// standing is who a Slack user is, under the configuration now in force.
type standing struct {
	approval.Person
	approval.Member
	roles []string
}

func (p standing) is(other standing) bool {
	return slices.ContainsFunc(p.IDs, func(id string) bool { return slices.Contains(other.IDs, id) })
}

func (p standing) holds(seats ...approval.Seat) bool {
	return slices.ContainsFunc(seats, func(seat approval.Seat) bool { return slices.Contains(p.roles, seat.Role) })
}

// oversees reports whether p is an approver in the wide sense that lets them
// read a request, withdraw it, or record what became of it.
func (p standing) oversees(r *approval.Request) bool {
	return p.Name != "" || p.holds(r.Terms.Seats...) || p.holds(r.Terms.Backup)
}

// identify looks a user up. When Slack does not answer, the error is a Refusal.
func (s *Service) identify(ctx context.Context, userID string) (standing, error) {
	p := standing{Person: approval.Person{SlackID: userID}}
	groups := s.cfg.Policy.UserGroups()
	members := make([][]string, len(groups))
	var lookups errgroup.Group
	for i, group := range groups {
		lookups.Go(func() (err error) {
			members[i], err = s.cfg.Directory.GroupMembers(ctx, group)
			return err
		})
	}
	var err error
	p.Member, err = s.cfg.Directory.Member(ctx, userID)
	if err = cmp.Or(lookups.Wait(), err); err != nil {
		s.cfg.Log.WarnContext(ctx, "cannot look a person up in Slack", "user", userID, "error", err)
		return p, &approval.Refusal{Ground: approval.CannotCheck, Detail: "Slack did not say who may do this."}
	}
	if p.Barred != "" {
		return p, nil
	}
	var own []string
	for i, group := range groups {
		if p.is(standing{Member: approval.Member{IDs: members[i]}}) {
			own = append(own, group)
		}
	}
	p.Name, p.roles = s.cfg.Policy.Name(p.IDs), s.cfg.Policy.Roles(p.IDs, own)
	return p, nil
}

// panel judges who may vote on a request under some terms.
type panel struct {
	terms     approval.Terms
	escalated bool
	excluded  standing // the requester, if the terms keep them out
}

func (s *Service) panel(ctx context.Context, r *approval.Request, terms approval.Terms) (p panel, err error) {
	p = panel{terms: terms, escalated: r.Escalated}
	if !terms.RequesterMayApprove && r.Requester.SlackID != "" {
		p.excluded, err = s.identify(ctx, r.Requester.SlackID)
	}
	return p, err
}

// voice returns the roles in which a person may vote, or why they may not.
func (p panel) voice(who standing) ([]string, *approval.Refusal) {
	backup := p.escalated && who.holds(p.terms.Backup)
	switch {
	case who.Barred != "":
		return nil, &approval.Refusal{Ground: approval.Barred, Detail: who.Barred}
	case !backup && !who.holds(p.terms.Seats...):
		return nil, &approval.Refusal{Ground: approval.NotAllowed}
	case who.is(p.excluded):
		return nil, &approval.Refusal{Ground: approval.OwnRequest}
	case !backup:
		return who.roles, nil
	}
	var every []string
	for _, seat := range p.terms.Seats {
		every = append(every, seat.Role)
	}
	return every, nil
}

// tally is the votes of a request that still count.
type tally struct {
	votes  []approval.Vote
	voters []standing
	voices [][]string
	void   []approval.Person // voted, but may no longer
}

func (s *Service) tally(ctx context.Context, p panel, votes []approval.Vote) (tally, error) {
	var t tally
	for _, vote := range votes {
		who, err := s.identify(ctx, vote.By.SlackID)
		if err != nil {
			return t, err
		}
		if voice, refusal := p.voice(who); refusal != nil || slices.ContainsFunc(t.voters, who.is) {
			t.void = append(t.void, vote.By)
		} else {
			t.votes, t.voters, t.voices = append(t.votes, vote), append(t.voters, who), append(t.voices, voice)
		}
	}
	return t, nil
}

// seat records on r which seats the voices leave empty.
func seat(r *approval.Request, voices [][]string) {
	r.Missing, r.Wanted = approval.Unfilled(r.Terms.Seats, voices), approval.Wanted(r.Terms.Seats, voices)
}
