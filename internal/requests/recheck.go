package requests

import (
	"cmp"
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
func (s *Service) Recheck(ctx context.Context, plan approval.Plan, id string, now time.Time) (*Attempt, error) {
	r := plan.Find(id)
	read := time.Now()
	if r.State != approval.Approved || plan[:r.Position()].Unsettled() != nil {
		return nil, ErrNotReady
	}
	if plan.Objected("") { // any deferred objection must be judged first
		return nil, &people.Refusal{Ground: people.CannotCheck}
	}
	commit := &work.Commit{Label: work.LabelRecheck}
	c := s.Change(commit, now)
	c.endOverdue(plan)
	if r.State == approval.Approved {
		scopes := s.scopes(r) // first, since obstacle replaces the stored rule
		obstacle, err := s.obstacle(ctx, plan, r, now)
		if err != nil {
			return nil, err
		}
		if obstacle == "" && commit.Empty() {
			return &Attempt{service: s, request: r, scopes: scopes, inverse: s.inverseOf(ctx, plan, r), storeTime: now, localTime: read}, nil
		}
		if obstacle != "" {
			c.lapse(r, obstacle)
			c.LapseFollowers(plan)
		}
	}
	return nil, s.cfg.Store.Commit(ctx, commit)
}

// obstacle says why an approved request may not run after all, or is "" if it may. For a request that people
// approved, it also puts the current rule and policy in r.Terms.
func (s *Service) obstacle(ctx context.Context, plan approval.Plan, r *approval.Request, now time.Time) (string, error) {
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
	case r.Authority == approval.ByPolicy && !s.applies(r.Call):
		return "Policy no longer applies calls without approval.", nil
	case r.Authority == approval.ByPolicy:
		return s.askerGone(ctx, offlineAfter(quickLookups), r)
	}
	// A vote through the API may have been cast while Slack was down, so its call must not need Slack either.
	var how lookup
	if slices.ContainsFunc(r.Votes, func(v approval.Vote) bool { return v.Via == approval.ViaAPI }) {
		how = offlineAfter(tokenLookups)
	}
	if gone, err := s.askerGone(ctx, how, r); gone != "" || err != nil {
		return gone, err
	}
	e, err := s.eligibility(ctx, how, r, terms)
	if err != nil {
		return "", err
	}
	t, err := s.tally(ctx, e, r.Votes)
	if err != nil {
		return "", err
	}
	r.Terms.Rule, r.Terms.Policy = terms.Rule, terms.Policy
	if short := approval.Unfilled(terms.Seats, t.roles) > 0; short && t.partial {
		return "", &people.Refusal{Ground: people.CannotCheck}
	} else if short {
		return shortOfVotes(t.void), nil
	}
	moved, err := s.pinMoved(ctx, plan, r)
	if moved == "" && err == nil {
		moved = s.previewMoved(ctx, plan, r)
	}
	if moved == "" && err == nil {
		moved, err = s.movedSinceUndoCard(ctx, r)
	}
	return moved, cmp.Or(err, ctx.Err())
}

// askerGone says why whoever asked for a request could not ask for it now, or is "" if they could.
func (s *Service) askerGone(ctx context.Context, how lookup, r *approval.Request) (string, error) {
	if r.Token != "" {
		ended, err := s.cfg.Tokens.Ended(ctx, r.Call.Caller, r.Token)
		if err != nil {
			return "", err
		} else if ended {
			return "The token that asked for it no longer works.", nil
		}
	}
	if r.Claims != nil && !strings.HasPrefix(r.Call.Caller, policy.Personal) {
		rules := s.cfg.Policy
		if !slices.Contains(rules.CallersFitting(rules.IssuersOf(r.Claims), r.Claims), r.Call.Caller) {
			return "The token that asked for it no longer fits its caller.", nil
		}
	}
	if r.Requester == nil {
		return "", nil
	}
	who, err := s.find(ctx, how, *r.Requester)
	switch {
	case err != nil:
		return "", err
	case s.mayAsk(who, r), who.Unchecked, who.Partial && who.Barred == "" && how.orOffline:
		// A lookup that may do without Slack gives the requester the benefit of the doubt.
		return "", nil
	case who.Partial && who.Barred == "":
		return "", &people.Refusal{Ground: people.CannotCheck}
	}
	return r.Requester.String() + " asked for it, but may no longer ask.", nil
}

func (s *Service) mayAsk(who people.Identity, r *approval.Request) bool {
	switch {
	case r.Undoing != nil:
		return who.Barred == ""
	case r.Origin == approval.FromAgent:
		return who.Barred == "" && s.cfg.Policy.MayAsk(who.Roles)
	case strings.HasPrefix(r.Call.Caller, policy.Personal):
		rules := s.cfg.Policy
		isTrusted := func(issuer string) bool { return rules.MayConnectThrough(issuer, who.Roles) }
		mayConnect := rules.MayConnect(who.Roles) && (r.Claims == nil || slices.ContainsFunc(rules.IssuersOf(r.Claims), isTrusted))
		return who.Barred == "" && mayConnect && rules.PersonalCaller(who.Roles).Refusal(r.Call) == ""
	}
	return who.Barred != people.Deactivated // the configuration may name anyone as a caller's owner
}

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
