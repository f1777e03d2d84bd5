package approval

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mastbot/mastbot/internal/mask"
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
	Rejected  State = "rejected"
	Expired   State = "expired"
	Withdrawn State = "withdrawn"
	Lapsed    State = "lapsed" // not run, because something other than a person said no
)

var moves = map[State][]State{
	Pending:  {Approved, Rejected, Expired, Withdrawn, Lapsed},
	Approved: {Running, Withdrawn, Lapsed},
	Running:  {Succeeded, Failed, Unknown, Lapsed}, // never back: the tool may have run
}

// Ended reports whether s is final.
func (s State) Ended() bool { return len(moves[s]) == 0 }

// Started reports whether the tool may have been called.
func (s State) Started() bool { return s == Running || s == Succeeded || s == Failed || s == Unknown }

// A tool wraps one of these in its error to say what became of the call.
// Any other error means that it failed.
var (
	ErrOutcomeUnknown = errors.New("outcome unknown")
	ErrNotStarted     = errors.New("the call was not started")
)

// Ending is how a call ended: all that the agent is told about it.
type Ending struct {
	State  State    `json:"state"`
	By     []Person `json:"by,omitempty"` // who approved, rejected or withdrew it
	Note   string   `json:"note,omitempty"`
	Reason string   `json:"reason,omitempty"` // why it lapsed, failed or is unknown
	Result Args     `json:"result,omitzero"`
	Edited Args     `json:"edited,omitzero"` // the arguments that replaced the agent's
	Editor Person   `json:"editor,omitzero"`
}

// Preview is what a read-only call showed of a call's effect. All of it is masked.
type Preview struct {
	Diff    []string `json:"diff,omitempty"`
	Omitted int      `json:"omitted,omitempty"` // further lines of the diff
	HasDiff bool     `json:"has_diff,omitempty"`
	Failure string   `json:"failure,omitempty"`
	Pinned  bool     `json:"pinned,omitempty"` // the call runs only while the pinned value holds
	Pin     string   `json:"pin,omitempty"`    // that value's digest
	PinText string   `json:"pin_text,omitempty"`
}

// Request is a parked call and everything decided about it.
type Request struct {
	ID           string `json:"id"`
	Version      string `json:"-"` // the store's token for this copy
	Conversation string `json:"conversation"`
	CallID       string `json:"call_id"`
	Confirmation string `json:"confirmation"` // the ID that ADK expects an answer to

	Call      Call            `json:"call"`              // as it would run now; not masked
	Proposed  Args            `json:"proposed,omitzero"` // the agent's arguments, once edited
	Schema    json.RawMessage `json:"schema,omitempty"`
	Salt      string          `json:"salt"`
	Mask      mask.Mask       `json:"mask,omitzero"`
	Purpose   string          `json:"purpose,omitempty"` // the agent's stated reason, masked
	Requester Person          `json:"requester,omitzero"`
	Preview   *Preview        `json:"preview,omitempty"`
	Plan      []Step          `json:"plan"` // every parked call of its model turn, in order

	State     State     `json:"state"`
	Revision  int       `json:"revision"`
	Terms     Terms     `json:"terms"`
	Votes     []Vote    `json:"votes,omitempty"`
	Wanted    []Seat    `json:"wanted,omitempty"` // seats still to fill
	Missing   int       `json:"missing"`          // votes still needed
	Editor    Person    `json:"editor,omitzero"`
	Ending    *Ending   `json:"ending,omitempty"`
	Created   time.Time `json:"created"`
	Changed   time.Time `json:"changed,omitzero"` // when it was last edited or rejected
	Ended     time.Time `json:"ended,omitzero"`
	Deadline  time.Time `json:"deadline"` // to be approved or, once approved, to start
	Reminded  bool      `json:"reminded,omitempty"`
	Escalated bool      `json:"escalated,omitempty"`
	Listed    []string  `json:"inboxes,omitempty"` // the roles that the store lists it under
}

// Step names one request of a plan.
type Step struct {
	Request string `json:"request"`
	Tool    string `json:"tool"`
}

// Position is the request's index in its Plan.
func (r *Request) Position() int {
	return slices.IndexFunc(r.Plan, func(s Step) bool { return s.Request == r.ID })
}

// Digest identifies the call as it stands.
func (r *Request) Digest() string { return r.Call.Digest(r.Salt) }

// Move changes the state. An illegal move is a bug in the caller, and panics.
func (r *Request) Move(to State) {
	if !slices.Contains(moves[r.State], to) {
		panic(fmt.Sprintf("request %s cannot go from %s to %s", r.ID, r.State, to))
	}
	r.State = to
}

// End moves the request to a final state. Of a call that started, it adds who
// approved it and what they changed.
func (r *Request) End(at time.Time, e Ending) {
	r.Move(e.State)
	if e.State.Started() {
		e.By, e.Note = r.Voters(), ""
		for _, vote := range r.Votes {
			if vote.Note != "" {
				e.Note = vote.Note
			}
		}
	}
	r.Ended, r.Ending = at, &e
}

// Abandon ends an open request as unknown, from any state. After a restore from
// backup, even one that looks pending may have run.
func (r *Request) Abandon(at time.Time, reason string) {
	r.State, r.Ended, r.Ending = Unknown, at, &Ending{State: Unknown, Reason: reason}
}

// FullEnding returns the Ending with the edit, if any, filled in; nil while the request is open.
func (r *Request) FullEnding() *Ending {
	if r.Ending == nil {
		return nil
	}
	e := *r.Ending
	if r.Proposed != nil {
		e.Edited, e.Editor = r.Call.Args, r.Editor
	}
	return &e
}

// Voters lists who approved the current revision.
func (r *Request) Voters() []Person {
	var people []Person
	for _, vote := range r.Votes {
		people = append(people, vote.By)
	}
	return people
}

// Due is when time alone next changes the request; zero if it never does.
func (r *Request) Due() time.Time {
	if r.State != Pending && r.State != Approved {
		return time.Time{}
	}
	due := r.Deadline
	for _, at := range []time.Time{r.RemindAt(), r.EscalateAt()} {
		if !at.IsZero() && at.Before(due) {
			due = at
		}
	}
	return due
}

// RemindAt is when the reminder is due; zero if none is.
func (r *Request) RemindAt() time.Time { return r.timer(r.Reminded, r.Terms.RemindAfter) }

// EscalateAt is when the escalation is due; zero if none is.
func (r *Request) EscalateAt() time.Time { return r.timer(r.Escalated, r.Terms.EscalateAfter) }

func (r *Request) timer(fired bool, after time.Duration) time.Time {
	if fired || after == 0 || r.State != Pending {
		return time.Time{}
	}
	return r.Created.Add(after)
}

// Awaited lists the seats whose holders could move a pending request forward.
func (r *Request) Awaited() []Seat {
	switch {
	case r.State != Pending:
		return nil
	case r.Escalated && r.Terms.Backup.Role != "":
		return append(slices.Clone(r.Wanted), r.Terms.Backup)
	}
	return r.Wanted
}
