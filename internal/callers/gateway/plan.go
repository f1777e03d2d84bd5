package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/lazy"
	"github.com/mastbot/mastbot/internal/upstream"
)

// This file serves the gateway's own tool mastbot_plan, with which an agent asks for several calls under one approval.

// agentPrefix matches what coding agents put before the name of a tool of the gateway, as in mcp__mastbot__scale.
// A model knows the tool by that longer name, and so may use it in a step.
var agentPrefix = lazy.Regexp(`^(?:mcp__mastbot__|mcp_mastbot_)`)

// askPlan handles a call of mastbot_plan, and asks for approval of all its steps. It returns nil if it has already
// answered with a refusal.
func (g *Gateway) askPlan(ctx context.Context, to *reply, holder tokens.Holder) *waitingCall {
	var plan struct {
		Steps []struct {
			Tool string        `json:"tool"`
			Args approval.Args `json:"args"`
		} `json:"steps"`
		Reason string `json:"reason"`
	}
	decoder := json.NewDecoder(strings.NewReader(jsonval.Compact(to.rpc.Params.Arguments)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&plan); err != nil {
		to.sendError(`Not run: a plan has "reason" and the list "steps", each with "tool" and the object "args": ` + err.Error())
		return nil
	}
	q := requests.Question{IsPlan: true, Reason: plan.Reason}
	for i, step := range plan.Steps {
		toolName := agentPrefix().ReplaceAllString(step.Tool, "")
		t, whyNot := g.findTool(ctx, holder, toolName)
		if t == nil {
			to.sendError(fmt.Sprintf("Not run: the whole plan is refused because of step %d: %s", i+1, whyNot))
			return nil
		}
		call, _ := newCall(holder, t, step.Args) // a step's own reason is dropped, since the plan has one
		q.Calls = append(q.Calls, call)
	}
	var noLoneTool *upstream.Tool // ask needs a tool only to relay a lone read
	return g.ask(ctx, to, holder, noLoneTool, q)
}

// planOutcome returns the result for a plan whose steps have all ended. It is an error unless they all succeeded, and
// no postcheck failed. Steps in a row that did not run, for the same reason, share one explanation.
// preface begins the result. It says that the plan was a repeat which joined an earlier one, and is otherwise "".
func planOutcome(plan approval.Plan, preface string) toolResult {
	succeeded := len(plan.In(approval.Succeeded))
	failsCheck := func(r *approval.Request) bool { return r.Ending.Finding() == approval.CheckFailed }
	result := toolResult{IsError: succeeded < len(plan) || slices.ContainsFunc(plan, failsCheck)}
	say := func(format string, values ...any) {
		result.Content = append(result.Content, blockOf(fmt.Sprintf(format, values...)))
	}
	say("%sThe plan has ended, and %d of its %d steps succeeded. Do not repeat those.", preface, succeeded, len(plan))
	for i, r := range plan {
		if i > 0 && !r.State.MayHaveRun() && reflect.DeepEqual(r.Ending, plan[i-1].Ending) {
			say("Step %d (%s): %s, like step %d.", i+1, r.Call.Tool, r.State, i)
			continue
		}
		say("Step %d (%s): %s.", i+1, r.Call.Tool, r.State)
		const noPreface = "" // the plan's first block has it
		result.Content = append(result.Content, outcome(r, noPreface).allAsContent()...)
	}
	return result
}
