// Package work defines a commit: one atomic change to the store, with the jobs that follow from it. It has no
// storage code of its own. Other packages build commits, and package store applies them.
//
// A commit is applied whole or not at all. After an error, [NotWritten] says whether it certainly was not
// applied.
//
// Start with [Commit]. [Kind] and [Value] are for small stored values, and [Queue] and [Lease] are for jobs.
package work

import (
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// What a commit or a read can answer, besides a lost connection.
var (
	// ErrStale means that something changed since it was read. Nothing was written.
	ErrStale = errors.New("changed meanwhile")
	// ErrLate means that the commit's deadline had passed. Nothing was written.
	ErrLate = errors.New("past the deadline")
	// ErrBacklog means that a conversation holds too many messages to take another. Nothing was written.
	ErrBacklog = errors.New("too many messages are held")
	// ErrFull means that the commit would begin new work, and Redis is too full for that. Nothing was written.
	ErrFull = errors.New("mastbot's Redis is nearly full, so it takes nothing new until an operator makes room")
	// ErrFrozen means that the commit needed approvals not to be frozen. Nothing was written.
	ErrFrozen = errors.New("approvals are frozen")
	// ErrUnsent means that a thread which the commit would delete still has something to say. Nothing was written.
	ErrUnsent = errors.New("something has yet to be said in Slack")
	// ErrUnstorable means that a value in the commit cannot be encoded, or would not decode again. Nothing was written.
	ErrUnstorable = errors.New("cannot be stored")
	// ErrUnconfirmed means that Redis cannot confirm the data just now, as when too few Redis replicas hold it. A
	// write may still stand.
	ErrUnconfirmed = errors.New("not confirmed by Redis")
	// ErrNotFound means that there is no such record.
	ErrNotFound = errors.New("not found")
	// ErrUnreadable means that one stored record cannot be decoded. Others may be fine.
	ErrUnreadable = errors.New("a record in Redis cannot be read")
)

// NotWritten reports whether a commit's error means that it certainly did not take effect.
func NotWritten(err error) bool {
	refusals := []error{ErrStale, ErrLate, ErrBacklog, ErrFull, ErrFrozen, ErrUnsent, ErrUnstorable}
	return slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}

// Label says what a commit is for. It travels with the commit, where MONITOR and the slow log show it.
type Label string

// The labels.
const (
	LabelMessage  Label = "message"    // a message, task or alert arrives
	LabelProgress Label = "checkpoint" // a conversation moves on
	LabelVerdict  Label = "verdict"    // a person acts on a request
	LabelRecheck  Label = "recheck"    // an approved request lapses before its claim
	LabelClaim    Label = "claim"      // a call is about to run
	LabelOutcome  Label = "outcome"    // a call has run
	LabelTimer    Label = "timer"      // a request's timer fires, or is brought forward
	LabelDelivery Label = "delivery"   // something was shown to a person or a caller, or is to be shown
	LabelSession  Label = "session"    // the store is used as a plain session service
	LabelAdmin    Label = "operator"   // other changes, such as a freeze, a token or a sign-in
	LabelRecovery Label = "recovery"   // Redis may have lost commits, and open work is made safe
	LabelLease    Label = "lease"      // only a lease is renewed or ended
)

// NewToken returns a random token, such as a version. A counter would not do: after a failover, one number
// could stand for different states on different servers.
func NewToken() string { return rand.Text()[:14] }

// Commit is one atomic change: new state, its audit records, and the work that follows. Each record in it must still
// have the version that it was read with.
type Commit struct {
	Label Label
	// Token becomes the version of all that is saved. If it is empty, the store sets it on the first try. By it, the
	// store recognises a Commit that is sent again.
	Token string
	// Lease, if set, must still be held, or the commit fails with ErrStale.
	Lease *Lease
	// Release, if set, ends the Lease, and says when its job is next due.
	Release *Reschedule
	// Deadline, if set, is on the store's clock. From then on the commit fails with ErrLate.
	Deadline time.Time
	// WaitForRedisReplicas keeps a failover from losing the commit afterwards. Set it if something that cannot be taken
	// back follows, such as running a tool.
	WaitForRedisReplicas bool
	// NewWork is set if the commit begins something, such as a request or a conversation. It is refused with ErrFull once
	// Redis is nine tenths full, so that verdicts, results and a freeze still fit.
	NewWork bool
	// RequireUnfrozen lists scopes, such as "server:db". The commit fails with ErrFrozen if one of them is frozen, or if
	// everything is. An empty list checks only for a freeze of everything, and nil checks nothing.
	RequireUnfrozen []string
	// Epoch, if set, must still be the store's, or the commit fails with ErrStale. It is in Unix milliseconds.
	Epoch *int64
	// RequireAbsent holds the keys of values that must not exist.
	RequireAbsent []string
	// Recovering, if set, is the SuspectedLoss that the commit helps to recover from. The store holds other commits
	// back until the recovery is over.
	Recovering *SuspectedLoss
	// Restored, if set, is when an operator said that Redis was restored from a backup, which counts as a rewind. The
	// numbering of audit records jumps to this time in Unix milliseconds, so that no lost record's number is used again.
	Restored time.Time

	// Requests are saved. That also schedules what follows from their new state: drawing their cards, setting their
	// timers, running them, and waking whoever waits for them.
	Requests []*approval.Request
	// SkipWake keeps the Requests from making their conversation's job due. The worker that runs the Requests sets
	// it on its own commits, since that worker needs no waking.
	SkipWake bool
	// RequireUnchanged holds requests that are not saved, but must still have the versions that they were read with.
	RequireUnchanged []*approval.Request
	// DeleteRequests names requests to delete, along with their cards' threads.
	DeleteRequests []string

	// Conversation, if set, is saved.
	Conversation *conversation.Conversation
	// TakeFromInbox is how many messages to remove from the front of the Conversation's inbox.
	TakeFromInbox int
	// Messages are added to the inboxes of their conversations.
	Messages []conversation.Message
	// Stopping names conversations to wake ahead of others, so that they act on an order to stop. See [Stops].
	Stopping []string

	// Progress, if set, is saved as how far its thread's delivery has got.
	Progress *outgoing.Progress
	// Dequeue is how many notices to remove from the front of the Progress's thread.
	Dequeue int
	// Notices are added to the ends of their threads.
	Notices []outgoing.Notice

	// Audit is appended to the audit log.
	Audit []Audit
	// Values are added by [Value.Save] and [Value.Delete].
	Values []RawValue
}

// Empty reports whether the commit saves or deletes no request, and has no audit record or notice. It ignores
// all else, including Values and Conversation.
func (c *Commit) Empty() bool {
	return len(c.Requests)+len(c.DeleteRequests)+len(c.Audit)+len(c.Notices) == 0
}

// Notify adds a notice for a thread.
func (c *Commit) Notify(to outgoing.Thread, n outgoing.Notice) {
	n.Thread = to
	c.Notices = append(c.Notices, n)
}

// Audit is a record for the audit log, with the Slack threads in which it is also reported.
type Audit struct {
	approval.Record
	Threads []outgoing.Thread
}

// SuspectedLoss is a reason to think that Redis has lost commits.
type SuspectedLoss struct {
	// ID is random, and tells this suspicion from any other.
	ID string
	// Rewound is set if a commit is known to be lost. Otherwise Redis is a new process, and nobody could confirm
	// that it has every commit.
	Rewound bool
	// SlackUnchecked is set if Slack could not be asked whether a card shows something that the store has forgotten.
	SlackUnchecked bool
	// LastAudit is the highest audit number that any replica has seen. Recovery numbers new records from above it.
	LastAudit int64
}

// Stats measures the work that waits in the store.
type Stats struct {
	Pending     int64         // requests that await a verdict
	OldestAge   time.Duration // of the oldest of those
	Undelivered int64         // threads with something to send
	Lag         time.Duration // how long the most overdue conversation, approved call or timer has waited
	// Fullness is the share of its maxmemory that Redis uses, or 0 if it has no limit or does not say.
	Fullness float64
	Failing  map[Queue]int64 // jobs whose last try failed
}
