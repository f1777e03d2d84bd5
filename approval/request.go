package approval

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/mastbot/mastbot/internal/text/mask"
)

// Preview is what a read-only call showed of a call's effect. All of it is masked.
type Preview struct {
	Diff    []string `json:"diff,omitempty"`     // the lines that show what would change
	Omitted int      `json:"omitted,omitempty"`  // lines cut from the diff and the text
	HasDiff bool     `json:"has_diff,omitempty"` // a diff was made, even if it is empty
	Text    string   `json:"text,omitempty"`     // shown as it is, such as a tool's account of what it would do
	Failure string   `json:"failure,omitempty"`  // why some or all of the preview could not be read
	Pinned  bool     `json:"pinned,omitempty"`   // the call runs only while the pinned value holds
	Pin     string   `json:"pin,omitempty"`      // that value's digest; "" if it could not be read
	PinText string   `json:"pin_text,omitempty"` // that value, for people to read
	// From is the digest of the state that the diff starts from. It is set if, in place of a pinned value, that state
	// must be unchanged when the call is about to run.
	From string `json:"from,omitempty"`
	// Subject is a digest of the longest string argument of the preview's call. When another call with that
	// argument has run, the store finds this request by it, so that the preview can be made again.
	Subject string `json:"subject,omitempty"`
}

// Authority says whether people or policy let a request's call run.
type Authority string

// The authorities.
const (
	ByPeople Authority = "people" // the voters on its card
	ByPolicy Authority = "policy" // on_mutation: apply
)

// Claim is the one permission to run a request's call.
type Claim struct {
	Token    string    `json:"token"`    // the request's version as of the commit that claimed it
	Deadline time.Time `json:"deadline"` // with no outcome by then, the request ends unknown
	At       time.Time `json:"at,omitzero"`
	// Nonce is the digest of the random text that a caller sends with its claim, and again when it reports the outcome.
	Nonce string `json:"nonce,omitempty"`
}

// Request is a parked call and everything decided about it. It holds secrets, so what people read is drawn from its [View].
type Request struct {
	Summary
	Version      string `json:"-"`                      // the store's token for this copy
	CallID       string `json:"call_id,omitempty"`      // of the hosted agent's function call
	Confirmation string `json:"confirmation,omitempty"` // the ID that ADK expects an answer to

	Call     Call            `json:"call"`              // as it would run now
	Proposed Args            `json:"proposed,omitzero"` // the agent's original arguments; nil until an edit
	Schema   json.RawMessage `json:"schema,omitempty"`  // of the tool's arguments
	Salt     string          `json:"salt"`              // secret, so that its digests cannot be used to guess a masked value
	Mask     mask.Mask       `json:"mask,omitzero"`     // holds the secrets of its call and outcome, in the clear
	// TokenDigest is the digest of the bearer token that a caller asked with.
	TokenDigest string `json:"token,omitempty"`
	// JWTClaims are the statements in the JWT that a caller asked with, in place of a bearer token.
	JWTClaims Args `json:"claims,omitzero"`
	// Direct is set if the call was asked for in a direct or group message in Slack. Its result is then private by default.
	Direct bool `json:"direct,omitempty"`
	// EditNote is what the latest editor wrote, if their edit did not count as a vote. Otherwise their Vote has the note.
	EditNote string `json:"edit_note,omitempty"`
	// PreviewDue is set when another call may have changed what the preview showed, until that is made again.
	PreviewDue bool `json:"preview_due,omitempty"`
	// Revealed lists who has been shown the whole of the current revision unmasked.
	Revealed []Person `json:"revealed,omitempty"`
	// Deferred holds the verdicts on the request's card that have yet to be judged.
	Deferred []DeferredVerdict `json:"deferred,omitempty"`
	Claim    *Claim            `json:"claim,omitempty"`  // nil until the call is claimed
	Ending   *Ending           `json:"ending,omitempty"` // nil while the request is open

	// CheckWithin is how long the call's postcheck may take. It is zero if it has none.
	CheckWithin time.Duration `json:"check_within,omitempty"`
	// Inverse is the call that an Undo would make. It is set from the claim on, for as long as the call could be undone.
	Inverse *Inverse `json:"inverse,omitempty"`
	// Output is the MCP result of a call that the gateway ran, for its caller.
	Output json.RawMessage `json:"output,omitempty"`

	// Retention is how long the request is kept once it has ended. A conversation's requests have none, and go when it does.
	Retention time.Duration `json:"retention,omitempty"`
	Listed    []string      `json:"inboxes,omitempty"` // the store's indexes that hold it; only the store sets this
}

