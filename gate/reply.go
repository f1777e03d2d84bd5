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

const (
	maxCallsPerReply = 20
	// reservedPrefix begins the names of the calls by which ADK asks its client for something.
	reservedPrefix = "adk_request_"
	// notRunKeyPrefix marks a call that must not run, and holds the reason.
	notRunKeyPrefix = session.KeyPrefixTemp + "mast_not_run_"
)

type agentTool struct{ agent, tool string }

// beforeModel notes each tool's server, and which tools are hand-offs. A hand-off passes control to another agent.
// It refuses a request that has a tool which would skip the gate.
func (g *writeGate) beforeModel(ctx agent.Context, req *model.LLMRequest) (*model.LLMResponse, error) {
	if err := aborted(ctx.State()); err != nil {
		return nil, err
	}
	for name, t := range req.Tools {
		g.servers.Store(agentTool{ctx.AgentName(), name}, tree.ServerOf(t))
		if isHandOff(t) {
			g.handOffs.Store(agentTool{ctx.AgentName(), name}, true)
		}
	}
	return nil, checkRequest(req)
}

// afterModel prepares a model's reply so that its calls can be parked, which is to wait for approval. Each call gets an ID of ours,
// since models repeat theirs and ADK would pair a call with another's result.
func (g *writeGate) afterModel(ctx agent.Context, resp *model.LLMResponse, _ error) (*model.LLMResponse, error) {
	if resp == nil || resp.Content == nil || resp.Partial {
		return nil, nil
	}
	// Only ADK may write a result or one of its own calls, such as the confirmation that makes a card.
	parts := slices.DeleteFunc(slices.Clone(resp.Content.Parts), func(part *genai.Part) bool { return part != nil && part.FunctionResponse != nil })
	var calls []*genai.FunctionCall
	for i, part := range parts {
		if part != nil && part.FunctionCall != nil {
			own, call := *part, *part.FunctionCall
			call.ID = "mast-" + rand.Text()[:16]
			if strings.HasPrefix(call.Name, reservedPrefix) {
				call.Name = "reserved_" + call.Name // no tool has that name, and the model is told so
			}
			own.FunctionCall = &call
			parts[i] = &own
			calls = append(calls, &call)
		}
	}
	parks := false
	for _, call := range calls {
		notRun := ""
		switch ruling := g.rulingOn(ctx, call); {
		case len(calls) > maxCallsPerReply:
			notRun = fmt.Sprintf("your reply has %d calls, and the limit is %d.", len(calls), maxCallsPerReply)
		case ruling.Class == approval.Mutating:
			parks = parks || g.onMutation(ruling) == OnMutationRequireApproval
		case parks: // it changes nothing, and would run before the parked call that it follows
			notRun = "it follows a call that needs approval. Ask again afterwards."
		}
		if notRun != "" {
			if err := ctx.State().Set(notRunKeyPrefix+call.ID, notRun); err != nil {
				return nil, err
			}
		}
	}
	if parks {
		parts = g.withoutHandOffs(ctx, parts)
	}
	resp.Content = &genai.Content{Role: resp.Content.Role, Parts: parts}
	return nil, nil
}

func (g *writeGate) passesControl(ctx agent.Context, call *genai.FunctionCall) bool {
	_, ok := g.handOffs.Load(agentTool{ctx.AgentName(), call.Name})
	return ok
}

// rulingOn judges a call in a model's reply, before ADK has looked up its tool. A hand-off counts as a read,
// and a call whose arguments cannot be normalized counts as denied.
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

// withoutHandOffs drops the calls that pass control to another agent: beside
// one of those, ADK loses a parked call.
func (g *writeGate) withoutHandOffs(ctx agent.Context, parts []*genai.Part) []*genai.Part {
	// Gemini signs a reply's first call, and wants that back. So a dropped call's signature moves to the next call.
	var signature []byte
	return slices.DeleteFunc(parts, func(part *genai.Part) bool {
		if part == nil || part.FunctionCall == nil {
			return false
		}
		if part.ThoughtSignature == nil {
			part.ThoughtSignature = signature
		}
		drop := g.passesControl(ctx, part.FunctionCall)
		signature = nil
		if drop {
			signature = part.ThoughtSignature
		}
		return drop
	})
}
