package render

import (
	"errors"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/schema"
)

// Explain tells a person, in plain text, why their click or form did not go through. After an error that is neither a
// refusal nor a fault in a field, their answer may still have been stored. So such an error is worded as "not confirmed",
// and its own text is not shown.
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
	const maxCharacters = 600
	words := Escape(VisibleExcerpt(Explain(err), maxCharacters))
	refusal, ok := errors.AsType[*people.Refusal](err)
	if !ok || refusal.Request == nil {
		return words
	}
	r := refusal.Request
	switch refusal.Ground {
	case people.Decided: // The request's state does not allow what they tried.
		if r.State == approval.Pending { // such as to record what happened; there is no decision to tell them of
			break
		}
		writePeople := mentionsOf // as Slack mentions, and not as plain names
		words += " " + strings.ReplaceAll(stateAndMeaning(r, writePeople), "\n", ". ")
		if r.State == approval.Lapsed {
			words += " The card says why."
		}
	case people.TooEarly: // They are the backup, and the request has not escalated yet.
		if r.State == approval.Pending {
			words += " It escalates " + Date(r.EscalateAt()) + "."
		}
	case people.NotAllowed, people.Voted, people.SeatTaken: // The vote must come from someone else.
		if r.State == approval.Pending {
			words += "\n" + votesNeeded(r)
		}
	}
	return words
}
