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
)

// agentPrefix fits what coding agents put before the name of a tool of the gateway. A model knows the tool by that name.
var agentPrefix = lazy.Regexp(`^(?:mcp__mastbot__|mcp_mastbot_)`)

// plan answers a call of planTool.
func (g *Gateway) plan(ctx context.Context, to *reply, holder tokens.Holder) *waiting {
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
		to.refuse(`Not run: a plan has "reason" and the list "steps", each with "tool" and the object "args": ` + err.Error())
		return nil
	}
	q := requests.Question{IsPlan: true, Reason: plan.Reason}
	for i, step := range plan.Steps {
		t, absence := g.find(ctx, holder, agentPrefix().ReplaceAllString(step.Tool, ""))
		if t == nil {
			to.refuse(fmt.Sprintf("Not run: the whole plan is refused because of step %d: %s", i+1, absence))
			return nil
		}
		call, _ := newCall(holder, t, step.Args) // a step's own reason is dropped, since the plan has one
		q.Calls = append(q.Calls, call)
	}
	return g.ask(ctx, to, holder, nil, q)
}

// planOutcome returns the result for a plan whose steps have all ended. It is an error unless they all succeeded, and
// no postcheck failed. Steps in a row that did not run, for the same reason, share one explanation.
func planOutcome(plan approval.Plan, preface string) toolResult {
	succeeded := len(plan.In(approval.Succeeded))
	failsCheck := func(r *approval.Request) bool { return r.Ending.Finding() == approval.CheckFailed }
	result := toolResult{IsError: succeeded < len(plan) || slices.ContainsFunc(plan, failsCheck)}
	say := func(format string, values ...any) {
		result.Content = append(result.Content, blockOf(fmt.Sprintf(format, values...)))
	}
	say("%sThe plan has ended, and %d of its %d steps succeeded. Do not repeat those.", preface, succeeded, len(plan))
	for i, r := range plan {
		if i > 0 && !r.State.Started() && reflect.DeepEqual(r.Ending, plan[i-1].Ending) {
			say("Step %d (%s): %s, like step %d.", i+1, r.Call.Tool, r.State, i)
			continue
		}
		say("Step %d (%s): %s.", i+1, r.Call.Tool, r.State)
		own := outcome(r, "")
		result.Content = append(result.Content, own.Content...)
		if len(own.Content) == 0 && own.Structured != nil {
			say("%s", own.Structured)
		}
	}
	return result
}
