package approval

import "time"

// Finding is what a postcheck found.
type Finding string

// The findings.
const (
	CheckPassed     Finding = "passed"
	CheckFailed     Finding = "failed"
	CheckUnreadable Finding = "unreadable" // it could not tell
)

// Postcheck is the progress and result of a read-only check, made after a call, of whether the call worked. It is kept
// in the request's [Ending], and never changes the request's state. Its secrets are masked before it is stored.
type Postcheck struct {
	// Finding is "" while the check goes on, which is until the Deadline at most.
	Finding  Finding   `json:"finding,omitempty"`
	Deadline time.Time `json:"deadline"`
	// Reason explains a finding, in mastbot's own words.
	Reason string `json:"reason,omitempty"`
	// Shown is what the check last read, or the error of that read. If Private is set, only whoever asked for the call may
	// see it.
	Shown   string `json:"shown,omitempty"`
	Private bool   `json:"private,omitempty"`
}

// IsChecking reports whether a call's postcheck has yet to give its finding. A nil Ending has none.
func (e *Ending) IsChecking() bool {
	return e != nil && e.Postcheck != nil && e.Postcheck.Finding == ""
}

// Finding returns what the call's postcheck found. It is "" if there is no postcheck, if that is still going on, or if
// e is nil.
func (e *Ending) Finding() Finding {
	if e == nil || e.Postcheck == nil {
		return ""
	}
	return e.Postcheck.Finding
}

// Settled reports whether the request has ended, and any postcheck too.
func (r *Request) Settled() bool { return r.State.Ended() && !r.Ending.IsChecking() }

// Settled reports whether every step on the card has ended, and any postcheck too.
func (c *Card) Settled() bool {
	for _, step := range c.Steps {
		if !step.State.Ended() || step.Ending.IsChecking() {
			return false
		}
	}
	return true
}

// PostcheckRecord returns the audit record of the request's finding, without anything private. The request must
// have ended, and have a postcheck.
func (r *Request) PostcheckRecord(at time.Time) Record {
	check := r.publicEnding().Postcheck
	record := r.Record(EventPostchecked, at, Person{})
	record.Finding = check.Finding
	record.Reason = check.Reason
	record.Shown = check.Shown
	return record
}
