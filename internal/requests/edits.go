package requests

import (
	"context"
	"crypto/rand"
	"reflect"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/schema"
	"github.com/mastbot/mastbot/internal/work"
)

// An approver edits a call in three steps. Editable gives them the real arguments for the form. Draft checks and
// previews what they typed, and stores it apart from the request. Edit confirms that draft, and only then does the call change.

// editPreviewTimeout leaves time to answer the form within the three seconds that Slack allows.
const editPreviewTimeout = 1800 * time.Millisecond

// draft is a checked edit that its author has yet to confirm.
type draft struct {
	Owner   draftOwner        `json:"click"`
	Args    approval.Args     `json:"args"`
	Mask    mask.Mask         `json:"mask"`
	Preview *approval.Preview `json:"preview,omitempty"`
}

// drafts holds the unconfirmed edits, by draft ID.
var drafts = work.Kind[draft]{Prefix: "draft:", Life: time.Hour}

// draftOwner is who may confirm a draft, and on which version of which card.
type draftOwner struct {
	Request string
	Version int    `json:"Revision"` // of the card; the JSON name is part of the stored format
	User    string // a Slack ID
}

func (tx *clickTx) draftOwner() draftOwner {
	return draftOwner{Request: tx.click.Request, Version: tx.click.Version, User: tx.clicker.Person.SlackID}
}

// Review is a draft as its author is shown it. All of it is masked.
type Review struct {
	Draft string         // the ID to confirm it by
	Call  *approval.View // as it would be after the edit
	// Diff is the change from the call as it stands. It is empty if the edit changes nothing.
	Diff []string
	// CastsVote reports whether confirming casts a vote. Missing is how many votes are needed after the editor's.
	CastsVote bool
	Missing   int
}

// Editable returns a request, secrets included, to someone who may edit it now.
func (s *Service) Editable(ctx context.Context, click Click) (*approval.Request, error) {
	tx, err := s.runClick(ctx, click, func(tx *clickTx) error { return s.admitEditor(ctx, tx) })
	if err != nil {
		return nil, err
	}
	return tx.request, nil
}

// admitEditor returns a refusal unless the person may vote on the card now, and may also edit the clicked step.
func (s *Service) admitEditor(ctx context.Context, tx *clickTx) error {
	if err := s.admitVoter(ctx, tx); err != nil {
		return err
	}
	if tx.request.State != approval.Pending {
		return &people.Refusal{Ground: people.Decided}
	}
	return s.requireOwnAccount(ctx, tx, tx.request.Call)
}

// requireOwnAccount refuses anyone but the requester if a call, its preview or its postcheck uses the requester's own
// account. An editor would otherwise choose what that account reads or changes.
func (s *Service) requireOwnAccount(ctx context.Context, tx *clickTx, call approval.Call) error {
	r := tx.request
	if r.Requester == nil || tx.clicker.Matches(*r.Requester) {
		return nil
	}
	if r.RunsAsAsker || s.previewsAsAsker(ctx, call) || s.postchecksAsAsker(ctx, call) {
		return &people.Refusal{Ground: people.EditNotOwn}
	}
	return nil
}

// Draft checks an edit, previews it, and keeps it for an hour for its author to confirm with [Service.Edit].
// The call stays as it is until then. Arguments that do not fit the tool give schema.FieldErrors.
func (s *Service) Draft(ctx context.Context, click Click, args approval.Args) (*Review, error) {
	var d draft
	review := &Review{Draft: rand.Text()}
	tx, err := s.runClick(ctx, click, func(tx *clickTx) (err error) {
		if err := s.admitEditor(ctx, tx); err != nil {
			return err
		}
		d, err = s.checkDraft(ctx, tx, args)
		if err != nil {
			return err
		}
		review.Missing, err = s.missingAfter(ctx, tx, d)
		return err
	})
	if err != nil {
		return nil, err
	}
	edited := *tx.request // a copy, which is only shown
	edited.Call = edited.Call.WithArgs(d.Args)
	edited.Mask = d.Mask
	edited.Preview = d.Preview
	review.Call = edited.View()
	review.CastsVote = tx.editCastsVote(d)
	// The arguments as a whole have no name. The diff is not partial, so a dropped argument shows as removed.
	review.Diff = d.Mask.Diff("", tx.request.Call.Args, d.Args, false)
	commit := &work.Commit{Label: work.LabelVerdict}
	drafts.New(review.Draft, d).Save(commit)
	return review, s.cfg.Store.Commit(ctx, commit)
}

