package gateway

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

const (
	waitTool     = "mastbot_wait"
	withdrawTool = "mastbot_withdraw"

	instructions = "A call that changes something waits for a person's approval, so make the call rather than asking for permission. " +
		"If its result says that it has not run yet, call " + waitTool + " with the ID that it gives, and do not repeat the call."
)

// ownTools are offered to every caller, after the tools of the servers.
var ownTools = []*mcp.Tool{{
	Name:        waitTool,
	Description: "Wait for a call that has not run yet, and get its result.",
	Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
	InputSchema: json.RawMessage(`{"type": "object", "required": ["id"], "properties": {
		"id": {"type": "string", "description": "The request's ID"},
		"attempt": {"type": "integer", "description": "1 for the first wait on this request, then 2, and so on"}}}`),
}, {
	Name:        withdrawTool,
	Description: "Withdraw a call that has not run yet.",
	InputSchema: json.RawMessage(`{"type": "object", "required": ["id"], "properties": {"id": {"type": "string", "description": "The request's ID"}}}`),
}}

// server returns the MCP server that answers a caller's messages other than tool calls.
func (g *Gateway) server(holder tokens.Holder) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "mastbot", Version: "1"}, &mcp.ServerOptions{
		Instructions: strings.TrimSpace(instructions + "\n\n" + jsonval.Text(g.Mask.Scrub(g.Servers.Instructions(holder.MayUse)))),
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
	})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, request)
			if list, isList := result.(*mcp.ListToolsResult); isList && err == nil {
				list.Tools = g.offered(holder)
				list.CacheScope = "private"
			}
			return result, err
		}
	})
	return server
}

// offered lists the tools that a caller may use, by their prefixed names.
func (g *Gateway) offered(holder tokens.Holder) []*mcp.Tool {
	var tools []*mcp.Tool
	for _, t := range g.Servers.Tools() {
		if !holder.MayUse(t.Server()) {
			continue
		}
		spec := *t.Spec
		spec.Name = t.Name()
		// Clients drop the text beside structured content, and refuse text alone where there is
		// a schema. A call that can be edited must be able to say so.
		if !g.Policy.OnlyReads(spec.Name) {
			spec.OutputSchema = nil
		}
		tools = append(tools, &spec)
	}
	return append(tools, ownTools...)
}
