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

// This file freezes and unfreezes approvals. A freeze is stored by its scope, as a sentence that says who froze it and why.
// The plain functions serve the command line, which has only the store. The methods serve Slack, and check who asks.

const frozenBeforeStart = "Approvals were frozen before it started."

// Errors for a Freeze or an Unfreeze that changed nothing.
var (
	ErrFrozenAlready = errors.New("approvals are frozen already")
	ErrNotFrozen     = errors.New("approvals are not frozen")
)

// Order is someone freezing or unfreezing.
type Order struct {
	By  approval.Person
	Via approval.Surface // Slack, the API or the command line
	// Text is what they wrote after the command: a scope such as server:db, if any, and for a freeze its reason.
	Text string
}

// Covered says what Freeze froze.
type Covered struct {
	// Scope is "" for everything.
	Scope string
	// Unknown is the scope that the order named, if the bot knows no such scope. Everything was then frozen.
	Unknown string
}

// Freeze keeps every change in a scope from starting until Unfreeze. Once it returns nil, no call in that scope can be
// claimed. Running calls go on. Approved requests lapse in [Service.ShowFreezes], or at the latest in [Unfreeze].
// It does not check who gave the order; [Service.Freeze] does.
func Freeze(ctx context.Context, store Store, o Order) (Covered, error) {
	// Replicas store this list as they start. It is the only value of its kind, so its ID is "".
	known, err := knownScopes.Read(ctx, store, "")
	if err != nil {
		return Covered{}, err
	}
	scope, unknown, reason := splitScope(o.Text, known.Data)
	reason = plaintext.Clip(maskReason(ctx, store, reason), maxQuoteLength)
	// calls.IsBlockOrFreeze recognises this sentence by its wording.
	sentence := fmt.Sprintf("Approvals are frozen, by %s: %s.", o.By, cmp.Or(strings.TrimRight(reason, "."), "no reason was given"))
	if scope != "" {
		sentence = strings.Replace(sentence, "Approvals", "Approvals for "+scope, 1)
	}
	return Covered{Scope: scope, Unknown: unknown}, o.commit(ctx, store, scope, sentence, reason)
}

// maskReason hides in a freeze's reason all that any open card hides. A freeze must not wait, so if those cards cannot be
// read at once, the reason is left out.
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
		secrets = secrets.With(r.Secrets().OnlyValuesIn(reason))
	}
	return secrets.Text(reason)
}

// Unfreeze ends the freeze of the scope that an order names, or that of everything if it names none. It returns what
// is still frozen, even with ErrNotFrozen. It does not check who gave the order.
func Unfreeze(ctx context.Context, store Store, o Order) (Freezes, error) {
	return unfreeze(ctx, store, o, storedScopes)
}

// unfreeze does the work of Unfreeze. scopesOfRequest lists the scopes that a request is in.
func unfreeze(ctx context.Context, store Store, o Order, scopesOfRequest scopeLister) (Freezes, error) {
	freezes, err := ReadFreezes(ctx, store)
	if err != nil {
		return nil, err
	}
	known, err := knownScopes.Read(ctx, store, "")
	if err != nil {
		return nil, err
	}
	// A known scope counts even if it is not frozen, so that "rule:big scale" is not taken for "rule:big". A frozen one
	// counts even if the policy no longer has it.
	scope, unknown, rest := splitScope(o.Text, slices.AppendSeq(known.Data, maps.Keys(freezes)))
	// While several freezes stand, other text may be a mistyped scope. It must not end the freeze of everything.
	mayBeMistyped := scope == "" && rest != "" && len(freezes) > 1
	_, isFrozen := freezes[scope]
	if unknown != "" || mayBeMistyped || !isFrozen {
		return freezes, ErrNotFrozen
	}
	// What was approved before the freeze must not run after it.
	if err := lapseFrozen(ctx, store, freezes, scopesOfRequest); err != nil {
		return freezes, err
	}
	const noSentence, noReason = "", ""
	err = o.commit(ctx, store, scope, noSentence, noReason)
	if err == nil {
		delete(freezes, scope)
	}
	return freezes, err
}

// commit stores the freeze of a scope, with an audit record that is also posted in the policy's channel. sentence says
// who froze it and why, and reason is the why alone. An empty sentence unfreezes the scope.
func (o Order) commit(ctx context.Context, store Store, scope, sentence, reason string) error {
	freezing := sentence != ""
	record := approval.Record{Time: time.Now().UTC(), Event: approval.EventFrozen, Actor: o.By, Via: o.Via, Note: reason, Scope: scope}
	if !freezing {
		record.Event = approval.EventUnfrozen
	}
	for {
		commit := &work.Commit{
			Label:                work.LabelAdmin,
			WaitForRedisReplicas: true,
			Audit:                []work.Audit{{Record: record, Threads: []outgoing.Thread{outgoing.Announcements}}},
		}
		var wasFrozen bool
		var err error
		if scope == "" {
			wasFrozen, err = setWide(ctx, store, commit, sentence)
		} else {
			wasFrozen, err = setNarrow(ctx, store, commit, scope, sentence)
		}
		switch {
		case err != nil:
			return err
		case freezing && wasFrozen:
			return ErrFrozenAlready
		case !freezing && !wasFrozen:
			return ErrNotFrozen
		}
		err = store.Commit(ctx, commit)
		if !errors.Is(err, work.ErrStale) {
			return err
		}
	}
}

