package requests

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// This file holds what every action on a card has in common, whether it comes from Slack or the API. runClick reads,
// decides and commits. admitVoter checks that the person may give a verdict on the card as they saw it.

// Click is a person acting on the version of a card that they saw.
type Click struct {
	Request string // any request on the card
	Version int    // of the card
	// Digest, if set, must be the card's too. The API sets it to the digest that the approver was shown.
	Digest string
	Person approval.Person  // as Slack or the API authenticated them
	Via    approval.Surface // which of those it was
	// Post is the Slack message that was clicked. It is nil if the click was not on a card.
	Post *outgoing.Location

	// deferred is the ID of the approval.DeferredVerdict that this click stands for, or "" if the click is new.
	deferred string
	lookup   lookup // how long to wait for Slack to say who people are
}

// clickTx is one try at acting on a click. It holds what was read from the store, and the commit being built.
type clickTx struct {
	click   Click
	change  Change // alters requests, and adds them to the commit
	plan    approval.Plan
	request *approval.Request // the one that was clicked
	clicker people.Identity   // the person who clicked, whether or not the click is a vote

	// admitVoter sets the first three of these.
	pending     approval.Plan     // the steps of the card that await a verdict
	eligibility eligibility       // judges who may vote, under the terms that policy now gives
	roles       []string          // those in which the clicker may vote
	voided      []approval.Person // whose votes this click has made void
}

// runClick applies a click by calling decide and committing the changes that it made. If someone else's commit came
// first, or the card's deadline passed meanwhile, it reads the plan again and calls decide again.
//
// The changes are also committed when decide returns a refusal, since it may have ended overdue steps before it
// refused. They are dropped after a refusal on the ground people.CannotCheck, and after any other error. An error that
// is not a Refusal or FieldErrors means "not confirmed": the change may still stand.
func (s *Service) runClick(ctx context.Context, click Click, decide func(*clickTx) error) (*clickTx, error) {
	if click.Via == approval.ViaAPI {
		// If Slack does not say in time who the person is, the configuration alone decides.
		click.lookup = offlineAfter(apiLookupTimeout)
	}
	for {
		r, plan, now, err := s.load(ctx, click.Request)
		if errors.Is(err, work.ErrNotFound) {
			return nil, &people.Refusal{Ground: people.Gone}
		} else if err != nil {
			return nil, err
		}
		commit := &work.Commit{Label: work.LabelVerdict, WaitForRedisReplicas: true}
		tx := &clickTx{click: click, change: s.Change(commit, now), plan: plan, request: r}
		tx.change.via = click.Via
		var outcome error // of finding the person, and then of decide
		tx.clicker, outcome = s.findPerson(ctx, click.lookup, click.Person)
		tx.change.slackNotAsked = tx.clicker.SlackNotAsked
		if outcome == nil {
			outcome = decide(tx)
		}
		refusal, refused := errors.AsType[*people.Refusal](outcome)
		if outcome != nil && !refused {
			return nil, outcome // the commit may be half built
		}
		if people.CannotCheck.Is(outcome) {
			return nil, outcome
		}
		if click.deferred != "" {
			removed := tx.removeDeferred(outcome)
			if !removed {
				return tx, nil // it has been judged already, or its step is running, so nothing is committed
			}
		}
		if len(commit.Requests) > 0 {
			tx.change.LapseBlockedSteps(plan) // ends the later steps that this click has made unsafe
			tx.change.requireUnchanged(plan)  // so that two verdicts on one plan cannot miss each other
		}
		// The click shows where the card is, in case a crash kept that post from being stored.
		if click.Post != nil && r.HasCard() {
			commit.Notify(outgoing.ForCard(r.Card()), outgoing.Notice{Kind: outgoing.Clicked, Location: *click.Post})
		}
		if !commit.Empty() {
			err := s.cfg.Store.Commit(ctx, commit)
			switch {
			case errors.Is(err, work.ErrStale), errors.Is(err, work.ErrLate):
				continue
			case errors.Is(err, work.ErrFrozen):
				// Go round once more with a decide that only refuses, so that this is audited like any refusal.
				decide = s.refuseAsFrozen(ctx, commit.RequireUnfrozen)
				continue
			case err != nil:
				return nil, err
			}
		}
		if refused {
			refusal.Request = tx.card().Lead()
			s.auditRefusal(ctx, tx, refusal)
		}
		return tx, outcome
	}
}

// card returns the masked view of the clicked card, with the changes made so far.
func (tx *clickTx) card() *approval.Card { return tx.plan.Card(tx.request.Card()) }

