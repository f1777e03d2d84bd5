package requests

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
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
	By  approval.Person
	Via approval.Surface
	// Text is what they wrote after the command: a scope such as server:db, if any, and for a freeze its reason.
	Text string
}

// Covered is what a freeze came to cover.
type Covered struct {
	// Scope is "" for everything.
	Scope string
	// Unknown is the scope that the order named, if the bot knows no such scope. Everything was then frozen.
	Unknown string
}

// Freeze keeps every change in a scope from starting until Unfreeze. Once it returns nil, no such claim commits.
// Approved requests lapse, and running calls go on. It does not check who gave the order; [Service.Freeze] does.
func Freeze(ctx context.Context, store Store, o Order) (Covered, error) {
	known, err := knownScopes.Read(ctx, store, "")
	if err != nil {
		return Covered{}, err
	}
	scope, unknown, reason := splitScope(o.Text, known.Data)
	reason = plaintext.Clip(maskReason(ctx, store, reason), maxQuoteLength)
	words := fmt.Sprintf("Approvals are frozen, by %s: %s.", o.By, cmp.Or(strings.TrimRight(reason, "."), "no reason was given"))
	if scope != "" {
		words = strings.Replace(words, "Approvals", "Approvals for "+scope, 1)
	}
	covered := Covered{scope, unknown}
	if err := o.set(ctx, store, scope, words, reason); err != nil {
		return covered, err
	}
	// Whatever this misses lapses when it is claimed.
	tidy, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = sweep(tidy, store, work.Commit{Label: work.LabelOperator}, func(c Change, r *approval.Request) {
		if r.State == approval.Approved && (scope == "" || slices.Contains(scopesOf(r.Call, r.Terms.Rule), scope)) {
			c.lapse(r, frozenBeforeStart)
		}
	})
	return covered, nil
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

// Unfreeze ends the freeze of the scope that an order names, or that of everything if it names none. It returns what
// is still frozen, also with ErrNotFrozen. It does not check who gave the order.
func Unfreeze(ctx context.Context, store Store, o Order) (Freezes, error) {
	freezes, err := ReadFreezes(ctx, store)
	if err != nil {
		return nil, err
	}
	scope, unknown, rest := splitScope(o.Text, slices.Collect(maps.Keys(freezes)))
	// While several freezes stand, other text may be a mistyped scope. It must not end the freeze of everything.
	mayBeMistyped := scope == "" && rest != "" && len(freezes) > 1
	if unknown != "" || mayBeMistyped {
		return freezes, ErrNotFrozen
	}
	err = o.set(ctx, store, scope, "", "")
	if err == nil {
		delete(freezes, scope)
	}
	return freezes, err
}

// set freezes a scope, where "" is everything. words is the sentence that says who froze it and why. If words is "",
// set unfreezes the scope. Its record is announced to everyone.
func (o Order) set(ctx context.Context, store Store, scope, words, reason string) error {
	record := approval.Record{Time: time.Now().UTC(), Event: approval.EventFrozen, Actor: o.By, Via: o.Via, Note: reason, Scope: scope}
	if words == "" {
		record.Event = approval.EventUnfrozen
	}
	for {
		commit := &work.Commit{
			Label: work.LabelOperator, Barrier: true,
			Audit: []work.Audit{{Record: record, Threads: []outgoing.Thread{outgoing.Announcements}}},
		}
		change := setNarrow
		if scope == "" {
			change = setWide
		}
		switch wasFrozen, err := change(ctx, store, commit, scope, words); {
		case err != nil:
			return err
		case wasFrozen && words != "":
			return ErrFrozenAlready
		case !wasFrozen && words == "":
			return ErrNotFrozen
		}
		if err := store.Commit(ctx, commit); !errors.Is(err, work.ErrStale) {
			return err
		}
	}
}

func setWide(ctx context.Context, store Store, commit *work.Commit, _, words string) (wasFrozen bool, _ error) {
	wide, err := work.Freeze.Read(ctx, store, "")
	if err != nil {
		return false, err
	}
	wide.Data = words
	if words == "" {
		wide.Delete(commit)
	} else {
		wide.Save(commit)
	}
	return wide.Exists(), nil
}

func setNarrow(ctx context.Context, store Store, commit *work.Commit, scope, words string) (wasFrozen bool, _ error) {
	narrow, err := work.NarrowFreezes.Read(ctx, store, "")
	if err != nil {
		return false, err
	}
	wasFrozen = narrow.Data[scope] != ""
	freezes := Freezes{}
	maps.Copy(freezes, narrow.Data)
	freezes[scope] = words
	if words == "" {
		delete(freezes, scope)
	}
	narrow.Data = freezes
	narrow.Index = slices.Collect(maps.Keys(freezes))
	if len(freezes) == 0 {
		narrow.Delete(commit)
	} else {
		narrow.Save(commit)
	}
	return wasFrozen, nil
}

// Freeze is [Freeze], for someone who must be an approver.
func (s *Service) Freeze(ctx context.Context, o Order) (Covered, error) {
	who, err := s.cfg.People.FindApproverOrRequester(ctx, o.By, nil)
	if err != nil {
		return Covered{}, err
	}
	return Freeze(ctx, s.cfg.Store, Order{who.Person, o.Via, s.cfg.Mask.Text(o.Text)})
}

// Unfreeze is [Unfreeze], for someone who must be an approver.
func (s *Service) Unfreeze(ctx context.Context, o Order) (Freezes, error) {
	who, err := s.cfg.People.FindApproverOrRequester(ctx, o.By, nil)
	if err != nil {
		return nil, err
	}
	return Unfreeze(ctx, s.cfg.Store, Order{who.Person, o.Via, o.Text})
}

// ShowFreezes has each pending request say which freeze covers it now, if any.
func (s *Service) ShowFreezes(ctx context.Context) error {
	freezes, err := ReadFreezes(ctx, s.cfg.Store)
	if err != nil {
		return err
	}
	_, err = sweep(ctx, s.cfg.Store, work.Commit{Label: work.LabelDelivery}, func(c Change, r *approval.Request) {
		if words := freezes.covering(s.scopes(r)); r.State == approval.Pending && words != r.Frozen {
			r.Frozen = words
			c.save(r)
		}
	})
	if errors.As(err, new(skippedError)) { // only unreadable requests were missed
		return nil
	}
	return err
}

func (s *Service) refuseAsFrozen(ctx context.Context, scopes []string) func(*clickTx) error {
	freezes, _ := ReadFreezes(ctx, s.cfg.Store)
	return func(*clickTx) error { return &people.Refusal{Ground: people.Frozen, Detail: freezes.covering(scopes)} }
}
