package e2e

import (
	"fmt"
	"sync"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
)

// These tests hold that one caller's call never lands on another's state, or passes for another's call.

var twoCallers = fmt.Sprintf("callers: {a: {token_sha256: %s, hold: 30s}, b: {token_sha256: %s, hold: 1s}}", rig.Digest("a"), rig.Digest("b"))

func TestEachCallerHasAServerProcessOfItsOwn(t *testing.T) {
	t.Parallel()
	for shared, want := range map[string]string{"": "shop", ", shared: true": "agent's"} {
		t.Run(want, func(t *testing.T) {
			servers := fmt.Sprintf("ops: {command: %q, env: {RIG_URL: '${RIG_URL}'}%s}", rig.Build(t, "./internal/standin/rig/mcpserver"), shared)
			preview := "rules: [{tools: [step], preview: {tool: get_deployment, text: result}}]"
			w, bot := start(t, rig.Options{Config: twoCallers, Servers: servers, Policy: preview})
			var folders sync.Map // by process
			w.Tools.Do(func(run rig.Run) rig.Answer {
				if run.Tool == "get_deployment" && run.Args["name"] != nil {
					folders.Store(run.PID, run.Args["name"])
				}
				folder, _ := folders.Load(run.PID)
				return rig.Answer{Text: fmt.Sprint("in ", folder)}
			})
			a, b := bot.Connect(rig.Token("a")), bot.Connect(rig.Token("b"))
			a.Call("get_deployment", rig.Args{"name": "shop"})
			tagged := rig.Outcome(a.Call, "step", rig.Args{"name": "tag"})
			contains(t, w.Card(1).String(), "in shop")
			b.Call("get_deployment", rig.Args{"name": "billing"})
			w.Finished(w.Ask(ana, rig.Call("get_deployment", rig.Args{"name": "agent's"})))
			w.Click(ben, w.Card(1), "Approve")
			contains(t, <-tagged, "in "+want)
		})
	}
}

func TestTwoAgentsOnOneTokenMakeTwoRequests(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Config: twoCallers})
	first, second := w.Start(), w.Start()
	var heard []<-chan string
	for i, bot := range []*rig.Bot{first, first, second} {
		heard = append(heard, rig.Outcome(bot.Connect(rig.Token("a")).Call, "scale", twoReplicas))
		w.Card(i + 1)
	}
	for i, outcome := range heard {
		if i > 0 {
			contains(t, w.Card(i+1).String(), "This repeats")
		}
		w.Click(ben, w.Card(i+1), "Approve")
		contains(t, <-outcome, "done")
	}
	w.Ran(scaledTo2, scaledTo2, scaledTo2)
}

func TestARepeatThatJoinsSaysSo(t *testing.T) {
	w, bot := start(t, rig.Options{Config: twoCallers})
	b := bot.Connect(rig.Token("b"))
	id := rig.WaitingID(b.Call("scale", twoReplicas))
	contains(t, b.Call("scale", twoReplicas), id, "joined")
	if len(w.Cards()) != 1 {
		t.Fatal(len(w.Cards()), "cards")
	}
}

func TestARepeatAfterAnOutcomeIsNeverAnsweredFromTheStore(t *testing.T) {
	w, bot := start(t, rig.Options{Config: twoCallers, Policy: "on_mutation: apply"})
	a := bot.Connect(rig.Token("a"))
	a.Call("scale", twoReplicas)
	bot.Connect(rig.Token("b")).Call("scale", rig.Args{"deployment": "web", "replicas": 0})
	again := rig.Outcome(a.Call, "scale", twoReplicas)
	w.Click(ben, w.Shows(w.Card(1), "This repeats"), "Approve")
	<-again
	w.Ran(scaledTo2, "scale(deployment=web, replicas=0)", scaledTo2)
}

func TestARepeatableCallNeedsNoPerson(t *testing.T) {
	w, bot := start(t, rig.Options{Config: twoCallers, Policy: "rules: [{tools: [scale], on_mutation: apply, repeatable: true}]"})
	a := bot.Connect(rig.Token("a"))
	a.Call("scale", twoReplicas)
	a.Call("scale", twoReplicas)
	w.Ran(scaledTo2, scaledTo2)
}

func TestAnArgumentThatAServerRenamedIsNotSent(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"child", "no sessions"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			w := rig.New(t, rig.Options{})
			if kind != "child" {
				w.Servers = w.RawServer(func(rig.Run) string { return `"result": {"content": []}` })
			}
			w.Configure(twoCallers, "")
			a := w.Start().Connect(rig.Token("a"))
			w.Ask(ana, rig.Call("flush", rig.Args{"force": false}))
			rig.Outcome(a.Call, "flush", rig.Args{"force": false})
			w.Card(2)
			w.Tools.Redefine(`"force"`, `"forced"`)
			w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Die: true} })
			a.Call("get_deployment", nil)
			w.Finished(w.Ask(ana, rig.Call("get_deployment", nil)))
			for _, card := range w.Cards() {
				w.Click(ben, card, "Approve")
				w.Shows(card, "*lapsed*", "force")
			}
			w.Ran()
		})
	}
}
