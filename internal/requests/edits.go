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

// drafts holds them, by their IDs.
var drafts = work.Kind[draft]{Prefix: "draft:", Life: time.Hour}

// draftOwner is who may confirm a draft, and on which version of which card.
type draftOwner struct {
	Request string
	Version int `json:"Revision"`
	User    string
}

func (b *ballot) draftOwner() draftOwner {
	return draftOwner{b.click.Request, b.click.Version, b.voter.Person.SlackID}
}

// Review is a draft as its author is shown it. All of it is masked.
type Review struct {
	Draft string         // the ID to confirm it by
	Call  *approval.View // as it would be after the edit
	// Diff is the change from the call as it stands. It is empty if the edit changes nothing.
	Diff []string
	// Votes reports whether confirming casts a vote, and Missing how many more the call would then need.
	Votes   bool
	Missing int
}

// Editable returns a request, secrets included, to someone who may edit it now.
func (s *Service) Editable(ctx context.Context, click Click) (*approval.Request, error) {
	b, err := s.act(ctx, click, func(b *ballot) error { return s.admitEditor(ctx, b) })
	if err != nil {
		return nil, err
	}
	return b.request, nil
}

func (s *Service) admitEditor(ctx context.Context, b *ballot) error {
	if err := s.admit(ctx, b); err != nil {
		return err
	}
	if b.request.State != approval.Pending {
		return &people.Refusal{Ground: people.Decided}
	}
	return nil
}

// Draft checks an edit, previews it, and keeps it for its author to confirm. It
// changes nothing. Arguments that do not fit the tool give schema.FieldErrors.
func (s *Service) Draft(ctx context.Context, click Click, args approval.Args) (*Review, error) {
	var d draft
	review := &Review{Draft: rand.Text()}
	b, err := s.act(ctx, click, func(b *ballot) (err error) {
		if err := s.admitEditor(ctx, b); err != nil {
			return err
		}
		if d, err = s.draft(ctx, b, args); err != nil {
			return err
		}
		review.Missing, err = s.missingAfter(ctx, b, d)
		return err
	})
	if err != nil {
		return nil, err
	}
	edited := *b.request
	edited.Call.Args, edited.Mask, edited.Preview = d.Args, d.Mask, d.Preview
	review.Call = edited.View()
	review.Votes = b.votesBy(d)
	review.Diff = d.Mask.Diff("", b.request.Call.Args, d.Args, false)
	commit := &work.Commit{Label: work.LabelVerdict}
	drafts.New(review.Draft, d).Save(commit)
	return review, s.cfg.Store.Commit(ctx, commit)
}

