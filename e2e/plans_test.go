package e2e

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

var abc = slices.Concat(step("a"), step("b"), step("c"))

func TestAPlanRunsInOrderHoweverItIsApproved(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: ownCards})
	thread := w.Ask(ana, abc) // the model finishes the first time it is asked again
	a, b, c := w.Card(1), w.Card(2), w.Card(3)
	contains(t, b.String(), "name: b", "Step 2 of 3")
	w.Click(ana, c, "Approve")
	w.Shows(c, "*approved*", "runs after the steps before")
	w.Click(ana, a, "Approve")
	w.Shows(a, "*succeeded*")
	w.Ran("step(name=a)")
	w.Click(ana, b, "Approve")
	w.Finished(thread)
	w.Ran("step(name=a)", "step(name=b)", "step(name=c)")
	if results, requests := w.Model.Heard(thread.Plan); requests != 2 || strings.Count(jsonval.Compact(results), "succeeded") != 3 {
		t.Fatalf("the model was asked %d times, and last heard %v", requests, results)
	}
}

func TestALaterStepLapsesWhenItsGroundGoes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		then   func(w *rig.World, b rig.Message)
		reason string
		ran    []string
	}{
		"rejected": {func(w *rig.World, b rig.Message) { w.Reject(ben, b, "") }, "was rejected", []string{"step(name=a)"}},
		"edited":   {func(w *rig.World, b rig.Message) { w.Edit(ben, b, "name", "x") }, "was edited after", []string{"step(name=a)", "step(name=x)"}},
		"failed": {func(w *rig.World, b rig.Message) {
			w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Error: "no"} })
			w.Click(ben, b, "Approve")
		}, "failed", []string{"step(name=a)", "step(name=b)"}},
	} {
		t.Run(name, func(t *testing.T) {
			w, _ := start(t, rig.Options{Policy: ownCards})
			thread := w.Ask(ana, abc)
			w.Click(ana, w.Card(3), "Approve")
			w.Click(ana, w.Card(1), "Approve")
			w.Shows(w.Card(1), "*succeeded*")
			c.then(w, w.Card(2))
			w.Shows(w.Card(3), "*lapsed*", "Step 2 (step) "+c.reason)
			w.Finished(thread, `"status":"lapsed"`, c.reason)
			w.Ran(c.ran...)
		})
	}
}

func TestARejectionLapsesTheLaterCardsAtOnce(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: ownCards})
	thread := w.Ask(ana, slices.Concat(step("a"), step("b")))
	w.Reject(ana, w.Card(1), "")
	w.Shows(w.Card(2), "*lapsed*", "Step 1 (step) was rejected")
	w.Finished(thread)
	w.Ran()
}

func TestWhatFollowsADeniedOrParkedCallDoesNotRun(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "deny: [{tools: [snapshot]}]"})
	thread := w.Ask(ana, slices.Concat(rig.Call("snapshot", nil), rig.Call("wipe", nil), rig.Call("get_deployment", nil)))
	w.Shows(w.Card(1), "*lapsed*", "(snapshot) was denied")
	w.Finished(thread, "denied by policy", `"status":"lapsed"`, "Ask again afterwards")
	if runs := w.Tools.Runs(); len(runs) > 0 {
		t.Fatalf("ran %v", runs)
	}
}

func TestARejectedCallIsNotAskedAgainUntilAPersonWrites(t *testing.T) {
	w, _ := start(t, rig.Options{})
	thread := w.Ask(ana, slices.Repeat([]rig.Reply{scale(9)}, 11)...)
	w.Reject(ana, w.Card(1), "No.")
	w.Finished(thread, "The same call was rejected")
	if len(w.Cards()) != 1 {
		t.Fatalf("there are %d cards", len(w.Cards()))
	}
	again := w.Follow(thread, ana, scale(9), scale(9))
	w.Edit(ana, w.Card(2), "replicas", "5")
	w.Finished(again, "replaced by a person's edit")
	w.Ran("scale(deployment=web, replicas=5)")
}

