package resume

import (
	"encoding/json"

	"google.golang.org/adk/v2/session"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
)

// A conversation remembers the secrets that it has met, to mask them wherever they are repeated.

// secrets masks prose, such as the agent's answers.
func (w *worker) secrets() mask.Mask { return w.cfg.Mask.With(w.conv.Mask).With(w.conv.OnCards) }

// rememberCard keeps all that a card hides in a call's arguments, so that the agent's answers hide it too.
// own is the call's mask, of which only the secret keys are used.
func (w *worker) rememberCard(own mask.Mask, args approval.Args) {
	hidden := mask.Mask{Keys: own.Keys}.Around(args)
	w.conv.OnCards = w.conv.OnCards.With(mask.Mask{Values: hidden.Values}).Recent()
}

// remember keeps a mask's values. Its keys stay behind: what one tool's schema calls secret is another's plain argument.
func (w *worker) remember(m mask.Mask) {
	if len(m.Values) > 0 {
		w.conv.Mask = w.conv.Mask.With(mask.Mask{Values: m.Values}).Recent()
	}
}

// learn finds the secrets in a value, and remembers them.
func (w *worker) learn(value any) { w.remember(mask.Mask{Keys: w.cfg.Mask.Keys}.Learn(value)) }

// scrub takes the bot's own credentials out of the tools' results in an event, before the model is given them.
func (w *worker) scrub(event *session.Event) {
	for _, part := range parts(event) {
		result := part.FunctionResponse
		if result == nil || len(w.cfg.Mask.Values) == 0 {
			continue
		}
		var plain approval.Args // a tool's own types hide their strings until they are JSON
		if json.Unmarshal([]byte(jsonval.Compact(result.Response)), &plain) == nil {
			result.Response, _ = w.cfg.Mask.Scrub(plain).(approval.Args)
		}
	}
}
