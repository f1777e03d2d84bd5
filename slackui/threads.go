package slackui

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/lane"
	"github.com/mastbot/mastbot/internal/plaintext"
	"github.com/mastbot/mastbot/internal/work"
)

// A conversation that began in Slack is named for its thread.
func conversationAt(p lane.Place) string { return p.Channel + "-" + p.TS }

func threadOf(conversation string) (lane.Place, bool) {
	channel, ts, _ := strings.Cut(conversation, "-")
	return lane.Place{Channel: channel, TS: ts}, channel != "" && channel == strings.ToUpper(channel)
}

// aliasLife is how long the bot knows what a thread that it began is about.
const aliasLife = 90 * 24 * time.Hour

// alias is the mark that leads from a thread that the bot began to its lane: a task's, or a card's.
func alias(root lane.Place, l lane.Lane) *work.Mark {
	return &work.Mark{Name: aliasName(root), Value: []byte(l), Life: aliasLife}
}

func aliasName(root lane.Place) string { return "thread:" + conversationAt(root) }

// conversationIn finds a message's conversation. Under a card, preface tells the agent which call that is.
func (ui *UI) conversationIn(ctx context.Context, channel, ts, threadTS string) (conversation, preface string, err error) {
	thread := lane.Place{Channel: channel, TS: cmp.Or(threadTS, ts)}
	if threadTS == "" {
		return conversationAt(thread), "", nil
	}
	mark, err := ui.store.Mark(ctx, aliasName(thread))
	if err != nil {
		return "", "", err
	}
	if task, ok := lane.Lane(mark.Value).Conversation(); ok {
		if snapshot, err := ui.store.Peek(ctx, task); err != nil || snapshot.Exists() { // the mark outlives the task
			return task, "", err
		}
	}
	id, isCard := lane.Lane(mark.Value).Card()
	if !isCard {
		return conversationAt(thread), "", nil
	}
	card, err := ui.store.Card(ctx, id)
	switch {
	case errors.Is(err, work.ErrNotFound): // the mark outlives the request
		return conversationAt(thread), "", nil
	case err != nil:
		return "", "", err
	}
	if !card.Ended() {
		ui.askAfter(ctx, card.Lead())
	}
	return conversationAt(thread), aboutCard(card), nil
}

// aboutCard holds no more than the card has shown, since the answer is posted under it.
func aboutCard(card *approval.Card) string {
	var steps []approval.Args
	for _, r := range card.Steps {
		args, _ := showArgs(r.Args, argsRoomPreview)
		steps = append(steps, approval.Args{"tool": r.Tool, "arguments": args, "state": r.State})
	}
	return "(This message is under the approval card of a call from another conversation. " +
		"Only its buttons can decide it, so do not make that call yourself. The card, as data: " +
		jsonval.Compact(approval.Args{"calls": steps, "agent_reason": plaintext.Clip(card.Lead().Purpose, purposeRoom)}) + ")\n\n"
}