// checkDraft checks and previews the edited arguments, and returns them as a draft that is not stored yet. In a
// schema.FieldErrors, the key "" stands for the whole call.
func (s *Service) checkDraft(ctx context.Context, tx *clickTx, args approval.Args) (d draft, err error) {
	r := tx.request
	declared := schema.Parse(tx.request.Schema)
	d.Owner = tx.draftOwner()
	d.Args, err = approval.Normalize(args)
	if err != nil {
		return d, err
	}
	if problem := declared.Unusable(); problem != nil {
		return d, schema.FieldErrors{"": "cannot be edited: " + problem.Error()}
	}
	if masksIn(d.Args) > masksIn(r.Call.Args) {
		return d, schema.FieldErrors{"": "holds a mask (" + mask.Mark + "), which would run as text: write the real value in its place"}
	}
	if err := declared.Validate(d.Args); err != nil {
		return d, err
	}
	secrets, err := s.knownSecrets(ctx, tx.plan)
	if err != nil {
		return d, err
	}
	// The draft keeps the secrets that occur in its own arguments, and all those of the call that it replaces.
	learnt := secrets.With(r.Mask).LearnArgs(d.Args, trustedSchema(r.Origin, r.Schema))
	d.Mask = learnt.OnlyValuesIn(d.Args).With(r.Mask)
	if !d.changes(r) {
		return d, nil
	}
	call, err := s.admitEdit(ctx, tx, d)
	if err != nil {
		return d, err
	}
	d.Preview = s.preview(ctx, call, r.Salt, secrets.With(d.Mask), editPreviewTimeout)
	// A call whose pinned value could not be read would only lapse later, so the edit is refused now.
	if p := d.Preview; p != nil && p.Pinned && p.Pin == "" {
		return d, &people.Refusal{Ground: people.CannotCheck, Detail: "The current state could not be read: " + p.Failure}
	}
	return d, nil
}

// masksIn counts the masks (••••) in arguments. An edit that adds one was probably copied from the masked card.
func masksIn(args approval.Args) int { return strings.Count(jsonval.Compact(args), mask.Mark) }

// editCastsVote reports whether confirming a draft also casts the editor's vote. It does not on a card with several steps,
// since the editor has been shown only one. Nor does it if a mask may hide more than a secret, since a voter must
// use Reveal on such a call first.
func (tx *clickTx) editCastsVote(d draft) bool {
	edited := tx.request.Call
	edited.Args = d.Args
	return !tx.cardIsShared() && edited.Inspect(d.Mask).Doubtful == nil
}

// cardIsShared reports whether the clicked card holds more than one step.
func (tx *clickTx) cardIsShared() bool { return len(tx.plan.OnCard(tx.request.Card())) > 1 }

// changes reports whether the draft's arguments differ from the request's.
func (d draft) changes(r *approval.Request) bool { return !reflect.DeepEqual(d.Args, r.Call.Args) }

// missingAfter counts the votes that would still be needed once a draft is confirmed and its editor has voted.
// Call it after checkDraft, which puts the edited call's rule in tx.eligibility.
func (s *Service) missingAfter(ctx context.Context, tx *clickTx, d draft) (int, error) {
	var kept []approval.Vote // a draft that changes the call voids every vote
	if !d.changes(tx.request) {
		kept = tx.request.Votes
	}
	t, err := s.tallyVotes(ctx, tx.eligibility, kept)
	if !t.has(tx.clicker) {
		t.roles = append(t.roles, tx.roles) // t.roles has one list of roles for each voter, and tx.roles is the editor's
	}
	return approval.Unfilled(tx.eligibility.terms.Seats, t.roles), err
}

