package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
)

func TestARunawayCallerHoldsNoPersonUp(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.ManyCallers(2)})
	w.LimitPosts()
	for n := range 30 {
		bot.AskAs("a1", n)
		bot.Fetch("DELETE", bot.AskAs("a0", n), "", rig.Token("a0"))
	}
	w.Ask(ana, scale(2))
	w.Said(rig.Approvals, "replicas: 2")
	if posted := len(w.Cards()); posted > 15 {
		t.Errorf("the person's card came after %d others", posted)
	}
	contains(t, w.Slash(sam, "clear a1"), "Only an approver")
	contains(t, w.Slash(ben, "clear a1"), "Withdrawn: 30")
	contains(t, w.Slash(ben, "clear a1"), "Nothing was withdrawn")
	w.Said(rig.Approvals, "ended before Slack took", "deploy_web from a0: withdrawn ×")
	w.Shows(w.Said(rig.Approvals, "replicas: 2"), "Approve")
}

func TestAQuickCallCostsTwoPosts(t *testing.T) {
	w, bot := start(t, rig.Options{Config: twoCallers})
	var updates atomic.Int32
	w.Slack.Intercept(func(call slacksim.Call) *slacksim.Fault {
		if call.Method == "chat.update" {
			updates.Add(1)
		}
		return nil
	})
	client := bot.Connect(rig.Token("a"))
	client.Call("get_deployment", nil) // so that its server has started
	heard := rig.Outcome(client.Call, "scale", twoReplicas)
	w.Click(ben, w.Card(1), "Approve")
	<-heard
	w.Reply(w.Card(1), "*succeeded*", "Record 5", "Record 3", "*approved* by ben")
	if posts := len(w.Posts(func(rig.Message) bool { return true })); posts != 2 || updates.Load() > 2 {
		t.Errorf("it cost %d posts and %d updates", posts, updates.Load())
	}
}

func TestAHungServerLeavesWorkersForTheOthers(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{})
	healthy := w.RawServer(func(rig.Run) string { return `"result": {"content": [{"type": "text", "text": "done"}]}` })
	w.Servers = fmt.Sprintf("%s\nhung: {command: %q, env: {RIG_URL: '${RIG_URL}'}, prefix: hung_, shared: true}", healthy, rig.Build(t, "./internal/standin/rig/mcpserver"))
	w.Configure(rig.ManyCallers(4), "on_mutation: apply")
	bot := w.Start()
	w.Tools.Do(func(rig.Run) rig.Answer {
		<-t.Context().Done()
		return rig.Answer{}
	})
	for caller := range 3 {
		client := bot.Connect(rig.Token(fmt.Sprint("a", caller)))
		for n := range 45 {
			go client.Call("hung_step", rig.Args{"name": fmt.Sprint(n)})
		}
	}
	redistest.Eventually(t, "all to be asked for", func() bool { return strings.Count(bot.Output(), `"msg":"requested"`) == 135 })
	heard := rig.Outcome(bot.Connect(rig.Token("a3")).Call, "scale", twoReplicas)
	redistest.Eventually(t, "the healthy server's call", func() bool { return len(heard) > 0 })
	contains(t, <-heard, "done")
	bot.Metric(`mastbot_mcp_calls_running{server="hung"} 64`)
	bot.Kill()
}

func TestCallsAtOnceArePreviewedOnceEach(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.ManyCallers(1), Policy: "rules: [{tools: [step], preview: {tool: get_deployment, text: result}}]"})
	client := bot.Connect(rig.Token("a0"))
	for n := range 20 {
		go client.Call("step", rig.Args{"name": fmt.Sprint(n)})
	}
	w.Card(20)
	if reads := len(w.Tools.Runs()); reads != 20 {
		t.Errorf("20 cards took %d reads", reads)
	}
	bot.Kill()
}

func TestANearlyFullRedisStillTakesVerdictsAndAFreeze(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t, "--maxmemory", "8mb"), Config: rig.ManyCallers(1), Policy: "deny: [{tools: [apply], reason: no}]"})
	thread := w.Ask(ana, scale(2))
	w.Card(1)
	random := rand.New(rand.NewPCG(1, 2))
	noise := make([]byte, 200_000)
	for i := range noise {
		noise[i] = byte('a' + random.IntN(26))
	}
	client := bot.Connect(rig.Token("a0"))
	var calls sync.WaitGroup
	for range 80 {
		calls.Go(func() { client.Call("apply", rig.Args{"manifest": string(noise)}) })
	}
	calls.Wait()
	contains(t, client.Call("apply", rig.Args{"manifest": string(noise)}), "Not run", "nearly full")
	_, metrics := bot.Fetch("GET", "/metrics", "")
	contains(t, metrics, "mastbot_store_ready 1", "mastbot_store_full_ratio 0.")
	w.Click(ben, w.Card(1), "Approve")
	w.Finished(thread, "succeeded")
	contains(t, w.Slash(ben, "freeze full"), "Approvals are frozen")
}
