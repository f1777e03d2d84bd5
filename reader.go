package mastbot

import (
	"context"
	"encoding/json"
	"fmt"

	"google.golang.org/adk/v2/agent"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/tree"
	"github.com/mastbot/mastbot/internal/upstream"
)

// reader finds a call's tool for package requests, and makes the reads of previews and postchecks. It uses the hosted
// agent's tools for that agent's calls, and the MCP servers' tools for a caller's.
type reader struct {
	servers *upstream.Set
	agent   agent.Agent // nil if the bot hosts none
}

// ServerOf names the MCP server that has a call's tool, among those open to whoever makes the call. It returns "" if
// there is none.
func (r reader) ServerOf(ctx context.Context, call approval.Call) string {
	if t, _ := r.servers.ToolFor(ctx, upstream.WhoMakes(call), call.Tool, upstream.AnyServer); t != nil {
		return t.Server()
	}
	return ""
}

// RunsAsPerson reports whether a server's calls are made with the account of whoever asked.
func (r reader) RunsAsPerson(server string) bool { return r.servers.RunsAsPerson(server) }

// MayRunAsPerson reports whether a call's tool is on such a server. If one of those cannot be asked for its tools, it
// counts as having any tool that is found nowhere else.
func (r reader) MayRunAsPerson(ctx context.Context, call approval.Call) bool {
	t, unusable := r.servers.ToolFor(ctx, upstream.WhoMakes(call), call.Tool, r.RunsAsPerson)
	if unusable == nil {
		return t != nil
	}
	found, _, err := r.Describe(ctx, call)
	return err != nil || r.RunsAsPerson(found.Server)
}

// Read makes the read-only call of a preview or a postcheck, and returns its result. For a caller, the tool must be on
// the server that the call names.
func (r reader) Read(ctx context.Context, call approval.Call) (any, error) {
	who := upstream.WhoMakes(call)
	if call.Origin == approval.FromAgent && r.agent != nil {
		// The person travels in the context, since ADK gives a toolset nothing else by which to choose their account.
		return tree.Reader{Root: r.agent}.Read(upstream.WithPerson(ctx, who.Person), call)
	}
	isCallsServer := func(server string) bool { return server == call.Server }
	t, unusable := r.servers.ToolFor(ctx, who, call.Tool, isCallsServer)
	if t == nil {
		return nil, fmt.Errorf("%w: %w", approval.ErrNotStarted, whyNoTool(call.Tool, unusable))
	}
	return t.ReadForPreview(ctx, who, call.Args)
}

// Describe finds a call's tool. It returns the call with its Server filled in, and its Agent too if it is the hosted
// agent's. It also returns the tool's input schema. The error says why whoever makes the call cannot use the tool.
func (r reader) Describe(ctx context.Context, call approval.Call) (approval.Call, json.RawMessage, error) {
	who := upstream.WhoMakes(call)
	// unusable says why a server that may have the tool cannot be used, as when the person is not signed in to it.
	remote, unusable := r.servers.ToolFor(ctx, who, call.Tool, upstream.AnyServer)
	if call.Origin == approval.FromAgent && r.agent != nil {
		t, agentName, err := tree.Reader{Root: r.agent}.Find(upstream.WithPerson(ctx, who.Person), call)
		if err != nil && unusable != nil { // the server's reason says more than that the tool was not found
			return call, nil, unusable
		}
		if err != nil {
			return call, nil, err
		}
		call.Agent = agentName
		call.Server = tree.ServerOf(t)
		return call, tree.SchemaOf(t), nil
	}
	if remote == nil {
		return call, nil, whyNoTool(call.Tool, unusable)
	}
	call.Server = remote.Server()
	return call, remote.Schema, nil
}

// whyNoTool is the error for a tool that was not found. unusable, if it is not nil, says why a server that may have the
// tool cannot be used.
func whyNoTool(name string, unusable error) error {
	if unusable != nil {
		return unusable
	}
	return fmt.Errorf("there is no tool named %s", name)
}
