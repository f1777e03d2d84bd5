package resume

import (
	"encoding/json"

	"google.golang.org/adk/v2/session"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
)

// A conversation remembers the secrets that it has met, to mask them wherever they are repeated.
//
// A mask.Mask has Keys, which are the names of arguments whose values are secret, and Values, which are the secrets
// themselves. The configured Mask holds the bot's own credentials. The conversation adds two more, of Values only.
// conv.Mask has the secrets that are masked everywhere. conv.OnCards has all that its cards have hidden. Those may be
// ordinary words, so they are not looked for in the arguments of later calls.

// secrets returns the mask for prose, such as the agent's answers. It hides all that the conversation knows of.
func (w *worker) secrets() mask.Mask { return w.cfg.Mask.With(w.conv.Mask).With(w.conv.OnCards) }

// rememberAllThatCardHides keeps every value that a card hides in a call's arguments, even an ordinary word, so that the
// agent's answers hide it too. Only the Keys of callMask are used.
func (w *worker) rememberAllThatCardHides(callMask mask.Mask, args approval.Args) {
	hidden := mask.Mask{Keys: callMask.Keys}.WithSecretsOf(args)
	w.conv.OnCards = w.conv.OnCards.With(mask.Mask{Values: hidden.Values}).Recent()
}

// rememberSecrets adds a mask's Values to the conversation's, of which only the latest are kept. It leaves the Keys
// out, since what one tool's schema calls secret is another's plain argument.
func (w *worker) rememberSecrets(m mask.Mask) {
	if len(m.Values) > 0 {
		w.conv.Mask = w.conv.Mask.With(mask.Mask{Values: m.Values}).Recent()
	}
}

// learnSecrets finds the secrets in a text or a JSON value, and remembers them.
func (w *worker) learnSecrets(value any) {
	found := mask.Mask{Keys: w.cfg.Mask.Keys}.Learn(value)
	w.rememberSecrets(found)
}

// scrubCredentials takes the bot's own credentials out of the tools' results in an event, before the model is given them.
func (w *worker) scrubCredentials(event *session.Event) {
	for _, part := range parts(event) {
		result := part.FunctionResponse
		if result == nil || len(w.cfg.Mask.Values) == 0 {
			continue
		}
		var plain approval.Args // a tool's own types hide their strings until they are JSON
		if json.Unmarshal([]byte(jsonval.Compact(result.Response)), &plain) == nil {
			result.Response, _ = w.cfg.Mask.HideKnownValues(plain).(approval.Args)
		}
	}
}
