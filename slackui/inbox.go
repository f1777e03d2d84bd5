package slackui

import (
	"context"
	"fmt"
	"sync"

	"github.com/slack-go/slack"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/lane"
)

const inboxSize = 15

type command struct {
	User string `json:"user_id"`
}

// onCommand answers the app's one slash command, whatever it was named.
func (ui *UI) onCommand(ctx context.Context, c command) receipt {
	m := ui.inbox(ctx, c.User)
	return receipt{body: map[string]any{"response_type": slack.ResponseTypeEphemeral, "text": m.Text, "blocks": m.Blocks}}
}

func (ui *UI) publishHome(ctx context.Context, user string) {
	blocks := ui.inbox(ctx, user).Blocks
	blocks = append(blocks, footnote("This list is from when you opened it. Mention me or send me a message to talk to the agent."))
	view := slack.HomeTabViewRequest{Type: slack.VTHomeTab, Blocks: slack.Blocks{BlockSet: blocks}}
	if _, err := ui.client.api.PublishViewContext(ctx, slack.PublishViewContextRequest{UserID: user, View: view}); err != nil {
		ui.log.Warn("cannot show App Home", "user", user, "error", err)
	}
}

// inbox lists what waits for a person, oldest first, with links to the cards.
func (ui *UI) inbox(ctx context.Context, user string) message {
	inbox, err := ui.requests.Awaiting(ctx, approval.Person{SlackID: user}, inboxSize+1)
	more := len(inbox.Cards) > inboxSize
	waiting := inbox.Cards[:min(len(inbox.Cards), inboxSize)]
	var cards []lane.Place
	if err == nil {
		var lanes []lane.Lane
		for _, r := range waiting {
			lanes = append(lanes, lane.OfCard(r.Card()))
		}
		cards, err = ui.roots(ctx, lanes...)
	}
	switch {
	case err != nil:
		ui.log.Warn("cannot list an inbox", "user", user, "error", err)
		return says("I cannot list your approvals just now. Try again in a moment.")
	case len(waiting)+inbox.Unreadable == 0:
		return says("Nothing is waiting for you.")
	}
	rows := make([]slack.Block, len(waiting))
	var links sync.WaitGroup
	for i, r := range waiting {
		links.Go(func() {
			where := "The card is not posted yet"
			if cards[i].TS != "" {
				where = ui.client.link(ctx, cards[i], "Open the card")
			}
			rows[i] = section(fmt.Sprintf("%s · %s\n%s, %s · expires %s", code(headlineOf(r)), where, askedBy(r), date(r.Created), date(r.Deadline)))
		})
	}
	links.Wait()
	if inbox.Unreadable > 0 {
		rows = append(rows, footnote(fmt.Sprintf("%d more cannot be read from the store. Tell whoever runs the bot.", inbox.Unreadable)))
	}
	if more {
		rows = append(rows, footnote("More are waiting behind these."))
	}
	return says("*Waiting for you*, oldest first", rows...)
}
