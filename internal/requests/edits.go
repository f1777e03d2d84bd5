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

const (
	// editPreviewTimeout leaves time to answer the form within Slack's three seconds.
	editPreviewTimeout = 1800 * time.Millisecond
)

// draft is a checked edit that its author has yet to confirm.
type draft struct {
	Click   draftOwner        `json:"click"`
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
	return draftOwner{tx.click.Request, tx.click.Version, tx.voter.Person.SlackID}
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
	tx, err := s.act(ctx, click, func(tx *clickTx) error { return s.admitEditor(ctx, tx) })
	if err != nil {
		return nil, err
	}
	return tx.request, nil
}

func (s *Service) admitEditor(ctx context.Context, tx *clickTx) error {
	if err := s.admit(ctx, tx); err != nil {
		return err
	}
	if tx.request.State != approval.Pending {
		return &people.Refusal{Ground: people.Decided}
	}
	if tx.request.RunsAsAsker && !tx.voter.Matches(*tx.request.Requester) { // even a draft's preview would read as them
		return &people.Refusal{Ground: people.EditNotOwn}
	}
	return nil
}

// Draft checks an edit, previews it, and keeps it for an hour for its author to confirm with [Service.Edit].
// The call stays as it is until then. Arguments that do not fit the tool give schema.FieldErrors.
func (s *Service) Draft(ctx context.Context, click Click, args approval.Args) (*Review, error) {
	var d draft
	review := &Review{Draft: rand.Text()}
	tx, err := s.act(ctx, click, func(tx *clickTx) (err error) {
		if err := s.admitEditor(ctx, tx); err != nil {
			return err
		}
		if d, err = s.draft(ctx, tx, args); err != nil {
			return err
		}
		review.Missing, err = s.missingAfter(ctx, tx, d)
		return err
	})
	if err != nil {
		return nil, err
	}
	edited := *tx.request
	edited.Call = edited.Call.WithArgs(d.Args)
	edited.Mask = d.Mask
	edited.Preview = d.Preview
	review.Call = edited.View()
	review.CastsVote = tx.votesBy(d)
	// The arguments as a whole have no name. The diff is not partial, so a dropped argument shows as removed.
	review.Diff = d.Mask.Diff("", tx.request.Call.Args, d.Args, false)
	commit := &work.Commit{Label: work.LabelVerdict}
	drafts.New(review.Draft, d).Save(commit)
	return review, s.cfg.Store.Commit(ctx, commit)
}

// draft checks and previews the edited arguments. In a schema.FieldErrors, the key "" stands for the whole call.
func (s *Service) draft(ctx context.Context, tx *clickTx, args approval.Args) (d draft, err error) {
	r := tx.request
	declared := schema.Parse(tx.request.Schema)
	d.Click = tx.draftOwner()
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
	d.Mask = secrets.With(r.Mask).LearnArgs(d.Args, trustedSchema(r.Origin, r.Schema)).Within(d.Args).With(r.Mask)
	if !d.changes(r) {
		return d, nil
	}
	call, err := s.admitEdit(ctx, tx, d)
	if err != nil {
		return d, err
	}
	d.Preview = s.preview(ctx, call, r.Salt, secrets.With(d.Mask), editPreviewTimeout)
	if p := d.Preview; p != nil && p.Pinned && p.Pin == "" {
		return d, &people.Refusal{Ground: people.CannotCheck, Detail: "The current state could not be read: " + p.Failure}
	}
	return d, nil
}

func masksIn(args approval.Args) int { return strings.Count(jsonval.Compact(args), mask.Mark) }

// votesBy reports whether confirming a draft casts a vote. It does not on a shared card,
// whose other steps the editor has not been shown, or if a mask may hide more than a secret,
// since a voter must reveal that first.
func (tx *clickTx) votesBy(d draft) bool {
	return !tx.shared() && d.Mask.Inspect(d.Args).Doubtful == nil
}

func (tx *clickTx) shared() bool { return len(tx.plan.OnCard(tx.request.Card())) > 1 }

func (d draft) changes(r *approval.Request) bool { return !reflect.DeepEqual(d.Args, r.Call.Args) }

// missingAfter counts the votes that would still be needed once a draft is confirmed.
func (s *Service) missingAfter(ctx context.Context, tx *clickTx, d draft) (int, error) {
	var kept []approval.Vote
	if !d.changes(tx.request) {
		kept = tx.request.Votes
	}
	t, err := s.tally(ctx, tx.eligibility, kept)
	if !t.has(tx.voter) {
		t.roles = append(t.roles, tx.roles)
	}
	return approval.Unfilled(tx.eligibility.terms.Seats, t.roles), err
}

