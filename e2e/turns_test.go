package e2e

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

func TestAnAppsTextKeepsLaterTurnsFromBeingApplied(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "on_mutation: apply"})
	root := post(w, "", rig.Message{BotID: "B0PAGER", Text: "scale web to 2"})
	thread := rig.Thread{Message: root, Plan: w.Model.Plan(rig.Say("It asks for two replicas."))}
	post(w, ana, rig.Message{ThreadTS: root.TS, Text: "@mastbot what is this? " + thread.Plan})
	w.Reply(root, "It asks for two replicas")

	w.Follow(thread, ana, scale(2))
	card := w.Card(1)
	w.Ran()
	w.Click(ana, card, "Approve")
	w.Shows(card, "*succeeded*")
}

func TestALaterCardQuotesNoSecretThatAnEarlierOneHid(t *testing.T) {
	const password = "hunter2"
	w, _ := start(t, rig.Options{})
	setPassword := rig.Call("shell", rig.Args{"command": "DB_PASSWORD=" + password + " ./configure"})
	restart := slices.Concat(rig.Say("Restarting so that it picks up "+password), scale(3))
	post(w, ana, rig.Message{Text: "@mastbot switch to " + password + " and restart " + w.Model.Plan(setPassword, restart)})
	w.Click(ana, w.Card(1), "Approve")

	card := w.Card(2).String()
	contains(t, card, "Restarting so that", "switch to")
	lacks(t, card, password)
	lacks(t, jsonval.Compact(w.WholeAudit()), password)
}

// stateOfUnansweredTask sends a task, waits for it to end without an answer, and returns what the API then says of it.
func stateOfUnansweredTask(w *rig.World, bot *rig.Bot, plan string) string {
	w.T.Helper()
	_, body := bot.Fetch("POST", "/v1/tasks", jsonval.Compact(rig.Args{"text": plan}))
	var task struct{ ID string }
	w.Must(json.Unmarshal([]byte(body), &task))
	w.Reply(w.Said(rig.Approvals, plan), "without an answer")

	_, state := bot.Fetch("GET", "/v1/tasks/"+task.ID, "")
	return state
}

func TestATaskThatEndsWithoutAnAnswerHasFailed(t *testing.T) {
	w, bot := start(t, rig.Options{})
	plan := w.Model.Plan(rig.Say(" "))
	contains(t, stateOfUnansweredTask(w, bot, plan), `"failed"`)
}

// Whoever sees a task fail may send it again, and a failed alert is looked at again.
func TestATaskWhoseChangeRanHasNotFailedForLackOfAnAnswer(t *testing.T) {
	w, bot := start(t, rig.Options{Policy: "on_mutation: apply"})
	plan := w.Model.Plan(scale(2), rig.Say(" "))
	contains(t, stateOfUnansweredTask(w, bot, plan), `"state":"done"`)
	w.Ran(scaledTo2)
}

func TestAnAlertThatFiresJustAfterItResolvedIsToldOf(t *testing.T) {
	w, bot := start(t, rig.Options{})
	notify(t, bot, "g", "firing Slow 09:00")
	thread := w.Said(rig.Approvals, "Firing: Slow")
	notify(t, bot, "g", "resolved Slow 09:00")
	notify(t, bot, "g", "firing Slow 09:00")
	w.Reply(thread, "Firing: Slow", "late copy")

	// This one never had a thread.
	notify(t, bot, "h", "resolved Full 09:00")
	notify(t, bot, "h", "firing Full 09:00")
	ownThread := w.Said(rig.Approvals, "Firing: Full", "late copy")

	// The agent looks only when a person asks.
	lacks(t, w.Model.Prompts(), "Check whether")
	for alert, root := range map[string]rig.Message{"Slow": thread, "Full": ownThread} {
		asked := w.Follow(rig.Thread{Message: root}, ana)
		w.Finished(asked)
		contains(t, w.Model.Prompt(asked.Plan), "Check whether", alert)
	}
}
