package slackui

import (
	"errors"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/text/schema"
)

// explain words an error for the person it happened to, as plain text.
func explain(err error) string {
	if problems, ok := errors.AsType[schema.FieldErrors](err); ok {
		return problems.Error()
	}
	refusal, ok := errors.AsType[*people.Refusal](err)
	if !ok {
		return "Your answer is not confirmed: I could not be sure that it was stored. It may still count, so watch the card before you try again."
	}
	return refusal.Words()
}

// refusalWords is explain as mrkdwn, with who decided or who is still needed.
func refusalWords(err error) string {
	words := escape(excerpt(explain(err), 600))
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
			words += " It escalates " + date(r.EscalateAt()) + "."
		}
	case people.NotAllowed, people.Voted, people.SeatTaken:
		if r.State == approval.Pending {
			words += "\n" + needs(r)
		}
	}
	return words
}
