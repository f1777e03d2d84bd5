//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
)

func withCallers(b *testing.B, o rig.Options) (*rig.World, *rig.Bot) {
	o.Binary = release(b)
	o.Config = rig.ManyCallers(40)
	o.Env = []string{"MASTBOT_LEASE=15s"}
	if o.Redis == nil {
		o.Redis = redistest.Real(b)
	}
	w := rig.New(b, o)
	return w, w.Start()
}

// Slack takes one post a second in each channel.
func BenchmarkAPersonsCardBehindCallers(b *testing.B) {
	for name, load := range map[string]func(*rig.Bot){
		"runaway": func(bot *rig.Bot) {
			for n := range 100 {
				bot.Fetch("DELETE", bot.AskAs("a0", n), "", rig.Token("a0"))
			}
		},
		"400-cards": func(bot *rig.Bot) {
			for n := range 400 {
				bot.AskAs(fmt.Sprint("a", n%40), n)
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			w, bot := withCallers(b, rig.Options{})
			w.LimitPosts()
			load(bot)
			var slowest float64
			for i := range 5 {
				slowest = max(slowest, timed(func() {
					w.Ask(rig.Ana, rig.Call("step", rig.Args{"name": fmt.Sprint("person", i)}))
					w.Said(rig.Approvals, fmt.Sprint("name: person", i))
				}).Seconds())
			}
			b.ReportMetric(slowest, "slowest-card-s")
			b.ReportMetric(timed(func() {
				w.Command("freeze", "too many")
				w.Said(rig.Approvals, "too many")
			}).Seconds(), "freeze-s")
			b.ReportMetric(mebibytes(bot, "VmHWM"), "peak-MiB")
		})
	}
}

// One caller sends 200 calls of 900 KB at once. Of those that need a card, 50 get one, and are held.
func BenchmarkLargeCallsAtOnce(b *testing.B) {
	text := prose(rand.New(rand.NewPCG(5, 6)), 900_000)
	for name, c := range map[string]struct {
		policy string
		held   int
	}{
		"cards":  {"", 50},
		"reads":  {"read_only: [apply]", 0},
		"denied": {"deny: [{tools: [apply], reason: no}]", 0},
	} {
		b.Run(name, func(b *testing.B) {
			w, bot := withCallers(b, rig.Options{Policy: c.policy})
			client, answered := bot.Connect(rig.Token("a0")), make(chan string, 200)
			for n := range cap(answered) {
				go func() { answered <- client.Call("apply", rig.Args{"manifest": fmt.Sprint(n, text)}) }()
			}
			for range cap(answered) - c.held {
				<-answered
			}
			if c.held > 0 {
				w.Card(c.held)
			}
			b.ReportMetric(mebibytes(bot, "VmHWM"), "peak-MiB")
			bot.Kill()
		})
	}
}

// Policy applies 135 calls of three callers to a server that never answers.
func BenchmarkCallsToAHungServer(b *testing.B) {
	w, bot := withCallers(b, rig.Options{Policy: "on_mutation: apply"})
	var began sync.WaitGroup
	began.Add(64)
	hung := make(chan struct{})
	defer close(hung)
	var count atomic.Int32
	w.Tools.Do(func(rig.Run) rig.Answer {
		if count.Add(1) <= 64 {
			began.Done()
		}
		<-hung
		return rig.Answer{}
	})
	for caller := range 3 {
		client := bot.Connect(rig.Token(fmt.Sprint("a", caller)))
		for n := range 45 {
			go client.Call("step", rig.Args{"name": fmt.Sprint(n)})
		}
	}
	began.Wait()
	bot.Metric("mastbot_store_ready 1")
	b.ReportMetric(mebibytes(bot, "VmHWM"), "peak-MiB")
	bot.Kill()
}
