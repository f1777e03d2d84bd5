package requests

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/work"
)

// A card masks secrets. This file lets an approver see the real arguments, and audits that. Nobody may vote on a call
// with a doubtful mask until they have revealed it.
//
// admitVoter refuses on the ground people.Decided only someone who could otherwise vote. So that refusal still shows
// that the person is allowed.

// Revealed is a card along with the real arguments of its steps, by request. Where each step runs is unmasked in the
// card itself, which is for the person who asked alone.
type Revealed struct {
	Card *approval.Card
	Args map[string]approval.Args
}

// Reveal returns an open card's calls unmasked, to someone who may vote on it, and audits that.
//
// Long arguments are shown a page at a time, with one call of Reveal for each. showsLastPage reports whether the person
// is now being shown the last. Only that lets them vote on a call with a doubtful mask.
func (s *Service) Reveal(ctx context.Context, click Click, showsLastPage func(Revealed) bool) (Revealed, error) {
	var revealed Revealed
	_, err := s.runClick(ctx, click, func(tx *clickTx) error {
		err := s.admitVoter(ctx, tx)
		if people.Decided.Is(err) && !tx.card().Ended() {
			err = nil // it is past voting, but still open
		}
		if err != nil {
			return err
		}
		revealed = Revealed{Card: tx.card(), Args: map[string]approval.Args{}}
		for _, step := range revealed.Card.Steps {
			call := tx.plan.Find(step.ID).Call
			revealed.Args[step.ID] = call.Args
			step.Dir, step.Place, step.Files = call.Dir, call.Place, call.FileNames()
		}
		return s.noteReveal(ctx, tx, revealed.Card, showsLastPage(revealed))
	})
	if err != nil {
		return Revealed{}, err
	}
	return revealed, nil
}

// Files returns the files that came with a request, such as a script that its command runs. They are masked, and are
// given only to someone who could vote on the request.
func (s *Service) Files(ctx context.Context, click Click) (card *approval.Card, files []approval.File, _ error) {
	tx, err := s.runClick(ctx, click, func(tx *clickTx) error {
		err := s.admitVoter(ctx, tx)
		if people.Decided.Is(err) { // the files of a decided card may still be read
			return nil
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	// Learn from every file first, since a secret that one gives away may also be in another.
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

// noteReveal audits a reveal of the steps that mask something, unless this person has just revealed the same card. If
// sawLastPage is set, it also lets them vote on the steps with a doubtful mask.
func (s *Service) noteReveal(ctx context.Context, tx *clickTx, card *approval.Card, sawLastPage bool) error {
	flag, err := recentReveals.Read(ctx, s.cfg.Store, fmt.Sprintf("%s:%d:%s", card.ID, card.Version, tx.clicker.Person.SlackID))
	if err != nil {
		return err
	}
	alreadyAudited := flag.Exists()
	if !alreadyAudited {
		flag.Save(tx.change.commit)
	}
	for _, step := range card.Steps {
		r := tx.plan.Find(step.ID)
		masksSomething := step.Hides
		if masksSomething && !alreadyAudited {
			tx.change.audit(r, tx.change.record(r, approval.EventRevealed, tx.clicker.Person))
		}
		voteNeedsReveal := step.Doubtful != nil && r.State == approval.Pending
		if sawLastPage && voteNeedsReveal && !slices.ContainsFunc(r.Revealed, tx.clicker.Matches) {
			r.Revealed = append(r.Revealed, tx.clicker.Person)
			tx.change.save(r)
		}
	}
	return nil
}

// requireRevealed refuses a vote on a step with a doubtful mask, unless the voter has revealed the step as it now
// stands. An edit empties the step's Revealed list.
func (tx *clickTx) requireRevealed(steps approval.Plan) error {
	for _, r := range steps {
		if !slices.ContainsFunc(r.Revealed, tx.clicker.Matches) && r.Call.Inspect(r.Mask).Doubtful != nil {
			return &people.Refusal{Ground: people.Unrevealed}
		}
	}
	return nil
}

// RevealToOperator returns a request unmasked, and audits that. It serves the command line, and checks no role, since
// whoever runs that has direct access to the store.
func RevealToOperator(ctx context.Context, store Store, id string, by approval.Person) (*approval.Request, error) {
	plan, now, err := store.Plan(ctx, id)
	if err != nil {
		return nil, err
	}
	r := plan.Find(id)
	// A failover must not lose the record once the secrets have been shown.
	commit := &work.Commit{Label: work.LabelAdmin, WaitForRedisReplicas: true}
	c := Change{commit: commit, now: now, via: approval.ViaCommand}
	c.audit(r, c.record(r, approval.EventRevealed, by))
	if err := store.Commit(ctx, commit); err != nil {
		return nil, err
	}
	return r, nil
}
