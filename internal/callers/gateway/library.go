package gateway

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/upstream"
)

// This file relays MCP's resources and prompts from the servers to a caller. Those that one caller may read are called
// its library. Reading them needs no approval.

// readLibrary answers a request for a resource or a prompt, and logs it as a read. For any other request, both the
// result and the error are nil. library must be holder's.
func (g *Gateway) readLibrary(
	ctx context.Context, holder tokens.Holder, library upstream.Library, request mcp.Request,
) (mcp.Result, error) {
	logRead := func(method string, args approval.Args) {
		calls.LogRead(ctx, g.Log, approval.Call{Tool: method, Caller: holder.Name, Args: args}, holder.Owner, g.Mask)
	}
	refusal := func(err error) error {
		return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: jsonval.StringOrJSON(g.Mask.HideKnownValues(err.Error()))}
	}
	switch params := request.GetParams().(type) {
	case *mcp.ReadResourceParams:
		logRead("resources/read", approval.Args{"uri": params.URI})
		result, err := library.Read(ctx, params.URI)
		if err != nil {
			return nil, refusal(err)
		}
		answer := &mcp.ReadResourceResult{Contents: withoutOwnCredentials(g, result.Contents)}
		answer.CacheScope = privateCacheScope
		return answer, nil
	case *mcp.GetPromptParams:
		logRead("prompts/get", approval.Args{"name": params.Name})
		result, err := library.Prompt(ctx, params.Name, params.Arguments)
		if err != nil {
			return nil, refusal(err)
		}
		return &mcp.GetPromptResult{Description: withoutOwnCredentials(g, result.Description), Messages: withoutOwnCredentials(g, result.Messages)}, nil
	}
	return nil, nil
}

// withoutOwnCredentials returns something that a server said, without the bot's own credentials. It is a copy only if
// it held one.
func withoutOwnCredentials[T any](g *Gateway, said T) (clean T) {
	text := []byte(jsonval.Compact(said))
	hidden := g.Mask.HideKnownValuesInJSON(text)
	if bytes.Equal(hidden, text) {
		return said
	}
	_ = json.Unmarshal(hidden, &clean) // a T's JSON decodes into a T
	return clean
}
