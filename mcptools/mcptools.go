// Package mcptools offers the tools of MCP servers to an ADK agent.
//
// Unlike ADK's own mcptoolset, it never sends a call twice: when a connection is lost or a call times out, the error
// wraps approval.ErrOutcomeUnknown. A server that has died is started again for the next call, and a server that cannot
// list its tools keeps its last list.
//
// Start at [Connect], whose [Set] goes in an agent's Toolsets.
package mcptools

import (
	"context"
	"log/slog"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/tool"

	"github.com/mastbot/mastbot/internal/upstream"
)

// Server says how to reach one MCP server. Its fields stand for the keys under mcp_servers in docs/configuration.md:
// Command, Args, Env and Dir, or URL, Headers and OAuth; and Tools, Resources, Prefix, TrustReadOnlyHints, Shared and Timeout.
type Server = upstream.Server

// OAuth says how people sign in to a server. It has the fields AsPerson, ClientID, ClientSecret and Scopes.
type OAuth = upstream.OAuth

// Set is the tools of several servers, as one ADK toolset.
type Set struct{ servers *upstream.Set }

// Connect starts or reaches every server and lists its tools. Two tools with one name are an error.
func Connect(ctx context.Context, servers map[string]Server, log *slog.Logger) (*Set, error) {
	return wrap(upstream.Connect(ctx, servers, log))
}

// Start is like Connect, but goes on without a server that does not answer within a few seconds, and keeps trying it.
// Give the Set to the bot too, in mastbot.Config.Servers, so that callers can reach its tools through the gateway.
func Start(ctx context.Context, servers map[string]Server, log *slog.Logger) (*Set, error) {
	return wrap(upstream.Start(ctx, servers, log))
}

func wrap(servers *upstream.Set, err error) (*Set, error) {
	if err != nil {
		return nil, err
	}
	return &Set{servers}, nil
}

// Name implements tool.Toolset.
func (s *Set) Name() string { return "mcp" }

// Tools implements tool.Toolset. It returns the tools that are the same for everyone. If the agent works for a person,
// it adds the tools that this person has on the servers that they are signed in to. It leaves out a server that needs a
// sign-in and has none. With a nil ctx it gives only the tools that are the same for everyone, and does no I/O.
func (s *Set) Tools(ctx agent.ReadonlyContext) (tools []tool.Tool, _ error) {
	found := s.servers.Tools()
	if ctx != nil {
		who := upstream.HostedAgentFrom(ctx)
		found = s.servers.ToolsFor(ctx, who, upstream.AnyServer)
	}
	for _, t := range found {
		tools = append(tools, &remoteTool{t})
	}
	return tools, nil
}

// ReadOnly reports whether the tool's server marks it with MCP's readOnlyHint, and has TrustReadOnlyHints set.
func (s *Set) ReadOnly(name string) bool { return s.servers.ReadOnly(name) }

// Unmatched returns an error that names each glob in a server's Tools that matches none of its tools.
func (s *Set) Unmatched() error { return s.servers.Unmatched() }

// Upstream returns the connections behind the Set. It is meant for mastbot's own packages.
func (s *Set) Upstream() *upstream.Set { return s.servers }

// Close disconnects, and ends the child processes.
func (s *Set) Close() { s.servers.Close() }