// setWide adds the freeze of everything to commit, or its end if sentence is "".
func setWide(ctx context.Context, store Store, commit *work.Commit, sentence string) (wasFrozen bool, _ error) {
	wide, err := work.Freeze.Read(ctx, store, "")
	if err != nil {
		return false, err
	}
	wide.Data = sentence
	if sentence == "" {
		wide.Delete(commit)
	} else {
		wide.Save(commit)
	}
	return wide.Exists(), nil // Exists tells of the value as it was read
}

// setNarrow adds the freeze of one scope to commit, or its end if sentence is "". All such freezes share one stored value.
func setNarrow(ctx context.Context, store Store, commit *work.Commit, scope, sentence string) (wasFrozen bool, _ error) {
	narrow, err := work.NarrowFreezes.Read(ctx, store, "")
	if err != nil {
		return false, err
	}
	wasFrozen = narrow.Data[scope] != ""
	freezes := Freezes{}
	maps.Copy(freezes, narrow.Data)
	freezes[scope] = sentence
	if sentence == "" {
		delete(freezes, scope)
	}
	narrow.Data = freezes
	narrow.Index = slices.Collect(maps.Keys(freezes)) // what a vote's or a claim's commit checks in Redis
	if len(freezes) == 0 {
		narrow.Delete(commit)
	} else {
		narrow.Save(commit)
	}
	return wasFrozen, nil
}

// Freeze is [Freeze], for someone who must be an approver.
func (s *Service) Freeze(ctx context.Context, o Order) (Covered, error) {
	who, err := s.cfg.People.FindApproverOrRequester(ctx, o.By, nil) // with no requester, only an approver passes
	if err != nil {
		return Covered{}, err
	}
	return Freeze(ctx, s.cfg.Store, Order{By: who.Person, Via: o.Via, Text: s.cfg.Mask.Text(o.Text)})
}

// Unfreeze is [Unfreeze], for someone who must be an approver.
func (s *Service) Unfreeze(ctx context.Context, o Order) (Freezes, error) {
	who, err := s.cfg.People.FindApproverOrRequester(ctx, o.By, nil) // with no requester, only an approver passes
	if err != nil {
		return nil, err
	}
	return unfreeze(ctx, s.cfg.Store, Order{By: who.Person, Via: o.Via, Text: o.Text}, s.freezeScopes)
}

// ShowFreezes lapses the approved requests that a freeze covers. It also stores in each pending request which freeze covers
// it now, if any, so that its card shows that. Call it after each freeze and unfreeze, and again after an error.
func (s *Service) ShowFreezes(ctx context.Context) error {
	freezes, err := ReadFreezes(ctx, s.cfg.Store)
	if err != nil {
		return err
	}
	if err := lapseFrozen(ctx, s.cfg.Store, freezes, s.freezeScopes); err != nil {
		return err
	}
	_, err = changeEachOpen(ctx, s.cfg.Store, work.Commit{Label: work.LabelDelivery}, func(c Change, r *approval.Request) {
		sentence := freezes.covering(s.freezeScopes(r))
		if r.State == approval.Pending && sentence != r.Frozen {
			r.Frozen = sentence
			c.save(r)
		}
	})
	if errors.As(err, new(skippedError)) { // only unreadable requests were missed
		return nil
	}
	return err
}

// lapseFrozen lapses every approved request that one of freezes covers. It skips an unreadable request, which cannot run.
func lapseFrozen(ctx context.Context, store Store, freezes Freezes, scopesOfRequest scopeLister) error {
	if len(freezes) == 0 {
		return nil
	}
	for r, err := range store.OpenRequests(ctx) {
		if err == nil && r.State == approval.Approved && freezes.covering(scopesOfRequest(r)) != "" {
			err = lapseIfFrozen(ctx, store, r.ID, scopesOfRequest)
		}
		if err != nil && !errors.Is(err, work.ErrUnreadable) {
			return err
		}
	}
	return nil
}

// lapseIfFrozen lapses a request if it is approved and a freeze covers it.
func lapseIfFrozen(ctx context.Context, store Store, id string, scopesOfRequest scopeLister) error {
	for {
		plan, now, err := store.Plan(ctx, id)
		if err != nil {
			return err
		}
		// The freezes are read after the request, so that one which ended before its approval cannot lapse it.
		freezes, err := ReadFreezes(ctx, store)
		if err != nil {
			return err
		}
		r := plan.Find(id)
		if r.State != approval.Approved || freezes.covering(scopesOfRequest(r)) == "" {
			return nil
		}
		// This need not wait for the Redis replicas, since the end of the freeze comes later and does.
		commit := &work.Commit{Label: work.LabelAdmin}
		Change{commit: commit, now: now}.lapse(r, frozenBeforeStart)
		err = store.Commit(ctx, commit)
		if !errors.Is(err, work.ErrStale) {
			return err
		}
	}
}

// refuseAsFrozen returns a decide function for runClick that only refuses, quoting the freeze that covers scopes.
func (s *Service) refuseAsFrozen(ctx context.Context, scopes []string) func(*clickTx) error {
	freezes, _ := ReadFreezes(ctx, s.cfg.Store) // after an error, the refusal just has no detail
	return func(*clickTx) error { return &people.Refusal{Ground: people.Frozen, Detail: freezes.covering(scopes)} }
}
