package inbound

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/slackui/internal/deliver"
	"github.com/mastbot/mastbot/slackui/internal/render"
)

// This file draws a person's inbox, which is the list of cards that wait for their vote, and is not a conversation's
// inbox. They see it in the app's Home tab in Slack, and in answer to the slash command.

// inboxSize is the most cards that a person's list shows.
const inboxSize = 15

// publishHome shows a person's inbox in their Home tab. A failure is only logged.
func (rcv *Receiver) publishHome(ctx context.Context, user string) {
	blocks := rcv.listWaitingCards(ctx, user).Blocks
	blocks = append(blocks, render.Footnote("This list is from when you opened it. Mention me or send me a message to talk to the agent."))
	view := slack.HomeTabViewRequest{Type: slack.VTHomeTab, Blocks: slack.Blocks{BlockSet: blocks}}
	if _, err := rcv.Client.API.PublishViewContext(ctx, slack.PublishViewContextRequest{UserID: user, View: view}); err != nil {
		rcv.Log.Warn("cannot show App Home", "user", user, "error", err)
	}
}

// listWaitingCards lists what waits for a person, oldest first, with links to the cards. If one of those cards was
// deleted in Slack, it is posted again. If the store fails, the message says so.
func (rcv *Receiver) listWaitingCards(ctx context.Context, user string) render.Message {
	failed := func(err error) render.Message {
		rcv.Log.Warn("cannot list an inbox", "user", user, "error", err)
		return render.PlainMessage("I cannot list your approvals just now. Try again in a moment.")
	}
	// Asking for one extra shows whether more are waiting.
	inbox, err := rcv.Requests.Awaiting(ctx, approval.Person{SlackID: user}, inboxSize+1)
	if err != nil {
		return failed(err)
	}
	more := len(inbox.Cards) > inboxSize
	waiting := inbox.Cards[:min(len(inbox.Cards), inboxSize)]
	var threads []outgoing.Thread
	for _, r := range waiting {
		threads = append(threads, outgoing.ForCard(r.Card()))
	}
	posts, err := deliver.Roots(ctx, rcv.Store, threads...) // where each card is in Slack
	if err != nil {
		return failed(err)
	}
	if len(waiting)+inbox.Unreadable == 0 {
		return render.PlainMessage("Nothing is waiting for you.")
	}
	rcv.queueCardUpdates(ctx, waiting...)
	rows := make([]slack.Block, len(waiting))
	var drawing sync.WaitGroup
	for i, r := range waiting { // Each row may ask Slack for a link, so they are drawn side by side.
		drawing.Go(func() { rows[i] = rcv.inboxRow(ctx, r, posts[i]) })
	}
	drawing.Wait()
	if inbox.Unreadable > 0 {
		rows = append(rows, render.Footnote(fmt.Sprintf("%d more cannot be read from the store. Tell whoever runs the bot.", inbox.Unreadable)))
	}
	if more {
		rows = append(rows, render.Footnote("More are waiting behind these."))
	}
	return render.PlainMessage("*Waiting for you*, oldest first", rows...)
}

// inboxRow draws one request of an inbox. post is where its card is, and has no TS if the card is not posted yet.
func (rcv *Receiver) inboxRow(ctx context.Context, r *approval.View, post outgoing.Location) slack.Block {
	where := "The card is not posted yet"
	if post.TS != "" {
		where = rcv.Client.Link(ctx, post, "Open the card")
	}
	if r.Frozen != "" { // It names the freeze that covers the request.
		where += " · 🧊 *frozen*"
	}
	what := render.Code(render.HeadlineOf(r)) + moreSteps(r)
	return render.Section(fmt.Sprintf("%s · %s\n%s, %s · expires %s",
		what, where, render.AskedBy(r), render.Date(r.Created), render.Date(r.Deadline)))
}

// moreSteps says how many other steps share a request's card, as in " and 2 more". It returns "" if none does.
func moreSteps(r *approval.View) string {
	others := slices.DeleteFunc(slices.Clone(r.Steps), func(s approval.Step) bool { return s.Card != r.Card() || s.Request == r.ID })
	if len(others) == 0 {
		return ""
	}
	return fmt.Sprintf(" and %d more", len(others))
}

// queueCardUpdates queues an update of each request's card, so that one which was deleted is posted again. Given several,
// it skips any that this replica has queued lately. A failure is only logged.
func (rcv *Receiver) queueCardUpdates(ctx context.Context, waiting ...*approval.View) {
	// Slack allows fifty updates a minute. So the longer the list, the longer a card goes between two updates.
	const gapPerOtherCard = 3 * time.Second
	gap := time.Duration(len(waiting)-1) * gapPerOtherCard
	commit := &work.Commit{Label: work.LabelDelivery}
	for _, r := range waiting {
		last, _ := rcv.lastQueued.Get(r.Card()) // the zero time, if it was never queued
		if time.Since(last) >= gap {
			rcv.lastQueued.Add(r.Card(), time.Now())
			commit.Notify(outgoing.ForCard(r.Card()), outgoing.Notice{Kind: outgoing.RepostIfDeleted})
		}
	}
	if commit.Empty() {
		return
	}
	if err := rcv.Store.Commit(ctx, commit); err != nil {
		rcv.Log.Warn("cannot have a card looked at", "error", err)
	}
}
