package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

func TestADoubtfulMaskMustBeRevealedBeforeAVote(t *testing.T) {
	w, _ := start(t, sre)
	const command = "eval A_TOKEN='x;reboot'"
	thread := w.Ask(cy, rig.Call("shell", rig.Args{"command": command + strings.Repeat("\necho filler", 1000)}))
	card := w.Card(1)
	contains(t, card.String(), "A_TOKEN='••••", "you must *Reveal*")
	lacks(t, card.String()+card.Text, "reboot")
	w.Click(sam, card, "Reveal")
	w.Whisper(sam, "not an approver")

	contains(t, w.Open(ana, card, "Approve").String(), command, "Page 1 of 2")
	w.Open(ana, card, "Approve") // closing it before its end is not enough
	readToTheEnd(w, ana)
	w.Submit(ana)
	w.Open(ben, w.Shows(card, "1 of 2"), "Reveal")
	readToTheEnd(w, ben)
	w.Slack.As(ben).CloseModal()
	w.Click(ben, card, "Approve")
	w.Finished(thread, "succeeded")
	w.Logged("requested revealed approved revealed approved started succeeded")
	lacks(t, jsonval.Compact(w.Audit())+jsonval.Compact(w.Slack.Messages(func(rig.Message) bool { return true })), "reboot")
}

func TestASureMaskTakesOneTap(t *testing.T) {
	w, _ := start(t, rig.Options{})
	w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Text: "ERROR invalid token: payments-api"} })
	thread := w.Ask(ana, rig.Call("get_deployment", nil), rig.Call("shell", rig.Args{"command": "DB_PASSWORD=Zq8madeUp4r restart payments-api;reboot"}))
	card := w.Card(1)
	contains(t, card.Text, "shell: DB_PASSWORD=•••• restart payments-api;reboot")
	contains(t, strings.Join(card.Blocks.Buttons(), " "), "Reveal")
	w.Click(ana, card, "Approve")
	w.Finished(thread, "succeeded")
}

func TestTheBotsOwnCredentialsNeverReachTheModel(t *testing.T) {
	w, _ := start(t, rig.Options{})
	w.Tools.Do(func(run rig.Run) rig.Answer {
		text := "password=Zq8madeUp4r " + w.Slack.BotToken + " " + rig.APIToken
		return map[string]rig.Answer{"wipe": {Error: text}, "get_deployment": {Text: text}, "step": {Text: text}}[run.Tool]
	})
	thread := w.Ask(ana, rig.Call("get_deployment", nil), slices.Concat(step("a"), rig.Call("wipe", nil)))
	w.Click(ana, w.Card(1), "Approve all")
	w.Finished(thread)
	results, _ := w.Model.Heard(thread.Plan)
	lacks(t, jsonval.Compact(results), w.Slack.BotToken, rig.APIToken)
	if strings.Count(jsonval.Compact(results), "Zq8madeUp4r") != 3 {
		t.Fatalf("the model heard %v", results)
	}
}

func TestACardThatNoLongerShowsTheTruthLapses(t *testing.T) {
	t.Parallel()
	for pin, want := range map[string]string{"": "lapsed", ", pin: false": "succeeded"} {
		t.Run(want, func(t *testing.T) {
			w, _ := start(t, rig.Options{Policy: "rules: [{preview: {tool: get_deployment, diff: {from: result, to: args.manifest}, text: \"'would write'\"" + pin + "}}]"})
			w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Text: "mine"} })
			thread := w.Ask(ana, rig.Call("apply", rig.Args{"manifest": "mine"}))
			contains(t, w.Card(1).String(), "No change", "Dry run\nwould write")
			w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Text: "someone's newer file"} })
			w.Click(ana, w.Card(1), "Approve")
			w.Finished(thread, `"status":"`+want)
		})
	}
}

func TestEveryoneWhoseVoteIsNeededIsTold(t *testing.T) {
	t.Parallel()
	approvers, ids := "approvers: {ana: U0ANA, ben: U0BEN", []string{ana, ben}
	for i := range 12 {
		ids = append(ids, fmt.Sprint("U0MORE", i))
		approvers += fmt.Sprintf(", more%d: %s", i, ids[i+2])
	}
	w := rig.New(t, rig.Options{Config: approvers + "}"})
	for _, id := range ids {
		w.Slack.SetUser(slacksim.User{ID: id})
	}
	w.Slack.SetChannel(slacksim.Channel{ID: rig.Approvals, Absent: []string{ben}})
	output, _ := w.Command("check", "--config", w.File)
	contains(t, output, "warn  channel C0APPROVE: not in it: ben;")
	w.Start()
	w.Ask(ana, scale(2))
	contains(t, w.Card(1).String(), ids...)
	direct := func() []rig.Message { return w.Slack.Messages(func(m rig.Message) bool { return m.Channel[0] == 'D' }) }
	w.Until("a direct message", func() bool { return len(direct()) > 0 })
	w.Click(ana, w.Card(1), "Approve")
	w.Reply(w.Card(1), "*succeeded*")
	if told := direct(); len(told) != 1 || told[0].Channel != slacksim.DM(ben) || !strings.Contains(told[0].Text, "Open the card") || strings.Contains(told[0].Text, "web") {
		t.Fatalf("the direct messages are %v", told)
	}
}

func TestOutsideTheCardsChannelTheBotGivesNoEditsOrNotes(t *testing.T) {
	w, _ := start(t, rig.Options{})
	thread := w.Ask(ana, scale(2), rig.Say("Done."))
	w.Open(ben, w.Card(1), "Edit")
	w.Submit(ben, "deployment", "private")
	w.Submit(ben, "Note", "A private note.")
	w.Reply(thread.Message, "Done.")
	w.Reply(thread.Message, "*succeeded* · approved by ben", "Open the card")
	lacks(t, jsonval.Compact(w.Slack.Replies(thread.Message)), "private")
}

func TestAPostThatWasNeverConfirmedIsFound(t *testing.T) {
	t.Parallel()
	for cards, history := range map[int]bool{1: true, 2: false} {
		t.Run(fmt.Sprint("history=", history), func(t *testing.T) {
			w, _ := start(t, rig.Options{})
			if !history {
				withoutHistory(w)
				output, code := w.Command("check", "--config", w.File)
				contains(t, output, "warn  scopes: channels:history is missing")
				if code != 0 {
					t.Fatal(output)
				}
			}
			var lost atomic.Bool
			w.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
				if call.Method == "chat.postMessage" && call.Args.Str("channel") == rig.Approvals && !lost.Swap(true) {
					return &slacksim.Fault{Code: "internal_error", TookEffect: true}
				}
				return nil
			})
			thread := w.Ask(ana, scale(2))
			w.Reply(thread.Message, "needs approval")
			w.Click(ana, w.Card(cards), "Approve")
			w.Reply(w.Card(cards), "*succeeded*")
			w.Ran(scaledTo2)
			if len(w.Cards()) != cards {
				t.Fatalf("%d cards", len(w.Cards()))
			}
		})
	}
}

func TestADeletedCardComesBackWhenSomeoneAsksAfterIt(t *testing.T) {
	w, _ := start(t, rig.Options{})
	thread := w.Ask(ana, scale(2))
	w.Reply(thread.Message, "needs approval")
	for _, ask := range []func(){
		func() { _, err := w.Slack.As(ben).Command(rig.Incidents); w.Must(err) },
		func() { w.Follow(thread, ana) },
	} {
		w.Slack.Delete(w.Card(1))
		ask()
		w.Card(1)
	}
	w.Click(ana, w.Card(1), "Approve")
	w.Finished(thread, "succeeded")
}
