package slackui

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// A conversation that began in Slack is named for its thread.
func conversationAt(p outgoing.Place) string { return p.Channel + "-" + p.TS }

func threadOf(conversation string) (outgoing.Place, bool) {
	channel, ts, _ := strings.Cut(conversation, "-")
	return outgoing.Place{Channel: channel, TS: ts}, channel != "" && channel == strings.ToUpper(channel)
}

// subjects leads from a Slack thread that the bot began to what it is about, which is an outgoing.Thread: a task's, or a card's.
// A thread's ID here is its conversationAt.
var subjects = work.Kind[string]{Prefix: "thread:", Life: 90 * 24 * time.Hour}

// conversationIn finds a message's conversation. Under a card, preface tells the agent which call that is.
func (ui *UI) conversationIn(ctx context.Context, channel, ts, threadTS string) (conversation, preface string, err error) {
	thread := outgoing.Place{Channel: channel, TS: cmp.Or(threadTS, ts)}
	if threadTS == "" {
		return conversationAt(thread), "", nil
	}
	subject, err := subjects.Read(ctx, ui.store, conversationAt(thread))
	if err != nil {
		return "", "", err
	}
	if task, ok := outgoing.Thread(subject.Data).Conversation(); ok {
		if snapshot, err := ui.store.Peek(ctx, task); err != nil || snapshot.Exists() { // the subject outlives the task
			return task, "", err
		}
	}
	id, isCard := outgoing.Thread(subject.Data).Card()
	if !isCard {
		return conversationAt(thread), "", nil
	}
	card, err := ui.store.Card(ctx, id)
	switch {
	case errors.Is(err, work.ErrNotFound): // the subject outlives the request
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
