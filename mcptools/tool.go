package mcptools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/model"
	"google.golang.org/adk/v2/tool/toolutils"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
)

type remoteTool struct {
	server *server
	spec   *mcp.Tool
}

func (t *remoteTool) Name() string        { return t.server.Prefix + t.spec.Name }
func (t *remoteTool) Description() string { return t.spec.Description }
func (t *remoteTool) IsLongRunning() bool { return false }

// Server makes the server's name part of each call's digest.
func (t *remoteTool) Server() string { return t.server.name }

func (t *remoteTool) Declaration() *genai.FunctionDeclaration {
	return &genai.FunctionDeclaration{Name: t.Name(), Description: t.Description(), ParametersJsonSchema: t.spec.InputSchema}
}

func (t *remoteTool) ProcessRequest(_ agent.Context, req *model.LLMRequest) error {
	return toolutils.PackTool(req, t)
}

// Run sends the call once. Its result is {"output": the structured content, or else the text}.
func (t *remoteTool) Run(ctx agent.Context, args any) (map[string]any, error) {
	session, err := t.server.live(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: MCP server %s: %v", approval.ErrNotStarted, t.server.name, err)
	}
	if object, _ := args.(map[string]any); object == nil {
		args = map[string]any{}
	}
	timeout := cmp.Or(t.server.Timeout, 5*time.Minute)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	session.waiting.Add(1)
	defer session.waiting.Add(-1)
	result, err := within(limited, func() (*mcp.CallToolResult, error) {
		return session.CallTool(limited, &mcp.CallToolParams{Name: t.spec.Name, Arguments: args})
	})
	if ctx.Err() == nil {
		session.overdue.Store(errors.Is(err, context.DeadlineExceeded))
	}
	switch {
	case answered(err):
		return nil, errors.New(t.server.redact(err.Error()))
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("%w: MCP server %s gave no answer in %s", approval.ErrOutcomeUnknown, t.server.name, timeout)
	case err != nil:
		return nil, fmt.Errorf("%w: lost MCP server %s: %s", approval.ErrOutcomeUnknown, t.server.name, t.server.redact(err.Error()))
	case result.NeedsInput():
		return nil, errors.New("the server asked for further input, which mastbot does not give")
	case result.IsError:
		return nil, errors.New(cmp.Or(textOf(result), "the tool gave an error with no text"))
	case result.StructuredContent != nil:
		return map[string]any{"output": result.StructuredContent}, nil
	}
	return map[string]any{"output": textOf(result)}, nil
}

// answered reports whether err is the server's own reply. The SDKs use the codes
// from -32000 to -32005 for timeouts and lost connections.
func answered(err error) bool {
	reply, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && (reply.Code > -32000 || reply.Code < -32005)
}

func textOf(result *mcp.CallToolResult) string {
	var texts []string
	for _, content := range result.Content {
		switch c := content.(type) {
		case *mcp.TextContent:
			texts = append(texts, c.Text)
		case *mcp.EmbeddedResource:
			if c.Resource != nil {
				texts = append(texts, cmp.Or(c.Resource.Text, c.Resource.URI))
			}
		case *mcp.ResourceLink:
			texts = append(texts, c.URI)
		default:
			texts = append(texts, "(content that is not text was left out)")
		}
	}
	return strings.Join(texts, "\n")
}
