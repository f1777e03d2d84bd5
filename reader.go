package mastbot

import (
	"cmp"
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

func (r reader) ServerOf(ctx context.Context, call approval.Call) string {
	if t, _ := r.servers.ToolFor(ctx, upstream.WhoMakes(call), call.Tool, upstream.Any); t != nil {
		return t.Server()
	}
	return ""
}

func (r reader) RunsAsPerson(server string) bool { return r.servers.RunsAsPerson(server) }

func (r reader) Read(ctx context.Context, call approval.Call) (any, error) {
	who := upstream.WhoMakes(call)
	if call.Origin == approval.FromAgent && r.agent != nil {
		return tree.Reader{Root: r.agent}.Read(upstream.WithPerson(ctx, who.Person), call)
	}
	t, err := r.servers.ToolFor(ctx, who, call.Tool, func(server string) bool { return server == call.Server })
	if t == nil {
		return nil, fmt.Errorf("%w: %w", approval.ErrNotStarted, cmp.Or(err, fmt.Errorf("there is no tool named %s", call.Tool)))
	}
	return t.Read(ctx, who, call.Args)
}

func (r reader) Describe(ctx context.Context, call approval.Call) (approval.Call, json.RawMessage, error) {
	who := upstream.WhoMakes(call)
	remote, unusable := r.servers.ToolFor(ctx, who, call.Tool, upstream.Any)
	if call.Origin == approval.FromAgent && r.agent != nil {
		t, owner, err := tree.Reader{Root: r.agent}.Find(upstream.WithPerson(ctx, who.Person), call)
		if err != nil {
			return call, nil, cmp.Or(unusable, err)
		}
		call.Agent = owner
		call.Server = tree.ServerOf(t)
		return call, tree.SchemaOf(t), nil
	}
	if remote == nil {
		return call, nil, cmp.Or(unusable, fmt.Errorf("there is no tool named %s", call.Tool))
	}
	call.Server = remote.Server()
	return call, remote.Schema, nil
}