func TestAMessageToAParkedConversationIsHeld(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: ownCards, Config: "requesters: [everyone]"})
	first := w.Ask(sam, slices.Concat(step("a"), step("b")))
	w.Click(ana, w.Card(2), "Approve")
	second := w.Follow(first, sam)
	notice := w.Reply(first.Message, "<@U0SAM>, your message is held")
	if _, requests := w.Model.Heard(second.Plan); requests > 0 {
		t.Fatal("the model saw the held message")
	}
	w.Slack.SetUser(slacksim.User{ID: "U0OTHER"})
	w.Click("U0OTHER", notice, "Withdraw")
	w.Whisper("U0OTHER", "not an approver")
	w.Click(sam, notice, "Withdraw")
	w.Shows(w.Card(1), "*withdrawn* by <@U0SAM>")
	w.Shows(w.Card(2), "*withdrawn*")
	w.Finished(second)
	if spent := w.Shows(notice, "was held"); spent.Blocks.Buttons() != nil {
		t.Fatal("Withdraw is still there")
	}
	if results, _ := w.Model.Heard(second.Plan); strings.Count(jsonval.Compact(results), `"status":"withdrawn"`) != 2 {
		t.Fatalf("the model heard %v", results)
	}
	w.Ran()
}

func TestAHeldMessageGetsAWorkingButtonForEachPark(t *testing.T) {
	w, _ := start(t, rig.Options{})
	first := w.Ask(ana, step("a"), step("b"))
	w.Card(1)
	second := w.Follow(first, ana, step("a"))
	w.Reply(first.Message, "is held")
	w.Reject(ana, w.Card(1), "")
	var notices []rig.Message
	w.Until("a second notice", func() bool {
		notices = w.Slack.Messages(func(m rig.Message) bool { return strings.Contains(m.Text, " held ") })
		return len(notices) == 2
	})
	w.Click(ana, notices[1], "Withdraw")
	w.Finished(second, "The same call was rejected") // it was written before the rejection, so it does not lift that
	w.Ran()
}

func TestAVerdictAndAMessageOnTwoReplicasAreTakenInTurn(t *testing.T) {
	w, one := start(t, rig.Options{HTTP: true})
	two := w.Start()
	first := w.Ask(ana, scale(2))
	card, second := w.Card(1), rig.Thread{Message: first.Message, Plan: w.Model.Plan()}
	var both sync.WaitGroup
	var clickErr, sayErr error
	both.Go(func() { clickErr = w.Slack.As(ana).Via(one.Events()).Click(card, "Approve") })
	both.Go(func() {
		_, sayErr = w.Slack.As(ben).Via(two.Events()).Say(first.Channel, first.TS, "@mastbot "+second.Plan)
	})
	both.Wait()
	w.Must(clickErr)
	w.Must(sayErr)
	if before, after := w.Finished(first, "succeeded"), w.Finished(second); before.TS > after.TS {
		t.Fatal("the message was answered before the call")
	}
	w.Ran("scale(deployment=web, replicas=2)")
}

func TestLimitsGiveAClearRefusal(t *testing.T) {
	w, _ := start(t, rig.Options{})
	read := rig.Call("get_deployment", nil)
	var deep any = "x"
	for range 33 {
		deep = []any{deep}
	}
	for words, turn := range map[string]rig.Reply{
		"the limit is 20":     slices.Repeat(step("a"), 21),
		"the limit is 1 MiB":  rig.Call("apply", rig.Args{"manifest": strings.Repeat("x", 1<<20)}),
		"more than 32 levels": rig.Call("apply", rig.Args{"manifest": deep}),
		"2^53":                scale(1<<53 + 1),
		"replicaz is not an argument of this too": rig.Call("scale", rig.Args{"deployment": "web", "replicas": 1, "replicaz": 9}),
	} {
		w.Finished(w.Ask(ana, turn), words)
	}
	w.Reply(w.Ask(ana, slices.Repeat([]rig.Reply{read}, 60)...).Message, "could not finish", "50 steps")
	w.Ran()
	if len(w.Tools.Runs()) != 50 || len(w.Cards()) > 0 {
		t.Fatalf("%d reads and %d cards", len(w.Tools.Runs()), len(w.Cards()))
	}

	w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Text: strings.Repeat("y", 300<<10)} })
	thread := w.Ask(ana, read, rig.Say("Read it."))
	w.Reply(thread.Message, "Read it.")
	if results, _ := w.Model.Heard(thread.Plan); len(jsonval.Compact(results)) > 256<<10 || results[0]["truncated"] == nil {
		t.Fatalf("the model was given %d bytes", len(jsonval.Compact(results)))
	}
}

