// Package work is the vocabulary shared by the store and its two consumers,
// resume and slackui: what is committed, what is queued, and how a queue is served.
package work

import (
	"errors"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/mask"
)

// What a commit or a read can answer, besides a lost connection.
var (
	// ErrStale means that something changed since it was read. Nothing was written.
	ErrStale = errors.New("changed meanwhile")
	// ErrLate means that the commit's deadline had passed. Nothing was written.
	ErrLate = errors.New("past the deadline")
	// ErrUnconfirmed means that too few Redis replicas hold the data. A write may still stand.
	ErrUnconfirmed = errors.New("not confirmed by enough Redis replicas")
	// ErrUnstorable means that a value in the commit is not JSON. Nothing was written.
	ErrUnstorable = errors.New("cannot be stored")
	// ErrNotFound means that there is no such record.
	ErrNotFound = errors.New("not found")
)

// Commit is one atomic change: new state, its audit records, and the work that
// follows. Each record in it must still have the version it was read with.
type Commit struct {
	// Token becomes the version of all that is saved. The store sets it on the first
	// try, and recognises a Commit sent again as the same one.
	Token string
	// Lease, if set, must still be held.
	Lease *Lease
	// Before, if set, must not have passed on the store's clock.
	Before time.Time
	// Barrier waits until every Redis replica holds the commit. Set it when an effect follows.
	Barrier bool

	// Requests are saved, and their cards, timers and conversation are woken.
	Requests []*approval.Request
	// Attended leaves the Requests' conversation unwoken, for a commit by the worker that has it.
	Attended bool
	// Unchanged requests are only checked.
	Unchanged    []*approval.Request
	Conversation *Conversation
	// Take removes the first message from the Conversation's inbox.
	Take     bool
	Messages []Message
	Delivery *Delivery
	// Sent removes the first notice from the Delivery's lane.
	Sent    bool
	Audit   []Audit
	Notices []Notice
	Marks   []*Mark
}

// Audit is a record for the log, and the lanes that report it in Slack.
type Audit struct {
	approval.Record
	Lanes []Lane
}

// Mark is a small value that expires: that an event was seen, or an edit awaiting confirmation.
type Mark struct {
	Name    string
	Version string // "" if it must not exist yet
	Value   []byte
	Life    time.Duration // zero deletes it
}

// Click is a person acting on the revision of a request that they saw.
type Click struct {
	Request  string
	Revision int
	User     string // a Slack ID, as Slack authenticated it
	Card     Place  // the card that was clicked, if it was one
}

// Draft is a checked edit that its author has yet to confirm.
type Draft struct {
	ID      string            `json:"id"`
	Click   Click             `json:"click"`
	Args    approval.Args     `json:"args"`
	Mask    mask.Mask         `json:"mask"`
	Preview *approval.Preview `json:"preview,omitempty"`
	// Missing is how many more votes the edit would need.
	Missing int `json:"missing"`
}

// Stats is what waits in the store.
type Stats struct {
	Pending     int64
	OldestAge   time.Duration
	Undelivered int64         // lanes with something to send
	Lag         time.Duration // how long the most overdue conversation or timer has waited
}
