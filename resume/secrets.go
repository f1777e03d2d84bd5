package resume

import (
	"context"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/mask"
	"github.com/mastbot/mastbot/internal/plaintext"
	"github.com/mastbot/mastbot/internal/schema"
)

// A conversation remembers the secrets that it has met, to mask them wherever they are repeated.

func (w *worker) mask() mask.Mask { return w.cfg.Mask.With(w.Mask) }

// remember keeps a mask's values. Its keys stay behind: what one tool's schema calls secret is another's plain argument.
func (w *worker) remember(m mask.Mask) {
	if len(m.Values) > 0 {
		w.Mask = w.Mask.With(mask.Mask{Values: m.Values})
	}
}

func (w *worker) learn(value any) { w.remember(mask.Mask{Keys: w.cfg.Mask.Keys}.Learn(value)) }

// maskFor knows just what is needed to show one call.
func (w *worker) maskFor(p gate.Proposal) mask.Mask {
	return w.mask().LearnArgs(p.Call.Args, schema.Parse(p.Schema)).Within(p.Call.Args)
}

// fullMask is for what a person types about a request, which may repeat any of its conversation's secrets.
func (s *Service) fullMask(ctx context.Context, r *approval.Request) (mask.Mask, error) {
	c, err := s.cfg.Store.Conversation(ctx, r.Conversation)
	if err != nil {
		return mask.Mask{}, err
	}
	return s.cfg.Mask.With(r.Mask).With(c.Mask), nil
}

const maxNoteLength = 2000

func (s *Service) maskNote(ctx context.Context, r *approval.Request, note string) (string, error) {
	if note = strings.TrimSpace(note); note == "" {
		return "", nil
	}
	mask, err := s.fullMask(ctx, r)
	return plaintext.Clip(mask.Text(note), maxNoteLength), err
}
