//go:build unix

package e2e

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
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

func TestAReplicaThatThawsAfterTheRedrawAsksForAnother(t *testing.T) {
	w, frozen := start(t, rig.Options{HTTP: true})
	began, release := holdTool(w)
	sent, land := holdSend(w, "chat.update", "running")
	var drawn atomic.Int32
	w.Slack.OnMessage(func(m rig.Message) {
		if m.ThreadTS == "" && strings.HasPrefix(m.Text, "unknown") {
			drawn.Add(1)
		}
	})
	w.Ask(ana, scale(2))
	card := w.Card(1)
	w.Click(ana, card, "Approve")
	<-began
	<-sent
	frozen.Freeze()
	release()
	w.Start()
	w.Until("the redraw", func() bool { return drawn.Load() == 2 })
	frozen.Signal(syscall.SIGCONT)
	w.Until("the thawed replica's repair", func() bool { return drawn.Load() > 2 })
	land()
	w.Shows(card, "*running*")
	w.Shows(card, "*unknown*")
}

const bigScalesGoToProd = `rules: [{tools: [scale], when: 'args.replicas > 5', channel: C0PROD}]`

// loseAPost kills the bot while it posts a card, and lets that post land after its successor's.
func loseAPost(w *rig.World, bot *rig.Bot) (known, lost rig.Message) {
	w.T.Helper()
	sent, land := holdSend(w, "chat.postMessage", "Approval needed")
	w.Ask(ana, scale(2))
	<-sent
	w.Restart(bot)
	known = w.Card(1)
	land()
	return known, w.Card(2)
}

func TestALostPostIsFoundAfterTheCardHasMoved(t *testing.T) {
	w, bot := start(t, rig.Options{Policy: bigScalesGoToProd})
	known, lost := loseAPost(w, bot)
	w.Edit(ana, known, "replicas", "9")
	w.Shows(lost, "*succeeded*")
}

func TestAClosedChannelLeavesNoButtonsOnACopy(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "require: {ana: 1, ben: 1}\n" + bigScalesGoToProd})
	w.Ask(ana, scale(2))
	copied := w.Card(1)
	w.Edit(ana, copied, "replicas", "9")
	w.Reply(w.Card(2), "edited")
	copied = w.Shows(copied, "replicas: 9")
	var failures atomic.Int32
	w.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
		switch {
		case strings.HasPrefix(call.Method, "chat.") && call.Args.Str("channel") == rig.Prod:
			return &slacksim.Fault{Code: "is_archived"}
		case call.Method == "chat.update" && call.Args.Str("ts") == copied.TS && failures.Add(1) <= 4:
			return &slacksim.Fault{Status: http.StatusTooManyRequests, RetryAfter: 1}
		}
		return nil
	})
	w.Reject(ben, copied, "no")
	w.Shows(copied, "*rejected*")
}

func TestTheSearchForALostPostHeedsARateLimit(t *testing.T) {
	w, _ := start(t, rig.Options{})
	var searches, posts atomic.Int32
	w.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
		switch {
		case call.Method == "conversations.history" && call.Args.Str("channel") == rig.Approvals:
			searches.Add(1)
			return &slacksim.Fault{Status: http.StatusTooManyRequests, RetryAfter: 600}
		case call.Method == "chat.postMessage" && strings.HasPrefix(call.Args.Str("text"), "Approval needed") && posts.Add(1) == 1:
			return &slacksim.Fault{Status: http.StatusInternalServerError}
		}
		return nil
	})
	approveOnce(w)
	w.Reply(w.Card(1), "*succeeded*")
	if searches.Load() != 1 {
		t.Fatalf("the history was asked for %d times", searches.Load())
	}
}

func TestALostPostIsFoundInABusyChannel(t *testing.T) {
	w, bot := start(t, rig.Options{})
	known, lost := loseAPost(w, bot)
	for range 1000 {
		_, err := w.Slack.As(sam).Say(rig.Approvals, "", "chatter")
		w.Must(err)
	}
	w.Click(ana, known, "Approve")
	w.Shows(lost, "*succeeded*")
}

func TestAFoundPostDoesNotKeepACardFromMoving(t *testing.T) {
	w, bot := start(t, rig.Options{Policy: "require: {ana: 1, ben: 1}\n" + bigScalesGoToProd})
	known, lost := loseAPost(w, bot)
	w.Edit(ana, known, "replicas", "9")
	w.Shows(lost, "replicas: 9")
	if next := w.Card(3); next.Channel != rig.Prod {
		t.Fatalf("the card went to %s", next.Channel)
	}
	w.Reply(w.Card(3), "edited")
}

func TestACardThatIsLookedForIsDrawnOnceBehindAFailingReply(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "require: {ana: 1, ben: 1}"})
	thread := w.Ask(ana, scale(2))
	card := w.Card(1)
	var updates, replies atomic.Int32
	w.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
		if call.Method == "chat.update" && call.Args.Str("ts") == card.TS {
			updates.Add(1)
		}
		if call.Method == "chat.postMessage" && call.Args.Str("thread_ts") == card.TS {
			replies.Add(1)
			return &slacksim.Fault{Code: "not_in_channel"}
		}
		return nil
	})
	w.Click(ana, card, "Approve")
	w.Shows(card, "1 of 2")
	w.Follow(thread, ana)
	redistest.Eventually(t, "the card to be looked for", func() bool { return updates.Load() >= 2 })
	tried := replies.Load()
	redistest.Eventually(t, "more tries at the reply", func() bool { return replies.Load() >= tried+2 })
	if updates.Load() != 2 {
		t.Fatalf("the card was updated %d times", updates.Load())
	}
}
