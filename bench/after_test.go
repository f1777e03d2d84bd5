//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// From a tap on Approve until the agent has the outcome, with and without a postcheck and an Undo. And from a tap on
// Undo until its card is there. Each read gives a state of some size.
func BenchmarkAfterTheRun(b *testing.B) {
	const preview = `preview: {tool: get_deployment, args: "{'name': args.name}", diff: {from: result.n, to: args.n}}`
	policy := fmt.Sprintf(`rules:
  - {when: "args.name.startsWith('plain')", %s}
  - {tools: [step], %[1]s, postcheck: {tool: get_deployment, until: result.n == 1, show: result.n}, undo: {tool: step, args: "{'name': 'plain' + args.name, 'n': before.n}"}}`, preview)
	for _, size := range []int{200, 200_000} {
		for _, way := range []string{"agent", "gateway"} {
			b.Run(fmt.Sprint(way, "/", size), func(b *testing.B) {
				w, bot := withCallers(b, rig.Options{Policy: policy})
				state := jsonval.Compact(rig.Args{"n": 1, "notes": strings.Fields(prose(rand.New(rand.NewPCG(7, 8)), size))})
				w.Tools.Do(func(run rig.Run) rig.Answer {
					return map[string]rig.Answer{"step": {Text: "done"}, "get_deployment": {Structured: state}}[run.Tool]
				})
				client, cards := bot.Connect(rig.Token("a0")), 0
				nextCard := func() rig.Message {
					cards++
					return w.Card(cards)
				}
				approve := func(kind string) func() time.Duration {
					return func() time.Duration {
						args := rig.Args{"name": fmt.Sprint(kind, cards), "n": 2}
						var hear func()
						if way == "agent" {
							thread := w.Ask(rig.Ana, rig.Call("step", args))
							hear = func() { w.Finished(thread, "succeeded") }
						} else {
							outcome := rig.Outcome(client.Call, "step", args)
							hear = func() { <-outcome }
						}
						card := nextCard()
						return timed(func() {
							w.Click(rig.Ana, card, "Approve")
							hear()
						})
					}
				}
				undo := func() time.Duration {
					card := w.Shows(w.Card(cards), "*passed*")
					return timed(func() {
						w.Click(rig.Ana, card, "Undo")
						nextCard()
					})
				}
				ms := medians(31, approve("plain"), approve("checked"), undo)
				b.ReportMetric(ms[0], "plain-ms")
				b.ReportMetric(ms[1], "checked-ms")
				b.ReportMetric(ms[2], "undo-to-card-ms")
			})
		}
	}
}
