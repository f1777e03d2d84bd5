package work

import "time"

// Queue is a set of jobs, each due at some time and held by one worker at a time.
type Queue string

// The queues, named for what their jobs are.
const (
	Conversations Queue = "conversations"
	Timers        Queue = "timers" // of requests
	Lanes         Queue = "lanes"
)

// Queues lists them all.
var Queues = []Queue{Conversations, Timers, Lanes}

// Lease is a worker's hold on a job.
type Lease struct {
	Queue Queue
	Job   string
	Token string
	// Failures is how many times in a row the job has failed.
	Failures int
}

// Reschedule ends a lease, and says when its job is next due. Anything that wakes the job makes it due at once.
type Reschedule struct {
	After time.Duration
	Done  bool // not until it is woken
	// Seen is the version of the job's record that this was decided on. If the
	// store holds another, as after a failover, the job is due at once.
	Seen string
	// Failed counts this try among the job's failures. Any other try clears them.
	Failed bool
	// Committed is set once a commit has ended the lease, so that nothing is left to send.
	Committed bool
}
