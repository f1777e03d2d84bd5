package requests

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/schema"
	"github.com/mastbot/mastbot/internal/work"
)

// inverseOf works out the call that would take a request back. Call it just before the run. It is nil if the rule has
// no Undo, or if what the Undo needs cannot be read.
func (s *Service) inverseOf(ctx context.Context, plan approval.Plan, r *approval.Request) *approval.Inverse {
	undoer := s.cfg.Policy.Undoer(r.Call)
	if undoer == nil || !r.HasCard() {
		return nil
	}
	secrets, secretsErr := s.secretsFor(ctx, plan, r)
	before, reading, err := s.readState(ctx, r.Call)
	err = cmp.Or(secretsErr, err)
	var call approval.Call
	if err == nil {
		call, err = undoer.Inverse(r.Call, before)
	}
	if err == nil {
		call.Args, err = approval.Normalize(call.Args)
	}
	secrets = secrets.Learn(before).Around(before)
	if err != nil {
		s.cfg.Log.InfoContext(ctx, "a call will have no Undo", "request", r.ID, "error", secrets.Learn(err.Error()).Text(err.Error()))
		return nil
	}
	inverse := &approval.Inverse{Tool: call.Tool, Args: call.Args, Mask: secrets.Within(call.Args), OnlyRequester: r.RunsAsAsker}
	if previewer := s.cfg.Policy.Previewer(r.Call); previewer != nil && s.readsAsAsker(ctx, &previewer.Derived, r.Call) {
		inverse.OnlyRequester = true
	}
	if reading.HasDiff && reading.DiffErr == nil {
		inverse.Left = json.RawMessage(jsonval.Compact(reading.To))
	}
	return inverse
}

// Undo proposes the inverse of the clicked request's call, as a request of the person who clicked. That always gets a
// card. A call has at most one open Undo, and none after one has been claimed.
func (s *Service) Undo(ctx context.Context, click Click) error {
	_, err := s.act(ctx, click, func(tx *clickTx) error {
		if err := s.admitUndo(ctx, tx); err != nil {
			return err
		}
		first := tx.request
		call, err := s.undoCall(ctx, tx)
		if err != nil {
			return err
		}
		epoch, err := s.cfg.Store.Epoch(ctx)
		if err != nil {
			return err
		}
		secrets, err := s.secretsFor(ctx, tx.plan, first)
		if err != nil {
			return err
		}
		secrets = secrets.With(first.Inverse.Mask)
		tx.change.commit.NewWork = true
		plan := s.Open(ctx, tx.change.commit, tx.change.now, Opening{
			Origin: first.Origin, Conversation: first.Conversation, Direct: first.Direct, Requester: &tx.voter.Person,
			Secrets: secrets, Epoch: epoch, Calls: []NewCall{call},
			Doubted: epoch > first.Ended.UnixMilli(), // Redis may have forgotten an earlier Undo
			undoing: s.compareWithFirst(ctx, first, secrets),
		})
		first.LatestUndo = &approval.LatestUndo{Request: plan[0].ID, State: approval.Pending}
		tx.change.save(first) // which is what keeps two clicks from making two requests
		tx.change.LapseFollowers(tx.plan)
		return nil
	})
	return err
}

func noUndo(reason string) error { return &people.Refusal{Ground: people.NoUndo, Detail: reason} }

// admitUndo returns a refusal unless the clicked request can be undone now, and the person asked for it or could vote on it.
func (s *Service) admitUndo(ctx context.Context, tx *clickTx) error {
	r := tx.request
	isRequester := r.Requester != nil && tx.voter.Barred == "" && tx.voter.Matches(*r.Requester)
	if !isRequester || !s.mayAsk(tx.voter, r) {
		terms, _ := s.currentTerms(r, nil) // no other step of its card matters here
		e, err := s.eligibility(ctx, tx.click.lookup, r, terms)
		if err != nil {
			return err
		}
		if _, refusal := e.roles(tx.voter); refusal != nil {
			return refusal
		}
	}
	if r.State != approval.Succeeded || r.Inverse == nil || tx.change.reached(r.Ended.Add(approval.UndoFor)) {
		return noUndo("This call can no longer be undone from its card.")
	}
	if r.Inverse.OnlyRequester && !isRequester {
		return noUndo("This call used the account of whoever asked, so only they may undo it.")
	}
	if r.LatestUndo == nil {
		return nil
	}
	switch earlier, _, _, err := s.load(ctx, r.LatestUndo.Request); {
	case errors.Is(err, work.ErrNotFound), err == nil && wasClaimed(earlier): // one that was deleted may have run
		return noUndo("An Undo of this call has been started already.")
	case err != nil:
		return err
	case !earlier.State.Ended():
		return noUndo(earlier.Requester.String() + " has proposed one already, and its card is open.")
	}
	return nil
}

