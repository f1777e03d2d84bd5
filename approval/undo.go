package approval

import (
	"encoding/json"
	"time"

	"github.com/mastbot/mastbot/internal/text/mask"
)

// An Undo is a request that takes back an earlier call, which is called the first call here. The first call's request
// holds an Inverse, which is the call that an Undo would make, and a LatestUndo once one is proposed. The Undo's own
// request holds an Undoing, which points back at the first call.

// UndoFor is how long after its end a call can be undone.
const UndoFor = 24 * time.Hour

// Inverse is the call that would take back the first call. It is worked out just before the first call runs, and
// holds secrets.
type Inverse struct {
	Tool string    `json:"tool"`
	Args Args      `json:"args"`
	Mask mask.Mask `json:"mask,omitzero"` // knows the secrets in Args, so that the Undo's card can hide them
	// OnlyRequester is set if the first call or its preview used the requester's own account. Nobody else may then
	// propose the Undo, whose card would show what that account read.
	OnlyRequester bool `json:"only_requester,omitempty"`
	// Left is the state that the first call was to leave behind: the "to" side of its preview's diff, as JSON. It is
	// nil if there is no such diff.
	Left json.RawMessage `json:"left,omitempty"`
}

// Undoing is what the request of an Undo knows of the call that it takes back. All of it is masked.
type Undoing struct {
	// Request and Card are the IDs of the first call's request and card. Channel is where that card is.
	Request string `json:"request"`
	Card    string `json:"card"`
	Channel string `json:"channel"`
	// Moved is the diff from the state that the first call left to the one that the Undo found. It is empty if
	// nothing has changed in between.
	Moved []string `json:"moved,omitempty"`
	// Found is the digest of the state that the Undo found. It is "" if that could not be read.
	Found string `json:"found,omitempty"`
}

// LatestUndo is what a card says of the last Undo that was proposed for its call.
type LatestUndo struct {
	Request string `json:"request"` // the ID of the Undo's request
	// The rest is copied from that request, and may lag behind it. State is Pending until the Undo has ended.
	State   State `json:"state"`
	Claimed bool  `json:"claimed,omitempty"` // it has ended, and may have run
	// Worked is set if it succeeded as it was proposed, and passed any postcheck.
	Worked bool   `json:"worked,omitempty"`
	Link   string `json:"link,omitempty"` // to its card, ready to put in a Slack message
}

// Undoable reports whether the request's card offers an Undo.
func (r *Request) Undoable() bool {
	// An Undo that is open, or that may have run, rules out another.
	hasUndo := r.LatestUndo != nil && (!r.LatestUndo.State.Ended() || r.LatestUndo.Claimed)
	return r.State == Succeeded && r.Inverse != nil && !hasUndo
}

// RunsAsJob reports whether one of mastbot's workers runs the call as a job of its own. That is so for a call that came
// through the gateway, and for an Undo. Any other call is run in a turn of the hosted agent, or by its caller.
func (r *Summary) RunsAsJob() bool { return r.Origin == FromGateway || r.Undoing != nil }