// admitEdit returns the edited call. It refuses one that policy denies, that the editor could not approve, or that uses
// someone else's account. It also refuses to give a step other terms than the steps with which it shares a card.
//
// The edited call may fall under another rule, so admitEdit sets tx.eligibility and tx.roles anew.
func (s *Service) admitEdit(ctx context.Context, tx *clickTx, d draft) (approval.Call, error) {
	call := tx.request.Call.WithArgs(d.Args)
	terms, err := s.cfg.Policy.Terms(call)
	if err != nil {
		return call, &people.Refusal{Ground: people.EditDenied, Detail: d.Mask.WithSecretsOf(d.Args).Text(err.Error())}
	}
	if tx.cardIsShared() && !sameTerms(terms, tx.eligibility.terms) {
		return call, &people.Refusal{Ground: people.EditLeavesSharedCard}
	}
	tx.eligibility, err = s.eligibilityFor(ctx, tx.click.lookup, tx.request, terms)
	if err != nil {
		return call, err
	}
	// An escalation under the old rule gives no seat to another rule's backup.
	if !tx.cardIsShared() && terms.Rule != tx.request.Terms.Rule {
		tx.eligibility.escalated = false
	}
	var refusal *people.Refusal
	tx.roles, refusal = tx.eligibility.roles(tx.clicker)
	if refusal != nil {
		return call, tx.clicker.Refuse(people.EditNeedsOtherApprover)
	}
	return call, s.requireOwnAccount(ctx, tx, call)
}

// Edit confirms a draft. One that changes the call makes a new revision, which voids the card's votes. Where
// [Review.CastsVote] says so, the editor's vote is then cast, even if the draft changes nothing.
func (s *Service) Edit(ctx context.Context, click Click, draftID, note string) error {
	return s.judgeOrDefer(ctx, click, approval.Action{Act: approval.Edit, Draft: draftID, Note: note})
}

// edit does the work of Edit.
func (s *Service) edit(ctx context.Context, tx *clickTx, action approval.Action) error {
	stored, err := drafts.Read(ctx, s.cfg.Store, action.Draft)
	if err != nil {
		return err
	}
	d := stored.Data
	if !stored.Exists() || d.Owner != tx.draftOwner() {
		return &people.Refusal{Ground: people.Gone}
	}
	if err := s.admitEditor(ctx, tx); err != nil {
		return err
	}
	if !d.changes(tx.request) { // there is no new revision, so at most a vote or a note is left to store
		switch {
		case tx.editCastsVote(d):
			return s.vote(ctx, tx, approval.EventApproved, action.Note)
		case action.Note != "":
			return s.keepEditNote(ctx, tx, action.Note)
		}
		return nil
	}
	call, err := s.admitEdit(ctx, tx, d)
	if err != nil {
		return err
	}
	tx.revise(call, d)
	s.setEffect(tx.request) // for a hook's call, the edited command may have another effect
	if tx.editCastsVote(d) {
		return s.vote(ctx, tx, approval.EventEdited, action.Note)
	}
	return s.keepEditNote(ctx, tx, action.Note)
}

// keepEditNote records an edit that casts no vote, and keeps its note for the agent.
func (s *Service) keepEditNote(ctx context.Context, tx *clickTx, note string) error {
	note, err := s.maskNote(ctx, tx, note)
	if err != nil {
		return err
	}
	tx.request.EditNote = note
	tx.change.save(tx.request)
	record := tx.change.record(tx.request, approval.EventEdited, tx.clicker.Person)
	record.Voided = tx.voided
	record.NoVote = true
	record.Note = note
	tx.change.audit(tx.request, record)
	return nil
}

// revise replaces the clicked request's call, which voids the votes on its card. Call it after admitEdit, since it
// takes the new terms from tx.eligibility. It leaves in tx.voided the other people who lost a vote.
func (tx *clickTx) revise(call approval.Call, d draft) {
	r := tx.request
	if r.Proposed == nil { // the first edit keeps the agent's original arguments
		r.Proposed = r.Call.Args
	}
	r.Call = call
	r.Mask = d.Mask
	r.Preview = d.Preview
	r.Revision++
	r.Editor = tx.clicker.Person
	r.EditNote = ""
	r.Escalated = tx.eligibility.escalated
	r.Terms = tx.eligibility.terms
	r.Revealed = nil // nobody has seen the new revision unmasked
	tx.voidVotes()
	// An edit can bring the deadline forward, but never put it off.
	if deadline := tx.change.now.Add(tx.eligibility.terms.ExpireAfter); deadline.Before(r.Deadline) {
		r.Deadline = deadline
	}
	// The edit also raises the version of every later card. Saving their steps has those cards drawn again.
	for _, later := range tx.plan[r.IndexInPlan()+1:].In(approval.Pending) {
		tx.change.save(later)
	}
}
