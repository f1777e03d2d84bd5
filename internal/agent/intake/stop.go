package intake

import (
	"context"
	"errors"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/work"
)

// stopLookup is how long Stop waits for Slack to say who is asking. After that the stop is stored anyway, and the
// conversation's worker looks them up.
const stopLookup = time.Second

// ErrIdle is the error for stopping a conversation that is doing nothing.
var ErrIdle = errors.New("the agent is not working on anything here")

// Stop stores a person's request that a conversation stop. Only an approver, or the person who asked for the turn, may
// stop it. key identifies the Slack event that asked, so that one which Slack sends again is ignored. It returns
// [ErrIdle] if there is nothing to stop.
//
// Once Stop has returned nil, the turn starts no call until the conversation's worker has checked the person again.
// If they may stop it, waiting messages that were sent before askedAt are dropped.
func (in *Intake) Stop(ctx context.Context, key, conversationID string, by approval.Person, askedAt time.Time) error {
	snapshot, err := in.Store.Peek(ctx, conversationID)
	if err != nil {
		return err
	}
	if snapshot.Conversation.Turn == nil && len(snapshot.Inbox) == 0 {
		return ErrIdle
	}
	lookup, cancel := context.WithTimeout(ctx, stopLookup)
	defer cancel()
	_, err = in.People.FindApproverOrRequester(lookup, by, snapshot.Requester())
	if err != nil && !people.CannotCheck.Is(err) {
		return err
	}
	return in.commitOnce(ctx, seenEvents, key, func(commit *work.Commit) error {
		stop, err := work.Stops.Read(ctx, in.Store, conversationID)
		if err != nil {
			return err
		}
		stop.Data.Add(by, askedAt)
		stop.Save(commit)
		commit.Stopping = []string{conversationID} // This wakes its worker ahead of others.
		return nil
	})
}
