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

// This file decides what a caller sees when it connects: the tools that it may use, the three tools that the gateway
// adds, and the instructions for its model. Calls to those tools are answered in calls.go.

const (
	waitTool     = "mastbot_wait"
	withdrawTool = "mastbot_withdraw"
	planTool     = "mastbot_plan"
	// reasonArgument is added to each tool that may need approval, so that the agent can tell the approver why it calls.
	// It is taken out again before the call is judged or run.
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

// serverFor returns an MCP server that answers one caller's messages other than tool calls. Nothing is registered with
// that server. A middleware answers reads of resources and prompts, and fills in the empty lists that the SDK returns.
func (g *Gateway) serverFor(ctx context.Context, holder tokens.Holder) *mcp.Server {
	serversInstructions := g.Servers.Instructions(ctx, holder.Who(), holder.MayUse)
	capabilities := &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}
	library := g.Servers.Library(holder.Who(), holder.MayUse) // the resources and prompts that the caller may read
	if !library.IsEmpty() {
		capabilities.Resources = &mcp.ResourceCapabilities{}
		capabilities.Prompts = &mcp.PromptCapabilities{}
	}
	safeInstructions := jsonval.StringOrJSON(g.Mask.HideKnownValues(serversInstructions))
	server := mcp.NewServer(&mcp.Implementation{Name: "mastbot", Version: "1"}, &mcp.ServerOptions{
		Instructions: strings.TrimSpace(instructions + "\n\n" + safeInstructions),
		Capabilities: capabilities,
	})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			result, err := g.readLibrary(ctx, holder, library, request)
			if result != nil || err != nil { // the request was for a resource or a prompt
				return result, err
			}
			result, err = next(ctx, method, request)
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
		list.Tools = g.offeredTools(ctx, holder)
		list.CacheScope = privateCacheScope
	case *mcp.ListResourcesResult:
		list.Resources = withoutOwnCredentials(g, library.Resources(ctx))
		list.CacheScope = privateCacheScope
	case *mcp.ListResourceTemplatesResult:
		list.ResourceTemplates = withoutOwnCredentials(g, library.Templates(ctx))
		list.CacheScope = privateCacheScope
	case *mcp.ListPromptsResult:
		list.Prompts = withoutOwnCredentials(g, library.Prompts(ctx))
		list.CacheScope = privateCacheScope
	}
}

// privateCacheScope keeps a shared cache from giving one caller's answer to another.
const privateCacheScope = "private"

// offeredTools lists the tools that a caller may use, and then ownTools. Each name includes its server's prefix, if any.
func (g *Gateway) offeredTools(ctx context.Context, holder tokens.Holder) []*mcp.Tool {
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
		tools = append(tools, withoutOwnCredentials(g, &spec))
	}
	return append(tools, ownTools...)
}

// declaresReason reports whether a tool may have its own argument named reasonArgument. Any mention in its schema counts.
// t.Schema is t.Spec.InputSchema as JSON text.
func declaresReason(t *upstream.Tool) bool {
	return bytes.Contains(t.Schema, []byte(`"`+reasonArgument+`"`))
}

// withReason returns a tool's input schema with reasonArgument added to its properties. It returns the schema unchanged
// if the tool has such an argument already, or if the schema is not a JSON object.
func withReason(t *upstream.Tool) any {
	if declaresReason(t) {
		return t.Spec.InputSchema
	}
	var schema, properties map[string]json.RawMessage
	err := json.Unmarshal(t.Schema, &schema)
	if err != nil || schema == nil {
		return t.Spec.InputSchema
	}
	err = json.Unmarshal(schema["properties"], &properties)
	if err != nil || properties == nil {
		properties = map[string]json.RawMessage{}
	}
	properties[reasonArgument] = json.RawMessage(`{"type": "string", "description": "Why, in a sentence, for the person who approves"}`)
	schema["properties"] = json.RawMessage(jsonval.Compact(properties))
	return schema
}
