package render

import (
	"errors"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/schema"
)

// Explain words an error for the person it happened to, as plain text. An error that is neither a refusal nor a
// fault in a field is worded as "not confirmed", and its own text is not shown.
func Explain(err error) string {
	if problems, ok := errors.AsType[schema.FieldErrors](err); ok {
		return problems.Error()
	}
	refusal, ok := errors.AsType[*people.Refusal](err)
	if !ok {
		return "Your answer is not confirmed: I could not be sure that it was stored. It may still count, so watch the card before you try again."
	}
	return refusal.Words()
}

// RefusalWords is [Explain] as mrkdwn. Where it helps, it adds who decided or who is still needed.
func RefusalWords(err error) string {
	words := Escape(Excerpt(Explain(err), 600))
	refusal, ok := errors.AsType[*people.Refusal](err)
	if !ok || refusal.Request == nil {
		return words
	}
	switch r := refusal.Request; refusal.Ground {
	case people.Decided:
		if r.State == approval.Pending {
			break
		}
		words += " " + strings.ReplaceAll(outcome(r, mentions), "\n", ". ")
		if r.State == approval.Lapsed {
			words += " The card says why."
		}
	case people.TooEarly:
		if r.State == approval.Pending {
			words += " It escalates " + Date(r.EscalateAt()) + "."
		}
	case people.NotAllowed, people.Voted, people.SeatTaken:
		if r.State == approval.Pending {
			words += "\n" + needs(r)
		}
	}
	return words
}
