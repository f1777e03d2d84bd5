package e2e

import (
	"cmp"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
)

// stall makes Slack's answers about a user wait until release is called.
func stall(w *rig.World, user string) (release func()) {
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	w.T.Cleanup(release)
	w.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
		if call.Method == "users.info" && call.Args.Str("user") == user {
			<-released
		}
		return nil
	})
	return release
}

func TestAClickIsStoredWhileSlackIsSlow(t *testing.T) {
	w, bot := start(t, rig.Options{})
	thread := w.Ask(ana, scale(2))
	card := w.Card(1)
	release := stall(w, ben)
	w.Click(ben, card, "Approve")
	w.Whisper(ben, "Your answer is stored")
	w.Restart(bot)
	release()
	w.Finished(thread, "succeeded", `"approved_by":"ben"`)
	w.Ran(scaledTo2)
}

func TestAnObjectionThatWaitsKeepsTheCallFromRunning(t *testing.T) {
	for objector, want := range map[string]string{ben: "*withdrawn*", sam: "*succeeded*"} {
		t.Run(objector, func(t *testing.T) {
			w, _ := start(t, rig.Options{})
			thread := w.Ask(ana, scale(2))
			card := w.Card(1)
			w.Follow(thread, ana)
			held := w.Reply(thread.Message, "is held")
			release := stall(w, objector)
			w.Click(objector, held, "Withdraw")
			w.Click(ana, card, "Approve")
			w.Whisper(ana, "Your answer is stored")
			w.Ran()
			release()
			w.Shows(card, want)
			w.Whisper(map[string]string{ben: ana, sam: sam}[objector], "did not count")
		})
	}
}

func TestAModalOpensBeforeSlackSaysWhoClicked(t *testing.T) {
	w, _ := start(t, rig.Options{})
	w.Ask(ana, scale(2))
	card := w.Card(1)
	release := stall(w, ben)
	w.Click(ben, card, "Edit")
	w.Until("an empty modal", func() bool { return w.Slack.As(ben).Modal() != nil })
	release()
	w.Until("the form", func() bool { return w.Slack.As(ben).Modal().Values()["replicas"] == "2" })
}

func TestARateLimitedGroupBlocksNobodyElse(t *testing.T) {
	w, _ := start(t, rig.Options{Config: "groups: {sre: [ana, S0SRE]}", Policy: "require: {sre: 1}"})
	var asked atomic.Int32
	w.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
		if call.Method != "usergroups.users.list" {
			return nil
		}
		asked.Add(1)
		return &slacksim.Fault{Status: 429, RetryAfter: 600}
	})
	approveOnce(w)
	if asked.Load() != 1 {
		t.Fatalf("the group was asked for %d times", asked.Load())
	}
}

func TestGroupsAreFoundOnAnInstallAcrossAnOrganisation(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Config: "groups: {sre: [S0SRE]}", Policy: "require: {sre: 1}"})
	w.Slack.SetInstall(slacksim.Install{Team: slacksim.EnterpriseID})
	w.Slack.SetUser(slacksim.User{ID: ana, GridID: "W0ANA"})
	w.Slack.SetGroup("S0SRE", ana)
	w.Start()
	approveOnce(w)
}

func TestALostSocketAndAnExpiredTokenAreReported(t *testing.T) {
	w, bot := start(t, rig.Options{})
	bot.Metric("mastbot_slack_up 1")
	w.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
		return &slacksim.Fault{Code: cmp.Or(map[string]string{"auth.test": "token_expired"}[call.Method], "internal_error")}
	})
	w.Slack.DropSockets()
	bot.Await("no Socket Mode connection left")
	bot.Metric("mastbot_slack_sockets 0")
	bot.Metric("mastbot_slack_up 0")
	bot.Await("Slack refuses SLACK_BOT_TOKEN")
}

func TestAMessageThatIsRefusedForGoodBlocksNothing(t *testing.T) {
	w, bot := start(t, rig.Options{})
	w.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
		if rig.Has(call.Args.Str("text"), "doomed") {
			return &slacksim.Fault{Code: "some_new_refusal", Reasons: []string{"block 0 is not welcome"}}
		}
		return nil
	})
	thread := w.Ask(ana, rig.Say("doomed"))
	bot.Await("block 0 is not welcome")
	w.Finished(w.Follow(thread, ana))
	bot.Metric("mastbot_slack_dropped_total 1")
}

func TestRepliesToADeletedMentionGoToItsAuthor(t *testing.T) {
	w, _ := start(t, rig.Options{})
	thread := w.Ask(ana, scale(2))
	w.Reply(thread.Message, "needs approval")
	w.Slack.Delete(thread.Message)
	w.Click(ana, w.Card(1), "Approve")
	w.Reply(w.Said(slacksim.DM(ana), "was deleted"), "Finished")
	if spilt := w.Slack.Messages(func(m rig.Message) bool { return m.Channel == rig.Incidents && m.ThreadTS == "" }); len(spilt) > 0 {
		t.Fatalf("the channel has %v", spilt)
	}
}

func TestTheAgentAnswersInAGroupMessageWithoutItsScope(t *testing.T) {
	w, _ := start(t, rig.Options{})
	w.Slack.SetScopes("chat:write", "users:read", "channels:read")
	w.Slack.SetChannel(slacksim.Channel{ID: "C0GROUP", GroupDM: true})
	asked, err := w.Slack.As(ana).Say("C0GROUP", "", "@mastbot "+w.Model.Plan(rig.Say("here I am")))
	w.Must(err)
	w.Reply(asked, "here I am")
}

func TestAFormDoesNotOvertakeAnObjectionThatWaits(t *testing.T) {
	w, _ := start(t, rig.Options{})
	thread := w.Ask(ana, scale(2))
	card := w.Card(1)
	w.Follow(thread, ana)
	held := w.Reply(thread.Message, "is held")
	release := stall(w, ben)
	w.Click(ben, held, "Withdraw")
	w.Whisper(ben, "Your answer is stored")
	w.Open(ana, card, "Edit")
	w.Submit(ana, "replicas", "3")
	contains(t, w.Submit(ana).String(), "Your answer is stored")
	release()
	w.Shows(card, "*withdrawn*")
	w.Ran()
}
