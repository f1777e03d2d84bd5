package resume

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/schema"
	"github.com/mastbot/mastbot/internal/work"
)

const (
	draftLife = time.Hour
	// editPreviewTimeout leaves time to answer the form within Slack's three seconds.
	editPreviewTimeout = 1800 * time.Millisecond
)

// Draft checks an edit, previews it, and keeps it for its author to confirm. It
// changes nothing. Arguments that do not fit the tool give schema.FieldErrors.
func (s *Service) Draft(ctx context.Context, click work.Click, args approval.Args) (*work.Draft, error) {
	d := &work.Draft{ID: rand.Text(), Click: click}
	_, err := s.act(ctx, click, func(b *ballot) (err error) {
		if err := s.admit(ctx, b, click); err != nil {
			return err
		}
		r, declared := b.request, schema.Parse(b.request.Schema)
		if d.Args, err = approval.Normalize(args); err != nil {
			return err
		}
		if problem := declared.Unusable(); problem != nil {
			return schema.FieldErrors{"": "cannot be edited: " + problem.Error()}
		}
		if err := declared.Validate(d.Args); err != nil {
			return err
		}
		secrets, err := s.fullMask(ctx, r)
		if err != nil {
			return err
		}
		d.Mask = secrets.LearnArgs(d.Args, declared).Within(d.Args).With(r.Mask)
		if reflect.DeepEqual(d.Args, r.Call.Args) {
			t, err := s.tally(ctx, b.panel, r.Votes)
			if !slices.ContainsFunc(t.voters, b.who.is) {
				t.voices = append(t.voices, b.voice)
			}
			d.Missing = approval.Unfilled(b.panel.terms.Seats, t.voices)
			return err
		}
		call, err := s.admitEdit(ctx, b, d)
		if err != nil {
			return err
		}
		d.Missing = approval.Unfilled(b.panel.terms.Seats, [][]string{b.voice})
		d.Preview = s.preview(ctx, call, r.Salt, secrets.With(d.Mask), editPreviewTimeout)
		if p := d.Preview; p != nil && p.Pinned && p.Pin == "" {
			return &approval.Refusal{Ground: approval.CannotCheck, Detail: "The current state could not be read: " + p.Failure}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	mark := &work.Mark{Name: "draft:" + d.ID, Value: []byte(jsonval.Compact(d)), Life: draftLife}
	return d, s.cfg.Store.Commit(ctx, &work.Commit{Marks: []*work.Mark{mark}})
}

// admitEdit judges the edited call under its own rule, and puts that rule's panel in the ballot.
func (s *Service) admitEdit(ctx context.Context, b *ballot, d *work.Draft) (approval.Call, error) {
	call := b.request.Call
	call.Args = d.Args
	terms, err := s.cfg.Policy.Terms(call)
	if err != nil {
		return call, &approval.Refusal{Ground: approval.EditDenied, Detail: d.Mask.Text(err.Error())}
	}
	if b.panel, err = s.panel(ctx, b.request, terms); err != nil {
		return call, err
	}
	// An escalation under the old rule gives no seat to another rule's backup.
	b.panel.escalated = b.panel.escalated && terms.Rule == b.request.Terms.Rule
	var refusal *approval.Refusal
	if b.voice, refusal = b.panel.voice(b.who); refusal != nil {
		return call, &approval.Refusal{Ground: approval.EditBeyond}
	}
	return call, nil
}

// Edit confirms a draft. It makes a new revision, with the editor's vote as its
// only one. A draft that changes nothing is a plain approval.
func (s *Service) Edit(ctx context.Context, click work.Click, draftID, note string) error {
	mark, err := s.cfg.Store.Mark(ctx, "draft:"+draftID)
	if err != nil {
		return err
	}
	d := &work.Draft{}
	if json.Unmarshal(mark.Value, d) != nil || d.Click != click {
		return &approval.Refusal{Ground: approval.Gone}
	}
	_, err = s.act(ctx, click, func(b *ballot) error {
		if err := s.admit(ctx, b, click); err != nil {
			return err
		}
		r := b.request
		if reflect.DeepEqual(d.Args, r.Call.Args) {
			return s.vote(ctx, b, approval.EventApproved, note)
		}
		call, err := s.admitEdit(ctx, b, d)
		if err != nil {
			return err
		}
		if r.Proposed == nil {
			r.Proposed = r.Call.Args
		}
		r.Call, r.Mask, r.Preview, r.Votes, r.Escalated = call, d.Mask, d.Preview, nil, b.panel.escalated
		r.Revision, r.Editor, r.Changed = r.Revision+1, b.who.Person, b.now
		return s.vote(ctx, b, approval.EventEdited, note)
	})
	return err
}
