package requests

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/lane"
	"github.com/mastbot/mastbot/internal/mask"
	"github.com/mastbot/mastbot/internal/people"
	"github.com/mastbot/mastbot/internal/plaintext"
	"github.com/mastbot/mastbot/internal/work"
)

const frozenBeforeStart = "Approvals were frozen before it started."

// Errors for a Freeze or an Unfreeze that changed nothing.
var (
	ErrFrozenAlready = errors.New("approvals are frozen already")
	ErrNotFrozen     = errors.New("approvals are not frozen")
)

// Order is someone freezing or unfreezing.
type Order struct {
	By     approval.Person
	Via    approval.Surface
	Reason string // for a freeze
}

// Freeze keeps every call from starting until Unfreeze. Once it returns nil, no claim commits.
func Freeze(ctx context.Context, store Store, o Order) error {
	o.Reason = plaintext.Clip(maskReason(ctx, store, strings.TrimSpace(o.Reason)), maxQuoteLength)
	words := fmt.Sprintf("Approvals are frozen, by %s: %s.", o.By, strings.TrimRight(o.Reason, "."))
	err := order(ctx, store, o, approval.EventFrozen, &work.Mark{Name: work.FreezeMark, Value: []byte(words), Life: work.Forever})
	if errors.Is(err, work.ErrStale) {
		return ErrFrozenAlready
	} else if err != nil {
		return err
	}
	// Whatever this misses lapses when it is claimed.
	tidy, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = sweep(tidy, store, work.Commit{Label: work.LabelOperator}, func(c Change, r *approval.Request) {
		if r.State == approval.Approved {
			c.lapse(r, frozenBeforeStart)
		}
	})
	return nil
}

// maskReason hides in a freeze's reason all that any open card hides. A freeze must not wait,
// so if those cards cannot be read at once, the reason is left out.
func maskReason(ctx context.Context, store Store, reason string) string {
	ctx, cancel := context.WithTimeout(ctx, 1200*time.Millisecond)
	defer cancel()
	var secrets mask.Mask
	for r, err := range store.OpenRequests(ctx) {
		if errors.Is(err, work.ErrUnreadable) {
			continue
		} else if err != nil || ctx.Err() != nil {
			return "(the reason was left out, as it could not be checked for secrets in time)"
		}
		secrets = secrets.With(r.Secrets().Within(reason))
	}
	return secrets.Text(reason)
}

// Unfreeze ends a freeze.
func Unfreeze(ctx context.Context, store Store, o Order) error {
	mark, err := store.Mark(ctx, work.FreezeMark)
	if err != nil {
		return err
	} else if mark.Version == "" {
		return ErrNotFrozen
	}
	return order(ctx, store, o, approval.EventUnfrozen, mark)
}

func order(ctx context.Context, store Store, o Order, event approval.Event, mark *work.Mark) error {
	record := approval.Record{Time: time.Now().UTC(), Event: event, Actor: o.By, Via: o.Via, Note: o.Reason}
	return store.Commit(ctx, &work.Commit{
		Label: work.LabelOperator, Barrier: true, Marks: []*work.Mark{mark},
		Audit: []work.Audit{{Record: record, Lanes: []lane.Lane{lane.Announcements}}},
	})
}

// SetFrozen is Freeze or Unfreeze, for someone who must be an approver.
func (s *Service) SetFrozen(ctx context.Context, frozen bool, o Order) error {
	who, err := s.cfg.People.FindConcerned(ctx, o.By, nil)
	if err != nil {
		return err
	}
	o.By = who.Person
	o.Reason = s.cfg.Mask.Text(o.Reason)
	if frozen {
		return Freeze(ctx, s.cfg.Store, o)
	}
	return Unfreeze(ctx, s.cfg.Store, o)
}

// Frozen says who froze approvals and why, or is "" if they are not frozen.
func (s *Service) Frozen(ctx context.Context) (string, error) {
	mark, err := s.cfg.Store.Mark(ctx, work.FreezeMark)
	if err != nil {
		return "", err
	}
	return string(mark.Value), nil
}

func (s *Service) refuseAsFrozen(ctx context.Context) func(*ballot) error {
	words, _ := s.Frozen(ctx)
	return func(*ballot) error { return &people.Refusal{Ground: people.Frozen, Detail: words} }
}
