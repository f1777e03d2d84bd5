//go:build unix

package e2e

import (
	"fmt"
	"regexp"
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
	for _, run := range c.steps() {
		name := jsonval.StringOrJSON(run.Args["name"])
		runs[name] = append(runs[name], run.Args)
	}
	states, records := map[approval.Event]int{}, c.Audit()
	for _, r := range records {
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
	if c.mutate == nil {
		c.auditAfterTheRun(records, endings)
		c.auditFreezes(records)
		c.auditTheChain()
	}
	judged := 0
	for name, cards := range c.cards {
		ran, verdict, ending := runs[name], append(verdicts[name], approval.Record{})[0], endings[name]
		if len(ran) > 1 {
			c.violate("double run: %s ran %d times", name, len(ran))
		}
		if c.isShaken(name) || strings.HasPrefix(name, undoPrefix) { // its records may be lost, or be those of several requests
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
	if after := len(c.steps()); c.mutate == nil && after != len(runs) {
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
	_, ran := c.ran.Load(name)
	return ran
}

func (c *chaos) isShaken(name string) bool { return c.shaken[strings.TrimRight(name, "0123456789")] }

// steps lists the runs so far, without the reads.
func (c *chaos) steps() []rig.Run {
	return slices.DeleteFunc(c.Tools.Runs(), func(run rig.Run) bool { return run.Tool != "step" })
}

// chaosSecret is in each step's output.
const chaosSecret = "Zq8madeUpXw4r7T"

// outputOf finds a step's output, and callersOutput that of a step which a caller asked for.
var (
	outputOf      = regexp.MustCompile(`output of ([\w-]+)`)
	callersOutput = regexp.MustCompile(fmt.Sprintf(`output of (undo-)?(c[0-%d]-|long)`, chaosCallers-1))
)

// checkIsPublic notes a violation if a text that everyone can read has a secret or a private result.
func (c *chaos) checkIsPublic(where, text string) {
	if strings.Contains(text, chaosSecret) || callersOutput.MatchString(text) {
		c.violate("leak: %s has %q", where, text)
	}
}

// auditFreezes checks that nothing of a caller's started while it was frozen.
func (c *chaos) auditFreezes(records []approval.Record) {
	frozen := map[string]bool{}
	for _, r := range records {
		switch r.Event {
		case approval.EventFrozen, approval.EventUnfrozen:
			frozen[r.Scope] = r.Event == approval.EventFrozen
		case approval.EventStarted:
			if frozen["caller:"+r.Caller] {
				c.violate("run in a freeze: record %d", r.Seq)
			}
		}
	}
}

// auditTheChain checks that an auditor can verify the log, and finds nothing there that is not for them.
func (c *chaos) auditTheChain() {
	key, _ := c.Command("audit", "key")
	export := exported(c.World)
	for line := range strings.Lines(export) {
		c.checkIsPublic("the audit log", line)
	}
	verified := asAuditor(c.World, export, "--public-key", key)
	if !strings.HasPrefix(verified, "ok") {
		c.violate("broken chain: %s", verified)
	}
	c.T.Log(verified)
}
