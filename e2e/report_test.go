package e2e

import (
	"encoding/csv"
	"encoding/json"
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/rig"
)

// aDayOfChanges has calls end in most of the ways that they can, and returns how many there were.
func aDayOfChanges(w *rig.World, bot *rig.Bot) int {
	d := newDeployments(w)
	w.Click(cy, scaleAndCheck(w), "Undo")
	w.Click(ana, w.Card(2), "Approve")
	w.Shows(w.Card(2), "check *passed*")

	d.change(func() { d.stuck = "checkout" })
	outcome := rig.Outcome(bot.Connect(rig.Token("ci")).Call, "scale", rig.Args{"deployment": "checkout", "replicas": 40})
	w.Edit(ben, w.Card(3), "replicas", "12")
	<-outcome

	thread := w.Ask(ben, rig.Call("wipe", nil), rig.Call("flush", nil), rig.Call("apply", rig.Args{"manifest": "<script>alert(1)</script>", "password": "Zq8madeUpXw4r7T"}))
	w.Reject(ana, w.Card(4), "=HYPERLINK(1)")
	w.Finished(thread)
	return 6
}

var dayPolicy = "deny: [{tools: [wipe], reason: Never.}]\n" + afterTheRun("2s") + "  - {name: flushing, tools: [flush], on_mutation: apply}\n"

func TestTheReportSaysWhoApprovedWhat(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.Callers, Policy: dayPolicy})
	changes := aDayOfChanges(w, bot)
	report := func(flags ...string) string {
		output, code := w.Command(append([]string{"report"}, flags...)...)
		if code != 0 {
			t.Fatal(output)
		}
		lacks(t, output, "Zq8madeUp")
		return output
	}
	contains(t, report(), "| replicas 5 → 2", "asked by ana · approved by ben", "asked by cy, to undo", "| replicas 5 → 12", "as edited by ben",
		"succeeded, but its check failed", "no card", "rejected by ana", "Calls that a hook left")
	for filter, want := range map[string]int{"--since=1h": changes, "--rule=scal*": 3, "--caller=ci": 1, "--server=other": 0, "--person=cy": 1, "--until=2020-01-01": 0} {
		var parsed struct{ Changes []struct{} }
		w.Must(json.Unmarshal([]byte(report("--format=json", filter)), &parsed))
		rows, err := csv.NewReader(strings.NewReader(report("--format=csv", filter))).ReadAll()
		if err != nil || len(parsed.Changes) != want || len(rows) != want+1 {
			t.Errorf("%s gives %d changes and %d rows (%v), want %d", filter, len(parsed.Changes), len(rows)-1, err, want)
		}
	}
	contains(t, report("--format=csv"), ",'=HYPERLINK(1),")

	page := "file://" + writeFile(t, t.TempDir(), "report.html", report("--format=html"))
	for name, width := range map[string]int64{"wide": 1200, "narrow": 390} {
		b := openBrowser(t, page, width, 1500)
		b.sees(".changes code", "<script>alert(1)</script>")
		b.sees(".rules td", "scaling")
		b.holds(`document.scripts.length == 0 && document.documentElement.scrollWidth <= innerWidth`)
		b.shoot(name)
		b.with(".changes", "", "e.scrollIntoView()")
		b.shoot(name + "-changes")
	}
}

func TestReplayListsWhatANewPolicyWouldTreatDifferently(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.Callers, Policy: dayPolicy})
	aDayOfChanges(w, bot)
	same, _ := w.Command("policy", "replay", "--config", w.File)
	contains(t, same, "Of 6 requests, 0 would be treated differently, and 0 cannot be judged")

	w.Configure(callersAndSRE, `deny: [{tools: [apply], when: "args.password == 'admin'"}]
rules:
  - {tools: [scale], when: args.replicas > 10, require: {sre: 2}}
  - {tools: [scale], on_mutation: apply}
  - {tools: [flush], on_mutation: apply}`)
	different, _ := w.Command("policy", "replay", "--config", w.File)
	contains(t, different, "replicas=2)\n    a card for 1 of the approvers → apply", "replicas=12)\n    a card for 1 of the approvers → a card for 2 of sre",
		"wipe()\n    denied → a card", `reads its argument "password", which is masked`, "Of 6 requests, 3 would be treated differently, and 1 cannot be judged")
}

func TestReplayKnowsThatAPlansReadIsAStep(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.Callers})
	steps := []rig.Args{{"tool": "flush"}, {"tool": "get_deployment"}}
	outcome := rig.Outcome(bot.Connect(rig.Token("ci")).Call, "mastbot_plan", rig.Args{"steps": steps})
	w.Click(ben, w.Card(1), "Approve all")
	<-outcome
	w.Configure(rig.Callers, "deny: [{tools: [wipe]}]")
	output, _ := w.Command("policy", "replay", "--config", w.File)
	contains(t, output, "Of 2 requests, 0 would be treated differently")
}
