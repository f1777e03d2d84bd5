package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/upstream"
)

const (
	waitTool     = "mastbot_wait"
	withdrawTool = "mastbot_withdraw"
	planTool     = "mastbot_plan"
	// reasonArgument is offered on each tool that may need approval, and is no part of the call.
	reasonArgument = "mastbot_reason"

	instructions = "A call that changes something waits for a person's approval, so make the call rather than asking for permission. " +
		"For two or more changes that you already know, call " + planTool + " once. " +
		"If its result says that it has not run yet, call " + waitTool + " with the ID that it gives, and do not repeat the call."
)

// ownTools are offered to every caller, after the tools of the servers.
var ownTools = []*mcp.Tool{{
	Name: planTool,
	Description: "Make several changes with one approval. Use this whenever you already know the exact arguments of two or more calls " +
		"that change something, such as the same change to many items: separate calls would each interrupt a person. " +
		"The steps run in order, once each, and stop at the first that fails. The result has each step's outcome.",
	InputSchema: json.RawMessage(`{"type": "object", "required": ["steps", "reason"], "properties": {
		"steps": {"type": "array", "minItems": 1, "maxItems": 50, "items": {"type": "object", "required": ["tool", "args"], "properties": {
			"tool": {"type": "string", "description": "The name of another tool of this server"},
			"args": {"type": "object", "additionalProperties": true, "description": "All of its arguments"}}}},
		"reason": {"type": "string", "description": "Why, in a sentence or two, for the person who approves"}}}`),
}, {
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
func (g *Gateway) server(ctx context.Context, holder tokens.Holder) *mcp.Server {
	advice := g.Servers.Instructions(ctx, holder.Who(), holder.MayUse)
	capabilities := &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}
	library := g.Servers.Library(holder.Who(), holder.MayUse)
	if !library.IsEmpty() {
		capabilities.Resources = &mcp.ResourceCapabilities{}
		capabilities.Prompts = &mcp.PromptCapabilities{}
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "mastbot", Version: "1"}, &mcp.ServerOptions{
		Instructions: strings.TrimSpace(instructions + "\n\n" + jsonval.Text(g.Mask.Scrub(advice))),
		Capabilities: capabilities,
	})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if result, err := g.readLibrary(ctx, holder, library, request); result != nil || err != nil {
				return result, err
			}
			result, err := next(ctx, method, request)
			if err == nil {
				g.fillList(ctx, holder, library, result)
			}
			return result, err
		}
	})
	return server
}

// fillList puts a caller's own tools, resources or prompts in a result, if it is a list of those.
func (g *Gateway) fillList(ctx context.Context, holder tokens.Holder, library upstream.Library, result mcp.Result) {
	switch list := result.(type) {
	case *mcp.ListToolsResult:
		list.Tools = g.offered(ctx, holder)
		list.CacheScope = private
	case *mcp.ListResourcesResult:
		list.Resources = scrubbed(g, library.Resources(ctx))
		list.CacheScope = private
	case *mcp.ListResourceTemplatesResult:
		list.ResourceTemplates = scrubbed(g, library.Templates(ctx))
		list.CacheScope = private
	case *mcp.ListPromptsResult:
		list.Prompts = scrubbed(g, library.Prompts(ctx))
		list.CacheScope = private
	}
}

// private keeps a shared cache from giving one caller's answer to another.
const private = "private"

// offered lists the tools that a caller may use, by their prefixed names.
func (g *Gateway) offered(ctx context.Context, holder tokens.Holder) []*mcp.Tool {
	var tools []*mcp.Tool
	for _, t := range g.Servers.ToolsFor(ctx, holder.Who(), holder.MayUse) {
		spec := *t.Spec
		spec.Name = t.Name()
		// A call that may need approval must be able to answer in text alone, such as to say that it was edited.
		// Clients refuse that if the tool has an output schema, and they drop any text beside structured content.
		if !g.Policy.OnlyReads(spec.Name) {
			spec.OutputSchema = nil
			spec.InputSchema = withReason(t)
		}
		tools = append(tools, &spec)
	}
	return append(tools, ownTools...)
}

// declaresReason reports whether a tool may have its own argument named reasonArgument. Any mention in its schema counts.
func declaresReason(t *upstream.Tool) bool {
	return bytes.Contains(t.Schema, []byte(`"`+reasonArgument+`"`))
}

// withReason returns a tool's schema with reasonArgument added to its properties.
func withReason(t *upstream.Tool) any {
	var schema, properties map[string]json.RawMessage
	if declaresReason(t) || json.Unmarshal([]byte(jsonval.Compact(t.Spec.InputSchema)), &schema) != nil || schema == nil {
		return t.Spec.InputSchema
	}
	if json.Unmarshal(schema["properties"], &properties) != nil || properties == nil {
		properties = map[string]json.RawMessage{}
	}
	properties[reasonArgument] = json.RawMessage(`{"type": "string", "description": "Why, in a sentence, for the person who approves"}`)
	schema["properties"] = json.RawMessage(jsonval.Compact(properties))
	return schema
}
