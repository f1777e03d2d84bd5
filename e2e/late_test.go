//go:build unix

package e2e

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
)

// holdSend keeps the first call of a method whose text has a prefix from reaching Slack, until land is called.
func holdSend(w *rig.World, method, prefix string) (sent <-chan struct{}, land func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	land = sync.OnceFunc(func() { close(released) })
	w.T.Cleanup(land)
	var taken atomic.Bool
	w.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
		if call.Method == method && strings.HasPrefix(call.Args.Str("text"), prefix) && !taken.Swap(true) {
			close(arrived)
			<-released
		}
		return nil
	})
	return arrived, land
}

func TestAnUpdateThatLandsAfterANewerOneIsPutRight(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		senderDies bool
		ending     string
	}{
		"its sender was killed":      {true, "*unknown*"},
		"its sender stopped waiting": {false, "*succeeded*"},
	} {
		t.Run(name, func(t *testing.T) {
			w, bot := start(t, rig.Options{})
			began, release := holdTool(w)
			sent, land := holdSend(w, "chat.update", "running")
			w.Ask(ana, scale(2))
			card := w.Card(1)
			w.Click(ana, card, "Approve")
			<-began
			<-sent
			if c.senderDies {
				w.Restart(bot)
			}
			release()
			w.Reply(card, c.ending)
			w.Shows(card, c.ending)
			land()
			w.Shows(card, "*running*")
			w.Shows(card, c.ending)
			w.Ran(scaledTo2)
		})
	}
}

func TestAPostThatLandsAfterTheCardHasEndedLosesItsButtons(t *testing.T) {
	w, bot := start(t, rig.Options{})
	sent, land := holdSend(w, "chat.postMessage", "Approval needed")
	thread := w.Ask(ana, scale(2))
	<-sent
	w.Restart(bot)
	w.Click(ana, w.Card(1), "Approve")
	w.Finished(thread)
	w.Reply(w.Card(1), "*succeeded*")
	land()
	if late := w.Shows(w.Card(2), "*succeeded*"); late.Blocks.Buttons() != nil {
		t.Fatalf("the late card has the buttons %q", late.Blocks.Buttons())
	}
	w.Ran(scaledTo2)
}
