package requests

import (
	"context"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/people"
)

const (
	// clickLookups is how long a click waits to learn who is involved. It leaves time to store the click within Slack's three seconds.
	clickLookups = 1200 * time.Millisecond
	// tokenLookups is how long Slack is given where an approver's token can stand in for it.
	tokenLookups = 4 * time.Second
)

// lookups says how people are looked up for the length of a context.
type lookups struct {
	until time.Time
	// orOffline goes by the configuration alone if Slack has not answered by then.
	orOffline bool
}

type lookupsKey struct{}

func hurried(ctx context.Context) context.Context {
	return context.WithValue(ctx, lookupsKey{}, lookups{until: time.Now().Add(clickLookups)})
}

func withoutSlack(ctx context.Context) context.Context {
	return context.WithValue(ctx, lookupsKey{}, lookups{until: time.Now().Add(tokenLookups), orOffline: true})
}

func (s *Service) find(ctx context.Context, p approval.Person) (people.Identity, error) {
	how, limited := ctx.Value(lookupsKey{}).(lookups)
	if !limited {
		return s.cfg.People.Find(ctx, p)
	}
	ctx, cancel := context.WithDeadline(ctx, how.until)
	defer cancel()
	if how.orOffline {
		return s.cfg.People.FindEvenOffline(ctx, p)
	}
	return s.cfg.People.Find(ctx, p)
}
