package mcptools

import (
	"context"
	"encoding/json"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/model"
	"google.golang.org/adk/v2/tool/toolutils"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/upstream"
)

// readLimit is how many bytes of a result are kept. It is more than the agent is given, so that the later cut to the
// agent's limit can keep the result's structure.
const readLimit = 1 << 20

// remoteTool is an MCP server's tool in the form that ADK calls. Preview and CheckArguments are not part of that form:
// mastbot finds them by type assertion.
//
// Each call is made for upstream.HostedAgentFrom(ctx), which names the person whom the agent works for. That decides whose
// account is used on a server that people sign in to.
type remoteTool struct{ *upstream.Tool }

func (t *remoteTool) Description() string { return t.Spec.Description }
func (t *remoteTool) IsLongRunning() bool { return false }

func (t *remoteTool) Declaration() *genai.FunctionDeclaration {
	return &genai.FunctionDeclaration{Name: t.Name(), Description: t.Description(), ParametersJsonSchema: t.Spec.InputSchema}
}

// ProcessRequest adds the tool to a request to the model. ADK calls it before each one.
func (t *remoteTool) ProcessRequest(_ agent.Context, req *model.LLMRequest) error {
	return toolutils.PackTool(req, t)
}

// Run sends the call once. Its result is {"output": the structured content, or else the text}. A failure that the
// tool itself reports is returned as an error.
func (t *remoteTool) Run(ctx agent.Context, args any) (map[string]any, error) {
	if object, _ := args.(map[string]any); object == nil {
		args = map[string]any{} // MCP wants an object even if there are no arguments
	}
	result, err := t.Call(ctx, upstream.HostedAgentFrom(ctx), json.RawMessage(jsonval.Compact(args)), readLimit)
	if err != nil {
		return nil, err
	}
	return result.Value()
}

// Preview makes the read-only call of a preview.
func (t *remoteTool) Preview(ctx context.Context, args approval.Args) (any, error) {
	return t.ReadForPreview(ctx, upstream.HostedAgentFrom(ctx), args)
}

// CheckArguments says why an approved call no longer fits the tool as its server defines it now.
func (t *remoteTool) CheckArguments(ctx context.Context, args approval.Args) error {
	return t.Check(ctx, upstream.HostedAgentFrom(ctx), args)
}
