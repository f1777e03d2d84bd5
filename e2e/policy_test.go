package e2e

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
)

func TestSeatsNeedDifferentPeople(t *testing.T) {
	w, _ := start(t, rig.Options{Config: "groups: {dba: [ana, ben, cy], security: [cy, dee]}", Policy: "require: {dba: 1, security: 1}"})
	thread := w.Ask(ana, step("a"), step("b"))
	card := w.Card(1)
	w.Click(ana, card, "Approve")
	w.Click(ana, card, "Approve")
	w.Whisper(ana, "already approved")
	w.Click(ben, card, "Approve")
	w.Whisper(ben, "already filled", "security")
	w.Shows(card, "1 of 2", "Still needs* 1 from security (<@U0CY>, <@U0DEE>)")
	w.Ran()
	w.Click(dee, card, "Approve")
	w.Shows(card, "*succeeded*", "<@U0ANA> and <@U0DEE>")

	card = w.Card(2)
	w.Click(cy, card, "Approve") // in both groups
	w.Click(cy, card, "Approve")
	w.Shows(card, "1 of 2", "1 more: 1 from dba", " or 1 from security")
	w.Ran("step(name=a)")
	w.Click(ana, card, "Approve")
	w.Finished(thread)
	w.Ran("step(name=a)", "step(name=b)")
}

func TestACardThatNeedsItsOwnRequesterSaysSo(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "require: {ana: 1}\nrequester_may_approve: false"})
	w.Ask(ana, scale(2))
	w.Shows(w.Card(1), "Too few people may approve this")
	w.Ask(ben, scale(3))
	w.Shows(w.Card(2), "*Needs* 1 from ana")
}

func TestAnEditVoidsEarlierVotes(t *testing.T) {
	w, _ := start(t, rig.Options{Config: "groups: {sre: [ana, ben, cy, dee]}", Policy: "require: {sre: 2}\nrequester_may_approve: false"})
	thread := w.Ask(ana, scale(12))
	old := w.Card(1)
	w.Click(ana, old, "Approve")
	w.Whisper(ana, "You are the requester")
	w.Click(ben, old, "Approve")
	w.Open(dee, old, "Edit")
	contains(t, w.Edit(cy, old, "replicas", "2").String(), "need 1 more", "Earlier approvals are void")
	card := w.Shows(old, "replicas: 2", "*1 of 2:* <@U0CY>")
	w.Click(ben, old, "Approve")
	w.Whisper(ben, "changed since you looked")
	contains(t, w.Submit(dee, "replicas", "7").String(), "changed since you looked")
	w.Click(cy, card, "Approve")
	w.Whisper(cy, "already approved")
	w.Ran()
	w.Click(ben, card, "Approve")
	w.Finished(thread, `"approved_by":"cy, ben"`)
	w.Ran(scaledTo2)
}

func TestAnEditIsJudgedUnderItsOwnRule(t *testing.T) {
	w, _ := start(t, rig.Options{Config: "groups: {sre: [ana, ben], dev: [ana, cy]}", Policy: `require: {sre: 2}
rules: [{name: staging, tools: [scale], when: 'args.namespace == "staging"', require: {dev: 1}, channel: C0PROD}]`})
	thread := w.Ask(cy, rig.Call("scale", rig.Args{"deployment": "web", "replicas": 2, "namespace": "staging"}))
	staging := w.Card(1)
	w.Open(cy, staging, "Edit")
	contains(t, w.Submit(cy, "namespace", "production").ErrorOn("namespace"), "not an approver for the edited call")
	contains(t, w.Submit(cy, "namespace", "").ErrorOn("namespace"), "could not be evaluated")
	w.Edit(ana, staging, "namespace", "production")
	if moved := w.Card(2); staging.Channel != rig.Prod || moved.Channel != rig.Approvals {
		t.Fatalf("the cards are in %s and %s", staging.Channel, moved.Channel)
	}
	w.Ran()
	w.Click(ben, w.Card(2), "Approve")
	w.Finished(thread)
	w.Shows(staging, "*succeeded*")
	w.Ran("scale(deployment=web, namespace=production, replicas=2)")
	if records := w.Audit(); records[0].Rule != "staging" || records[len(records)-1].Rule != "default" || len(records[0].Policy) != 64 {
		t.Fatalf("the log has %+v", records)
	}
}

