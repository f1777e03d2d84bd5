package requests

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
)

// ErrNotReady is the error for an attempt on a request that is not approved, or whose earlier steps are still
// open or being checked.
var ErrNotReady = errors.New("the request is not ready to run")

// Recheck checks an approved step against the current policy, people and previewed state. It returns the
// attempt that may claim the step. now is the store's clock when the plan was read.
//
// If the step may no longer run, Recheck lapses it and returns a nil Attempt. A *people.Refusal means that its
// requester, a voter or someone who objects cannot be looked up just now.
//
// If a deadline has ended some other step of the plan, Recheck commits that and also returns a nil Attempt. Read the
// plan again, and try once more.
func (s *Service) Recheck(ctx context.Context, plan approval.Plan, id string, now time.Time) (*Attempt, error) {
	r := plan.Find(id)
	localNow := time.Now() // The Attempt tells the store's time later by how far this clock has moved since.
	earlierSteps := plan[:r.IndexInPlan()]
	if r.State != approval.Approved || earlierSteps.Unsettled() != nil {
		return nil, ErrNotReady
	}
	// A deferred objection must be judged first.
	const noVerdictIsBeingJudged = ""
	if plan.Objected(noVerdictIsBeingJudged) {
		return nil, &people.Refusal{Ground: people.CannotCheck}
	}
	commit := &work.Commit{Label: work.LabelRecheck}
	c := s.Change(commit, now)
	c.endOverdue(plan)
	if r.State != approval.Approved { // endOverdue has just ended it
		return nil, s.cfg.Store.Commit(ctx, commit)
	}
	// A freeze of any of these scopes stops the claim. They are listed first, since findObstacle replaces the stored rule.
	scopes := s.freezeScopes(r)
	obstacle, err := s.findObstacle(ctx, plan, r, now)
	if err != nil {
		return nil, err
	}
	if obstacle != "" {
		c.lapse(r, obstacle)
		c.LapseBlockedSteps(plan)
	}
	if !commit.Empty() { // this step or another has ended
		return nil, s.cfg.Store.Commit(ctx, commit)
	}
	inverse := s.inverseOf(ctx, plan, r)
	return &Attempt{service: s, request: r, scopes: scopes, inverse: inverse, storeTime: now, localTime: localNow}, nil
}

// findObstacle says why an approved request may not run after all, or is "" if it may. For a request that people
// approved, it also puts the current rule and policy in r.Terms.
func (s *Service) findObstacle(ctx context.Context, plan approval.Plan, r *approval.Request, now time.Time) (string, error) {
	terms, denial := s.cfg.Policy.Terms(r.Call)
	// Terms goes by the time of asking. A deny entry that looks at the time must also allow the call now.
	if reason := s.cfg.Policy.Denial(r.Call.AskedBy(r.Requester, now)); reason != "" {
		denial = errors.New(reason)
	}
	switch {
	case denial != nil:
		return "Policy now denies it: " + denial.Error(), nil
	case !s.cfg.Policy.CallerMay(r.Call):
		return "Its caller may no longer make this call.", nil
	case s.cfg.Reader.RunsAsPerson(r.Call.Server) != r.RunsAsAsker:
		return "Its server no longer uses the account that it did when this was asked.", nil
	case s.cfg.Policy.OnMutationOf(r.Call) == calls.OnMutationDryRun:
		return "Policy is now dry_run.", nil
	case r.Authority == approval.ByPolicy && !s.appliesWithoutCard(r.Call):
		return "Policy no longer applies calls without approval.", nil
	case r.Authority == approval.ByPolicy: // it has no votes and no card to check
		return s.whyAskerMayNotAsk(ctx, offlineAfter(quickLookupTimeout), r)
	}
	// A vote through the API may have been cast while Slack was down, so its call must not need Slack either.
	var how lookup // the zero value waits for Slack, and fails without it
	if slices.ContainsFunc(r.Votes, func(v approval.Vote) bool { return v.Via == approval.ViaAPI }) {
		how = offlineAfter(apiLookupTimeout)
	}
	if reason, err := s.whyAskerMayNotAsk(ctx, how, r); reason != "" || err != nil {
		return reason, err
	}
	rules, err := s.eligibilityFor(ctx, how, r, terms)
	if err != nil {
		return "", err
	}
	counted, err := s.tallyVotes(ctx, rules, r.Votes)
	if err != nil {
		return "", err
	}
	r.Terms.Rule, r.Terms.Policy = terms.Rule, terms.Policy
	if approval.Unfilled(terms.Seats, counted.roles) > 0 {
		if counted.rolesIncomplete { // a voter may fill a seat through a user group that could not be read
			return "", &people.Refusal{Ground: people.CannotCheck}
		}
		return shortOfVotes(counted.void), nil
	}
	reason, err := s.whyCardIsOutdated(ctx, plan, r)
	if err != nil {
		return reason, err
	}
	return reason, ctx.Err() // a read that was cut short proves nothing either way
}

