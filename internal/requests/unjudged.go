package requests

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/lane"
	"github.com/mastbot/mastbot/internal/people"
	"github.com/mastbot/mastbot/internal/work"
)

const (
	maxWaiting   = 100
	rejudgeAfter = time.Second
)

// give judges a verdict now if it can. Otherwise it stores it for [Service.JudgeStored], and returns the refusal people.Deferred.
func (s *Service) give(ctx context.Context, click Click, v approval.Verdict) error {
	err := s.judge(hurried(ctx), click, v)
	if !people.CannotCheck.Is(err) || click.Via != approval.ViaSlack {
		return err
	}
	waiting := approval.Unjudged{Verdict: v, ID: work.NewToken(), Request: click.Request, By: click.Person, Version: click.Version}
	for {
		if stored := s.store(ctx, click, waiting); errors.Is(stored, errNoRoom) {
			return err
		} else if !errors.Is(stored, work.ErrStale) {
			return cmp.Or[error](stored, &people.Refusal{Ground: people.Deferred})
		}
	}
}

var errNoRoom = errors.New("no more clicks can wait on this request")

// store keeps a click with a step that has yet to start. It saves all such steps, so that a claim which was prepared before fails.
func (s *Service) store(ctx context.Context, click Click, waiting approval.Unjudged) error {
	r, plan, now, err := s.load(ctx, click.Request)
	if err != nil {
		return err
	}
	commit := &work.Commit{Label: work.LabelVerdict, Barrier: true}
	for _, step := range plan {
		if step.State.Stoppable() {
			s.Change(commit, now).save(step)
		}
	}
	if commit.Empty() {
		return &people.Refusal{Ground: people.Decided, Request: r.View()}
	}
	if !r.State.Stoppable() {
		r = commit.Requests[len(commit.Requests)-1]
	}
	r.Waiting = slices.DeleteFunc(r.Waiting, func(u approval.Unjudged) bool {
		return u.By == waiting.By && u.Act == waiting.Act && u.Request == waiting.Request
	})
	if r.Waiting = append(r.Waiting, waiting); len(r.Waiting) > maxWaiting {
		return errNoRoom
	}
	return s.cfg.Store.Commit(ctx, commit)
}

// JudgeStored judges the clicks that wait with one request, in the order in which they came.
func (s *Service) JudgeStored(ctx context.Context, lease work.Lease) (work.Reschedule, error) {
	r, plan, _, err := s.load(ctx, lease.Job)
	if errors.Is(err, work.ErrNotFound) {
		return work.Reschedule{Done: true}, nil
	} else if err != nil {
		return work.Reschedule{}, err
	}
	next := work.Reschedule{Done: true}
	matters := slices.ContainsFunc(plan, func(step *approval.Request) bool { return !step.State.Ended() })
	for _, u := range r.Waiting {
		err := s.judge(ctx, Click{Request: u.Request, Version: u.Version, Person: u.By, Via: approval.ViaSlack, stored: u.ID}, u.Verdict)
		if people.CannotCheck.Is(err) || r.State == approval.Running {
			next = work.Reschedule{After: rejudgeAfter, Done: !matters}
		} else if err != nil && !errors.As(err, new(*people.Refusal)) {
			return next, err
		}
	}
	return next, nil
}

// takeStored removes the ballot's click from where it waited, and has its giver told of a refusal. It
// reports false if the click is not there, or cannot be removed yet: only its runner may write a running step.
func (b *ballot) takeStored(outcome error) bool {
	for _, r := range b.plan {
		i := slices.IndexFunc(r.Waiting, func(u approval.Unjudged) bool { return u.ID == b.click.stored })
		if i < 0 || r.State == approval.Running {
			continue
		}
		r.Waiting = slices.Delete(r.Waiting, i, i+1)
		b.change.save(r)
		if refusal, ok := errors.AsType[*people.Refusal](outcome); ok {
			b.change.commit.Notify(lane.OfCard(b.request.Card()), lane.Notice{Kind: lane.Refused, Person: b.click.Person, Text: string(refusal.Ground)})
		}
		return true
	}
	return false
}
