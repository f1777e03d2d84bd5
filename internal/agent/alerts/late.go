package alerts

import (
	"context"
	"crypto/rand"

	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/agent/intake"
	"github.com/mastbot/mastbot/internal/work"
)

// This file deals with an occurrence that is reported as firing just after it resolved. That is usually a late copy of
// an earlier notification. No notification would ever resolve it, so it begins no incident and no turn. But it can be
// real, as when Prometheus could not reach Alertmanager for a while, so people are told.

const mayBeLate = "Reported as firing just after it resolved. This may be a late copy.\n"

// tellOfLateCopies adds to commit a message about the alerts of g that fire though they have just resolved. It goes to
// the thread in which they resolved. Each is told of once, which it records in state.
func (r *Receiver) tellOfLateCopies(ctx context.Context, commit *work.Commit, state groupState, g Group) error {
	byConversation := map[string][]alert{}
	for _, a := range g.Alerts {
		id, isUntold := state.ResolvedIn[a.occurrence()]
		if a.firing() && isUntold {
			byConversation[id] = append(byConversation[id], a)
			delete(state.ResolvedIn, a.occurrence())
		}
	}
	for id, alerts := range byConversation {
		forPeople, forAgent := g.describe(alerts)
		forPeople = mayBeLate + forPeople
		forAgent = mayBeLate + "Check whether it still fires before you act on it. " + forAgent
		exists, err := r.conversationExists(ctx, id)
		if err != nil {
			return err
		}
		if exists {
			news := conversation.Message{Conversation: id, Shown: forPeople, Text: forAgent, NewsInterval: newsInterval, PeopleOnly: true}
			commit.Messages = append(commit.Messages, news)
		} else { // There is no thread to tell, so it gets one of its own.
			r.Intake.Begin(commit, intake.Start{Key: rand.Text(), Summary: forPeople, Prompt: forAgent, PeopleOnly: true})
		}
	}
	return nil
}

func (r *Receiver) conversationExists(ctx context.Context, id string) (bool, error) {
	if id == "" {
		return false, nil
	}
	snapshot, err := r.Intake.Store.Peek(ctx, id)
	if err != nil {
		return false, err
	}
	return snapshot.Exists(), nil
}