// whyCardIsOutdated reads again the state of the world that a request's card showed, and says how it has changed.
// It is "" if it found no change.
func (s *Service) whyCardIsOutdated(ctx context.Context, plan approval.Plan, r *approval.Request) (string, error) {
	if reason, err := s.whyPinFails(ctx, plan, r); reason != "" || err != nil {
		return reason, err
	}
	if reason := s.whyDiffIsOutdated(ctx, plan, r); reason != "" {
		return reason, nil
	}
	return s.whyUndoIsOutdated(ctx, r)
}

// whyAskerMayNotAsk says why whoever asked for a request could not ask for it now, or is "" if they could.
// It checks the caller's token or JWT, and then the person who counts as asking.
func (s *Service) whyAskerMayNotAsk(ctx context.Context, how lookup, r *approval.Request) (string, error) {
	if r.TokenDigest != "" {
		ended, err := s.cfg.Tokens.Ended(ctx, r.Call.Caller, r.TokenDigest)
		if err != nil {
			return "", err
		} else if ended {
			return "The token that asked for it no longer works.", nil
		}
	}
	// A JWT must still match its caller's conditions. That of a person's own agent is checked by mayAsk.
	if r.JWTClaims != nil && !strings.HasPrefix(r.Call.Caller, policy.PersonalPrefix) {
		rules := s.cfg.Policy
		if !slices.Contains(rules.CallersFitting(rules.IssuersOf(r.JWTClaims), r.JWTClaims), r.Call.Caller) {
			return "The token that asked for it no longer fits its caller.", nil
		}
	}
	if r.Requester == nil {
		return "", nil
	}
	who, err := s.findPerson(ctx, how, *r.Requester)
	if err != nil {
		return "", err
	}
	mayHoldMoreRoles := who.RolesIncomplete && who.WhyBarred == ""
	switch {
	case s.mayAsk(who, r):
		return "", nil
	case who.SlackNotAsked, mayHoldMoreRoles && how.orOffline:
		// Slack could not be asked, or not about every user group. A lookup that may do without Slack gives the
		// requester the benefit of the doubt.
		return "", nil
	case mayHoldMoreRoles:
		return "", &people.Refusal{Ground: people.CannotCheck}
	}
	return r.Requester.String() + " asked for it, but may no longer ask.", nil
}

// mayAsk reports whether a person could now be the requester of r. What that takes depends on how r came in.
func (s *Service) mayAsk(who people.Identity, r *approval.Request) bool {
	switch {
	case r.Undoing != nil:
		return who.WhyBarred == ""
	case r.Origin == approval.FromAgent:
		return who.WhyBarred == "" && s.cfg.Policy.MayAsk(who.Roles)
	case strings.HasPrefix(r.Call.Caller, policy.PersonalPrefix): // a person's own agent, with their token or JWT
		rules := s.cfg.Policy
		if who.WhyBarred != "" || !rules.MayConnect(who.Roles) {
			return false
		}
		isTrusted := func(issuer string) bool { return rules.MayConnectThrough(issuer, who.Roles) }
		if r.JWTClaims != nil && !slices.ContainsFunc(rules.IssuersOf(r.JWTClaims), isTrusted) {
			return false
		}
		return rules.PersonalCaller(who.Roles).Refusal(r.Call) == ""
	}
	return who.WhyBarred != people.Deactivated // the configuration may name anyone as a caller's owner
}

// shortOfVotes is the reason for a lapse when too few votes still count. void lists the voters whose votes no longer do.
func shortOfVotes(void []approval.Person) string {
	if len(void) == 0 {
		return "Policy now needs approvals that it does not have."
	}
	var names []string
	for _, person := range void {
		names = append(names, person.String())
	}
	return strings.Join(names, " and ") + " approved it, but may no longer approve."
}
