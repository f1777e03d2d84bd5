package approval

import (
	"errors"
	"slices"
)

// State is where a request stands.
type State string

// The states of a request.
const (
	Pending   State = "pending"
	Approved  State = "approved"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"  // may have partly run
	Unknown   State = "unknown" // may have run, or may still run
	// Unreported is for a call that a hook let through, and whose agent does not say how it ended.
	Unreported State = "unreported"
	Rejected   State = "rejected"
	Expired    State = "expired"
	Withdrawn  State = "withdrawn"
	Lapsed     State = "lapsed" // not run, because something other than a person said no
)

// moves lists the states that can follow each state that is not final. A running request never goes back to an
// earlier state, since its tool may have run. It lapses only if the call is known not to have started.
var moves = map[State][]State{
	Pending:  {Approved, Rejected, Expired, Withdrawn, Lapsed},
	Approved: {Running, Withdrawn, Lapsed},
	Running:  {Succeeded, Failed, Unknown, Unreported, Lapsed},
}

// Ended reports whether s is a final state. It is false for any other string, so it can also test an audit
// record's event.
func (s State) Ended() bool {
	return slices.Contains([]State{Succeeded, Failed, Unknown, Unreported, Rejected, Expired, Withdrawn, Lapsed}, s)
}

// MayHaveRun reports whether the tool may have been called.
func (s State) MayHaveRun() bool {
	return slices.Contains([]State{Running, Succeeded, Failed, Unknown, Unreported}, s)
}

// A tool wraps one of these in its error to say what became of the call. A timeout or a cancellation also makes the
// outcome unknown. Any other error means that the call failed.
var (
	ErrOutcomeUnknown = errors.New("outcome unknown")
	ErrNotStarted     = errors.New("the call was not started")
)

// CanBecome reports whether a request may normally go from s to next. After Redis has, or may have, lost commits, a
// pending or approved request can also end unknown.
func (s State) CanBecome(next State) bool { return slices.Contains(moves[s], next) }

// Stoppable reports whether a request in this state can still be kept from running.
func (s State) Stoppable() bool { return s == Pending || s == Approved }

// LacksOutcome reports whether a call ended with nobody knowing how, so that a late result may still be recorded.
func (s State) LacksOutcome() bool { return s == Unknown || s == Unreported }
