package approval

import (
	"encoding/json"
	"time"

	"github.com/mastbot/mastbot/internal/text/mask"
)

// UndoFor is how long after its end a call can be undone.
const UndoFor = 24 * time.Hour

// Inverse is the call that would take back another, which is called the first call here. It is worked out just
// before the first call runs, and holds secrets.
type Inverse struct {
	Tool string    `json:"tool"`
	Args Args      `json:"args"`
	Mask mask.Mask `json:"mask,omitzero"`
	// OnlyRequester is set if the first call or its preview used the requester's own account. Nobody else may then
	// propose the Undo, whose card would show what that account read.
	OnlyRequester bool `json:"only_requester,omitempty"`
	// Left is the state that the first call was to leave behind: the "to" side of its preview's diff, as JSON. It is
	// nil if there is no such diff.
	Left json.RawMessage `json:"left,omitempty"`
}

// Undoing is what the request of an Undo knows of the call that it takes back. All of it is masked.
type Undoing struct {
	// Request and Card are those of the first call, and Channel is where that card is.
	Request string `json:"request"`
	Card    string `json:"card"`
	Channel string `json:"channel"`
	// Moved is the diff from the state that the first call left to the one that the Undo found.
	Moved []string `json:"moved,omitempty"`
	// Found is the digest of the state that the Undo found. It is "" if that could not be read.
	Found string `json:"found,omitempty"`
}

// LatestUndo is what a card says of the last Undo that was proposed for its call.
type LatestUndo struct {
	Request string `json:"request"`
	// The rest is only for people to read, and may lag. State is Pending until the Undo has ended.
	State   State `json:"state"`
	Claimed bool  `json:"claimed,omitempty"` // it has ended, and may have run
	// Worked is set if it succeeded as it was proposed, and passed any postcheck.
	Worked bool   `json:"worked,omitempty"`
	Link   string `json:"link,omitempty"` // to its card, as its surface writes one
}

// Undoable reports whether the request's card offers an Undo.
func (r *Request) Undoable() bool {
	// An Undo that is open, or that may have run, rules out another.
	isTaken := r.LatestUndo != nil && (!r.LatestUndo.State.Ended() || r.LatestUndo.Claimed)
	return r.State == Succeeded && r.Inverse != nil && !isTaken
}

// RunsAsJob reports whether mastbot runs the call by itself, and not in a turn of the hosted agent.
func (r *Summary) RunsAsJob() bool { return r.Origin == FromGateway || r.Undoing != nil }