// Summary is the part of a request that holds no secret. Both a [Request] and its masked [View] embed it.
type Summary struct {
	ID             string          `json:"id"`
	Origin         Origin          `json:"origin"`
	Authority      Authority       `json:"authority"`
	Conversation   string          `json:"conversation,omitempty"` // of the hosted agent
	Requester      *Person         `json:"requester,omitempty"`    // nil if no person asked
	Purpose        string          `json:"purpose,omitempty"`      // the agent's stated reason
	Asked          string          `json:"asked,omitempty"`        // the start of the message that led to it
	Preview        *Preview        `json:"preview,omitempty"`
	Effect         *Effect         `json:"effect,omitempty"`  // set for a hook's call
	CallerActivity *CallerActivity `json:"outside,omitempty"` // nil for the hosted agent
	Steps          []Step          `json:"plan"`              // every request of its plan, in order

	State     State     `json:"state"`
	Revision  int       `json:"revision"` // begins at 1, and grows with each edit
	Terms     Terms     `json:"terms"`    // who must approve it, and by when
	Votes     []Vote    `json:"votes,omitempty"`
	Wanted    []Seat    `json:"wanted,omitempty"` // seats still to fill
	Missing   int       `json:"missing"`          // votes still needed
	Editor    Person    `json:"editor,omitzero"`  // who edited it last
	Created   time.Time `json:"created"`
	Ended     time.Time `json:"ended,omitzero"`
	Deadline  time.Time `json:"deadline"`            // to be approved or, once approved, to start
	Reminded  bool      `json:"reminded,omitempty"`  // the reminder has been sent
	Escalated bool      `json:"escalated,omitempty"` // it has waited long enough for the backup to vote
	Paged     bool      `json:"paged,omitempty"`     // at someone's wish, the backup was notified before it escalated
	// Undoing is set on an Undo, and LatestUndo on a call for which one was proposed.
	Undoing    *Undoing    `json:"undoing,omitempty"`
	LatestUndo *LatestUndo `json:"latest_undo,omitempty"`
	// ShownClaims are those claims of its caller's JWT that the configuration says to show.
	ShownClaims map[string]string `json:"shown_claims,omitempty"`
	// RunsAsAsker is set if the call will run under the requester's own account on its MCP server.
	RunsAsAsker bool `json:"runs_as_asker,omitempty"`
	// Frozen says which freeze covers a pending request, if one does. It is only for people to read, and may lag.
	Frozen string `json:"frozen,omitempty"`
	// Doubted is set if Redis may have lost commits, in which this call was decided or even run.
	Doubted bool `json:"doubted,omitempty"`
	// ReadBackDue is set on a request that was open when Redis may have lost commits. It is cleared once its card has
	// been read back from Slack, where the card could show a verdict that Redis has lost.
	ReadBackDue bool `json:"read_back_due,omitempty"`
}

// CallerActivity is the recent activity of the caller that made a request, which the card shows to approvers.
type CallerActivity struct {
	// Waited is about when the caller was last waiting for this request's answer. It shows whether anyone still listens.
	Waited time.Time `json:"waited"`
	// Others are the caller's requests that were open or just rejected when it made this one.
	Others []Sibling `json:"others,omitempty"`
	// Repeats is the caller's earlier request for the same call, if that is open, has just run, or may have run.
	Repeats *Sibling `json:"repeats,omitempty"`
}

// Sibling is another request of the same caller.
type Sibling struct {
	ID    string `json:"id"`
	Title string `json:"title"` // its tool and masked arguments, on one short line
	State State  `json:"state"`
	// Collected is when its caller was given its outcome through the gateway, if that has happened.
	Collected time.Time `json:"collected,omitzero"`
}

// Step names one request of a plan.
type Step struct {
	Request string `json:"request"`
	Tool    string `json:"tool"`
	Card    string `json:"card"` // the ID of the first request on its card
}

// HasCard reports whether the request is shown in Slack. One that policy applies or denies is not.
func (r *Summary) HasCard() bool { return r.Terms.Channel != "" }

