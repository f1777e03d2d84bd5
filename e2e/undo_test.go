package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

const scaledBack = "scale(deployment=web, replicas=5)"

// withUndo waits until the nth card has its Undo button, and returns it as it then is.
func withUndo(w *rig.World, n int) (card rig.Message) {
	w.T.Helper()
	card = w.Card(n)
	w.Until("an Undo button", func() bool {
		card = w.Slack.Reload(card)
		return slices.Contains(card.Blocks.Buttons(), "Undo")
	})
	return card
}

// scaleAndCheck has the hosted agent scale web from 5 to 2, and returns the card once its check has passed.
func scaleAndCheck(w *rig.World) rig.Message {
	w.T.Helper()
	thread := w.Ask(ana, scale(2))
	w.Click(ben, w.Card(1), "Approve")
	w.Finished(thread)
	w.Shows(w.Card(1), "check *passed*")
	return withUndo(w, 1)
}

func TestTwoPeopleWhoTapUndoAtOnceMakeOneRequest(t *testing.T) {
	w, bots := replicas(t, 2, rig.Options{Redis: redistest.Real(t), Policy: afterTheRun("1m")})
	newDeployments(w)
	card := scaleAndCheck(w)
	var together sync.WaitGroup
	for i, user := range []string{cy, dee} {
		together.Go(func() {
			if err := w.Slack.As(user).Via(bots[i].Events()).Click(card, "Undo"); err != nil {
				t.Error(err)
			}
		})
	}
	together.Wait()
	w.Until("one of them to be refused", func() bool {
		return strings.Contains(fmt.Sprint(w.Whispers(cy), w.Whispers(dee)), "has proposed one already")
	})
	contains(t, w.Card(2).String(), "This is an *Undo*", "replicas 2 → 5", "still as it left it", card.TS[:10], "The first call")
	w.Shows(card, "An Undo is proposed", "Open its card")
	w.Ran(scaledTo2)

	w.Click(ana, w.Card(2), "Approve")
	w.Shows(w.Card(2), "check *passed*")
	if buttons := w.Shows(card, "It was *undone*").Blocks.Buttons(); slices.Contains(buttons, "Undo") {
		t.Fatal("the first card still has", buttons)
	}
	w.Click(ben, card, "Undo") // on a phone that shows the card as it was
	w.Whisper(ben, "has been started already")
	w.Ran(scaledTo2, scaledBack)
	w.Logged("requested approved started succeeded postchecked requested approved started succeeded postchecked")
	records := slices.DeleteFunc(w.Audit(), func(r approval.Record) bool { return r.Event != approval.EventRequested })
	if undo := records[1]; undo.Undoes != records[0].Request || !slices.Contains([]string{"cy", "dee"}, undo.Requester.Name) {
		t.Fatalf("the Undo's record is %s", jsonval.Compact(undo))
	}
}

func TestAnUndoKeepsItsCallerAndGetsACardEvenUnderApply(t *testing.T) {
	backUpIsApplied := strings.Replace(afterTheRun("1m"), "rules:\n", "rules:\n  - {tools: [scale], when: args.replicas == 5, on_mutation: apply}\n", 1)
	w, bot := start(t, rig.Options{Config: rig.Callers, Policy: backUpIsApplied})
	newDeployments(w)
	outcome := rig.Outcome(bot.Connect(rig.Token("ci")).Call, "scale", rig.Args{"deployment": "web", "replicas": 9})
	w.Edit(ben, w.Card(1), "replicas", "2")
	contains(t, <-outcome, "postcheck passed")

	w.Click(sam, withUndo(w, 1), "Undo")
	w.Whisper(sam, "not an approver")
	w.Click(cy, withUndo(w, 1), "Undo")
	w.Reject(ben, w.Card(2), "Leave it.")
	w.Shows(w.Card(1), "Its Undo ended as *rejected*")
	w.Ran(scaledTo2)

	w.Click(dee, withUndo(w, 1), "Undo")
	w.Click(ben, w.Card(3), "Approve")
	w.Shows(w.Card(1), "It was *undone*")
	w.Ran(scaledTo2, scaledBack)
	records := w.Audit()
	contains(t, jsonval.Compact(records[len(records)-1]), `"event":"succeeded"`, `"caller":"ci"`, `"requester":{"name":"dee"`, `"undoes":"`+records[0].Request)
}