func (s *Service) draft(ctx context.Context, b *ballot, args approval.Args) (d draft, err error) {
	r, declared := b.request, schema.Parse(b.request.Schema)
	d.Click = b.draftOwner()
	if d.Args, err = approval.Normalize(args); err != nil {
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
	secrets, err := s.knownSecrets(ctx, b.plan)
	if err != nil {
		return d, err
	}
	d.Mask = secrets.With(r.Mask).LearnArgs(d.Args, trustedSchema(r.Origin, r.Schema)).Within(d.Args).With(r.Mask)
	if !d.changes(r) {
		return d, nil
	}
	call, err := s.admitEdit(ctx, b, d)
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
// whose other steps the editor has not been shown, or for a call with a doubtful mask.
func (b *ballot) votesBy(d draft) bool {
	return !b.shared() && d.Mask.Inspect(d.Args).Doubtful == nil
}

func (b *ballot) shared() bool { return len(b.plan.OnCard(b.request.Card())) > 1 }

func (d draft) changes(r *approval.Request) bool { return !reflect.DeepEqual(d.Args, r.Call.Args) }

// missingAfter counts the votes that would still be needed once a draft is confirmed.
func (s *Service) missingAfter(ctx context.Context, b *ballot, d draft) (int, error) {
	var kept []approval.Vote
	if !d.changes(b.request) {
		kept = b.request.Votes
	}
	t, err := s.tally(ctx, b.eligibility, kept)
	if !t.has(b.voter) {
		t.roles = append(t.roles, b.roles)
	}
	return approval.Unfilled(b.eligibility.terms.Seats, t.roles), err
}

// admitEdit judges the edited call under its own rule, and has the ballot go by that rule from now on.
func (s *Service) admitEdit(ctx context.Context, b *ballot, d draft) (approval.Call, error) {
	call := b.request.Call
	call.Args = d.Args
	terms, err := s.cfg.Policy.Terms(call)
	if err != nil {
		return call, &people.Refusal{Ground: people.EditDenied, Detail: d.Mask.Around(d.Args).Text(err.Error())}
	}
	if b.shared() && !sameTerms(terms, b.eligibility.terms) {
		return call, &people.Refusal{Ground: people.EditElsewhere}
	}
	if b.eligibility, err = s.eligibility(ctx, b.click.lookup, b.request, terms); err != nil {
		return call, err
	}
	// An escalation under the old rule gives no seat to another rule's backup.
	b.eligibility.escalated = b.eligibility.escalated && (b.shared() || terms.Rule == b.request.Terms.Rule)
	var refusal *people.Refusal
	b.roles, refusal = b.eligibility.roles(b.voter)
	if refusal != nil {
		return call, b.voter.Refuse(people.EditBeyond)
	}
	return call, nil
}

// Edit confirms a draft. It makes a new revision, which voids the card's votes. Where
// [Review.Votes] says so, the editor's vote is then cast, even if the draft changes nothing.
func (s *Service) Edit(ctx context.Context, click Click, draftID, note string) error {
	return s.give(ctx, click, approval.Action{Act: approval.Edit, Draft: draftID, Note: note})
}

func (s *Service) edit(ctx context.Context, b *ballot, v approval.Action) error {
	stored, err := drafts.Read(ctx, s.cfg.Store, v.Draft)
	if err != nil {
		return err
	}
	d := stored.Data
	if !stored.Exists() || d.Click != b.draftOwner() {
		return &people.Refusal{Ground: people.Gone}
	}
	if err := s.admitEditor(ctx, b); err != nil {
		return err
	}
	switch {
	case d.changes(b.request):
	case b.votesBy(d):
		return s.vote(ctx, b, approval.EventApproved, v.Note)
	case v.Note != "":
		return s.keepEditNote(ctx, b, v.Note)
	default:
		return nil
	}
	call, err := s.admitEdit(ctx, b, d)
	if err != nil {
		return err
	}
	b.revise(call, d)
	if b.votesBy(d) {
		return s.vote(ctx, b, approval.EventEdited, v.Note)
	}
	return s.keepEditNote(ctx, b, v.Note)
}

// keepEditNote records an edit that casts no vote, and keeps its note for the agent.
func (s *Service) keepEditNote(ctx context.Context, b *ballot, note string) error {
	note, err := s.maskNote(ctx, b, note)
	if err != nil {
		return err
	}
	b.request.EditNote = note
	b.change.save(b.request)
	record := b.change.record(b.request, approval.EventEdited, b.voter.Person)
	record.Voided, record.NoVote, record.Note = b.voided, true, note
	b.change.audit(b.request, record)
	return nil
}

// revise replaces the clicked request's call, which voids the votes on its card.
func (b *ballot) revise(call approval.Call, d draft) {
	r := b.request
	if r.Proposed == nil {
		r.Proposed = r.Call.Args
	}
	r.Call, r.Mask, r.Preview = call, d.Mask, d.Preview
	r.Revision++
	r.Editor, r.EditNote = b.voter.Person, ""
	r.Escalated = b.eligibility.escalated
	r.Terms, r.Revealed = b.eligibility.terms, nil
	b.voidVotes()
	if deadline := b.change.now.Add(b.eligibility.terms.ExpireAfter); deadline.Before(r.Deadline) {
		r.Deadline = deadline
	}
	for _, later := range b.plan[r.Position()+1:].In(approval.Pending) { // their cards have a new version to show
		b.change.save(later)
	}
}