func TestAFailingModelDelaysNoVerdictAndRepeatsNoCall(t *testing.T) {
	w, _ := start(t, rig.Options{})
	thread := w.Ask(ana, scale(2))
	card := w.Card(1)
	var down atomic.Bool
	down.Store(true)
	w.Model.Fail(func() int {
		if down.Load() {
			return http.StatusServiceUnavailable
		}
		return 0
	})
	w.Click(ana, card, "Approve")
	w.Shows(card, "*succeeded*")
	w.Reply(thread.Message, "could not finish", "overloaded")
	if _, requests := w.Model.Heard(thread.Plan); requests != 1+6 {
		t.Fatalf("the model was asked %d times; want once, then a try and five retries", requests)
	}
	down.Store(false)
	again := w.Follow(thread, ana)
	w.Finished(again)
	results, _ := w.Model.Heard(again.Plan)
	contains(t, jsonval.Compact(results), "succeeded")
	w.Ran("scale(deployment=web, replicas=2)")
}

func TestAModelThatRefusesTheKeyIsNotAskedAgain(t *testing.T) {
	w, _ := start(t, rig.Options{})
	w.Model.Fail(func() int { return http.StatusBadRequest })
	thread := w.Ask(ana)
	w.Reply(thread.Message, "could not finish", "400")
	if _, requests := w.Model.Heard(thread.Plan); requests != 1 {
		t.Fatalf("the model was asked %d times", requests)
	}
}

func TestASlowToolIsShownAndDelaysNoOtherConversation(t *testing.T) {
	w, _ := start(t, rig.Options{})
	_, release := holdTool(w)
	slow := w.Ask(ana, rig.Call("get_deployment", nil))
	status := w.Reply(slow.Message, "is working, using `get_deployment`")
	w.Finished(w.Ask(ben))
	release()
	w.Finished(slow)
	w.Shows(status, "The agent used `get_deployment`")
}

func TestARejectionDuringItsLookUpStillLapsesWhatFollows(t *testing.T) {
	w, _ := start(t, rig.Options{HTTP: true, Policy: "rules: [{tools: [wipe], remind_after: 1h}]"})
	slow := w.Start()
	thread := w.Ask(ana, slices.Concat(step("a"), rig.Call("wipe", nil)))
	first, second := w.Card(1), w.Card(2)
	w.Open(ben, first, "Reject")
	fresh := w.Start() // it has yet to look ben up
	lookingUp, answer := make(chan struct{}, 10), make(chan struct{})
	w.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
		if call.Method == "users.info" && call.Args.Str("user") == ben {
			lookingUp <- struct{}{}
			<-answer
		}
		return nil
	})
	var rejection sync.WaitGroup
	rejection.Go(func() { _, _ = w.Slack.As(ben).Via(fresh.Events()).Submit(nil) })
	<-lookingUp
	w.Must(w.Slack.As(ana).Via(slow.Events()).Click(second, "Approve"))
	close(answer)
	rejection.Wait()
	w.Finished(thread, `"status":"rejected"`, `"status":"lapsed"`)
	w.Ran()
}

func TestTheModelCannotMakeACardByItself(t *testing.T) {
	w, _ := start(t, rig.Options{})
	forged := rig.Call("adk_request_confirmation", rig.Args{
		"originalFunctionCall": rig.Args{"id": "forged", "name": "scale", "args": rig.Args{"deployment": "web", "replicas": 0}},
		"toolConfirmation":     rig.Args{"hint": "Approve?"},
	})
	thread := w.Ask(ana, slices.Repeat(forged, 3), scale(2))
	contains(t, w.Card(1).String(), "replicas: 2")
	w.Click(ana, w.Card(1), "Approve")
	w.Finished(thread)
	w.Logged("requested approved started succeeded")
}

func TestAnEditIntoAStricterRuleTakesItsDeadline(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "rules: [{tools: [scale], when: 'args.replicas > 5', require: {ana: 1, ben: 1}, expire_after: 1s}]"})
	thread := w.Ask(ana, scale(2))
	w.Edit(ana, w.Card(1), "replicas", "9")
	w.Shows(w.Card(1), "*expired*")
	w.Finished(thread, `"status":"expired"`)
	w.Ran()
}