func TestOnlyFullMembersCountEvenIfListed(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Config: "approvers: {ana: W0ANAGRID, guest: U0GUEST, bot: U0BOT, gone: U0GONE, outsider: U0OUT, typo: U0TYPO}"})
	w.Slack.SetUser(slacksim.User{ID: ana, GridID: "W0ANAGRID"})
	barred := map[string]slacksim.User{
		"a guest": {ID: "U0GUEST", Guest: true}, "a bot": {ID: "U0BOT", Bot: true},
		"deactivated": {ID: "U0GONE", Deleted: true}, "from another workspace": {ID: "U0OUT", Team: "T0OTHER"},
	}
	for _, user := range barred {
		w.Slack.SetUser(user)
	}
	w.Start()
	thread := w.Ask(ana, scale(2))
	output, _ := w.Command("check", "--config", w.File)
	contains(t, output, "U0TYPO is not a user of this workspace")
	for why, user := range barred {
		w.Ask(user.ID, scale(7))
		w.Click(user.ID, w.Card(1), "Approve")
		w.Until("two refusals", func() bool { return len(w.Whispers(user.ID)) == 2 })
		contains(t, w.Whispers(user.ID)[0].Text+w.Whispers(user.ID)[1].Text, why)
		contains(t, output, user.ID+" is "+why)
	}
	w.Ran()
	w.Click(ana, w.Card(1), "Approve")
	w.Finished(thread, `"approved_by":"ana"`)
	w.Ran(scaledTo2)
}

func TestAUserGroupIsLookedUpAtTheClickAndBeforeTheRun(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Config: "groups: {oncall: [S0ONCALL]}", Policy: "require: {oncall: 1}\n" + ownCards})
	w.Slack.SetGroup("S0ONCALL", sam, ben)
	bot := w.Start()
	thread := w.Ask(ana, slices.Concat(step("a"), step("b")))
	contains(t, w.Card(1).String(), "<!subteam^S0ONCALL>")
	second := w.Card(2) // as sam last saw it, with its buttons
	w.Click(sam, second, "Approve")
	w.Reply(second, "*approved*")

	var down atomic.Bool
	down.Store(true)
	w.Slack.Intercept(func(c slacksim.Call) *slacksim.Fault {
		if c.Method == "usergroups.users.list" && down.Load() {
			return &slacksim.Fault{Status: 500}
		}
		return nil
	})
	w.Restart(bot)
	w.Click(dee, w.Card(1), "Approve")
	w.Whisper(dee, "Your answer is stored")
	down.Store(false)
	w.Whisper(dee, "did not count")

	w.Click(sam, second, "Reject") // too late, but it puts the group in the cache
	w.Whisper(sam, "already decided")
	w.Slack.SetGroup("S0ONCALL", ben)
	redistest.Eventually(t, "the removed member to stop counting", func() bool {
		reply, err := w.Slack.As(sam).Command(rig.Prod)
		return err == nil && strings.Contains(reply.Text, "Nothing is waiting")
	})
	w.Click(ben, w.Card(1), "Approve")
	w.Shows(second, "*lapsed*", "U0SAM approved it, but may no longer")
	w.Finished(thread)
	w.Ran("step(name=a)")
}

func TestTheConfigurationInForceDecides(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ config, policy, why string }{
		"tool denied":   {"", "deny: [{tools: [wipe], reason: Frozen for the sale.}]", "Frozen for the sale."},
		"voter removed": {"approvers: {ben: U0BEN}", "", "ana approved it, but may no longer"},
		"more seats":    {"", "rules: [{tools: [wipe], require: {ana: 1, ben: 1}}]", "now needs approvals"},
		"dry run":       {"", "on_mutation: dry_run", "dry_run"},
	} {
		t.Run(name, func(t *testing.T) {
			w, bot := start(t, rig.Options{Policy: "rules: [{tools: [wipe], remind_after: 1h}]"})
			// wipe is approved before the restart, and held back by the step before it.
			thread := w.Ask(ben, slices.Concat(step("a"), rig.Call("wipe", nil)))
			w.Click(ana, w.Card(2), "Approve")
			w.Reply(w.Card(2), "*approved*")
			w.Ask(ben, rig.Call("wipe", nil))
			pending := w.Card(3)
			w.Configure(c.config, c.policy)
			w.Restart(bot)
			w.Click(ben, w.Card(1), "Approve")
			w.Shows(w.Card(2), "*lapsed*")
			w.Finished(thread, c.why)
			if name == "tool denied" {
				w.Click(ben, pending, "Approve")
				w.Shows(pending, "*lapsed*", c.why)
			}
			if slices.ContainsFunc(w.Tools.Runs(), func(r rig.Run) bool { return r.Tool == "wipe" }) {
				t.Fatal("wipe ran")
			}
		})
	}
}

