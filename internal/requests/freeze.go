package requests

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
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

// Freeze keeps every change from starting until Unfreeze. Once it returns nil, no claim commits. Approved
// requests lapse, and running calls go on. It does not check who gave the order; [Service.SetFrozen] does.
func Freeze(ctx context.Context, store Store, o Order) error {
	o.Reason = plaintext.Clip(maskReason(ctx, store, strings.TrimSpace(o.Reason)), maxQuoteLength)
	words := fmt.Sprintf("Approvals are frozen, by %s: %s.", o.By, strings.TrimRight(o.Reason, "."))
	commit := o.commit(approval.EventFrozen)
	work.Freeze.New("", words).Save(commit)
	err := store.Commit(ctx, commit)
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

// Unfreeze ends a freeze, or returns ErrNotFrozen. It does not check who gave the order.
func Unfreeze(ctx context.Context, store Store, o Order) error {
	freeze, err := work.Freeze.Read(ctx, store, "")
	if err != nil {
		return err
	}
	if !freeze.Exists() {
		return ErrNotFrozen
	}
	commit := o.commit(approval.EventUnfrozen)
	freeze.Delete(commit)
	return store.Commit(ctx, commit)
}

// commit begins the commit of an order, with its record, which is announced to everyone.
func (o Order) commit(event approval.Event) *work.Commit {
	record := approval.Record{Time: time.Now().UTC(), Event: event, Actor: o.By, Via: o.Via, Note: o.Reason}
	return &work.Commit{
		Label: work.LabelOperator, Barrier: true,
		Audit: []work.Audit{{Record: record, Threads: []outgoing.Thread{outgoing.Announcements}}},
	}
}

// SetFrozen is Freeze or Unfreeze, for someone who must be an approver.
func (s *Service) SetFrozen(ctx context.Context, frozen bool, o Order) error {
	who, err := s.cfg.People.FindApproverOrRequester(ctx, o.By, nil)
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
	freeze, err := work.Freeze.Read(ctx, s.cfg.Store, "")
	if err != nil {
		return "", err
	}
	return freeze.Data, nil
}

func (s *Service) refuseAsFrozen(ctx context.Context) func(*clickTx) error {
	words, _ := s.Frozen(ctx)
	return func(*clickTx) error { return &people.Refusal{Ground: people.Frozen, Detail: words} }
}