func TestAnUndoSaysThatTheWorldHasMovedOn(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: afterTheRun("1m")})
	d := newDeployments(w)
	card := scaleAndCheck(w)
	d.change(func() { d.replicas["web"] = "8" })
	w.Click(ana, card, "Undo")
	contains(t, w.Card(2).String(), "*Things are no longer as the first call left them,*", "replicas 2 → 8", "replicas 8 → 5")

	d.change(func() { d.replicas["web"] = "11" })
	w.Click(ben, w.Card(2), "Approve")
	w.Shows(w.Card(2), "*lapsed*")
	w.Ran(scaledTo2)
}

func TestAnUndoMeetsThePolicyAndAFreeze(t *testing.T) {
	w, bot := start(t, rig.Options{Policy: afterTheRun("1m")})
	newDeployments(w)
	card := scaleAndCheck(w)
	w.Slash(ana, "freeze", "a bad night")
	w.Click(ben, card, "Undo")
	w.Whisper(ben, "No Undo was proposed", "a bad night")
	w.Slash(ana, "unfreeze")

	w.Configure("", "deny: [{tools: [scale], when: args.replicas > 4, reason: There is room for four.}]\n"+afterTheRun("1m"))
	w.Restart(bot)
	w.Click(cy, card, "Undo")
	w.Whisper(cy, "Policy denies it", "room for four")
	w.Ran(scaledTo2)
}

func TestOnlyACallThatSucceededFromAKnownStateHasAnUndo(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		effect func(rig.Run) rig.Answer
		state  string
	}{
		"it failed": {func(run rig.Run) rig.Answer {
			return map[string]rig.Answer{"scale": {Error: "no quota"}, "get_deployment": {Structured: `{"replicas": 5, "ready": 5}`}}[run.Tool]
		}, "*failed*"},
		"the state could not be read": {func(run rig.Run) rig.Answer {
			return map[string]rig.Answer{"scale": {Text: "scaled"}, "get_deployment": {Error: "away"}}[run.Tool]
		}, "*succeeded*"},
	} {
		t.Run(name, func(t *testing.T) {
			w, _ := start(t, rig.Options{Policy: afterTheRun("1s")})
			w.Tools.Do(c.effect)
			thread := w.Ask(ana, scale(2))
			w.Click(ben, w.Card(1), "Approve")
			w.Finished(thread)
			if buttons := w.Shows(w.Card(1), c.state, "Its check").Blocks.Buttons(); slices.Contains(buttons, "Undo") {
				t.Fatal("the card has", buttons)
			}
		})
	}
}

func TestAnUndoThatIsCutShortIsNotOfferedAgain(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t), Policy: afterTheRun("1m")})
	d := newDeployments(w)
	card := scaleAndCheck(w)
	w.Click(ana, card, "Undo")
	w.Card(2)
	killed := make(chan struct{})
	w.Tools.Do(func(run rig.Run) rig.Answer {
		if run.Tool == "scale" {
			bot.Kill()
			defer close(killed)
		}
		return d.serve(run)
	})
	w.Click(ben, w.Card(2), "Approve")
	<-killed
	w.Restart(bot)
	w.Shows(w.Card(2), "unknown", "check *passed*")
	w.Shows(card, "Its Undo ended as *unknown*")
	w.Click(ana, card, "Undo")
	w.Whisper(ana, "has been started already")
	w.Ran(scaledTo2, scaledBack)
}

