// Package alerts turns Alertmanager's notifications into conversations.
package alerts

import (
	"context"
	"errors"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/conversation"
	"github.com/mastbot/mastbot/internal/intake"
	"github.com/mastbot/mastbot/internal/work"
)

// groupLife is how long a firing group is remembered after its last notification.
const groupLife = 25 * time.Hour

// Receiver takes notifications.
type Receiver struct {
	Intake *intake.Intake
}

// Receive opens one conversation for a group, however often it fires, and withdraws that
// conversation's open requests when it is resolved. It returns the conversation's ID, or
// "" for a resolved group that it does not know.
func (r Receiver) Receive(ctx context.Context, g Group) (string, error) {
	for firing := g.Status == "firing"; ; {
		mark, err := r.Intake.Store.Mark(ctx, "alert:"+approval.Digest("alert", g.Key))
		if err != nil {
			return "", err
		}
		id := string(mark.Value)
		commit := &work.Commit{Label: work.LabelMessage, Marks: []*work.Mark{mark}, Barrier: true}
		switch {
		case firing && id == "":
			id = r.Intake.Open(commit, g.opening())
			mark.Value, mark.Life = []byte(id), groupLife
		case firing:
			mark.Life = groupLife
		case id == "":
			return "", nil
		default:
			commit.Messages = []conversation.Message{{Conversation: id, Text: "The alert was resolved.", Resolves: true}}
		}
		if err := r.Intake.Store.Commit(ctx, commit); !errors.Is(err, work.ErrStale) {
			return id, err
		}
	}
}
