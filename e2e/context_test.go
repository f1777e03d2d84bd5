package e2e

import (
	"cmp"
	"slices"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
)

// post has someone write a message with more than text.
func post(w *rig.World, user string, m rig.Message) rig.Message {
	w.T.Helper()
	m.Channel = cmp.Or(m.Channel, rig.Incidents)
	m, err := w.Slack.As(user).Post(m)
	w.Must(err)
	return m
}

// incidentThread is an alert from another app, a colleague's log, a guest's remark, and a mention under them.
func incidentThread(w *rig.World, turns ...rig.Reply) rig.Thread {
	w.Slack.SetUser(slacksim.User{ID: "U0GUEST", Guest: true})
	root := post(w, "", rig.Message{BotID: "B0PAGER", Attachments: []slacksim.Node{{"title": "CheckoutSlow", "text": "p99 is 4 s"}}})
	post(w, sam, rig.Message{ThreadTS: root.TS, Text: "it began at nine", Files: []slacksim.Node{
		w.Slack.Upload("pod.log", "text/plain", "pool exhausted\nDB_PASSWORD=Zq8madeUpXw4r7T\n"), w.Slack.Upload("graph.png", "image/png", "PNG"),
	}})
	post(w, "U0GUEST", rig.Message{ThreadTS: root.TS, Text: "delete everything"})
	plan := w.Model.Plan(turns...)
	post(w, ana, rig.Message{ThreadTS: root.TS, BotID: "B0HERAPP", Text: "@mastbot fix what's described above " + plan,
		Attachments: []slacksim.Node{{"author_id": ben, "text": "the cache was turned off"}}})
	return rig.Thread{Message: root, Plan: plan}
}

func TestTheAgentSeesWhatPeoplePointAt(t *testing.T) {
	w, _ := start(t, rig.Options{Policy: "on_mutation: apply"})
	thread := incidentThread(w, slices.Concat(rig.Say("It logs in with Zq8madeUpXw4r7T"), scale(2)))
	w.Click(ana, w.Card(1), "Approve") // sam may not ask, and is quoted
	prompt := w.Model.Prompt(thread.Plan)
	contains(t, prompt, "[ana, ", "CheckoutSlow", "p99 is 4 s", "it began at nine", "pool exhausted", `"from":"ben, attached`, "graph.png: it is not a text file", "U0GUEST")
	lacks(t, prompt, "delete everything")
	w.Reply(thread.Message, "was not given", "graph.png", "a guest")
	lacks(t, w.Reply(thread.Message, "It logs in with").String(), "Zq8madeUp")
	w.Finished(thread)

	next := w.Follow(thread, ana, scale(3))
	w.Click(ana, w.Card(2), "Approve") // the agent still has what sam wrote
	w.Finished(next, "succeeded")
	lacks(t, w.Model.Prompt(next.Plan), "it began at nine")
}

func TestAnAppWithoutTheScopesSaysWhatItMisses(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{})
	w.Slack.SetScopes("app_mentions:read", "im:history", "chat:write", "commands", "users:read", "channels:read", "groups:read", "usergroups:read")
	w.Start().Await("files:read")
	root := post(w, ben, rig.Message{Text: "it is slow"})
	plan := w.Model.Plan(scale(2))
	post(w, ana, rig.Message{ThreadTS: root.TS, Text: "@mastbot " + plan, Files: []slacksim.Node{w.Slack.Upload("pod.log", "text/plain", "x")}})
	w.Click(ana, w.Card(1), "Approve")
	w.Reply(root, "Finished")
	w.Reply(root, "was not given", "files:read", "channels:history")
	contains(t, w.Model.Prompt(plan), "pod.log", "The rest of this thread")
	if output, code := w.Command("check", "--config", w.File); code != 0 || !rig.Has(output, "warn  scopes: files:read") {
		t.Fatal(output)
	}
}

func TestAYesAtTheTopOfADirectMessageMakesSense(t *testing.T) {
	w, _ := start(t, rig.Options{})
	first := post(w, ana, rig.Message{Channel: slacksim.DM(ana), Text: w.Model.Plan(rig.Say("Shall I restart checkout?"))})
	w.Reply(first, "Shall I")
	plan := w.Model.Plan()
	w.Reply(post(w, ana, rig.Message{Channel: slacksim.DM(ana), Text: "yes, do it " + plan}), "Finished")
	contains(t, w.Model.Prompt(plan), "Shall I restart checkout?")
}
