package requests

import (
	"context"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
)

// Before a person's click or vote counts, Slack is asked who they are and which user groups they are in. This file
// says how long to wait for that answer, and what to do without one.

const (
	// quickLookupTimeout is how long Slack is given where someone is waiting. It leaves time to store a click
	// within the three seconds in which Slack wants the click acknowledged.
	quickLookupTimeout = 1200 * time.Millisecond
	// apiLookupTimeout is how long Slack is given for a verdict that came with an approver's API token. After that, the
	// configuration alone says who people are.
	apiLookupTimeout = 4 * time.Second
)

// lookup says how to find out who people are. The zero value waits for Slack, and fails without it.
type lookup struct {
	// until, if set, is when to stop waiting for Slack.
	until time.Time
	// orOffline goes by the configuration alone if Slack has not answered by then.
	orOffline bool
}

func quickLookup() lookup { return lookup{until: time.Now().Add(quickLookupTimeout)} }

// offlineAfter waits for Slack for up to wait from now, and then goes by the configuration alone.
func offlineAfter(wait time.Duration) lookup {
	return lookup{until: time.Now().Add(wait), orOffline: true}
}

// findPerson returns a person's identity and roles. If they cannot be found out, the error is a *people.Refusal on
// the ground people.CannotCheck.
func (s *Service) findPerson(ctx context.Context, how lookup, p approval.Person) (people.Identity, error) {
	if !how.until.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, how.until)
		defer cancel()
	}
	if how.orOffline {
		return s.cfg.People.FindEvenOffline(ctx, p)
	}
	return s.cfg.People.Find(ctx, p)
}