func TestOnlyItsRequesterCanUndoACallThatUsedTheirAccount(t *testing.T) {
	c := newCompany(t, asPerson, time.Hour)
	c.Configure(c.Config, `rules: [{tools: [write], preview: {tool: get_me}, undo: {tool: write, args: "{'text': before.substring(0, 11)}"}}]`)
	c.bot = c.Restart(c.bot, "MASTBOT_LISTEN="+strings.TrimPrefix(c.bot.URL, "http://"))
	c.SignIn(c.provider, sam, "notes", "sam")
	c.SignIn(c.provider, ben, "notes", "ben")
	client := c.bot.Connect(connectAs(c.World, sam))
	outcome := rig.Outcome(client.Call, "write", rig.Args{"text": "x"})
	c.Click(cy, c.Card(1), "Approve")
	<-outcome
	c.Click(ben, withUndo(c.World, 1), "Undo")
	c.Whisper(ben, "only they may undo it")
	lacks(t, fmt.Sprint(c.Cards()), "you are sam")

	c.Click(sam, withUndo(c.World, 1), "Undo")
	c.Card(2)
	records := slices.DeleteFunc(c.Audit(), func(r approval.Record) bool { return r.Undoes == "" })
	for _, tool := range []string{"mastbot_withdraw", "mastbot_wait"} { // the Undo is sam's, and not the agent's
		contains(t, client.Call(tool, rig.Args{"id": records[0].Request}), "ERROR", "no request")
	}
	c.Click(cy, c.Card(2), "Approve")
	c.Shows(c.Card(1), "*undone*")
	c.wrote(`sam {"text":"x"}`, `sam {"text":"you are sam"}`)
}

func TestASecretThatTheConversationMetStaysHiddenAfterTheRun(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: `rules:
  - tools: [apply]
    preview: {tool: get_deployment, diff: {from: result.text, to: args.manifest}}
    postcheck: {tool: get_deployment, until: result.text == args.manifest, show: result.text, within: 1s}
    undo: {tool: apply, args: "{'manifest': before.text}"}`})
	const secret = "Zq8madeUpXw4r7T"
	w.Tools.Do(func(run rig.Run) rig.Answer {
		if run.Args["name"] == "vault" {
			return rig.Answer{Structured: `{"password": "` + secret + `"}`}
		}
		return rig.Answer{Structured: `{"text": "login admin ` + secret + `"}`}
	})
	w.Ask(ana, rig.Call("get_deployment", rig.Args{"name": "vault"}), rig.Call("apply", rig.Args{"manifest": "login none"}))
	w.Click(ben, w.Card(1), "Approve")
	w.Shows(w.Card(1), "check *failed*", "It read: login admin ••••")
	w.Click(ana, withUndo(w, 1), "Undo")
	contains(t, w.Card(2).String(), "Since the first call", "manifest: login admin ••••")
	lacks(t, fmt.Sprint(w.Posts(func(rig.Message) bool { return true }))+jsonval.Compact(w.Audit()), secret)
}

func TestACardSaysUndoneOnlyIfItWas(t *testing.T) {
	t.Parallel()
	for name, decide := range map[string]func(*rig.World, *deployments){
		"edited": func(w *rig.World, _ *deployments) { w.Edit(ben, w.Card(2), "deployment", "db") },
		"stuck": func(w *rig.World, d *deployments) {
			d.change(func() { d.stuck = "web" })
			w.Click(ben, w.Card(2), "Approve")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, _ := start(t, rig.Options{Policy: afterTheRun("1s")})
			d := newDeployments(w)
			w.Click(ana, scaleAndCheck(w), "Undo")
			decide(w, d)
			w.Shows(w.Card(2), "Its check *")
			w.Shows(w.Card(1), "Its Undo ran, but")
		})
	}
}

func TestAPlanDoesNotGoOnFromAStepThatIsToBeUndone(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.Callers, Policy: afterTheRun("10m")})
	d := newDeployments(w)
	d.change(func() { d.stuck = "web-2" })
	steps, keys := bulkSteps("scale", 3)
	outcome := rig.Outcome(bot.Connect(rig.Token("ci")).Call, "mastbot_plan", rig.Args{"steps": steps})
	w.Click(ben, w.Card(1), "Approve all")
	w.Shows(w.Card(1), "check *passed*", "Checking")
	w.Click(ben, withUndo(w, 1), "Undo")
	w.Card(2)
	d.change(func() { d.stuck = "" })
	contains(t, <-outcome, "2 of its 3", "someone proposed to undo it")
	w.Ran(keys[:2]...)
}

func TestSomeoneWhoMayNoLongerAskCannotUndo(t *testing.T) {
	w, bot := start(t, rig.Options{Config: "requesters: [everyone]", Policy: afterTheRun("1m")})
	newDeployments(w)
	thread := w.Ask(sam, scale(2))
	w.Click(ben, w.Card(1), "Approve")
	w.Finished(thread)
	w.Configure("", afterTheRun("1m"))
	w.Restart(bot)
	w.Click(sam, withUndo(w, 1), "Undo")
	w.Whisper(sam, "not an approver")
}