// version returns the clicked card's current version, which may be newer than the one that the person saw.
func (tx *clickTx) version() int { return tx.plan.Version(tx.request.Card()) }

// recordedRefusals holds a flag for each refused click that is in the audit log.
var recordedRefusals = work.Kind[work.Flag]{Prefix: "refused:", Life: work.IdempotencyKeyLife}

// auditRefusal records each kind of refusal once per person and version, so that clicking cannot flood the log.
func (s *Service) auditRefusal(ctx context.Context, tx *clickTx, refusal *people.Refusal) {
	r := tx.request
	flagID := fmt.Sprintf("%s:%d:%s:%s", r.ID, tx.version(), tx.clicker.Person.SlackID, refusal.Ground)
	commit := &work.Commit{Label: work.LabelVerdict}
	recordedRefusals.New(flagID, work.Flag{}).Save(commit) // if the flag exists, the whole commit fails as stale
	record := tx.change.record(r, approval.EventRefused, tx.clicker.Person)
	record.Reason = refusal.Error()
	s.Change(commit, tx.change.now).audit(r, record)
	err := s.cfg.Store.Commit(ctx, commit)
	if err != nil && !errors.Is(err, work.ErrStale) {
		s.cfg.Log.WarnContext(ctx, "cannot record a refused click", "request", r.ID, "error", err)
	}
}

// admitVoter returns a refusal unless the person may decide the card, and it is still pending at the version that they
// saw. If they may, it first ends the steps that are overdue or that policy no longer allows.
func (s *Service) admitVoter(ctx context.Context, tx *clickTx) (err error) {
	steps := tx.plan.OnCard(tx.request.Card())
	lead := tx.request // the step whose terms and deadline stand for the card's
	if pending := steps.In(approval.Pending); len(pending) > 0 {
		lead = pending[0]
	}
	terms, obstacle := s.currentTerms(lead, steps.In(approval.Pending))
	tx.eligibility, err = s.eligibilityFor(ctx, tx.click.lookup, lead, terms)
	if err != nil {
		return err
	}
	var refusal *people.Refusal
	tx.roles, refusal = tx.eligibility.roles(tx.clicker)
	if refusal != nil {
		return refusal
	}
	tx.change.endOverdue(tx.plan)
	if obstacle != "" {
		tx.change.Lapse(steps.In(approval.Pending), obstacle)
	}
	tx.pending = steps.In(approval.Pending)
	switch {
	case len(tx.pending) == 0:
		return &people.Refusal{Ground: people.Decided}
	case tx.click.Version != tx.version():
		return &people.Refusal{Ground: people.Revised}
	case tx.click.Digest != "" && tx.click.Digest != tx.card().Digest():
		return &people.Refusal{Ground: people.Revised}
	}
	tx.change.commit.Deadline = lead.Deadline // from then on, the commit fails with work.ErrLate
	return nil
}

// currentTerms returns the terms that policy now gives lead and the other steps of its card. If policy now denies a
// step, or gives the steps different terms, obstacle says so, and the terms are those stored in lead.
func (s *Service) currentTerms(lead *approval.Request, steps approval.Plan) (_ approval.Terms, obstacle string) {
	terms, denial := s.cfg.Policy.Terms(lead.Call)
	if denial != nil {
		return lead.Terms, "Policy now denies it: " + denial.Error()
	}
	for _, r := range steps {
		if r == lead {
			continue
		}
		own, denial := s.cfg.Policy.Terms(r.Call)
		if denial != nil {
			return lead.Terms, fmt.Sprintf("Policy now denies step %d: %v", r.IndexInPlan()+1, denial)
		} else if !sameTerms(own, terms) {
			return lead.Terms, "Policy now gives its steps different terms."
		}
	}
	return terms, ""
}

// sameTerms reports whether two rules ask the same of a call, whatever their names.
func sameTerms(a, b approval.Terms) bool {
	a.Rule, a.Policy = b.Rule, b.Policy // ignore the rule's name and the policy's digest; a is a copy
	return reflect.DeepEqual(a, b)
}

// requireApprover refuses a person unless they are a named approver, or could fill one of the request's seats.
func (tx *clickTx) requireApprover() error {
	return tx.clicker.RequireApproverOrRequester(tx.request.Terms.AllSeats(), nil) // nil: being the requester is not enough
}

// requireApproverOrRequester is requireApprover, but lets the requester through too.
func (tx *clickTx) requireApproverOrRequester() error {
	return tx.clicker.RequireApproverOrRequester(tx.request.Terms.AllSeats(), tx.request.Requester)
}