// IndexInPlan is the request's index in its plan.
func (r *Summary) IndexInPlan() int {
	return slices.IndexFunc(r.Steps, func(s Step) bool { return s.Request == r.ID })
}

// Card returns the ID of the request's card. Several steps can share a card, which then has the ID of the first.
func (r *Summary) Card() string { return r.Steps[r.IndexInPlan()].Card }

// PlanIDs lists the requests of its plan, in order.
func (r *Summary) PlanIDs() []string {
	ids := make([]string, len(r.Steps))
	for i, step := range r.Steps {
		ids[i] = step.Request
	}
	return ids
}

// Digest identifies the call as it stands.
func (r *Request) Digest() string { return r.Call.Digest(r.Salt) }

// FullEnding returns a copy of the Ending with the edit, if any, filled in. It is not masked. It is nil while
// the request is open.
func (r *Request) FullEnding() *Ending {
	if r.Ending == nil {
		return nil
	}
	e := *r.Ending
	if r.Proposed != nil {
		e.Edited = r.Call.Args
		e.Editor = r.Editor
	}
	return &e
}

// Voters lists who approved the current revision.
func (r *Summary) Voters() []Person {
	var people []Person
	for _, vote := range r.Votes {
		people = append(people, vote.By)
	}
	return people
}

// Notes is what its editor and its voters wrote for the agent, one note to a line.
func (r *Request) Notes() string {
	notes := []string{r.EditNote}
	for _, vote := range r.Votes {
		notes = append(notes, vote.Note)
	}
	return strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "\n")
}

// Secrets returns the mask for text about the request, such as a note or a result. It hides all that the card does.
func (r *Request) Secrets() mask.Mask { return r.Mask.WithSecretsOf(r.Call.Args, r.Proposed) }

// Due is when the request's timer should next fire, or zero if it never should. For an ended request, that is
// when its Undo is taken away, and then when it is deleted. The time may be in the past.
func (r *Request) Due() time.Time {
	switch {
	case r.State.Ended() && r.Inverse != nil:
		return r.Ended.Add(UndoFor)
	case r.State.Ended() && (r.Retention == 0 || r.Ending.IsChecking()):
		// It is deleted with its conversation, or gets its timer once its postcheck is over.
		return time.Time{}
	case r.State.Ended():
		return r.Ended.Add(r.Retention)
	case r.State == Running:
		return r.Claim.Deadline
	case r.State == Pending && r.PreviewDue:
		return r.Created // which has passed, so the preview is made again at once
	}
	due := r.Deadline
	for _, at := range []time.Time{r.RemindAt(), r.EscalateAt(), r.HookGoneAt()} {
		if !at.IsZero() && at.Before(due) {
			due = at
		}
	}
	return due
}

// RemindAt is when the reminder is due; zero if none is.
func (r *Summary) RemindAt() time.Time { return r.timerAt(r.Reminded, r.Terms.RemindAfter) }

// EscalateAt is when the escalation is due; zero if none is.
func (r *Summary) EscalateAt() time.Time { return r.timerAt(r.Escalated, r.Terms.EscalateAfter) }

// HookGoneAt is when a hook is taken to have gone away, which is a minute after it last waited for its request. The
// request is then withdrawn. It is zero unless the request is a hook's, and is pending or approved.
func (r *Summary) HookGoneAt() time.Time {
	if r.Origin != FromHook || r.CallerActivity == nil || !r.State.Stoppable() {
		return time.Time{}
	}
	return r.CallerActivity.Waited.Add(time.Minute)
}

// timerAt is when a pending request will have waited for after. It is zero if the timer has fired, if after is 0,
// or if the request is no longer pending.
func (r *Summary) timerAt(fired bool, after time.Duration) time.Time {
	if fired || after == 0 || r.State != Pending {
		return time.Time{}
	}
	return r.Created.Add(after)
}

// Awaited lists the seats from which a pending request could use a vote. After escalation, they include the backup's.
func (r *Summary) Awaited() []Seat {
	switch {
	case r.State != Pending:
		return nil
	case r.Escalated && r.Terms.Backup.Role != "":
		return append(slices.Clone(r.Wanted), r.Terms.Backup)
	}
	return r.Wanted
}
