package requests

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/work"
)

// Revealed is a card along with the real arguments of its steps, by request.
type Revealed struct {
	Card *approval.Card
	Args map[string]approval.Args
}

// Reveal returns an open card's calls unmasked, to someone who may vote on it, and audits that.
// whole reports whether the person is now shown the last page of it. Only that lets them vote on a call with a
// doubtful mask, which is one that may hide more than a secret.
func (s *Service) Reveal(ctx context.Context, click Click, whole func(Revealed) bool) (Revealed, error) {
	var revealed Revealed
	_, err := s.act(ctx, click, func(tx *clickTx) error {
		err := s.admit(ctx, tx)
		if refusal, ok := errors.AsType[*people.Refusal](err); ok && refusal.Ground == people.Decided && !tx.card().Ended() {
			err = nil // it is past voting, but still open
		}
		if err != nil {
			return err
		}
		revealed = Revealed{Card: tx.card(), Args: map[string]approval.Args{}}
		for _, step := range revealed.Card.Steps {
			revealed.Args[step.ID] = tx.plan.Find(step.ID).Call.Args
		}
		return s.noteReveal(ctx, tx, revealed.Card, whole(revealed))
	})
	if err != nil {
		return Revealed{}, err
	}
	return revealed, nil
}

// Files returns the files that came with a request, masked, to someone who may vote on it.
func (s *Service) Files(ctx context.Context, click Click) (card *approval.Card, files []approval.File, _ error) {
	tx, err := s.act(ctx, click, func(tx *clickTx) error {
		if err := s.admit(ctx, tx); !people.Decided.Is(err) { // the files of a decided card may still be read
			return err
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	secrets := s.cfg.Mask.With(tx.request.Secrets())
	for _, file := range tx.request.Call.Files {
		secrets = secrets.Learn(file.Text)
	}
	for _, file := range tx.request.Call.Files {
		files = append(files, approval.File{Name: secrets.Text(file.Name), Text: secrets.Text(file.Text)})
	}
	return tx.card(), files, nil
}

// recentReveals holds a flag for each person and card version that was just revealed, so that paging through it
// is audited once.
var recentReveals = work.Kind[work.Flag]{Prefix: "revealed:", Life: 10 * time.Minute}

// noteReveal audits a reveal of the steps that mask something. If whole is set, it also lets the voter vote on
// the steps with a doubtful mask.
func (s *Service) noteReveal(ctx context.Context, tx *clickTx, card *approval.Card, whole bool) error {
	look, err := recentReveals.Read(ctx, s.cfg.Store, fmt.Sprintf("%s:%d:%s", card.ID, card.Version, tx.voter.Person.SlackID))
	if err != nil {
		return err
	}
	if !look.Exists() {
		look.Save(tx.change.commit)
	}
	for _, step := range card.Steps {
		r := tx.plan.Find(step.ID)
		if step.Hides && !look.Exists() {
			tx.change.audit(r, tx.change.record(r, approval.EventRevealed, tx.voter.Person))
		}
		if whole && step.Doubtful != nil && r.State == approval.Pending && !slices.ContainsFunc(r.Revealed, tx.voter.Matches) {
			r.Revealed = append(r.Revealed, tx.voter.Person)
			tx.change.save(r)
		}
	}
	return nil
}

// requireRevealed refuses a vote on a step with a doubtful mask, unless the voter has revealed that revision.
func (tx *clickTx) requireRevealed(steps approval.Plan) error {
	for _, r := range steps {
		if !slices.ContainsFunc(r.Revealed, tx.voter.Matches) && r.Mask.Inspect(r.Call.Args).Doubtful != nil {
			return &people.Refusal{Ground: people.Unread}
		}
	}
	return nil
}

// RevealToOperator returns a request unmasked, to someone who holds the store itself, and audits that.
func RevealToOperator(ctx context.Context, store Store, id string, by approval.Person) (*approval.Request, error) {
	plan, now, err := store.Plan(ctx, id)
	if err != nil {
		return nil, err
	}
	r := plan.Find(id)
	commit := &work.Commit{Label: work.LabelOperator, Barrier: true}
	c := Change{commit: commit, now: now, via: approval.ViaCommand}
	c.audit(r, c.record(r, approval.EventRevealed, by))
	if err := store.Commit(ctx, commit); err != nil {
		return nil, err
	}
	return r, nil
}
