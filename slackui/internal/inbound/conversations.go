package inbound

import (
	"cmp"
	"context"
	"errors"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/deliver"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// conversationIn returns the ID of the conversation that a message to the agent belongs to. ts is the message's
// timestamp, and threadTS is that of its thread's first message, or "" if it is not a reply.
//
// Usually each Slack thread is a conversation of its own. A thread that the bot began for a task or an alert goes on
// with that conversation. For a message under a card, preface tells the agent which call that is. An open card is
// also posted again if it was deleted.
func (rcv *Receiver) conversationIn(ctx context.Context, channel, ts, threadTS string) (conversation, preface string, err error) {
	thread := outgoing.Location{Channel: channel, TS: cmp.Or(threadTS, ts)}
	if threadTS == "" {
		return deliver.ConversationAt(thread), "", nil
	}
	conversation, card, err := rcv.subjectOf(ctx, thread)
	if card == nil {
		return conversation, "", err
	}
	if !card.Ended() {
		rcv.queueCardUpdates(ctx, card.Lead())
	}
	return conversation, aboutCard(card), nil
}

// subjectOf returns the conversation that goes on in a Slack thread, and the card that the thread is under, or nil.
// A task or a card that has been deleted does not count, though its subject is kept for longer.
func (rcv *Receiver) subjectOf(ctx context.Context, thread outgoing.Location) (conversation string, _ *approval.Card, _ error) {
	ownID := deliver.ConversationAt(thread)
	// Only a Slack thread that the bot began has a subject. Any other reads as "".
	subject, err := deliver.Subjects.Read(ctx, rcv.Store, ownID)
	if err != nil {
		return "", nil, err
	}
	if task, isTask := outgoing.Thread(subject.Data).Conversation(); isTask {
		snapshot, err := rcv.Store.Peek(ctx, task)
		if err != nil || snapshot.Exists() {
			return task, nil, err
		}
	}
	id, isCard := outgoing.Thread(subject.Data).Card()
	if !isCard {
		return ownID, nil, nil
	}
	card, err := rcv.Store.Card(ctx, id)
	switch {
	case errors.Is(err, work.ErrNotFound):
		return ownID, nil, nil
	case err != nil:
		return "", nil, err
	}
	return ownID, card, nil
}

// aboutCard describes a card to the agent. It uses only masked values, since the answer is posted under the card.
func aboutCard(card *approval.Card) string {
	var steps []approval.Args
	for _, r := range card.Steps {
		args, _ := render.ShowArgs(r.Args, render.ArgsRoomBesidePreview) // as text, cut to the length that a card allows
		steps = append(steps, approval.Args{"tool": r.Tool, "arguments": args, "state": r.State})
	}
	return "(This message is under the approval card of a call from another conversation. " +
		"Only its buttons can decide it, so do not make that call yourself. The card, as data: " +
		jsonval.Compact(approval.Args{"calls": steps, "agent_reason": plaintext.Clip(card.Lead().Purpose, render.PurposeRoom)}) + ")\n\n"
}
