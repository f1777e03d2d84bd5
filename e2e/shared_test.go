//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/work"
)

const twoSeats = "require: {sre: 2}"

var sre = rig.Options{Config: "groups: {sre: [ana, ben, cy]}", Policy: twoSeats}

func steps(names ...string) (turn rig.Reply) {
	for _, name := range names {
		turn = append(turn, step(name)...)
	}
	return turn
}

func TestASixStepPlanTakesOneTapAndOneMention(t *testing.T) {
	w, _ := start(t, rig.Options{})
	w.Tools.Do(func(run rig.Run) rig.Answer {
		time.Sleep(300 * time.Millisecond) // long enough, in all, for a status line
		return rig.Answer{Text: fmt.Sprint("did ", run.Args["name"])}
	})
	thread := w.Ask(ana, slices.Concat(rig.Say("Here is my plan."), steps("a", "b", "c", "d", "e", "a")))
	card := w.Card(1)
	contains(t, card.String(), "*1.* `step a`", "*6.* `step a` · ⚠️ the same as step 1", "What was asked\n"+thread.Plan, "Server `ops`", "Rule `default`")
	if got := fmt.Sprint(card.Blocks.Buttons()); got != "[Edit Edit Edit Edit Edit Edit Approve all Choose Reject all]" {
		t.Fatal(got)
	}
	w.Click(ana, card, "Approve all")
	w.Finished(thread)
	reply := w.Reply(card, "*6.*").String()
	w.Ran("step(name=a)", "step(name=b)", "step(name=c)", "step(name=d)", "step(name=e)", "step(name=a)")
	contains(t, reply, "did a", "did e", "record 25")
	if strings.Count(reply, "*succeeded* · approved by ana") != 6 {
		t.Fatal(reply)
	}
	sent := w.Posts(func(m rig.Message) bool { return m.User == slacksim.BotUserID })
	mentioning := slices.DeleteFunc(slices.Clone(sent), func(m rig.Message) bool { return !strings.Contains(m.String()+m.Text, "<@"+ana) })
	if len(sent) > 7 || len(mentioning) != 1 {
		t.Fatalf("%d messages, of which %d mention the approver: %v", len(sent), len(mentioning), sent)
	}
}

func TestLeavingOutTheBackupVoidsTheOtherVote(t *testing.T) {
	w, _ := start(t, sre)
	thread := w.Ask(cy, slices.Concat(rig.Call("snapshot", nil), rig.Call("wipe", nil)))
	before := w.Card(1)
	w.Click(ana, before, "Approve all")
	contains(t, w.Open(ben, before, "Choose").Values()["Steps to run"], "1. snapshot\n2. wipe")
	w.Submit(ben, "Steps to run", "2.", "Reason", "We have one.")
	after := w.Shows(before, "*rejected* by <@U0BEN>", "1 of 2:* <@U0BEN>")
	w.Reply(before, "ben left out", "<@U0ANA>, that voids your approval")
	w.Click(ana, before, "Approve all")
	w.Whisper(ana, "has changed since you looked")
	w.Ran()
	w.Click(ana, after, "Approve all")
	w.Finished(thread, "We have one.", `"approved_by":"ben, ana"`)
	w.Ran("wipe()")
}

func TestAnEditOnASharedCardCastsNoVote(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "rules: [{tools: [scale], when: 'args.replicas > 5', require: {ben: 1}}]"})
	thread := w.Ask(ana, slices.Concat(step("a"), scale(2)))
	w.Open(ana, w.Card(1).Step(2), "Edit")
	contains(t, w.Submit(ana, "replicas", "9").ErrorOn("replicas"), "cannot stay on this card")
	contains(t, w.Edit(ana, w.Card(1).Step(2), "replicas", "3").String(), "casts no vote")
	w.Reply(w.Card(1), "Step 2", "*edited* by ana", "replicas 2 → 3")
	w.Ran()
	w.Click(ana, w.Shows(w.Card(1), "replicas: 3", "edited by ana"), "Approve all")
	w.Finished(thread)
	w.Ran("step(name=a)", "scale(deployment=web, replicas=3)")
}

