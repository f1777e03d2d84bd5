package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/jsonval"
)

// Tool is one tool of one server.
type Tool struct {
	Spec   *mcp.Tool
	Schema json.RawMessage // of its arguments
	server *server
}

// Name has its server's prefix.
func (t *Tool) Name() string { return t.server.Prefix + t.Spec.Name }

// Server is its server's name.
func (t *Tool) Server() string { return t.server.name }

// Hinted reports whether its server calls it read-only, which only a trusted server's word makes so.
func (t *Tool) Hinted() bool { return t.Spec.Annotations != nil && t.Spec.Annotations.ReadOnlyHint }

// Call sends a call that may change something, once, and keeps up to limit bytes of its result. An error
// wraps approval.ErrNotStarted or approval.ErrOutcomeUnknown, unless the server itself gave it.
func (t *Tool) Call(ctx context.Context, args json.RawMessage, limit int) (Result, error) {
	return t.call(ctx, args, limit, t.server.live)
}

// Fetch is Call for a read, which can do without first making sure that the server is there.
func (t *Tool) Fetch(ctx context.Context, args json.RawMessage) (Result, error) {
	result, err := t.call(ctx, args, MaxBytes, t.server.recent)
	if errors.Is(err, errSessionLost) { // as after a restart
		return t.call(ctx, args, MaxBytes, t.server.recent)
	}
	return result, err
}

var errSessionLost = fmt.Errorf("%w: the MCP server does not know its session", approval.ErrNotStarted)

func (t *Tool) call(ctx context.Context, args json.RawMessage, limit int, connect func(context.Context) (*connection, error)) (Result, error) {
	session, err := connect(ctx)
	if err != nil {
		return Result{}, fmt.Errorf("%w: MCP server %s: %v", approval.ErrNotStarted, t.server.name, err)
	}
	return t.send(ctx, session, args, limit)
}

func (t *Tool) send(ctx context.Context, session *connection, args json.RawMessage, limit int) (Result, error) {
	srv, timeout := t.server, cmp.Or(t.server.Timeout, 5*time.Minute)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	limited, seen := observe(limited, limit)
	session.waiting.Add(1)
	defer session.waiting.Add(-1)
	decoded, err := within(limited, func() (*mcp.CallToolResult, error) {
		return session.CallTool(limited, &mcp.CallToolParams{Name: t.Spec.Name, Arguments: args})
	})
	if ctx.Err() == nil {
		session.overdue.Store(errors.Is(err, context.DeadlineExceeded))
	}
	kept := seen.kept()
	if seen.sessionLost() {
		srv.discard(session)
	}
	switch refusal := seen.turnedAway(); {
	case kept != nil:
		kept.Typed = HasResultTypes(session.InitializeResult().ProtocolVersion)
		return *kept, nil
	case refusal != "" && seen.sessionLost():
		return Result{}, errSessionLost
	case refusal != "":
		return Result{}, fmt.Errorf("%w: MCP server %s: %s", approval.ErrNotStarted, srv.name, refusal)
	case answered(err):
		return Result{}, errors.New(srv.redact(err.Error()))
	case errors.Is(err, context.DeadlineExceeded):
		return Result{}, fmt.Errorf("%w: MCP server %s gave no answer in %s", approval.ErrOutcomeUnknown, srv.name, timeout)
	case err != nil:
		return Result{}, fmt.Errorf("%w: lost MCP server %s: %s", approval.ErrOutcomeUnknown, srv.name, srv.redact(err.Error()))
	}
	text, err := json.Marshal(decoded) // its event was spread over lines, and so reached the SDK
	return Result{JSON: text, Size: len(text)}, err
}

// HasResultTypes reports whether a revision of MCP wants a resultType in each result.
func HasResultTypes(revision string) bool { return revision >= "2026-07-28" }

// answered reports whether err is the server's own reply. The SDKs use the codes
// from -32000 to -32005 for timeouts and lost connections.
func answered(err error) bool {
	reply, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && (reply.Code > -32000 || reply.Code < -32005)
}

// Read makes the call of a preview. It returns the structured result, or else the text, parsed if that is JSON.
func (t *Tool) Read(ctx context.Context, args approval.Args) (any, error) {
	result, err := t.Call(ctx, json.RawMessage(jsonval.Compact(args)), MaxBytes)
	if err == nil && result.Cut {
		err = fmt.Errorf("its result is %d bytes, and the limit is 16 MiB", result.Size)
	}
	if err != nil {
		return nil, err
	}
	value, err := result.Value()
	text, isText := value["output"].(string)
	if parsed, _, notJSON := jsonval.Decode([]byte(text)); isText && notJSON == nil {
		return parsed, err
	}
	return value["output"], err
}
