//go:build unix

package e2e

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

const undoPrefix = "undo-"

// policy gives each step a postcheck and an Undo. A mutant's run has neither, so that it finds its fault sooner.
func (c *chaos) policy() string {
	after := `postcheck: {tool: get_deployment, args: "{'name': args.name}", until: result.worked, within: 2s}, ` +
		`undo: {tool: step, args: "{'name': 'undo-' + args.name}"}`
	if c.mutate != nil {
		after = "name: plain"
	}
	return fmt.Sprintf(`require: {all: 1}
rules:
  - {when: "args.?name.orValue('').startsWith('undo-')"}
  - {when: has(args.n) && args.n == 1, remind_after: 1h, %s}
  - {tools: [step], %s}`, strings.TrimPrefix(after, "name: plain"), after)
}

// isFutile picks the steps whose postcheck cannot pass, which are about one in thirty of those outside long plans.
func isFutile(name string) bool { return name[0] == 'c' && crc32.ChecksumIEEE([]byte(name))%30 == 0 }

// undo sometimes has two people tap a step's Undo at once, and again later. They approve each card that comes of that.
func (c *chaos) undo(name, first, second string) {
	var cards []rig.Message
	c.locked(func() { cards = c.cards[name] })
	if c.mutate != nil || len(cards) == 0 || !c.hasRun(name) || !c.chance(0.3) {
		return
	}
	var card rig.Message
	if !c.within(time.Second, func() bool {
		card = c.Slack.Reload(cards[len(cards)-1])
		return slices.Contains(card.Blocks.Buttons(), "Undo")
	}) {
		return
	}
	for range 2 {
		var together sync.WaitGroup
		for _, user := range []string{first, second} {
			together.Go(func() { _ = c.as(user).Click(card, "Undo") })
		}
		together.Wait()
		c.within(2*time.Second, func() bool { return c.approveUndos(undoPrefix+name, first) })
	}
}

// approveUndos approves each open card of an Undo, and reports whether there is a card and none is open.
func (c *chaos) approveUndos(name, user string) (decided bool) {
	var cards []rig.Message
	c.locked(func() { cards = c.cards[name] })
	decided = len(cards) > 0
	for _, card := range cards {
		card = c.Slack.Reload(card)
		if pending(card) && !strings.Contains(card.String(), mayBeDecided) { // a person heeds that warning
			_ = c.as(user).Click(card, "Approve")
			decided = false
		}
	}
	return decided
}

// auditAfterTheRun holds each finding and each Undo against what ran.
func (c *chaos) auditAfterTheRun(records []approval.Record, endings map[string]approval.Record) {
	names, findings, counts := map[string]string{}, map[string]approval.Finding{}, map[approval.Finding]int{}
	openUndo, approvedUndos := map[string]string{}, map[string]bool{}
	for _, r := range records {
		name := cmp.Or(names[r.Request], jsonval.StringOrJSON(r.Args["name"]))
		names[r.Request] = name
		switch {
		case c.isShaken(strings.TrimPrefix(name, undoPrefix)):
		case r.Event == approval.EventPostchecked:
			if findings[name] != "" {
				c.violate("two findings: %s", name)
			}
			findings[name] = r.Finding
			counts[r.Finding]++
		case r.Undoes == "":
		case r.Event == approval.EventRequested:
			if openUndo[name] != "" {
				c.violate("two Undos: %s was proposed again while it was open, or after it had started", name)
			}
			openUndo[name] = r.Request
		case r.Event == approval.EventApproved:
			approvedUndos[name] = true
		case approval.State(r.Event).Ended() && !approval.State(r.Event).MayHaveRun():
			delete(openUndo, name)
		}
	}
	for name, ending := range endings {
		worked := c.hasRun(name) && !isFutile(name)
		switch finding := findings[name]; {
		case c.isShaken(name) || strings.HasPrefix(name, undoPrefix):
		case finding == approval.CheckPassed && !worked, finding == approval.CheckFailed && worked && ending.Event == "succeeded":
			c.violate("false finding: %s is %s", name, finding)
		case finding == "" && ending.Event == "succeeded":
			c.violate("no finding: %s succeeded, and was never checked", name)
		}
	}
	undone := 0
	for _, run := range c.steps() {
		name := jsonval.StringOrJSON(run.Args["name"])
		first, isUndo := strings.CutPrefix(name, undoPrefix)
		before := first[:len(first)-1] + string(first[len(first)-1]-1)
		switch {
		case c.isShaken(first):
		case isUndo && (!approvedUndos[name] || endings[first].Event != "succeeded"):
			c.violate("run without approval: %s", name)
		case isUndo:
			undone++
		case name[0] == 'c' && endings[before].Event == "succeeded" && findings[before] != approval.CheckPassed:
			c.violate("run out of turn: %s ran after a check that was %q", name, findings[before])
		}
	}
	c.T.Logf("findings %v, and %d Undos that ran", counts, undone)
}
