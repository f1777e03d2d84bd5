package requests

import (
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
	"github.com/mastbot/mastbot/policy"
)

// An Undo takes back an earlier call, which this file calls the first call. Just before the first call runs, inverseOf
// works out the opposite call, and that is stored with the claim. A click on Undo later opens a new request for the
// inverse, which needs approval like any other. NoteUndo then shows on the first call's card how that request is going.

// inverseOf works out the call that would take a request back. Call it just before the run. It is nil if the rule has
// no Undo, or if what the Undo needs cannot be read.
func (s *Service) inverseOf(ctx context.Context, plan approval.Plan, r *approval.Request) *approval.Inverse {
	undoer := s.cfg.Policy.Undoer(r.Call)
	if undoer == nil || !r.HasCard() {
		return nil
	}
	secrets, secretsErr := s.secretsFor(ctx, plan, r)
	before, reading, err := s.readState(ctx, r.Call)
	if secretsErr != nil {
		err = secretsErr
	}
	var call approval.Call
	if err == nil {
		call, err = inverseCall(undoer, r.Call, before)
	}
	secrets = secrets.Learn(before).WithSecretsOf(before)
	if err != nil {
		s.cfg.Log.InfoContext(ctx, "a call will have no Undo", "request", r.ID, "error", secrets.Learn(err.Error()).Text(err.Error()))
		return nil
	}
	inverse := &approval.Inverse{Tool: call.Tool, Args: call.Args, Mask: secrets.OnlyValuesIn(call.Args)}
	// The Undo's card will show what was read here. If that or the call used the requester's account, only they may ask.
	inverse.OnlyRequester = r.RunsAsAsker || s.previewsAsAsker(ctx, r.Call)
	if reading.HasDiff && reading.DiffErr == nil {
		inverse.Left = json.RawMessage(jsonval.Compact(reading.To)) // the state that the first call should leave behind
	}
	return inverse
}

// inverseCall evaluates a rule's undo for a call. before is the result of the call's preview, read just before it runs.
func inverseCall(undoer *policy.Undoer, first approval.Call, before any) (approval.Call, error) {
	call, err := undoer.Inverse(first, before)
	if err != nil {
		return call, err
	}
	call.Args, err = approval.Normalize(call.Args) // keeps only JSON's types, and enforces the limits on arguments
	return call, err
}

// Undo proposes the inverse of the clicked request's call, as a request of the person who clicked. That always gets a
// card. A call has at most one open Undo, and none after one that may have run.
func (s *Service) Undo(ctx context.Context, click Click) error {
	_, err := s.runClick(ctx, click, func(tx *clickTx) error {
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
		tx.change.commit.NewWork = true // so it is refused when Redis is nearly full
		plan := s.Open(ctx, tx.change.commit, tx.change.now, Opening{
			Origin:       first.Origin,
			Conversation: first.Conversation,
			Direct:       first.Direct,
			Requester:    &tx.clicker.Person,
			Secrets:      secrets,
			Epoch:        epoch,
			Calls:        []NewCall{call},
			Doubted:      epoch > first.Ended.UnixMilli(), // Redis may have forgotten an earlier Undo
			undoing:      s.compareWithFirst(ctx, first, secrets),
		})
		first.LatestUndo = &approval.LatestUndo{Request: plan[0].ID, State: approval.Pending}
		tx.change.save(first) // of two clicks at once, the second then has a stale commit, and makes no request
		// With LatestUndo set, this lapses the later steps of the first call's plan. They may rely on what is being undone.
		tx.change.LapseBlockedSteps(tx.plan)
		return nil
	})
	return err
}

func noUndo(reason string) error { return &people.Refusal{Ground: people.NoUndo, Detail: reason} }

// admitUndo returns a refusal unless the clicked request can be undone now, and the person asked for it or could vote on it.
func (s *Service) admitUndo(ctx context.Context, tx *clickTx) error {
	r := tx.request
	isBarred := tx.clicker.WhyBarred != ""
	isRequester := r.Requester != nil && !isBarred && tx.clicker.Matches(*r.Requester)
	// Anyone but a requester who could still ask for this call must have a role in which they could vote on it.
	if !isRequester || !s.mayAsk(tx.clicker, r) {
		terms, _ := s.currentTerms(r, nil) // no other step of its card matters here
		e, err := s.eligibilityFor(ctx, tx.click.lookup, r, terms)
		if err != nil {
			return err
		}
		if _, refusal := e.roles(tx.clicker); refusal != nil {
			return refusal
		}
	}
	tooLate := tx.change.reached(r.Ended.Add(approval.UndoFor))
	if r.State != approval.Succeeded || r.Inverse == nil || tooLate {
		return noUndo("This call can no longer be undone from its card.")
	}
	if r.Inverse.OnlyRequester && !isRequester {
		return noUndo("This call used the account of whoever asked, so only they may undo it.")
	}
	earlier, err := s.latestUndo(ctx, r)
	switch {
	case err != nil:
		return err
	case undoMayHaveRun(r, earlier):
		return noUndo("An Undo of this call has been started already.")
	case earlier != nil && !earlier.State.Ended():
		return noUndo(earlier.Requester.String() + " has proposed one already, and its card is open.")
	}
	return nil
}

