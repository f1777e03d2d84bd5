//go:build bench

package bench

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
)

var soak = flag.Duration("soak", 10*time.Minute, "how long BenchmarkSoak runs")

func number(text, name string) float64 {
	return must(strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + `\s+([\d.e+]+)`).FindStringSubmatch(text)[1], 64))
}

// mebibytes reads VmRSS, the resident memory now, or VmHWM, its peak. It needs Linux.
func mebibytes(bot *rig.Bot, field string) float64 {
	return number(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", bot.PID())))), field+":") / 1024
}

func goroutines(bot *rig.Bot) float64 {
	_, metrics := bot.Fetch("GET", "/metrics", "")
	return number(metrics, "go_goroutines")
}

// release is the command as scripts/release builds it.
func release(b *testing.B) string {
	b.Setenv("CGO_ENABLED", "0")
	return rig.Build(b, "./cmd/mastbot")
}

func deployed(b *testing.B, http bool) (*rig.World, *rig.Bot) {
	w := rig.New(b, rig.Options{HTTP: http, Binary: release(b), Redis: redistest.Real(b), Env: []string{"MASTBOT_LEASE=15s"}})
	return w, w.Start()
}

// The built bot, on a Redis that syncs each commit, shares its cores with Redis, the MCP server and both stand-ins.
func BenchmarkThousandClicks(b *testing.B) {
	for name, http := range map[string]bool{"socket": false, "http": true} {
		b.Run(name, func(b *testing.B) {
			const n = 1000
			w, bot := deployed(b, http)
			b.ReportMetric(mebibytes(bot, "VmRSS"), "idle-MiB")
			b.ReportMetric(goroutines(bot), "idle-goroutines")
			var threads []rig.Thread
			for i := range n {
				threads = append(threads, w.Ask(rig.Ana, rig.Call("step", rig.Args{"n": i})))
			}
			for _, thread := range threads {
				w.Reply(thread.Message, "needs approval")
			}
			b.ReportMetric(goroutines(bot), "pending-goroutines")
			var clicks sync.WaitGroup
			var late atomic.Int32
			waits := make([]time.Duration, n)
			for i, card := range w.Cards() {
				clicks.Go(func() {
					waits[i] = timed(func() {
						if w.Slack.As(rig.Ana).Click(card, "Approve") != nil {
							late.Add(1)
						}
					})
				})
			}
			clicks.Wait()
			if late.Load() > 0 || len(w.Whispers(rig.Ana)) > 0 {
				b.Fatalf("%d clicks were not acknowledged in time, and %d not confirmed", late.Load(), len(w.Whispers(rig.Ana)))
			}
			for _, thread := range threads {
				w.Finished(thread, "succeeded")
			}
			b.ReportMetric(slices.Max(waits).Seconds(), "slowest-ack-s")
			b.ReportMetric(float64(len(w.Tools.Runs())), "runs")
			b.ReportMetric(mebibytes(bot, "VmHWM"), "peak-MiB")
		})
	}
}

// Ten conversations a second, each with two approved calls.
func BenchmarkSoak(b *testing.B) {
	w, bot := deployed(b, false)
	cards := make(chan rig.Message, 100)
	w.Slack.OnMessage(func(m rig.Message) {
		if slices.Contains(m.Blocks.Buttons(), "Approve") {
			cards <- m
		}
	})
	var resident []float64
	pace := time.NewTicker(100 * time.Millisecond)
	for began := time.Now(); time.Since(began) < *soak; <-pace.C {
		thread := w.Ask(rig.Ana, rig.Call("step", rig.Args{"n": 1}), rig.Call("step", rig.Args{"n": 2}))
		w.Click(rig.Ana, <-cards, "Approve")
		w.Click(rig.Ana, <-cards, "Approve")
		w.Finished(thread)
		resident = append(resident, mebibytes(bot, "VmRSS"))
	}
	for _, tenth := range []int{2, 5, 10} {
		part := resident[(tenth-1)*len(resident)/10 : tenth*len(resident)/10]
		b.ReportMetric(slices.Max(part), fmt.Sprintf("MiB-at-%d%%", tenth*10))
	}
	b.ReportMetric(float64(len(w.Tools.Runs())), "runs")
	b.ReportMetric(goroutines(bot), "goroutines")
}