// admitEdit returns the edited call, or a refusal if policy denies it or the editor could not approve it. It
// replaces the voter's eligibility and roles with those under the edited call's rule.
func (s *Service) admitEdit(ctx context.Context, tx *clickTx, d draft) (approval.Call, error) {
	call := tx.request.Call.WithArgs(d.Args)
	terms, err := s.cfg.Policy.Terms(call)
	if err != nil {
		return call, &people.Refusal{Ground: people.EditDenied, Detail: d.Mask.Around(d.Args).Text(err.Error())}
	}
	if tx.shared() && !sameTerms(terms, tx.eligibility.terms) {
		return call, &people.Refusal{Ground: people.EditElsewhere}
	}
	tx.eligibility, err = s.eligibility(ctx, tx.click.lookup, tx.request, terms)
	if err != nil {
		return call, err
	}
	// An escalation under the old rule gives no seat to another rule's backup.
	tx.eligibility.escalated = tx.eligibility.escalated && (tx.shared() || terms.Rule == tx.request.Terms.Rule)
	var refusal *people.Refusal
	tx.roles, refusal = tx.eligibility.roles(tx.voter)
	if refusal != nil {
		return call, tx.voter.Refuse(people.EditBeyond)
	}
	return call, nil
}

// Edit confirms a draft. One that changes the call makes a new revision, which voids the card's votes. Where
// [Review.CastsVote] says so, the editor's vote is then cast, even if the draft changes nothing.
func (s *Service) Edit(ctx context.Context, click Click, draftID, note string) error {
	return s.judgeOrDefer(ctx, click, approval.Action{Act: approval.Edit, Draft: draftID, Note: note})
}

func (s *Service) edit(ctx context.Context, tx *clickTx, v approval.Action) error {
	stored, err := drafts.Read(ctx, s.cfg.Store, v.Draft)
	if err != nil {
		return err
	}
	d := stored.Data
	if !stored.Exists() || d.Click != tx.draftOwner() {
		return &people.Refusal{Ground: people.Gone}
	}
	if err := s.admitEditor(ctx, tx); err != nil {
		return err
	}
	switch {
	case d.changes(tx.request): // revised below; the other cases are for a draft that changes nothing
	case tx.votesBy(d):
		return s.vote(ctx, tx, approval.EventApproved, v.Note)
	case v.Note != "":
		return s.keepEditNote(ctx, tx, v.Note)
	default:
		return nil
	}
	call, err := s.admitEdit(ctx, tx, d)
	if err != nil {
		return err
	}
	tx.revise(call, d)
	s.noteEffect(tx.request)
	if tx.votesBy(d) {
		return s.vote(ctx, tx, approval.EventEdited, v.Note)
	}
	return s.keepEditNote(ctx, tx, v.Note)
}

// keepEditNote records an edit that casts no vote, and keeps its note for the agent.
func (s *Service) keepEditNote(ctx context.Context, tx *clickTx, note string) error {
	note, err := s.maskNote(ctx, tx, note)
	if err != nil {
		return err
	}
	tx.request.EditNote = note
	tx.change.save(tx.request)
	record := tx.change.record(tx.request, approval.EventEdited, tx.voter.Person)
	record.Voided = tx.voided
	record.NoVote = true
	record.Note = note
	tx.change.audit(tx.request, record)
	return nil
}

// revise replaces the clicked request's call, which voids the votes on its card.
func (tx *clickTx) revise(call approval.Call, d draft) {
	r := tx.request
	if r.Proposed == nil {
		r.Proposed = r.Call.Args
	}
	r.Call = call
	r.Mask = d.Mask
	r.Preview = d.Preview
	r.Revision++
	r.Editor = tx.voter.Person
	r.EditNote = ""
	r.Escalated = tx.eligibility.escalated
	r.Terms = tx.eligibility.terms
	r.Revealed = nil
	tx.voidVotes()
	// An edit can bring the deadline forward, but never put it off.
	if deadline := tx.change.now.Add(tx.eligibility.terms.ExpireAfter); deadline.Before(r.Deadline) {
		r.Deadline = deadline
	}
	for _, later := range tx.plan[r.Position()+1:].In(approval.Pending) { // their cards have a new version to show
		tx.change.save(later)
	}
}
