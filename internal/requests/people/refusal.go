package people

import (
	"cmp"
	"errors"

	"github.com/mastbot/mastbot/approval"
)

// Ground is the kind of reason for turning a person down.
type Ground string

// The grounds for a Refusal. The comments speak of the person who is refused.
const (
	Barred                 Ground = "barred"         // a guest, bot, deactivated user or member of another organisation
	NotAllowed             Ground = "not_allowed"    // holds no role that may do this
	TooEarly               Ground = "too_early"      // is the backup, and the request has not escalated yet
	OwnRequest             Ground = "own_request"    // asked for the call, and the rule excludes them
	Voted                  Ground = "voted"          // has approved the call already, and it has not been edited since
	SeatTaken              Ground = "seat_taken"     // every seat they could fill is filled
	Decided                Ground = "decided"        // the request is no longer in a state that allows this
	Revised                Ground = "revised"        // its card has changed since they looked
	Gone                   Ground = "gone"           // there is no such request, or their draft of an edit has expired
	EditDenied             Ground = "edit_denied"    // policy denies the edited call
	EditNeedsOtherApprover Ground = "edit_beyond"    // they could not approve the edited call
	EditLeavesSharedCard   Ground = "edit_elsewhere" // the edited step would not belong on its shared card
	EditNotOwn             Ground = "edit_not_own"   // the call, its preview or its postcheck uses someone else's account
	NoUndo                 Ground = "no_undo"        // the Detail says why no Undo was proposed
	Unrevealed             Ground = "unread"         // a mask may hide part of a command, and they have not used the card's Reveal button
	Frozen                 Ground = "frozen"         // no approval is taken during a freeze
	Paged                  Ground = "paged"          // asked to have the backup told early, but it has been told, or there is none
	Backlog                Ground = "backlog"        // wrote to the hosted agent, for which too many messages wait already
	Deferred               Ground = "deferred"       // the click is stored, and will be judged once Slack says who they are
	Overdue                Ground = "overdue"        // their Deferred verdict against a call has waited too long to go on blocking it
	CannotCheck            Ground = "cannot_check"   // Slack, or the preview, did not answer
)

// Refusal is the error for something that a person may not do. What they asked for was not done. On the
// grounds Deferred and Overdue, it is stored and may still be done.
type Refusal struct {
	Ground  Ground
	Detail  string         // more about the reason, with secrets masked; often ""
	Request *approval.View // the request that the refusal is about, as it stood then; nil if there is none
}

// Is reports whether err is a Refusal on this ground.
func (g Ground) Is(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Ground == g
}

func (r *Refusal) Error() string {
	if r.Detail == "" {
		return string(r.Ground)
	}
	return string(r.Ground) + ": " + r.Detail
}

// Words explains the refusal to the person it happened to, as plain text.
func (r *Refusal) Words() string {
	switch r.Ground {
	case Barred: // Detail is a phrase such as "a guest"
		return "You cannot ask or approve here, because your account is " + r.Detail + "."
	case NotAllowed:
		if r.Request == nil { // they did not click a card
			return "You are not allowed to talk to this agent. Whoever runs it can add you under requesters."
		}
		return "You are not an approver for this call, so nothing changed."
	case TooEarly:
		return "You are the backup for this call, and can decide it once it has escalated. Nothing changed."
	case Overdue:
		return "Slack has not said whether you may decide this call, so your answer no longer holds it back. It still counts if Slack says so in time."
	case OwnRequest:
		return "You are the requester of this call, and its rule needs someone else to decide it."
	case Voted:
		return "You have already approved this call."
	case SeatTaken:
		return "The seat that you could fill is already filled."
	case Revised:
		return "This card has changed since you looked: a step was edited or left out. Read it again."
	case Decided:
		return "This request is already decided."
	case EditDenied:
		return "Policy denies the edited call: " + r.Detail
	case EditNeedsOtherApprover:
		return "You are not an approver for the edited call: another rule covers it."
	case EditNotOwn:
		return "This call, its preview or its postcheck would use the account of whoever asked, so only they may edit it. You can reject it, and say what to change."
	case NoUndo:
		return "No Undo was proposed. " + r.Detail
	case EditLeavesSharedCard:
		return "Another rule covers the edited call, so it cannot stay on this card. Leave the step out with Choose, and ask the agent for it again."
	case Unrevealed:
		return "A mask in this call may hide more than a secret. Use Reveal on the card, and approve from there."
	case Frozen:
		return cmp.Or(r.Detail, "Approvals are frozen.") + " The card stays open, but takes no approval until that ends."
	case Paged:
		return "The backup has been told already."
	case Backlog:
		return "This conversation is holding too many messages already, so yours was not kept."
	case Deferred:
		return "Your answer is stored. Slack is slow to say who is who, so it will count as soon as that is known. Watch the card."
	case CannotCheck:
		return r.Detail + " Nothing changed. Try again in a moment."
	}
	return "This request, or this form, is no longer there. Nothing changed." // the ground Gone
}
