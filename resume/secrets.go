package resume

import (
	"context"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
)

// A conversation remembers the secrets that it has met, to mask them wherever they are repeated.

func (w *worker) mask() approval.Mask { return w.cfg.Mask.With(w.Mask) }

// remember keeps a mask's values. Its keys stay behind: what one tool's schema calls secret is another's plain argument.
func (w *worker) remember(m approval.Mask) {
	if len(m.Values) > 0 {
		w.Mask = w.Mask.With(approval.Mask{Values: m.Values})
	}
}

func (w *worker) learn(value any) { w.remember(approval.Mask{Keys: w.cfg.Mask.Keys}.Learn(value)) }

// maskFor knows just what is needed to show one call.
func (w *worker) maskFor(p gate.Proposal) approval.Mask {
	return w.mask().LearnArgs(p.Call.Args, approval.ParseSchema(p.Schema)).Within(p.Call.Args)
}

// fullMask is for what a person types about a request, which may repeat any of its conversation's secrets.
func (s *Service) fullMask(ctx context.Context, r *approval.Request) (approval.Mask, error) {
	c, err := s.cfg.Store.Conversation(ctx, r.Conversation)
	if err != nil {
		return approval.Mask{}, err
	}
	return s.cfg.Mask.With(r.Mask).With(c.Mask), nil
}

const maxNoteLength = 2000

func (s *Service) maskNote(ctx context.Context, r *approval.Request, note string) (string, error) {
	if note = strings.TrimSpace(note); note == "" {
		return "", nil
	}
	mask, err := s.fullMask(ctx, r)
	return approval.Clip(mask.Text(note), maxNoteLength), err
}
