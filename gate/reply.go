package gate

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/model"
	"google.golang.org/adk/v2/session"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/tree"
)

// This file holds the gate's callbacks around each call of the model. They see all the tool calls of a reply together,
// before ADK runs any, and rewrite the reply so that a call which needs approval can be parked safely.

const (
	maxCallsPerReply = 20
	// reservedPrefix begins the names of the calls by which ADK asks its client for something.
	reservedPrefix = "adk_request_"
	// notRunKeyPrefix and a call's ID make a key of temporary session state. It holds the reason why that call must
	// not run, and beforeTool then refuses the call.
	notRunKeyPrefix = session.KeyPrefixTemp + "mast_not_run_"
)

// agentTool names one tool of one agent.
type agentTool struct{ agent, tool string }

// beforeModel notes each tool's server, and which tools are hand-offs. A hand-off passes control to another agent.
// The notes are for afterModel, which sees only the names of tools. beforeModel fails if an earlier error has aborted
// this run of the agent, or if the request offers a tool which would skip the gate, such as one that the provider runs.
func (g *writeGate) beforeModel(ctx agent.Context, req *model.LLMRequest) (*model.LLMResponse, error) {
	if err := abortError(ctx.State()); err != nil {
		return nil, err
	}
	for name, t := range req.Tools {
		g.servers.Store(agentTool{ctx.AgentName(), name}, tree.ServerOf(t))
		if isHandOff(t) {
			g.handOffs.Store(agentTool{ctx.AgentName(), name}, true)
		}
	}
	return nil, checkOfferedTools(req)
}

// afterModel prepares a model's reply so that its calls can be parked. It changes resp in place, and returns no
// response of its own.
func (g *writeGate) afterModel(ctx agent.Context, resp *model.LLMResponse, _ error) (*model.LLMResponse, error) {
	if resp == nil || resp.Content == nil || resp.Partial {
		return nil, nil
	}
	parts, calls := sanitizeParts(resp.Content.Parts)
	anyParks, err := g.markCallsNotToRun(ctx, calls)
	if err == nil && anyParks {
		err = g.postponeHandOffs(ctx, calls)
	}
	if err != nil {
		return nil, err
	}
	resp.Content = &genai.Content{Role: resp.Content.Role, Parts: parts}
	return nil, nil
}

// sanitizeParts returns a copy of a reply's parts that is safe to act on, and the calls in that copy.
//
// Only ADK may write a call's result, or make one of its own calls, such as the confirmation that becomes a card. So
// a result that the model wrote is dropped, and a call with a reserved name is renamed. Each call also gets a new ID,
// since models repeat theirs and ADK would then pair a call with another's result.
func sanitizeParts(original []*genai.Part) (parts []*genai.Part, calls []*genai.FunctionCall) {
	isResult := func(part *genai.Part) bool { return part != nil && part.FunctionResponse != nil }
	parts = slices.DeleteFunc(slices.Clone(original), isResult)
	for i, part := range parts {
		if part == nil || part.FunctionCall == nil {
			continue
		}
		call := *part.FunctionCall
		call.ID = "mast-" + rand.Text()[:16]
		if strings.HasPrefix(call.Name, reservedPrefix) {
			call.Name = "reserved_" + call.Name // no tool has that name, and the model is told so
		}
		partCopy := *part
		partCopy.FunctionCall = &call
		parts[i] = &partCopy
		calls = append(calls, &call)
	}
	return parts, calls
}

// markCallsNotToRun marks, under notRunKeyPrefix, the calls of one reply that must not run because of the others.
// anyParks reports whether the reply has a call that needs approval, and is not over the limit on calls.
func (g *writeGate) markCallsNotToRun(ctx agent.Context, calls []*genai.FunctionCall) (anyParks bool, _ error) {
	for _, call := range calls {
		ruling := g.rulingOn(ctx, call)
		reason := ""
		switch {
		case len(calls) > maxCallsPerReply:
			reason = fmt.Sprintf("your reply has %d calls, and the limit is %d.", len(calls), maxCallsPerReply)
		case ruling.Class == approval.Mutating && g.onMutation(ruling) != OnMutationApply:
			// The change is parked, or is a dry run. Neither runs now.
			anyParks = anyParks || g.onMutation(ruling) == OnMutationRequireApproval
		case anyParks:
			// A read or an applied change would run at once, and so before the parked call that the model put ahead of it.
			reason = "it follows a call that needs approval. Ask again afterwards."
		}
		if reason == "" {
			continue
		}
		if err := ctx.State().Set(notRunKeyPrefix+call.ID, reason); err != nil {
			return false, err
		}
	}
	return anyParks, nil
}

// passesControl reports whether a call is to a tool that beforeModel noted as a hand-off.
func (g *writeGate) passesControl(ctx agent.Context, call *genai.FunctionCall) bool {
	_, ok := g.handOffs.Load(agentTool{ctx.AgentName(), call.Name})
	return ok
}

// rulingOn judges a call in a model's reply, before ADK has looked up its tool. A hand-off counts as a read,
// and a call whose arguments cannot be normalized into plain JSON values counts as denied.
func (g *writeGate) rulingOn(ctx agent.Context, call *genai.FunctionCall) approval.Ruling {
	args, err := approval.Normalize(call.Args)
	switch {
	case g.passesControl(ctx, call):
		return approval.Ruling{Class: approval.ReadOnly}
	case err != nil:
		return approval.Ruling{Class: approval.Denied}
	}
	known, _ := g.servers.Load(agentTool{ctx.AgentName(), call.Name})
	server, _ := known.(string)
	return g.judge(approval.Call{Origin: approval.FromAgent, Agent: ctx.AgentName(), Server: server, Tool: call.Name, Args: args})
}

// postponeHandOffs keeps the calls that pass control to another agent from running. If a reply has one of those beside
// a parked call, ADK loses the parked call. ADK acts on some by their name, before any callback, so each is renamed.
// onToolError then gives the model the reason.
func (g *writeGate) postponeHandOffs(ctx agent.Context, calls []*genai.FunctionCall) error {
	const reason = "your reply also has a call that needs approval. Hand over again afterwards."
	for _, call := range calls {
		if !g.passesControl(ctx, call) {
			continue
		}
		call.Name = "postponed_" + call.Name
		if err := ctx.State().Set(notRunKeyPrefix+call.ID, reason); err != nil {
			return err
		}
	}
	return nil
}

// whyNotRun returns the reason that afterModel left if the other calls in the model's reply keep the current one from
// running, and otherwise "".
func whyNotRun(ctx agent.Context) string {
	stored, _ := ctx.State().Get(notRunKeyPrefix + ctx.FunctionCallID())
	reason, _ := stored.(string)
	return reason
}
