//go:build unix

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/wire"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

const longPlanSteps = 30

// longPlan is a caller's plan in the chaos run.
type longPlan struct {
	prefix     string // of the names in its steps
	throughAPI bool
}

// proposeLongPlan has a caller make a plan, which one person approves. It reports whether every step then ran.
func (c *chaos) proposeLongPlan(p longPlan, caller, approver string) (ranWhole bool) {
	within, done := c.patience(p.prefix)
	defer done()
	c.locked(func() { c.longPlans = append(c.longPlans, p) })
	var steps []wire.Step
	for i := range longPlanSteps {
		steps = append(steps, wire.Step{Tool: "step", Args: rig.Args{"name": fmt.Sprint(p.prefix, i)}})
	}
	first := "" // the plan's first card. After a loss of data there may be another, and a person would not approve both.
	approve := func() {
		for _, card := range c.Slack.Messages(func(m rig.Message) bool { return pending(m) && strings.Contains(m.Text, p.prefix) }) {
			if first = cmp.Or(first, card.TS); first == card.TS {
				_ = c.as(approver).Click(card, "Approve all")
			} else {
				_, _ = c.as(approver).Command(rig.Incidents, "clear", caller)
			}
		}
	}
	try := func() bool {
		return c.throughTheGateway(caller, p.prefix, "mastbot_plan", rig.Args{"steps": steps}, approve)
	}
	if p.throughAPI {
		try = func() bool { return c.runThroughTheAPI(caller, wire.Plan{Key: p.prefix, Steps: steps}, approve) }
	}
	began := time.Now()
	ended := false
	for range 3 { // each step waits for a postcheck, so under load a plan outlasts the patience for one call
		ended = ended || within(try)
	}
	if !ended {
		cards := c.Slack.Messages(func(m rig.Message) bool { return m.ThreadTS == "" && strings.Contains(m.String(), p.prefix) })
		c.violate("stuck: the plan %s never ended, and its cards are %q", p.prefix, cards)
	}
	c.locked(func() { c.slowestPlan = max(c.slowestPlan, time.Since(began)) })
	if c.hasRun(fmt.Sprint(p.prefix, longPlanSteps-1)) {
		return true
	}
	// What is left of it would count against the caller's limit.
	c.within(time.Minute, func() bool {
		answer, _ := c.as(approver).Command(rig.Incidents, "clear", caller)
		return !strings.Contains(answer.String(), "not confirmed") && answer.String() != ""
	})
	return false
}

// runThroughTheAPI has workers race for each step and for the one after it. It reports whether the plan has ended.
func (c *chaos) runThroughTheAPI(caller string, plan wire.Plan, approve func()) bool {
	approve()
	var answer wire.PlanAnswer
	if _, reply := c.send(caller, "POST", "/v1/plans", plan); json.Unmarshal([]byte(reply), &answer) != nil || answer.Requests == nil || answer.State == "pending" {
		return false
	}
	for i, id := range answer.Requests {
		c.raceToRun(caller, id, id, answer.Requests[min(i+1, len(answer.Requests)-1)])
		c.send(caller, "GET", "/v1/requests/"+id+"?wait=3s", nil) // for its postcheck, without which the next step cannot be claimed
	}
	var last wire.Request
	_, reply := c.send(caller, "GET", "/v1/requests/"+answer.Requests[len(answer.Requests)-1], nil)
	return json.Unmarshal([]byte(reply), &last) == nil && last.State.Ended()
}

// auditLongPlans checks that what ran of each plan is its first steps, in order and once each, as the log has them.
func (c *chaos) auditLongPlans(endings map[string]approval.Record) {
	whole := map[bool]int{}
	runs := c.steps()
	for _, p := range c.longPlans {
		ran := 0
		for _, run := range runs {
			name := jsonval.StringOrJSON(run.Args["name"])
			if !strings.HasPrefix(name, p.prefix) {
				continue
			}
			if name != fmt.Sprint(p.prefix, ran) {
				c.violate("run out of turn: %s was run number %d of its plan", name, ran)
			}
			if event := endings[name].Event; event != "succeeded" && event != "unknown" && !c.shaken[p.prefix] {
				c.violate("false ending: %s is %q after a run", name, event)
			}
			ran++
		}
		whole[p.throughAPI] += ran / longPlanSteps
	}
	if len(c.longPlans) > 0 && min(whole[false], whole[true]) == 0 {
		c.violate("stuck: no long plan ran whole, by one of the two ways")
	}
	c.T.Logf("%d plans of %d steps, of which %d ran whole through the gateway and %d through the API; the slowest took %s",
		len(c.longPlans), longPlanSteps, whole[false], whole[true], c.slowestPlan)
}
