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

// Click is a person acting on the version of a card that they saw.
type Click struct {
	Request string // any request on the card
	Version int    // of the card
	// Digest, if set, must be the card's too. It is for someone who read the call in place of the card.
	Digest string
	Person approval.Person // as the surface authenticated them
	Via    approval.Surface
	// Post is the post of the card that was clicked, if it was one.
	Post *outgoing.Place

	deferred string // the ID of its DeferredVerdict, if it has been one
	lookup   lookup
}

// ballot is one try at acting on a click.
type ballot struct {
	click   Click
	change  Change
	plan    approval.Plan
	request *approval.Request // the one that was clicked
	voter   people.Identity

	// These are set once the voter is admitted.
	pending     approval.Plan // the steps of the card that await a verdict
	eligibility eligibility
	roles       []string
	voided      []approval.Person // whose votes this ballot has made void
}

// act applies a click, trying again whenever someone else's commit came first.
// What decide puts in the ballot is committed, even along with a refusal, but not with any other error.
// An error that is not a Refusal or FieldErrors means "not confirmed": the change may still stand.
func (s *Service) act(ctx context.Context, click Click, decide func(*ballot) error) (*ballot, error) {
	if click.Via == approval.ViaAPI {
		click.lookup = offlineAfter(tokenLookups)
	}
	for {
		r, plan, now, err := s.load(ctx, click.Request)
		if errors.Is(err, work.ErrNotFound) {
			return nil, &people.Refusal{Ground: people.Gone}
		} else if err != nil {
			return nil, err
		}
		commit := &work.Commit{Label: work.LabelVerdict, Barrier: true}
		b := &ballot{click: click, change: s.Change(commit, now), plan: plan, request: r}
		b.change.via = click.Via
		b.voter, err = s.find(ctx, click.lookup, click.Person)
		b.change.unchecked = b.voter.Unchecked
		if err == nil {
			err = decide(b)
		}
		if _, refused := errors.AsType[*people.Refusal](err); err != nil && !refused {
			return nil, err // the ballot may be half made
		}
		if people.CannotCheck.Is(err) {
			return nil, err
		}
		if click.deferred != "" && !b.takeDeferred(err) {
			return b, nil
		}
		if len(commit.Requests) > 0 {
			b.change.LapseFollowers(plan)
			b.change.rely(plan)
		}
		if click.Post != nil && r.HasCard() {
			commit.Notify(outgoing.ForCard(r.Card()), outgoing.Notice{Kind: outgoing.Clicked, Place: *click.Post})
		}
		if !commit.Empty() {
			if err := s.cfg.Store.Commit(ctx, commit); errors.Is(err, work.ErrStale) || errors.Is(err, work.ErrLate) {
				continue
			} else if errors.Is(err, work.ErrFrozen) {
				decide = s.refuseAsFrozen(ctx)
				continue
			} else if err != nil {
				return nil, err
			}
		}
		if refusal, ok := errors.AsType[*people.Refusal](err); ok {
			refusal.Request = b.card().Lead()
			s.auditRefusal(ctx, b, refusal)
		}
		return b, err
	}
}

func (b *ballot) card() *approval.Card { return b.plan.Card(b.request.Card()) }

func (b *ballot) version() int { return b.plan.Version(b.request.Card()) }

// recordedRefusals stands for the refused clicks that have their record.
var recordedRefusals = work.Kind[work.Flag]{Prefix: "refused:", Life: work.KeyLife}

// auditRefusal records each kind of refusal once per person and version, so that clicking cannot flood the log.
func (s *Service) auditRefusal(ctx context.Context, b *ballot, refusal *people.Refusal) {
	r := b.request
	once := fmt.Sprintf("%s:%d:%s:%s", r.ID, b.version(), b.voter.Person.SlackID, refusal.Ground)
	commit := &work.Commit{Label: work.LabelVerdict}
	recordedRefusals.New(once, work.Flag{}).Save(commit)
	record := b.change.record(r, approval.EventRefused, b.voter.Person)
	record.Reason = refusal.Error()
	s.Change(commit, b.change.now).audit(r, record)
	if err := s.cfg.Store.Commit(ctx, commit); err != nil && !errors.Is(err, work.ErrStale) {
		s.cfg.Log.WarnContext(ctx, "cannot record a refused click", "request", r.ID, "error", err)
	}
}

// admit lets through someone who may give a verdict on the pending card that they saw.
// It first ends what time or policy has ended already.
func (s *Service) admit(ctx context.Context, b *ballot) (err error) {
	steps := b.plan.OnCard(b.request.Card())
	lead := b.request
	if pending := steps.In(approval.Pending); len(pending) > 0 {
		lead = pending[0]
	}
	terms, obstacle := s.currentTerms(lead, steps.In(approval.Pending))
	if b.eligibility, err = s.eligibility(ctx, b.click.lookup, lead, terms); err != nil {
		return err
	}
	var refusal *people.Refusal
	b.roles, refusal = b.eligibility.roles(b.voter)
	if refusal != nil {
		return refusal
	}
	b.change.endOverdue(b.plan)
	if obstacle != "" {
		b.change.Lapse(steps.In(approval.Pending), obstacle)
	}
	b.pending = steps.In(approval.Pending)
	switch {
	case len(b.pending) == 0:
		return &people.Refusal{Ground: people.Decided}
	case b.click.Version != b.version(), b.click.Digest != "" && b.click.Digest != b.card().Digest():
		return &people.Refusal{Ground: people.Revised}
	}
	b.change.commit.Before = lead.Deadline
	return nil
}

// currentTerms returns the terms that policy now gives the steps of a card. If it no
// longer lets them be decided, it says why, and returns the terms that lead had.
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
			return lead.Terms, fmt.Sprintf("Policy now denies step %d: %v", r.Position()+1, denial)
		} else if !sameTerms(own, terms) {
			return lead.Terms, "Policy now gives its steps different terms."
		}
	}
	return terms, ""
}

// sameTerms reports whether two rules ask the same of a call, whatever their names.
func sameTerms(a, b approval.Terms) bool {
	a.Rule, a.Policy = b.Rule, b.Policy
	return reflect.DeepEqual(a, b)
}

// requireApprover lets through anyone who may read the request, withdraw it, or record what became of it.
func (b *ballot) requireApprover() error {
	return b.voter.RequireConcerned(b.request.Terms.AllSeats(), nil)
}

// requireConcerned lets through the requester too.
func (b *ballot) requireConcerned() error {
	return b.voter.RequireConcerned(b.request.Terms.AllSeats(), b.request.Requester)
}
