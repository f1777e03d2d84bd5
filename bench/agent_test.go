//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
)

// Slack takes one post a second in each channel, and every alert's agent proposes a call.
func BenchmarkAPersonsCardBehindAlerts(b *testing.B) {
	w, bot := deployed(b, false)
	w.LimitPosts()
	plan := w.Model.Plan(slices.Concat(rig.Say("Looking."), rig.Call("step", rig.Args{"name": "alert"})))
	for i := range 2000 {
		bot.Fetch("POST", "/v1/alertmanager", fmt.Sprintf(`{"groupKey": "%d", "status": "firing", "alerts": [{"labels": {"alertname": "A%[1]d"}, "annotations": {"summary": %q}}]}`, i, plan))
	}
	b.ReportMetric(timed(func() {
		w.Ask(rig.Ana, rig.Call("step", rig.Args{"name": "person"}))
		w.Said(rig.Approvals, "name: person")
	}).Seconds(), "s")
}

func BenchmarkLongThread(b *testing.B) {
	w, bot := deployed(b, false)
	result := prose(rand.New(rand.NewPCG(1, 2)), 20_000)
	w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Text: result} })
	cpu := func() float64 {
		_, metrics := bot.Fetch("GET", "/metrics", "")
		return number(metrics, "process_cpu_seconds_total")
	}
	thread, spent := w.Ask(rig.Ana), map[int]float64{}
	const around = 20 // turns, since the clock ticks only a hundred times a second
	for turn := 1; turn <= 500+around/2; turn++ {
		w.Follow(thread, rig.Ana, rig.Call("get_deployment", nil), rig.Say(fmt.Sprintf("turn %d.", turn)))
		w.Reply(thread.Message, fmt.Sprintf("turn %d.", turn))
		if turn%10 == 0 {
			spent[turn] = cpu()
		}
	}
	perTurn := func(at int) float64 { return (spent[at+around/2] - spent[at-around/2]) * 1000 / around }
	b.ReportMetric(perTurn(50), "cpu-ms-at-50")
	b.ReportMetric(perTurn(500), "cpu-ms-at-500")
	b.ReportMetric(float64(w.Model.Largest())/1000, "largest-request-kB")
}