// latestUndo reads the request of the last Undo that was proposed for first. It is nil if there was none, or if that
// request has been deleted.
func (s *Service) latestUndo(ctx context.Context, first *approval.Request) (*approval.Request, error) {
	if first.LatestUndo == nil {
		return nil, nil
	}
	undo, _, _, err := s.load(ctx, first.LatestUndo.Request)
	if errors.Is(err, work.ErrNotFound) {
		return nil, nil
	}
	return undo, err
}

// undoMayHaveRun reports whether an Undo of first may have called its tool. undo is what latestUndo returned.
// An Undo that lapsed has not, even if it was claimed. One whose claim Redis may have lost has ended unknown.
func undoMayHaveRun(first, undo *approval.Request) bool {
	switch noted := first.LatestUndo; {
	case undo != nil:
		return undo.State.MayHaveRun()
	case noted != nil: // its request has been deleted, so it may have run unless some other ending was noted
		return noted.Claimed || !noted.State.Ended()
	}
	return false
}

// undoCall returns the clicked request's inverse as a new call, or a refusal if that could not be asked for.
// admitUndo must have passed, so that there is an Inverse.
func (s *Service) undoCall(ctx context.Context, tx *clickTx) (_ NewCall, err error) {
	first := tx.request
	secrets := s.cfg.Mask.With(first.Inverse.Mask).WithSecretsOf(first.Inverse.Args)
	inverse := approval.Call{
		Origin: first.Origin,
		Agent:  first.Call.Agent,
		Caller: first.Call.Caller,
		Tool:   first.Inverse.Tool,
		Args:   first.Inverse.Args,
	}
	c := NewCall{NeedsPerson: true, Call: inverse.AskedBy(&tx.clicker.Person, tx.change.now)}
	c.Call, c.Schema, err = s.cfg.Reader.Describe(ctx, c.Call) // finds the tool, and fills in the call's Server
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

// compareWithFirst returns what an Undo's card says of the first call. It makes the first call's preview again. If the
// state is no longer what that call left behind, Moved holds the diff. Found is a digest of the state as it is now, by
// which it is compared once more before the Undo runs. Both are empty if the state cannot be read.
func (s *Service) compareWithFirst(ctx context.Context, first *approval.Request, secrets mask.Mask) *approval.Undoing {
	u := &approval.Undoing{Request: first.ID, Card: first.Card(), Channel: first.Terms.Channel}
	leftBehind, _, err := jsonval.Decode(first.Inverse.Left)
	if err != nil { // Left is empty if the first call had no diff
		return u
	}
	result, state, _ := s.readState(ctx, first.Call) // after an error, state has no diff
	u.Found = digestOfState(first.Salt, state)
	if u.Found == "" {
		return u
	}
	current := touchedPart(state.From, leftBehind) // state.From is the state now; keep the part that the first call set
	if !reflect.DeepEqual(current, leftBehind) {
		// state.Label names the value if it is a lone one, such as "replicas".
		moved := secrets.Learn(result).WithSecretsOf(result).DiffSinceCall(first.Call.Args, state.Label, leftBehind, current)
		u.Moved = moved[:min(len(moved), maxDiffLines)]
	}
	return u
}

// whyUndoIsOutdated says why an Undo must not run, if the state that it would replace has changed since its card was
// made. It is "" if that state is the same or cannot be read, and for a request that is not an Undo.
func (s *Service) whyUndoIsOutdated(ctx context.Context, r *approval.Request) (string, error) {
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

// NoteUndo copies the state of an Undo into the first call's request, so that the first call's card shows it. id is the
// Undo's ID, and link leads to the Undo's card.
func (s *Service) NoteUndo(ctx context.Context, id, link string) error {
	undo, _, _, err := s.load(ctx, id)
	if err != nil {
		return err
	}
	latest := approval.LatestUndo{Request: id, State: approval.Pending, Link: link}
	if undo.State.Ended() {
		latest.State = undo.State
		latest.Claimed = undo.State.MayHaveRun()
		passed := undo.Ending.Postcheck == nil || undo.Ending.Finding() == approval.CheckPassed
		unedited := undo.Proposed == nil // Proposed keeps the original arguments only after an edit
		latest.Worked = undo.State == approval.Succeeded && unedited && passed
	}
	first, _, now, err := s.load(ctx, undo.Undoing.Request)
	if errors.Is(err, work.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	isLatest := first.LatestUndo != nil && first.LatestUndo.Request == id
	if !isLatest || *first.LatestUndo == latest { // another Undo has followed it, or there is nothing new
		return nil
	}
	first.LatestUndo = &latest
	commit := &work.Commit{Label: work.LabelDelivery}
	s.Change(commit, now).save(first)
	return s.cfg.Store.Commit(ctx, commit)
}
