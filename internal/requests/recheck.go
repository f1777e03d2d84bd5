package requests

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/calls"
	"github.com/mastbot/mastbot/internal/people"
	"github.com/mastbot/mastbot/internal/work"
)

// ErrNotReady is the error for an attempt on a request that is not approved, or whose earlier steps are still open.
var ErrNotReady = errors.New("the request is not ready to run")

// Recheck checks an approved step once more, under the configuration and the world as they
// are now, and returns the attempt that may claim it. now is the store's clock when the plan
// was read. If the step may no longer run, Recheck lapses it and returns a nil Attempt.
// An *people.Refusal means that its voters, or someone who objects, cannot be looked up just now.
func (s *Service) Recheck(ctx context.Context, plan approval.Plan, id string, now time.Time) (*Attempt, error) {
	r, read := plan.Find(id), time.Now()
	waits := slices.ContainsFunc(plan[:r.Position()], func(earlier *approval.Request) bool { return !earlier.State.Ended() })
	if r.State != approval.Approved || waits {
		return nil, ErrNotReady
	}
	if plan.Objected("") {
		return nil, &people.Refusal{Ground: people.CannotCheck}
	}
	commit := &work.Commit{Label: work.LabelRecheck}
	c := s.Change(commit, now)
	c.endOverdue(plan)
	if r.State == approval.Approved {
		obstacle, err := s.obstacle(ctx, plan, r, now)
		if err != nil {
			return nil, err
		}
		if obstacle == "" && commit.Empty() {
			return &Attempt{service: s, request: r, storeTime: now, localTime: read}, nil
		}
		if obstacle != "" {
			c.lapse(r, obstacle)
			c.LapseFollowers(plan)
		}
	}
	return nil, s.cfg.Store.Commit(ctx, commit)
}

// obstacle says why an approved request may not run after all, or is "" if it may.
func (s *Service) obstacle(ctx context.Context, plan approval.Plan, r *approval.Request, now time.Time) (string, error) {
	terms, denial := s.cfg.Policy.Terms(r.Call)
	if reason := s.cfg.Policy.Denial(r.Call.AskedBy(r.Requester, now)); reason != "" {
		denial = errors.New(reason)
	}
	switch {
	case denial != nil:
		return "Policy now denies it: " + denial.Error(), nil
	case !s.cfg.Policy.CallerMay(r.Call):
		return "Its caller may no longer make this call.", nil
	case s.cfg.Policy.OnMutationOf(r.Call) == calls.OnMutationDryRun:
		return "Policy is now dry_run.", nil
	case r.Terms.Unattended && !s.applies(r.Call):
		return "Policy no longer applies calls without approval.", nil
	case r.Terms.Unattended:
		return "", nil
	}
	if slices.ContainsFunc(r.Votes, func(v approval.Vote) bool { return v.Via == approval.ViaAPI }) {
		ctx = withoutSlack(ctx)
	}
	e, err := s.eligibility(ctx, r, terms)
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
	return moved, cmp.Or(err, ctx.Err())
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

// pinMoved says why a request's pinned value no longer holds, or is "" if it does.
func (s *Service) pinMoved(ctx context.Context, plan approval.Plan, r *approval.Request) (string, error) {
	then := r.Preview
	switch pinned := then != nil && then.Pinned; {
	case !pinned && s.cfg.Policy.Previewer(r.Call).Pins():
		return "Policy now pins the state that this call depends on, which its card did not show.", nil
	case !pinned:
		return "", nil
	case then.Pin == "":
		return "Its pinned state could not be read when the card was made: " + then.Failure, nil
	}
	secrets, err := s.knownSecrets(ctx, plan)
	if err != nil {
		return "", err
	}
	switch now := s.preview(ctx, r.Call, r.Salt, secrets.With(r.Mask), previewTimeout); {
	case now == nil || !now.Pinned:
		return "Its pinned state cannot be read, as policy no longer pins it.", nil
	case now.Pin == "":
		return "Its pinned state cannot be read: " + now.Failure, nil
	case now.Pin != then.Pin:
		return fmt.Sprintf("Things changed since the card was made: the pinned value was %s and is now %s.", then.PinText, now.PinText), nil
	}
	return "", nil
}

// previewMoved says why a card no longer shows the truth, or is "" if it does or that cannot be read.
// It looks once, at every step, before the card's first: after that, the steps themselves change things.
func (s *Service) previewMoved(ctx context.Context, plan approval.Plan, r *approval.Request) string {
	steps := plan.OnCard(r.Card())
	if len(steps.In(approval.Succeeded)) > 0 {
		return ""
	}
	reasons := make([]string, len(steps))
	var previews sync.WaitGroup
	for i, step := range steps {
		if step.State != approval.Approved || step.Preview == nil || step.Preview.From == "" {
			continue
		}
		previews.Go(func() {
			now := s.preview(ctx, step.Call, step.Salt, s.cfg.Mask.With(step.Mask), previewTimeout)
			if now != nil && now.From != "" && now.From != step.Preview.From {
				reasons[i] = fmt.Sprintf("Things changed since the card was made: what step %d (%s) would replace is no longer what the card showed.", step.Position()+1, step.Call.Tool)
			}
		})
	}
	previews.Wait()
	return cmp.Or(reasons...)
}
