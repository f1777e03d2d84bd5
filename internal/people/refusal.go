package people

import (
	"errors"

	"github.com/mastbot/mastbot/approval"
)

// Ground is the kind of reason for turning a person down.
type Ground string

// The grounds for a Refusal.
const (
	Barred        Ground = "barred"         // a guest, bot, deactivated user or outsider
	NotAllowed    Ground = "not_allowed"    // holds no role that may do this
	OwnRequest    Ground = "own_request"    // asked for the call, and the rule excludes them
	Voted         Ground = "voted"          // has approved this revision already
	SeatTaken     Ground = "seat_taken"     // every seat they could fill is filled
	Decided       Ground = "decided"        // the request is past this step
	Revised       Ground = "revised"        // its card has changed since they looked
	Gone          Ground = "gone"           // no such request, or the form is too old
	EditDenied    Ground = "edit_denied"    // policy denies the edited call
	EditBeyond    Ground = "edit_beyond"    // they could not approve the edited call
	EditElsewhere Ground = "edit_elsewhere" // the edited step would not belong on its shared card
	Unread        Ground = "unread"         // a mask is doubtful, and they have not revealed the call
	Frozen        Ground = "frozen"         // no approval is taken during a freeze
	Paged         Ground = "paged"          // the backup has been told already, or there is none
	Backlog       Ground = "backlog"        // the conversation holds too many messages already
	Deferred      Ground = "deferred"       // not a no: the click is stored, and will be judged when Slack answers
	CannotCheck   Ground = "cannot_check"   // Slack, or the preview, did not answer
)

// Refusal is the error for something that a person may not do. It changed nothing.
type Refusal struct {
	Ground  Ground
	Detail  string         // masked
	Request *approval.View // as it stood, if there is one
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
