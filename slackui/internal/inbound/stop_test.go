package inbound

import (
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/work"
)

// sayStop has ana write "stop" at the top of her direct messages. It returns her private reply, and whether Slack is to send
// the message again.
func (w *world) sayStop(t *testing.T, rcv *Receiver, ts string) (whisper string, retry bool) {
	var p eventPayload
	p.Event.Type, p.Event.ChannelType, p.Event.Channel = "message", "im", "D0ANA"
	p.Event.User, p.Event.TS, p.Event.Text = "U0ANA", ts, "stop"
	w.whispers = nil
	answer := rcv.onEvent(t.Context(), p)
	if answer.after != nil {
		answer.after(t.Context())
	}
	return strings.Join(w.whispers, "\n"), answer.retry
}

func (w *world) isStopped(conversation string) bool {
	_, stored := w.values[work.Stops.Key(conversation)]
	return stored
}

func TestTheAdviceOnStoppingAsksForAMention(t *testing.T) {
	w, rcv := newWorld(t)
	whenIdle, _ := w.sayStop(t, rcv, "1.0")
	for _, words := range []string{whenIdle, jsonval.Compact(help(command{}).Blocks)} {
		if !strings.Contains(words, "To stop it, mention me") {
			t.Error(words)
		}
	}
}

func TestWhichSpellingsAreAStop(t *testing.T) {
	for text, want := range map[string]bool{
		"<@U0BOT> stop":           true,
		"<@U0BOT> STOP!":          true,
		"<@U0BOT>, stop":          true,
		"<@U0BOT>: stop":          true,
		"<@U0BOT> — stop…":        true,
		"Stop, <@U0BOT>.":         true,
		"<@U0BOT> *_stop_*":       true,
		"<@U0BOT> `stop`":         true,
		"<@U0BOT> ```\nstop\n```": true,
		"<@U0BOT> “stop”\u00a0!":  true,
		"<@U0BOT> stop?":          true,
		"<@U0BOT> stop web":       false,
		"<@U0BOT> don't stop":     false,
		"<@U0BOT> stopped?":       false,
		"<@U0BOT> ~stop~":         false, // struck out
		"<@U0BOT> <@U0BEN> stop":  false,
	} {
		w, rcv := newWorld(t)
		mention(t, rcv, `"ts": "1.0", "text": "<@U0BOT> delete web"`)
		mention(t, rcv, `"ts": "2.0", "thread_ts": "1.0", "text": `+jsonval.Compact(text))
		reachedAgent := len(w.inboxes["C0OPS-1.0"]) == 2
		if stopped := w.isStopped("C0OPS-1.0"); stopped != want || reachedAgent == want {
			t.Errorf("%q: stopped is %v, and reachedAgent is %v", text, stopped, reachedAgent)
		}
	}
}

// threeDirectMessages has three conversations in ana's direct messages, of which the one at 2.0 is idle.
func threeDirectMessages(t *testing.T) (*world, *Receiver) {
	w, rcv := newWorld(t)
	w.inboxes["D0ANA-1.0"] = []conversation.Message{{Text: "delete the old pods"}}
	w.inboxes["D0ANA-3.0"] = []conversation.Message{{Text: "no wait"}}
	w.thread = `[{"ts": "3.0", "user": "U0ANA"}, {"ts": "2.0", "user": "U0ANA"}, {"ts": "1.0", "user": "U0ANA"}]`
	return w, rcv
}

func TestAStopAtTheTopOfADirectMessageStopsEveryBusyConversation(t *testing.T) {
	w, rcv := threeDirectMessages(t)
	if whisper, retry := w.sayStop(t, rcv, "4.0"); retry || strings.Count(whisper, "Stopping.") != 1 {
		t.Error(whisper, retry)
	}
	for id, want := range map[string]bool{"D0ANA-1.0": true, "D0ANA-2.0": false, "D0ANA-3.0": true} {
		if w.isStopped(id) != want {
			t.Errorf("%s: stopped is %v", id, !want)
		}
	}
}

func TestAStopThatMissesOneConversationIsSentAgainForThatOne(t *testing.T) {
	w, rcv := threeDirectMessages(t)
	w.failingKey = work.Stops.Key("D0ANA-1.0")
	if whisper, retry := w.sayStop(t, rcv, "4.0"); !retry || !strings.Contains(whisper, "not confirmed") || !w.isStopped("D0ANA-3.0") {
		t.Fatal(whisper, retry)
	}
	w.failingKey = ""
	delete(w.values, work.Stops.Key("D0ANA-3.0")) // Its worker has acted on the stop.
	if whisper, retry := w.sayStop(t, rcv, "4.0"); retry || !w.isStopped("D0ANA-1.0") || w.isStopped("D0ANA-3.0") {
		t.Error(whisper, retry)
	}
}
