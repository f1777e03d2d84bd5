package intake

import (
	"context"
	"errors"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/work"
)

const (
	// stopLookup is how long a stop waits to learn who asked. After that it is stored, and the conversation's worker finds out.
	stopLookup = time.Second
)

// ErrIdle is the error for stopping a conversation that is doing nothing.
var ErrIdle = errors.New("the agent is not working on anything here")

// Stop asks the conversation id to stop. Once it has returned nil, the turn starts no call until the worker
// has checked that by may stop it. If they may, waiting messages that were sent before at are dropped. A stop
// whose key was seen before is ignored. It returns [ErrIdle] if there is nothing to stop.
func (in *Intake) Stop(ctx context.Context, key, id string, by approval.Person, at time.Time) error {
	snapshot, err := in.Store.Peek(ctx, id)
	if err != nil {
		return err
	} else if snapshot.Conversation.Turn == nil && len(snapshot.Inbox) == 0 {
		return ErrIdle
	}
	lookup, cancel := context.WithTimeout(ctx, stopLookup)
	defer cancel()
	if _, err := in.People.FindApproverOrRequester(lookup, by, snapshot.Requester()); err != nil && !people.CannotCheck.Is(err) {
		return err
	}
	return in.commitOnce(ctx, seenEvents, key, func(commit *work.Commit) error {
		stop, err := work.Stops.Read(ctx, in.Store, id)
		if err != nil {
			return err
		}
		stop.Data.Add(by, at)
		stop.Save(commit)
		commit.Stopping = []string{id}
		return nil
	})
}
