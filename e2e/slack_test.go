package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/slackui"
)

// failFirst makes the first n calls of a method to the approvals channel fail.
func failFirst(w *rig.World, method string, n int32, fault slacksim.Fault) *atomic.Int32 {
	var calls atomic.Int32
	w.Slack.Intercept(func(c slacksim.Call) *slacksim.Fault {
		if c.Method == method && c.Args.Str("channel") == rig.Approvals && calls.Add(1) <= n {
			return &fault
		}
		return nil
	})
	return &calls
}

func TestACardArrivesAndEndsRightThroughSlackFailures(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		method string
		fault  slacksim.Fault
	}{
		"post fails":          {"chat.postMessage", slacksim.Fault{Status: http.StatusInternalServerError}},
		"post says nothing":   {"chat.postMessage", slacksim.Fault{}},
		"post is limited":     {"chat.postMessage", slacksim.Fault{Code: "ratelimited"}},
		"update is limited":   {"chat.update", slacksim.Fault{Status: http.StatusTooManyRequests, RetryAfter: 1}},
		"update is unsure":    {"chat.update", slacksim.Fault{Code: "internal_error", TookEffect: true}},
		"channel is unlisted": {"conversations.info", slacksim.Fault{Code: "service_unavailable"}},
	} {
		t.Run(name, func(t *testing.T) {
			w, _ := start(t, rig.Options{})
			calls := failFirst(w, c.method, 2, c.fault)
			approveOnce(w)
			w.Reply(w.Card(1), "*succeeded*")
			replies := w.Slack.Replies(w.Card(1))
			said := fmt.Sprint(replies) // in one reply or in two, depending on how soon the call ended
			if calls.Load() < 3 || strings.Count(said, "*approved*") != 1 || strings.Count(said, "*succeeded*") != 1 {
				t.Fatalf("after %d calls the card's thread has %q", calls.Load(), replies)
			}
		})
	}
}

// withoutHistory makes the app one that was installed without the optional scopes.
func withoutHistory(w *rig.World) {
	w.Slack.SetScopes(slices.DeleteFunc(slices.Collect(maps.Keys(slackui.Scopes())), slackui.Optional)...)
}

func TestADuplicateCardIsHarmless(t *testing.T) {
	w, _ := start(t, rig.Options{})
	withoutHistory(w)
	failFirst(w, "chat.postMessage", 1, slacksim.Fault{Code: "internal_error", TookEffect: true})
	thread := w.Ask(ana, scale(2))
	orphan, card := w.Card(1), w.Card(2)
	w.Click(ana, orphan, "Approve")
	w.Click(ben, card, "Approve")
	w.Shows(orphan, "*succeeded*")
	w.Shows(card, "*succeeded*")
	w.Finished(thread)
	w.Ran(scaledTo2)
}

func TestCardsWithCopiesFinishUnderARateLimit(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "rules: [{when: 'args.replicas == 2', channel: C0PROD}]"})
	w.Ask(ana, scale(3))
	w.Ask(ana, scale(4))
	old := []rig.Message{w.Card(1), w.Card(2)}
	failFirst(w, "chat.update", 6, slacksim.Fault{Code: "ratelimited"})
	for _, card := range old {
		w.Edit(ana, card, "replicas", "2") // moves it to another channel, and leaves a copy
	}
	for i, card := range old {
		w.Shows(card, "*succeeded*")
		w.Reply(w.Card(3+i), "*succeeded*")
	}
}

func TestABrokenChannelIsReportedAndDelaysNoOther(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "rules: [{tools: [wipe], channel: C0PROD}]"})
	w.Slack.SetChannel(slacksim.Channel{ID: rig.Prod, BotAbsent: true})
	stuck := w.Ask(ana, rig.Call("wipe", nil))
	w.Reply(stuck.Message, "cannot post the approval card in <#C0PROD>", "not_in_channel")
	other := w.Ask(ana, scale(2))
	w.Click(ana, w.Card(1), "Approve")
	w.Finished(other)
	w.Slack.SetChannel(slacksim.Channel{ID: rig.Prod})
	w.Click(ana, w.Card(2), "Approve")
	w.Finished(stuck)
	w.Ran(scaledTo2, "wipe()")
}

func TestAChannelThatTheBotIsNotInIsLoggedAtStart(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{})
	w.Slack.SetChannel(slacksim.Channel{ID: rig.Approvals, BotAbsent: true})
	if bot := w.Start(); !bot.Await("the bot is not in it") {
		t.Fatal(bot.Output())
	}
}

func TestAQuestionUnderACardComesWithWhatTheCardShows(t *testing.T) {
	w, _ := start(t, rig.Options{})
	w.Reply(w.Ask(ana, step("a --password=made-up-9x7")).Message, "needs approval")
	question := w.Follow(rig.Thread{Message: w.Card(1)}, ben)
	w.Finished(question)
	contains(t, w.Model.Prompt(question.Plan), `"tool":"step"`, "name: a", `"state":"pending"`)
	lacks(t, w.Model.Prompt(question.Plan), "made-up-9x7")
	w.Ran()
}

