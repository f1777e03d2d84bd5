package slackui

import (
	"context"
	"encoding/json"
	"time"

	"github.com/slack-go/slack"
)

// ackBudget is how much of Slack's three seconds a handler may use.
const ackBudget = 2500 * time.Millisecond

// The kinds of payload, by their Socket Mode names.
const (
	kindEvent       = "events_api"
	kindInteraction = "interactive"
	kindCommand     = "slash_commands"
)

// receipt is how to answer one payload. The zero value is a plain acknowledgement.
type receipt struct {
	retry bool                  // withhold the acknowledgement, so that Slack sends it again
	body  any                   // sent with the acknowledgement
	after func(context.Context) // done once it is sent
}

// receive handles a payload that is known to come from Slack, and calls
// acknowledge only after what it asked for is stored. Payloads are decoded into
// just the fields in use: slack-go fails a whole one over a block it does not know.
func (ui *UI) receive(ctx context.Context, kind string, payload []byte, acknowledge func(receipt)) {
	ctx = context.WithoutCancel(ctx)
	timed, cancel := context.WithTimeout(ctx, ackBudget)
	defer cancel()
	var r receipt
	var err error
	switch kind {
	case kindEvent:
		r, err = decoded(timed, payload, ui.onEvent)
	case kindInteraction:
		r, err = decoded(timed, payload, ui.onInteraction)
	case kindCommand:
		r, err = decoded(timed, payload, ui.onCommand)
	}
	if err != nil {
		ui.log.Warn("ignored a Slack payload that could not be read", "kind", kind, "error", err)
	}
	acknowledge(r)
	if r.after != nil {
		ui.busy.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, 3*callTimeout)
			defer cancel()
			r.after(ctx)
		})
	}
}

func decoded[T any](ctx context.Context, payload []byte, handle func(context.Context, T) receipt) (receipt, error) {
	var value T
	if err := json.Unmarshal(payload, &value); err != nil {
		return receipt{}, err
	}
	return handle(ctx, value), nil
}

// audience is one person, where they just acted.
type audience struct {
	user, channel, thread, responseURL string
}

// tell acknowledges a payload, and then whispers.
func (ui *UI) tell(to audience, words string) receipt {
	return receipt{after: func(ctx context.Context) { ui.whisper(ctx, to, words) }}
}

// whisper tells one person something that nobody else sees.
func (ui *UI) whisper(ctx context.Context, to audience, words string) {
	m := says(words)
	var err error
	if to.responseURL != "" { // works in a channel that the person has not joined
		err = slack.PostWebhookCustomHTTPContext(ctx, to.responseURL, ui.client.http, &slack.WebhookMessage{
			ResponseType: slack.ResponseTypeEphemeral, Text: m.Text, Blocks: &slack.Blocks{BlockSet: m.Blocks}, ThreadTimestamp: to.thread,
		})
		if err == nil {
			return
		}
	}
	if to.channel == "" {
		return
	}
	options := m.options()
	if to.thread != "" {
		options = append(options, slack.MsgOptionTS(to.thread))
	}
	if _, err = ui.client.api.PostEphemeralContext(ctx, to.channel, to.user, options...); err != nil {
		ui.log.Warn("cannot reply privately", "user", to.user, "channel", to.channel, "error", err)
	}
}
