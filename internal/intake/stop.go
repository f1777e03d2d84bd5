package intake

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/conversation"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/people"
	"github.com/mastbot/mastbot/internal/work"
)

const (
	// stopLookup is how long a stop waits to learn who asked. After that it is stored, and the conversation's worker finds out.
	stopLookup  = time.Second
	maxStoppers = 20
)

// ErrIdle is the error for stopping a conversation that is doing nothing.
var ErrIdle = errors.New("the agent is not working on anything here")

// Stop asks a conversation to stop. From its return, the turn starts no call until that has been judged.
// A stop whose key was seen before is dropped.
func (in *Intake) Stop(ctx context.Context, key, id string, by approval.Person) error {
	snapshot, err := in.Store.Peek(ctx, id)
	if err != nil {
		return err
	} else if snapshot.Conversation.Turn == nil && len(snapshot.Inbox) == 0 {
		return ErrIdle
	}
	lookup, cancel := context.WithTimeout(ctx, stopLookup)
	defer cancel()
	if _, err := in.People.FindConcerned(lookup, by, snapshot.Requester()); err != nil && !people.CannotCheck.Is(err) {
		return err
	}
	for {
		seen, seenErr := in.Store.Mark(ctx, "seen:"+key)
		mark, err := in.Store.Mark(ctx, conversation.StopMark(id))
		if err := cmp.Or(seenErr, err); err != nil || seen.Version != "" {
			return err
		}
		var stop conversation.Stop
		_ = json.Unmarshal(mark.Value, &stop) // there may be none yet
		if !slices.Contains(stop.By, by) && len(stop.By) < maxStoppers {
			stop.By = append(stop.By, by)
		}
		seen.Life, mark.Life, mark.Value = seenLife, in.Retention, []byte(jsonval.Compact(stop))
		commit := &work.Commit{Label: work.LabelMessage, Barrier: true, Marks: []*work.Mark{seen, mark}, Stopping: []string{id}}
		if err := in.Store.Commit(ctx, commit); !errors.Is(err, work.ErrStale) {
			return err
		}
	}
}