// wasClaimed reports whether a request got its claim. One that ended unknown with no claim counts, since Redis may
// have lost that.
func wasClaimed(r *approval.Request) bool { return r.Claim != nil || r.State.Started() }

// undoCall returns the clicked request's inverse as a new call, or a refusal if that could not be asked for.
func (s *Service) undoCall(ctx context.Context, tx *clickTx) (_ NewCall, err error) {
	first := tx.request
	secrets := s.cfg.Mask.With(first.Inverse.Mask).Around(first.Inverse.Args)
	c := NewCall{NeedsPerson: true, Call: approval.Call{
		Origin: first.Origin, Agent: first.Call.Agent, Caller: first.Call.Caller, Tool: first.Inverse.Tool, Args: first.Inverse.Args,
	}.AskedBy(&tx.voter.Person, tx.change.now)}
	c.Call, c.Schema, err = s.cfg.Reader.Describe(ctx, c.Call)
	if err == nil {
		err = calls.Fit(c.Call.Args, schema.Parse(c.Schema))
	}
	if err != nil {
		return c, noUndo("It cannot be made: " + secrets.Text(err.Error()))
	}
	_, denial := s.cfg.Policy.Terms(c.Call)
	frozen, err := s.Frozen(ctx, c.Call)
	switch {
	case err != nil:
		return c, err
	case denial != nil:
		return c, noUndo("Policy denies it: " + secrets.Text(denial.Error()))
	case c.Call.Server != first.Call.Server && c.Call.Caller != "" && !s.callerMayUse(ctx, c.Call):
		return c, noUndo("Its tool is on a server that this caller may not use.")
	case s.cfg.Policy.OnMutationOf(c.Call) == calls.OnMutationDryRun:
		return c, noUndo("Policy is dry_run for it.")
	case frozen != "":
		return c, noUndo(frozen)
	}
	return c, nil
}

// compareWithFirst returns what an Undo knows of first, the call that it takes back. That includes how things have
// changed since first ran, if that can be read.
func (s *Service) compareWithFirst(ctx context.Context, first *approval.Request, secrets mask.Mask) *approval.Undoing {
	u := &approval.Undoing{Request: first.ID, Card: first.Card(), Channel: first.Terms.Channel}
	left, _, err := jsonval.Decode(first.Inverse.Left)
	if err != nil { // Left is empty if the first call had no diff
		return u
	}
	result, state, _ := s.readState(ctx, first.Call) // after an error, state has no diff
	u.Found = digestOfState(first.Salt, state)
	if u.Found == "" {
		return u
	}
	if now := touched(state.From, left); !reflect.DeepEqual(now, left) {
		moved := secrets.Learn(result).Around(result).DiffSinceCall(first.Call.Args, state.Label, left, now)
		u.Moved = moved[:min(len(moved), maxDiffLines)]
	}
	return u
}

// movedSinceUndoCard says why what an Undo's card said of the first call's state no longer holds. It is "" if that
// holds or cannot be read, and for any other request.
func (s *Service) movedSinceUndoCard(ctx context.Context, r *approval.Request) (string, error) {
	if r.Undoing == nil || r.Undoing.Found == "" {
		return "", nil
	}
	first, _, _, err := s.load(ctx, r.Undoing.Request)
	if errors.Is(err, work.ErrNotFound) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	_, state, _ := s.readState(ctx, first.Call)
	if found := digestOfState(first.Salt, state); found != "" && found != r.Undoing.Found {
		return "Things changed since the card was made: what this Undo would replace is no longer what it was then.", nil
	}
	return "", nil
}

// NoteUndo has the card of a call say what has become of its Undo. id is the Undo's, and link leads to the Undo's card.
func (s *Service) NoteUndo(ctx context.Context, id, link string) error {
	undo, _, _, err := s.load(ctx, id)
	if err != nil {
		return err
	}
	latest := approval.LatestUndo{Request: id, State: approval.Pending, Link: link}
	if undo.State.Ended() {
		latest.State = undo.State
		latest.Claimed = wasClaimed(undo)
		passed := undo.Ending.Postcheck == nil || undo.Ending.Finding() == approval.CheckPassed
		latest.Worked = undo.State == approval.Succeeded && undo.Proposed == nil && passed
	}
	first, _, now, err := s.load(ctx, undo.Undoing.Request)
	if errors.Is(err, work.ErrNotFound) {
		return nil
	} else if err != nil || first.LatestUndo == nil || first.LatestUndo.Request != id || *first.LatestUndo == latest {
		return err
	}
	first.LatestUndo = &latest
	commit := &work.Commit{Label: work.LabelDelivery}
	s.Change(commit, now).save(first)
	return s.cfg.Store.Commit(ctx, commit)
}
