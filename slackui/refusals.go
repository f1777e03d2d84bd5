package slackui

import (
	"cmp"
	"errors"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/people"
	"github.com/mastbot/mastbot/internal/schema"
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
	switch refusal.Ground {
	case people.Barred:
		return "You cannot ask or approve here, because your account is " + refusal.Detail + "."
	case people.NotAllowed:
		if refusal.Request == nil {
			return "You are not allowed to talk to this agent. Whoever runs it can add you under requesters."
		}
		return "You are not an approver for this call, so nothing changed."
	case people.OwnRequest:
		return "You are the requester of this call, and its rule needs someone else to decide it."
	case people.Voted:
		return "You have already approved this call."
	case people.SeatTaken:
		return "The seat that you could fill is already filled."
	case people.Revised:
		return "This card has changed since you looked: a step was edited or left out. Read it again."
	case people.Decided:
		return "This request is already decided."
	case people.EditDenied:
		return "Policy denies the edited call: " + refusal.Detail
	case people.EditBeyond:
		return "You are not an approver for the edited call: another rule covers it."
	case people.EditElsewhere:
		return "Another rule covers the edited call, so it cannot stay on this card. Leave the step out with Choose, and ask the agent for it again."
	case people.Unread:
		return "A mask in this call may hide more than a secret. Use Reveal on the card, and approve from there."
	case people.Frozen:
		return cmp.Or(refusal.Detail, "Approvals are frozen.") + " The card stays open, but takes no approval until that ends."
	case people.Paged:
		return "The backup has been told already."
	case people.Backlog:
		return "This conversation is holding too many messages already, so yours was not kept."
	case people.Deferred:
		return "Your answer is stored. Slack is slow to say who is who, so it will count as soon as that is known. Watch the card."
	case people.CannotCheck:
		return refusal.Detail + " Nothing changed. Try again in a moment."
	}
	return "This request, or this form, is no longer there. Nothing changed."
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
	case people.NotAllowed, people.Voted, people.SeatTaken:
		if r.State == approval.Pending {
			words += "\n" + needs(r)
		}
	}
	return words
}
