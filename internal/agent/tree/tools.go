package tree

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file lists an ADK agent's tools, and calls a read-only one for a preview or a postcheck. ADK expects both to
// happen during a run of the agent. So they are given a detached context, which stands in for such a run.

// Tools lists the tools of an agent and of every agent below it.
func Tools(ctx context.Context, root agent.Agent) ([]tool.Tool, error) {
	var all []tool.Tool
	for _, a := range All(root) {
		own, err := ownTools(ctx, a)
		if err != nil {
			return nil, err
		}
		all = append(all, own...)
	}
	return all, nil
}

func ownTools(ctx context.Context, a agent.Agent) ([]tool.Tool, error) {
	llm, ok := AsLLM(a)
	if !ok { // Only an LLM agent has tools.
		return nil, nil
	}
	own := slices.Clone(*llm.Tools)
	for _, set := range *llm.Toolsets {
		toolCtx, err := detachedToolContext(ctx, a)
		if err != nil {
			return nil, err
		}
		tools, err := set.Tools(toolCtx)
		if err != nil {
			return nil, fmt.Errorf("toolset %s: %w", set.Name(), err)
		}
		own = append(own, tools...)
	}
	return own, nil
}

// Runnable is a tool that can be called.
type Runnable interface {
	tool.Tool
	Run(ctx agent.Context, args any) (map[string]any, error)
}

// Previewable is a tool with its own way to make a preview's call, as an MCP server's has.
type Previewable interface {
	Preview(ctx context.Context, args approval.Args) (any, error)
}

// Reader calls the read-only tools of an agent and its sub-agents, outside any turn.
type Reader struct{ Root agent.Agent }

// Read returns a tool's structured result, or else its text, parsed if that is JSON. The caller must have
// checked that the tool is read-only. If the tool cannot be found, the error wraps approval.ErrNotStarted.
func (r Reader) Read(ctx context.Context, call approval.Call) (any, error) {
	t, _, err := r.Find(ctx, call)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", approval.ErrNotStarted, err)
	}
	if remote, ok := t.(Previewable); ok {
		return remote.Preview(ctx, call.Args)
	}
	output, err := runDetached(ctx, r.Root, t, call.Args)
	if err != nil {
		return nil, err
	}
	// The trip through JSON turns the tool's own Go types into plain maps and slices.
	result, _, err := jsonval.Decode([]byte(jsonval.Compact(output)))
	return result, err
}

// Find returns the tool of a call, and the name of the agent that has it. It looks among the tools of the calling
// agent and those below it first, and then among all.
func (r Reader) Find(ctx context.Context, call approval.Call) (_ Runnable, owner string, _ error) {
	callingAgent := cmp.Or(r.Root.FindAgent(call.Agent), r.Root)
	for _, a := range slices.Concat(All(callingAgent), All(r.Root)) {
		tools, err := ownTools(ctx, a)
		if err != nil {
			return nil, "", err
		}
		for _, t := range tools {
			if runnable, ok := t.(Runnable); ok && t.Name() == call.Tool {
				return runnable, a.Name(), nil
			}
		}
	}
	return nil, "", fmt.Errorf("the agent has no tool named %s", call.Tool)
}

// runDetached calls a read-only tool outside any turn, and waits no longer than ctx allows.
func runDetached(ctx context.Context, a agent.Agent, t Runnable, args approval.Args) (approval.Args, error) {
	toolCtx, err := detachedToolContext(ctx, a)
	if err != nil {
		return nil, err
	}
	var output approval.Args
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v", cause)
			}
			done <- err
		}()
		output, err = t.Run(toolCtx, args)
	}()
	select {
	case err := <-done:
		return output, err
	case <-ctx.Done():
		return nil, fmt.Errorf("the tool did not answer in time: %w", ctx.Err())
	}
}

// detachedToolContext makes a tool context with an empty session that nothing keeps.
func detachedToolContext(ctx context.Context, a agent.Agent) (agent.Context, error) {
	invocation, err := Detached(ctx, a)
	if err != nil {
		return nil, err
	}
	return agent.NewToolContext(invocation, "", nil, nil), nil // with no call ID, event actions or confirmation
}

// Detached makes an invocation of an agent outside any turn, with an empty session that nothing keeps.
func Detached(ctx context.Context, a agent.Agent) (agent.InvocationContext, error) {
	created, err := session.InMemoryService().Create(ctx, &session.CreateRequest{AppName: "mastbot", UserID: "mastbot"})
	if err != nil {
		return nil, err
	}
	return detached{ctx, a, created.Session}, nil
}

// detached implements agent.InvocationContext with only an agent and a session.
type detached struct {
	context.Context
	agent   agent.Agent
	session session.Session
}

func (d detached) Agent() agent.Agent                                                { return d.agent }
func (d detached) Session() session.Session                                          { return d.session }
func (d detached) InvocationID() string                                              { return d.session.ID() }
func (d detached) WithICDelta(*agent.InvocationContextDelta) agent.InvocationContext { return d }
func (detached) Artifacts() agent.Artifacts                                          { return nil }
func (detached) Memory() agent.Memory                                                { return nil }
func (detached) Branch() string                                                      { return "" }
func (detached) IsolationScope() string                                              { return "" }
func (detached) UserContent() *genai.Content                                         { return nil }
func (detached) RunConfig() *agent.RunConfig                                         { return &agent.RunConfig{} }
func (detached) EndInvocation()                                                      {}
func (detached) Ended() bool                                                         { return false }
func (detached) ResumedInput(string) (any, bool)                                     { return nil, false }

func (d detached) WithContext(ctx context.Context) agent.InvocationContext {
	d.Context = ctx
	return d
}

// ServerOf names a tool's MCP server, or is "" if it has none.
func ServerOf(t any) string {
	if remote, ok := t.(interface{ Server() string }); ok {
		return remote.Server()
	}
	return ""
}
