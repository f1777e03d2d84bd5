package work

import "time"

// Queue is a set of jobs, each due at some time and held by one worker at a time.
type Queue string

// The queues, named for what their jobs are.
const (
	Conversations Queue = "conversations"
	Timers        Queue = "timers"     // of requests
	Deliveries    Queue = "lanes"      // outgoing threads with something to send
	Calls         Queue = "calls"      // approved calls that came through the gateway, and Undos
	Postchecks    Queue = "postchecks" // requests that have run, and are being checked
	Deferred      Queue = "deferred"   // requests with clicks that wait for Slack to say who clicked
)

// Queues lists every Queue.
var Queues = []Queue{Conversations, Timers, Deliveries, Deferred, Calls, Postchecks}

// Lease is a worker's hold on a job.
type Lease struct {
	Queue Queue
	Job   string // the ID of a conversation, a request or a thread, depending on the Queue
	Token string // tells this hold from any other on the same job
	// Failures is how many times in a row the job has failed.
	Failures int
	// Reserved is set for a job that runs in a worker slot kept for approved calls. It must do nothing but run
	// those calls.
	Reserved bool
}

// Demand is what a pool asks of a queue.
type Demand struct {
	Queue Queue
	// Limit is the most jobs to lease.
	Limit int
	// Wait is how long to wait first for a job to be woken.
	Wait time.Duration
	// OnlyApproved leases only the conversations in which a request was approved or rejected. A rejection counts
	// because a later step may be approved already.
	OnlyApproved bool
}

// Reschedule ends a lease, and says when its job is next due. The zero value makes it due at once, and so does
// anything that wakes the job.
type Reschedule struct {
	After time.Duration
	Done  bool // the job is not due again until a commit makes it so
	// Seen is the version of the job's record that this was decided on. If the
	// store holds another, as after a failover, the job is due at once.
	Seen string
	// Failed counts this try among the job's failures. Any other try clears them.
	Failed bool
	// Committed is set once a commit has ended the lease, so that nothing is left to send.
	Committed bool
}
