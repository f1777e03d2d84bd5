package inbound

import (
	"context"
	"encoding/json"
	"time"

	"github.com/mastbot/mastbot/slackui/internal/client"
)

// This file is where both ways of hearing from Slack meet: Socket Mode and HTTP. Each hands its payloads to receive,
// which picks a handler. The handler returns a receipt, which says how to acknowledge the payload.

// ackBudget is how long a handler may take. Slack waits three seconds for an acknowledgement.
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
	body  any                   // sent as JSON with the acknowledgement, such as a form's errors
	after func(context.Context) // slower work, which runs in the background after the acknowledgement
}

// receive handles a payload that is known to come from Slack. It calls acknowledge once, after the handler has
// returned, even if the payload cannot be read. Cancelling ctx does not interrupt it.
//
// Payloads are decoded into just the fields in use, because slack-go fails a whole payload over a block that it
// does not know.
func (rcv *Receiver) receive(ctx context.Context, kind string, payload []byte, acknowledge func(receipt)) {
	ctx = context.WithoutCancel(ctx)
	timed, cancel := context.WithTimeout(ctx, ackBudget)
	defer cancel()
	var r receipt
	var err error
	switch kind {
	case kindEvent:
		r, err = decodeAndHandle(timed, payload, rcv.onEvent)
	case kindInteraction:
		r, err = decodeAndHandle(timed, payload, rcv.onInteraction)
	case kindCommand:
		r, err = decodeAndHandle(timed, payload, rcv.onCommand)
	}
	if err != nil {
		rcv.Log.Warn("ignored a Slack payload that could not be read", "kind", kind, "error", err)
	}
	acknowledge(r)
	if r.after != nil {
		rcv.background.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, 3*client.CallTimeout) // time for three calls of Slack's Web API
			defer cancel()
			r.after(ctx)
		})
	}
}

// decodeAndHandle decodes a payload into the type that handle takes, and calls handle with it.
func decodeAndHandle[T any](ctx context.Context, payload []byte, handle func(context.Context, T) receipt) (receipt, error) {
	var value T
	if err := json.Unmarshal(payload, &value); err != nil {
		return receipt{}, err
	}
	return handle(ctx, value), nil
}

// privateReply returns a receipt that acknowledges a payload, and then sends words that only one person sees.
func (rcv *Receiver) privateReply(to client.Audience, words string) receipt {
	return receipt{after: func(ctx context.Context) { rcv.Client.PostPrivately(ctx, rcv.Log, to, words) }}
}