func TestAnEditIsShownOnLaterCards(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: ownCards})
	thread := w.Ask(ana, steps("a", "b"))
	before := w.Card(2)
	w.Edit(ben, w.Card(1), "name", "x")
	after := w.Shows(before, "Step 1, which runs before this, was edited by ben", "name a → x")
	w.Click(ana, before, "Approve")
	w.Whisper(ana, "has changed since you looked")
	w.Click(ana, after, "Approve")
	w.Finished(thread)
	w.Ran("step(name=x)", "step(name=b)")
}

// readToTheEnd turns a modal's pages, and returns all that they showed.
func readToTheEnd(w *rig.World, user string) string {
	w.T.Helper()
	person := w.Slack.As(user)
	text := person.Modal().String()
	for page := 2; slices.Contains(person.Modal().Blocks().Buttons(), "Next"); page++ {
		if person.Modal().Node["submit"] != nil {
			w.T.Fatal("it can be submitted before its end")
		}
		w.Must(person.ClickInModal("Next"))
		w.Until("the next page", func() bool { return strings.Contains(person.Modal().String(), fmt.Sprint("Page ", page, " of")) })
		text += person.Modal().String()
	}
	return text
}

func TestAPlanThatLeavesTextOutIsVotedOnThroughItsPages(t *testing.T) {
	w, _ := start(t, rig.Options{})
	var turn rig.Reply
	for i := range 20 {
		turn = append(turn, rig.Call("apply", rig.Args{"manifest": manifest(40, fmt.Sprintf("web:%d.0", i))})...)
	}
	thread := w.Ask(ana, turn)
	contains(t, w.Card(1).String(), "Too long to show in full: step 1, 2, 3")
	w.Open(ana, w.Card(1), "Approve all")
	contains(t, readToTheEnd(w, ana), "web:0.0", "web:19.0")
	w.Ran()
	w.Open(ana, w.Card(1), "Choose")
	readToTheEnd(w, ana)
	w.Submit(ana, "Steps to run", "1.", "More steps to run (2)", "20.")
	w.Finished(thread)
	w.Reply(w.Card(1), "20. succeeded", "19. rejected")
	if runs := w.Tools.Runs(); len(runs) != 2 || runs[1].Args["manifest"] != manifest(40, "web:19.0") {
		t.Fatalf("%d runs", len(runs))
	}
}

func TestAKilledPlanRunsNoStepTwiceAndNoneAfterAnUnknownOne(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		at      work.Label
		endings string
		ran     []string
	}{
		"between two steps": {work.LabelClaim, "3 succeeded", []string{"step(name=a)", "step(name=b)", "step(name=c)"}},
		"during a step":     {work.LabelOutcome, "1 succeeded, 1 unknown, 1 lapsed", []string{"step(name=a)", "step(name=b)"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := rig.New(t, rig.Options{HTTP: true, Redis: redistest.Real(t)})
			proxy := w.Redis.Proxy()
			victim, dead := w.Start("REDIS_URL="+proxy.URL), make(chan struct{})
			var seen atomic.Int32
			proxy.Judge(func(command redistest.Command) redistest.Fault {
				if command.Label() != c.at || seen.Add(1) != 2 {
					return redistest.Fault{}
				}
				victim.Kill()
				close(dead)
				return redistest.Fault{Drop: true}
			})
			thread := w.Ask(ana, abc)
			w.Click(ana, w.Card(1), "Approve all")
			<-dead
			w.Start()
			w.Finished(thread)
			if reply := w.Reply(w.Card(1), "*3.*"); !strings.HasSuffix(reply.Text, c.endings) {
				t.Fatal(reply.Text)
			}
			w.Ran(c.ran...)
		})
	}
}