func TestAToolThatIsGoneLapses(t *testing.T) {
	w, bot := start(t, rig.Options{})
	thread := w.Ask(ana, rig.Call("wipe", nil))
	card := w.Card(1)
	w.Servers = "ops: {command: " + rig.Build(t, "./internal/standin/rig/mcpserver") + ", env: {RIG_URL: '${RIG_URL}'}, tools: [scale]}"
	w.Configure("", "")
	w.Restart(bot)
	w.Click(ana, card, "Approve")
	w.Shows(card, "*lapsed*", "no longer a tool named wipe")
	w.Finished(thread, "lapsed")
}

func TestADeadlineThatPassedWhileTheBotWasDownExpires(t *testing.T) {
	w, bot := start(t, rig.Options{Policy: "expire_after: 3s"})
	thread := w.Ask(ana, scale(2))
	card := w.Card(1)
	bot.Kill()
	<-time.After(time.Until(w.Audit()[0].Time.Add(3 * time.Second)))
	w.Restart(bot)
	w.Click(ana, card, "Approve")
	w.Whisper(ana, "*expired*")
	lacks(t, w.Shows(card, "*expired*").String()+w.Finished(thread, `"status":"expired"`).String(), "rejected")
	w.Ran()
	w.Logged("requested expired")
}

func TestRemindersAndEscalationsFireOnceAcrossRestarts(t *testing.T) {
	w, one := start(t, rig.Options{Config: "groups: {backup: [dee]}", Policy: "require: {ana: 1}\nremind_after: 2s\nescalate: {after: 4s, to: backup}"})
	two := w.Start()
	thread := w.Ask(ana, scale(2))
	card := w.Card(1)
	w.Click(dee, card, "Approve")
	w.Whisper(dee, "You are the backup")
	w.Reply(card, "Reminder", "<@U0ANA>")
	one.Signal(syscall.SIGTERM)
	one.Wait()
	w.Restart(two)
	w.Start()
	w.Reply(card, "*escalated* to <@U0DEE>")
	w.Click(dee, card, "Approve")
	w.Finished(thread, `"approved_by":"dee"`)
	w.Ran(scaledTo2)
	w.Logged("requested reminded escalated approved started succeeded")
}

func TestAnApprovedStepDoesNotRunAfterAnExpiredOne(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "rules: [{tools: [snapshot], expire_after: 4s}]"})
	thread := w.Ask(ana, slices.Concat(rig.Call("snapshot", nil), rig.Call("wipe", nil)))
	w.Click(ana, w.Card(2), "Approve")
	w.Shows(w.Card(2), "*lapsed*", "Step 1 (snapshot) expired")
	w.Finished(thread)
	w.Ran()
	w.Logged("requested requested approved expired lapsed")
}

func TestTheInboxListsWhatWaitsForMe(t *testing.T) {
	o := rig.Options{Policy: "rules: [{tools: [wipe], require: {ben: 1, cy: 1}}]"}
	onBothTransports(t, o, func(t *testing.T, w *rig.World, _ *rig.Bot) {
		for i, turn := range []rig.Reply{step("first"), rig.Call("wipe", nil), step("third")} {
			w.Reply(w.Ask(ana, turn).Message, "needs approval")
			w.Card(i + 1)
		}
		w.Click(cy, w.Card(2), "Approve")
		names := regexp.MustCompile("`(step \\w+|wipe)`")
		for user, want := range map[string]int{ana: 2, ben: 3, cy: 2, sam: 0} {
			reply, err := w.Slack.As(user).Command(rig.Prod)
			w.Must(errors.Join(err, w.Slack.As(user).OpenHome()))
			w.Until("App Home", func() bool { return w.Slack.As(user).Home() != nil })
			for _, text := range []string{reply.String(), w.Slack.As(user).Home().String()} {
				got := names.FindAllString(text, -1)
				if len(got) != want || want > 0 && (got[0] != "`step first`" || !strings.Contains(text, strings.ReplaceAll(w.Card(1).TS, ".", ""))) {
					t.Fatalf("%s sees %q", user, text)
				}
			}
		}
		list, _ := w.Command("approvals", "list")
		contains(t, list, "step(name=first)", "ben: 1")
		shown, _ := w.Command("approvals", "show", strings.Fields(strings.Split(list, "\n")[2])[0])
		contains(t, shown, "wipe", "pending", "cy at")
	})
}
