package resume

import (
	"github.com/mastbot/mastbot/internal/mask"
)

// A conversation remembers the secrets that it has met, to mask them wherever they are repeated.

func (w *worker) secrets() mask.Mask { return w.cfg.Mask.With(w.conv.Mask) }

// remember keeps a mask's values. Its keys stay behind: what one tool's schema calls secret is another's plain argument.
func (w *worker) remember(m mask.Mask) {
	if len(m.Values) > 0 {
		w.conv.Mask = w.conv.Mask.With(mask.Mask{Values: m.Values})
	}
}

func (w *worker) learn(value any) { w.remember(mask.Mask{Keys: w.cfg.Mask.Keys}.Learn(value)) }
