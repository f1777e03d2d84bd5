package work

import "time"

// A job is an ID in a queue, with the time when it is next due. A commit "wakes" a job by making it due. A worker
// asks for due jobs with a Demand, holds each under a Lease while it works, and gives it back with a Reschedule.

// Queue is a set of jobs, each due at some time and held by one worker at a time.
type Queue string

// The queues, named for what their jobs are.
const (
	Conversations Queue = "conversations"
	Timers        Queue = "timers"     // requests with a reminder, a deadline or another timer
	Deliveries    Queue = "lanes"      // outgoing threads with something to send
	Calls         Queue = "calls"      // approved calls that came through the gateway, and Undos
	Postchecks    Queue = "postchecks" // requests that have run, and are being checked
	Deferred      Queue = "deferred"   // requests with deferred verdicts
)

// Queues lists every Queue.
var Queues = []Queue{Conversations, Timers, Deliveries, Deferred, Calls, Postchecks}

// Lease is one worker's sole right to work on a job.
type Lease struct {
	Queue Queue
	Job   string // the ID of a conversation, a request or a thread, depending on the Queue
	Token string // tells this lease from any other on the same job
	// Failures is how many times in a row the job has failed.
	Failures int
	// OnlyApprovedCalls is set for a job that runs in a worker slot kept for approved calls. It must do nothing but run
	// those calls.
	OnlyApprovedCalls bool
}

// Demand is a pool of workers asking a queue for due jobs.
type Demand struct {
	Queue Queue
	// Limit is the most jobs to lease.
	Limit int
	// Wait is the longest time to block before looking for due jobs. The wait ends early if a job is woken.
	Wait time.Duration
	// OnlyDecided leases only the conversations in which a request was approved or rejected. A rejection counts
	// because a later step of the same plan may be approved already, and can now run. A pool sets it when only its
	// reserved slots are free, and the leases that it then gets have OnlyApprovedCalls.
	OnlyDecided bool
}

// Reschedule ends a lease, and says when its job is next due. The zero value makes it due at once. A job that was
// woken during the lease is also due at once, whatever After and Done say.
type Reschedule struct {
	After time.Duration // how long from now the job is due
	Done  bool          // the job is not due again until a commit wakes it; After is then ignored
	// SeenVersion, if set, is the version of the job's request or other record, as the worker saw it. If the store holds
	// another version, as after a failover, the job is due at once.
	SeenVersion string
	// Failed adds one to the job's Lease.Failures. Without it, that count goes back to zero.
	Failed bool
	// Committed is set if the worker has ended the lease already, through Commit.Release. The pool then does not
	// release it again.
	Committed bool
}
