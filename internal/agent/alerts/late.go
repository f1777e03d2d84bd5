package alerts

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/agent/intake"
	"github.com/mastbot/mastbot/internal/work"
)

// This file deals with an occurrence that is reported as firing just after it resolved. That is usually a late copy of
// an earlier notification. No notification would ever resolve it, so it begins no incident and no turn. But it can be
// real, as when Prometheus could not reach Alertmanager for a while, so people are told.

const mayBeLate = "Reported as firing just after it resolved. This may be a late copy.\n"

// tellOfLateCopies adds to commit a message about the alerts of g that fire though they have just resolved. Each is told
// of once, which it records in state. The message goes to the thread in which they resolved. Failing that, it goes to
// current, the conversation of g's incident, which is "" if there is none.
func (r *Receiver) tellOfLateCopies(ctx context.Context, commit *work.Commit, state groupState, g Group, current string) error {
	byResolvedIn := map[string][]alert{}
	for _, a := range g.Alerts {
		id, isUntold := state.ResolvedIn[a.occurrence()]
		if a.firing() && isUntold {
			byResolvedIn[id] = append(byResolvedIn[id], a)
			delete(state.ResolvedIn, a.occurrence())
		}
	}
	var withoutThread []alert
	for id, alerts := range byResolvedIn {
		exists, err := r.conversationExists(ctx, id)
		switch {
		case err != nil:
			return err
		case exists:
			commit.Messages = append(commit.Messages, lateNews(id, g, alerts))
		default:
			withoutThread = append(withoutThread, alerts...)
		}
	}
	if withoutThread == nil {
		return nil
	}
	news := lateNews(current, g, withoutThread)
	if current != "" {
		commit.Messages = append(commit.Messages, news)
		return nil
	}
	return r.openThreadFor(ctx, commit, news)
}

// lateNews words some late copies for a conversation.
func lateNews(id string, g Group, alerts []alert) conversation.Message {
	forPeople, forAgent := g.describe(alerts)
	return conversation.Message{
		Conversation: id,
		Shown:        mayBeLate + forPeople,
		Text:         mayBeLate + "Check whether it still fires before you act on it. " + forAgent,
		NewsInterval: newsInterval,
		PeopleOnly:   true,
	}
}

// openThreadFor gives news a thread of its own, unless too many such threads have opened lately. It is then dropped,
// since an alert that really fires is sent again, and counts as firing once lateFor has passed.
func (r *Receiver) openThreadFor(ctx context.Context, commit *work.Commit, news conversation.Message) error {
	return r.withStormState(ctx, commit, func(state *stormState) error {
		if len(state.OpenedForLate) < threadsPerWindow {
			r.Intake.Begin(commit, intake.Start{Key: rand.Text(), Summary: news.Shown, Prompt: news.Text, PeopleOnly: true})
			state.OpenedForLate = append(state.OpenedForLate, time.Now())
		}
		return nil
	})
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
