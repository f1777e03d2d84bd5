//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// audit holds what ran, what people were told and the cards against the audit log.
func (c *chaos) audit() {
	runs, verdicts, endings := map[string][]rig.Args{}, map[string][]approval.Record{}, map[string]approval.Record{}
	for _, run := range c.Tools.Runs() {
		name := jsonval.Text(run.Args["name"])
		runs[name] = append(runs[name], run.Args)
	}
	states := map[approval.Event]int{}
	for _, r := range c.Audit() {
		name, _ := r.Args["name"].(string)
		if r.Event == "approved" || r.Event == "edited" && !r.NoVote || r.Event == "rejected" {
			verdicts[name] = append(verdicts[name], r)
		}
		if slices.Contains([]approval.Event{"succeeded", "failed", "unknown", "rejected", "lapsed"}, r.Event) {
			endings[name] = r
			states[r.Event]++
		}
	}
	c.auditLongPlans(endings)
	judged := 0
	for name, cards := range c.cards {
		ran, verdict, ending := runs[name], append(verdicts[name], approval.Record{})[0], endings[name]
		if len(ran) > 1 {
			c.violate("double run: %s ran %d times", name, len(ran))
		}
		if c.shaken[name[:len(name)-1]] { // its records may be lost
			continue
		}
		judged++
		switch {
		case len(verdicts[name]) > 1:
			c.violate("two verdicts: %s was %s and %s", name, verdict.Event, verdicts[name][1].Event)
		case len(ran) == 1 && (verdict.Event == "rejected" || jsonval.Compact(ran[0]) != jsonval.Compact(verdict.Args)):
			c.violate("run without approval: %s ran with %v after %q", name, ran[0], verdict.Event)
		case len(ran) == 1 && !groundHolds(name, endings, c.cards):
			c.violate("run out of turn: %s ran after an earlier step that did not", name)
		case ending.Event == "" || (ending.Event == "succeeded") != (len(ran) == 1) && ending.Event != "unknown":
			c.violate("false ending: %s is %q after %d runs", name, ending.Event, len(ran))
		}
		for _, acknowledged := range c.decisive[name] {
			if acknowledged != fmt.Sprint(verdict.Event, " by ", verdict.Actor.SlackID) {
				c.violate("lost verdict: %s was %s, but the log has %s", name, acknowledged, verdict.Event)
			}
		}
		if c.mutate != nil {
			continue
		}
		state := "*" + string(ending.Event) + "*"
		agrees := func(card rig.Message) bool { return strings.Contains(stateOf(c.Slack.Reload(card), name), state) }
		if !c.within(time.Minute, func() bool { return slices.ContainsFunc(cards, agrees) }) {
			c.violate("wrong card: no card of %s says %s", name, state)
		}
		for _, card := range cards { // duplicates too
			if !c.within(time.Minute, func() bool { return agrees(card) }) {
				c.violate("wrong card: %s is %s, but a card says %q", name, state, c.Slack.Reload(card).Text)
			}
		}
	}
	if after := len(c.Tools.Runs()); c.mutate == nil && after != len(runs) {
		c.violate("double run: %d runs of %d calls", after, len(runs))
	}
	c.T.Logf("%d requests, %d of them judged in full, %d runs, endings %v, faults %v, %d violations", len(c.cards), judged, len(runs), states, c.faults, len(c.violations))
}

// groundHolds reports whether every step before one succeeded, or was left out on the same card.
func groundHolds(name string, endings map[string]approval.Record, cards map[string][]rig.Message) bool {
	prefix, place := name[:len(name)-1], int(name[len(name)-1]-'0')
	for i := range place {
		earlier := fmt.Sprint(prefix, i)
		sameCard := len(cards[earlier]) > 0 && cards[earlier][0].TS == cards[name][0].TS
		if event := endings[earlier].Event; event != "succeeded" && (event != "rejected" || !sameCard) {
			return false
		}
	}
	return true
}

func (c *chaos) hasRun(name string) bool {
	return slices.ContainsFunc(c.Tools.Runs(), func(run rig.Run) bool { return run.Args["name"] == name })
}
