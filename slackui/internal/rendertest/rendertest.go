// Package rendertest has what the tests of cards and forms share: a sample request, and checks of Slack's limits.
package rendertest

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/text/schema"
)

// Convert passes a value through JSON, as the wire would. It panics if that fails.
func Convert[T any](value any) (out T) {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	err = json.Unmarshal(text, &out)
	if err != nil {
		panic(err)
	}
	return out
}

// PendingRequest returns a request that waits for one vote, from the user U0ANA.
// declared is the tool's input schema, and may be nil.
func PendingRequest(tool string, declared []byte, args approval.Args) *approval.Request {
	seats := []approval.Seat{{Role: approval.AnyApprover, Count: 1, Who: []string{"U0ANA"}}}
	return &approval.Request{
		Summary: approval.Summary{
			ID:       "r1",
			Revision: 1,
			State:    approval.Pending,
			Steps:    []approval.Step{{Request: "r1", Card: "r1"}}, // a plan of one step, on its own card
			Terms:    approval.Terms{Seats: seats},
			Wanted:   seats, // the seats still to fill
			Missing:  1,     // the votes still needed
			Deadline: time.Now(),
		},
		Call:   approval.Call{Tool: tool, Args: args},
		Schema: declared,
		Mask:   mask.Mask{}.LearnArgs(args, schema.Parse(declared)), // knows the secrets in args
	}
}

// CardOf returns the card of a request that stands alone.
func CardOf(r *approval.Request) *approval.Card { return approval.Plan{r}.Card(r.ID) }

// Shown returns a modal as the Slack stand-in sees it. It fails the test if Slack would refuse the view.
func Shown(t testing.TB, view any) *slacksim.View {
	t.Helper()
	text, _ := json.Marshal(view)
	v := &slacksim.View{Node: Convert[slacksim.Node](view)}
	if faults := slacksim.CheckView(v.Node, len(text)); len(faults) > 0 {
		t.Fatalf("Slack would refuse the view: %.500q", faults)
	}
	return v
}

// Posted returns the blocks of a render.Message. It fails the test if Slack would refuse the message.
// drawn is untyped because render's own tests import this package, which therefore cannot import render.
func Posted(t testing.TB, drawn any) slacksim.Blocks {
	t.Helper()
	m := Convert[struct {
		Text   string
		Blocks json.RawMessage
	}](drawn)
	blocks := Convert[slacksim.Blocks](m.Blocks)
	// The text in the blocks is held to a stricter limit than the stand-in's. The limit on m.Text is that of chat.update.
	const maxBlockChars, maxTextBytes = 8000, 4000
	faults := slacksim.CheckBlocks(slacksim.InMessage, blocks)
	size := len([]rune(blocks.String()))
	if len(faults) > 0 || size > maxBlockChars || len(m.Text) > maxTextBytes {
		t.Fatalf("Slack would refuse the message of %d characters: %.500q", size, faults)
	}
	return blocks
}
