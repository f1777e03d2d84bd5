package requests

import (
	"context"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
)

const (
	// quickLookups is how long Slack is given where someone is waiting. It leaves time to store a click within Slack's three seconds.
	quickLookups = 1200 * time.Millisecond
	// tokenLookups is how long Slack is given for a verdict that came with an approver's API token. After that, the
	// configuration alone says who people are.
	tokenLookups = 4 * time.Second
)

// lookup says how to find out who people are. The zero value waits for Slack, and fails without it.
type lookup struct {
	// until, if set, is when to stop waiting for Slack.
	until time.Time
	// orOffline goes by the configuration alone if Slack has not answered by then.
	orOffline bool
}

func quickLookup() lookup { return lookup{until: time.Now().Add(quickLookups)} }

func offlineAfter(wait time.Duration) lookup {
	return lookup{until: time.Now().Add(wait), orOffline: true}
}

func (s *Service) find(ctx context.Context, how lookup, p approval.Person) (people.Identity, error) {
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