func TestACardThatCannotMoveIsStillKeptUpToDate(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "rules: [{when: 'args.replicas == 2', channel: C0PROD}]"})
	w.Slack.SetChannel(slacksim.Channel{ID: rig.Prod, BotAbsent: true})
	w.Ask(ana, scale(3))
	w.Edit(ana, w.Card(1), "replicas", "2")
	w.Shows(w.Card(1), "*succeeded*")
}

func TestNothingIsPostedToAChannelSharedOutside(t *testing.T) {
	w, _ := start(t, rig.Options{})
	w.Slack.SetChannel(slacksim.Channel{ID: rig.Approvals, SharedOutside: true})
	w.Reply(w.Ask(ana, scale(2)).Message, "cannot post the approval card", "shared with another organisation")
	_, err := w.Slack.As(ana).Say(rig.Approvals, "", "@mastbot hello")
	w.Must(err)
	w.Whisper(ana, "shared with another organisation")
	if posted := w.Posts(func(m rig.Message) bool { return m.Channel == rig.Approvals && m.User != ana && m.EphemeralFor == "" }); len(posted) > 0 {
		t.Fatalf("posted %q", posted)
	}
}

func TestADeletedCardIsPostedAgain(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "remind_after: 2s"})
	thread := w.Ask(ana, scale(2))
	first := w.Card(1)
	w.Slack.Delete(first)
	w.Click(ana, w.Card(1), "Approve")
	w.Finished(thread)
	w.Ran(scaledTo2)
}

func TestARepeatedEventIsAnsweredOnce(t *testing.T) {
	onBothTransports(t, rig.Options{}, func(t *testing.T, w *rig.World, _ *rig.Bot) {
		thread := w.Ask(ana)
		w.Must(w.Slack.As(ana).Announce(thread.Message))
		w.Finished(thread)
		w.Must(w.Slack.As(ana).Announce(thread.Message))
		w.Finished(w.Follow(thread, ana))
		if _, requests := w.Model.Heard(thread.Plan); requests != 1 {
			t.Fatalf("the model was asked %d times", requests)
		}
	})
}

func TestReplacingSocketsLeavesNoGap(t *testing.T) {
	w, _ := start(t, rig.Options{})
	thread := w.Ask(ana, scale(2))
	card := w.Card(1)
	cut := w.Slack.WarnSockets()
	w.Until("new sockets beside the old", func() bool { return w.Slack.Sockets() == 4 })
	for range 4 { // each of them is still answered
		w.Click(sam, card, "Approve")
	}
	cut()
	w.Click(ana, card, "Approve")
	w.Finished(thread)
	w.Slack.DropSockets()
	w.Until("the bot to reconnect", func() bool { return w.Slack.Sockets() == 2 })
	w.Finished(w.Ask(ana))
}

func TestWhatCannotBeReadIsStillAcknowledged(t *testing.T) {
	onBothTransports(t, rig.Options{}, func(_ *testing.T, w *rig.World, _ *rig.Bot) {
		for _, payload := range []string{`[]`, `{"event": 7}`, `{"event": {"type": "new_thing", "user": {}}}`, `{"type": "block_actions", "actions": {}}`} {
			for _, kind := range []string{slacksim.Event, slacksim.Interaction} {
				_, err := w.Slack.Deliver("", kind, json.RawMessage(payload))
				w.Must(err)
			}
		}
		approveOnce(w)
	})
}

// The payloads come from Slack's own SDK tests, and are not kept in this repository.
func TestRealPayloadsAreAcknowledged(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(os.Getenv("MASTBOT_TEST_DATA"), "slack-payloads", "*.json"))
	if len(files) == 0 {
		t.Skip("MASTBOT_TEST_DATA has no slack-payloads")
	}
	onBothTransports(t, rig.Options{Config: "requesters: [everyone]"}, func(t *testing.T, w *rig.World, _ *rig.Bot) {
		w.Slack.SetUser(slacksim.User{ID: "U111"})
		for _, file := range files {
			text, err := os.ReadFile(file)
			w.Must(err)
			var payload slacksim.Node
			if json.Unmarshal(text, &payload) != nil {
				continue // control frames, which TestReplacingSocketsLeavesNoGap covers
			}
			kind := slacksim.Interaction
			if payload["envelope_id"] != nil {
				kind, payload = payload.Str("type"), payload.Child("payload")
			} else if payload["event"] != nil {
				kind = slacksim.Event
			}
			delete(payload, "response_url")
			if _, err := w.Slack.Deliver("", kind, payload); err != nil {
				t.Errorf("%s: %v", filepath.Base(file), err)
			}
		}
		w.Until("the direct message to be answered", func() bool {
			return len(w.Slack.Messages(func(m rig.Message) bool { return m.Channel == "D111" })) > 0
		})
		w.Ran()
	})
}
