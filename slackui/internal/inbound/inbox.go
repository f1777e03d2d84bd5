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

// inboxSize is the most cards that a person's list shows.
const inboxSize = 15

func (rcv *Receiver) publishHome(ctx context.Context, user string) {
	blocks := rcv.inbox(ctx, user).Blocks
	blocks = append(blocks, render.Footnote("This list is from when you opened it. Mention me or send me a message to talk to the agent."))
	view := slack.HomeTabViewRequest{Type: slack.VTHomeTab, Blocks: slack.Blocks{BlockSet: blocks}}
	if _, err := rcv.Client.API.PublishViewContext(ctx, slack.PublishViewContextRequest{UserID: user, View: view}); err != nil {
		rcv.Log.Warn("cannot show App Home", "user", user, "error", err)
	}
}

// inbox lists what waits for a person, oldest first, with links to the cards.
func (rcv *Receiver) inbox(ctx context.Context, user string) render.Message {
	// Asking for one extra shows whether more are waiting.
	inbox, err := rcv.Requests.Awaiting(ctx, approval.Person{SlackID: user}, inboxSize+1)
	more := len(inbox.Cards) > inboxSize
	waiting := inbox.Cards[:min(len(inbox.Cards), inboxSize)]
	var cards []outgoing.Place
	if err == nil {
		var threads []outgoing.Thread
		for _, r := range waiting {
			threads = append(threads, outgoing.ForCard(r.Card()))
		}
		cards, err = deliver.Roots(ctx, rcv.Store, threads...)
	}
	switch {
	case err != nil:
		rcv.Log.Warn("cannot list an inbox", "user", user, "error", err)
		return render.Says("I cannot list your approvals just now. Try again in a moment.")
	case len(waiting)+inbox.Unreadable == 0:
		return render.Says("Nothing is waiting for you.")
	}
	rcv.recheckCards(ctx, waiting...)
	rows := make([]slack.Block, len(waiting))
	var links sync.WaitGroup
	for i, r := range waiting {
		links.Go(func() {
			where := "The card is not posted yet"
			if cards[i].TS != "" {
				where = rcv.Client.Link(ctx, cards[i], "Open the card")
			}
			if r.Frozen != "" {
				where += " · 🧊 *frozen*"
			}
			rows[i] = render.Section(fmt.Sprintf("%s · %s\n%s, %s · expires %s", render.Code(render.HeadlineOf(r))+moreSteps(r), where, render.AskedBy(r), render.Date(r.Created), render.Date(r.Deadline)))
		})
	}
	links.Wait()
	if inbox.Unreadable > 0 {
		rows = append(rows, render.Footnote(fmt.Sprintf("%d more cannot be read from the store. Tell whoever runs the bot.", inbox.Unreadable)))
	}
	if more {
		rows = append(rows, render.Footnote("More are waiting behind these."))
	}
	return render.Says("*Waiting for you*, oldest first", rows...)
}

// moreSteps says how many other steps share a request's card.
func moreSteps(r *approval.View) string {
	others := slices.DeleteFunc(slices.Clone(r.Steps), func(s approval.Step) bool { return s.Card != r.Card() || s.Request == r.ID })
	if len(others) == 0 {
		return ""
	}
	return fmt.Sprintf(" and %d more", len(others))
}

// recheckCards queues an update of each request's card, so that one which was deleted is posted again. A failure
// is only logged.
func (rcv *Receiver) recheckCards(ctx context.Context, waiting ...*approval.View) {
	// Each check costs an update, of which Slack allows fifty a minute. So a longer list is checked less often.
	gap := time.Duration(len(waiting)-1) * 3 * time.Second
	commit := &work.Commit{Label: work.LabelDelivery}
	for _, r := range waiting {
		if last, _ := rcv.rechecked.Get(r.Card()); time.Since(last) >= gap {
			rcv.rechecked.Add(r.Card(), time.Now())
			commit.Notify(outgoing.ForCard(r.Card()), outgoing.Notice{Kind: outgoing.CardSought})
		}
	}
	if commit.Empty() {
		return
	}
	if err := rcv.Store.Commit(ctx, commit); err != nil {
		rcv.Log.Warn("cannot have a card looked at", "error", err)
	}
}
