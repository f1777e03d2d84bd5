package upstream

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests/calls"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/schema"
)

// This file calls a tool. Its main job is to tell, when a call fails, whether the tool may have run.
// There are three ways to call: Call for anything that may change something, Fetch for a read that the gateway passes
// on, and ReadForPreview for the read of a preview or a postcheck. Each takes an OnBehalfOf, which picks the call's
// session and account.

// Tool is one tool of one server.
type Tool struct {
	Spec   *mcp.Tool       // as the server lists it, so its Name lacks the prefix that the configuration may add
	Schema json.RawMessage // of its arguments
	server *server
	// headerArgs lists the arguments that a call over HTTP repeats in its headers.
	headerArgs []headerArg
}

// Input is what a call gives its tool.
type Input struct {
	Args json.RawMessage `json:"arguments"`
	// A server may answer a call by asking for more input. The call is then made again, with the server's own State
	// and the Responses to its questions. Only Fetch sends them.
	State     string          `json:"requestState,omitempty"`
	Responses json.RawMessage `json:"inputResponses,omitempty"`
}

// Name returns the name that agents call the tool by, which begins with its server's Prefix.
func (t *Tool) Name() string { return t.server.Prefix + t.Spec.Name }

// Server returns the name of the tool's server, as the configuration gives it.
func (t *Tool) Server() string { return t.server.name }

// HintedReadOnly reports whether the tool's server calls it read-only. [Set.ReadOnly] also checks that the server is trusted.
func (t *Tool) HintedReadOnly() bool {
	return t.Spec.Annotations != nil && t.Spec.Annotations.ReadOnlyHint
}

// Call sends a call that may change something, at most once, and keeps up to limit bytes of its result. It pings the
// server first, since finding a dead session with the call itself would leave the outcome unknown.
//
// An error wraps approval.ErrNotStarted if the call cannot have reached the tool, and approval.ErrOutcomeUnknown if it
// may have. Any other error is the server's own reply. A tool's own failure is not an error here: [Result.Value] returns it.
func (t *Tool) Call(ctx context.Context, who OnBehalfOf, args json.RawMessage, limit int) (Result, error) {
	return t.call(ctx, who, Input{Args: args}, limit, (*client).pingedSession)
}

// Check returns an error if an approved call no longer fits the tool, or if the server cannot be asked. It goes by
// the tools of the caller's own session, since a server that has restarted may have changed them. Check is not cut
// short when ctx ends.
func (t *Tool) Check(ctx context.Context, who OnBehalfOf, args approval.Args) error {
	ctx = context.WithoutCancel(ctx)
	c, done, err := t.server.clientFor(ctx, who)
	if err != nil {
		return t.notStarted(err)
	}
	defer done()
	tools, err := c.currentTools(ctx)
	if err != nil {
		return t.notStarted(err)
	}
	i := slices.IndexFunc(tools, func(now *Tool) bool { return now.Spec.Name == t.Spec.Name })
	isGone := i < 0
	if isGone || !bytes.Equal(tools[i].Schema, t.Schema) {
		t.server.listAgain() // the Set's own list is out of date
	}
	if isGone {
		return calls.ToolGone(t.Name())
	}
	return calls.Fit(args, schema.Parse(tools[i].Schema))
}

// notStarted is the error for a call that cannot have reached the tool.
func (t *Tool) notStarted(cause error) error {
	return fmt.Errorf("%w: MCP server %s: %v", approval.ErrNotStarted, t.server.name, cause)
}

// Fetch is like Call, but only for a read. It skips the ping, unless the session's last call timed out. It sends the
// call once more if the server has lost the session. It keeps up to MaxBytes of the result.
func (t *Tool) Fetch(ctx context.Context, who OnBehalfOf, in Input) (Result, error) {
	result, err := t.call(ctx, who, in, MaxBytes, (*client).unpingedSession)
	if errors.Is(err, errSessionLost) { // as after a restart
		return t.call(ctx, who, in, MaxBytes, (*client).unpingedSession)
	}
	return result, err
}

var errSessionLost = fmt.Errorf("%w: the MCP server does not know its session", approval.ErrNotStarted)

// sessionGetter is (*client).pingedSession or (*client).unpingedSession.
type sessionGetter func(*client, context.Context) (*connection, error)

// call finds the client and the session of who, and sends one call there.
func (t *Tool) call(ctx context.Context, who OnBehalfOf, in Input, limit int, getSession sessionGetter) (Result, error) {
	c, done, err := t.server.clientFor(ctx, who)
	if err != nil {
		return Result{}, t.notStarted(err)
	}
	defer done()
	session, err := getSession(c, ctx)
	if err != nil {
		return Result{}, t.notStarted(err)
	}
	if string(in.Args) == "null" {
		in.Args = json.RawMessage("{}")
	}
	return t.send(ctx, c, session, in, limit)
}

// send makes one call on a session. It tells from what the transport saw whether a failed call can have reached the
// tool.
func (t *Tool) send(ctx context.Context, c *client, session *connection, in Input, limit int) (Result, error) {
	srv := t.server
	timeout := cmp.Or(srv.Timeout, 5*time.Minute)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if deadline, ok := ctx.Deadline(); ok { // an error must name the limit that comes first, such as a preview's
		timeout = min(timeout, max(time.Until(deadline), 0).Round(100*time.Millisecond))
	}
	// While a call waits, the session does not look stuck, even if another call has timed out.
	session.waiting.Add(1)
	defer session.waiting.Add(-1)
	sendOnce := c.callOverHTTP
	if session.child != nil {
		sendOnce = callChild
	}
	seen, err := sendOnce(limited, session, t, in, limit)
	if ctx.Err() == nil { // a call that its own caller cut short says nothing of the server's health
		session.overdue.Store(errors.Is(err, context.DeadlineExceeded))
	}
	if seen.sessionLost() {
		c.discard(session)
	}
	if seen.headersRefused() { // the headers follow from the tool's schema, so the tools must be listed again
		c.toolsChanged(session)
	}
	refusal := seen.notDelivered() // "" if the call may have reached the tool
	switch {
	case seen.result != nil:
		seen.result.JSON = c.withoutAccessTokens(seen.result.JSON)
		seen.result.HasResultType = IsRevision2026OrLater(session.InitializeResult().ProtocolVersion)
		return *seen.result, nil
	case refusal != "" && seen.sessionLost():
		return Result{}, errSessionLost
	case refusal != "" && srv.OAuth != nil:
		return Result{}, t.notStarted(errors.New(refusal + seen.advice(srv)))
	case refusal != "":
		return Result{}, t.notStarted(errors.New(refusal))
	// A JSON-RPC error is taken for the server's own, unless it came with an HTTP error and has the code of a timeout
	// or a lost connection. A proxy may have written that one, so the outcome is unknown. A child process has the status 0.
	case seen.failure != nil && (seen.status < http.StatusMultipleChoices || isServerReply(seen.failure)):
		return Result{}, c.errorFromReply(seen.failure)
	case errors.Is(err, context.DeadlineExceeded):
		timedOut := fmt.Errorf("%w: MCP server %s gave no answer in %s", approval.ErrOutcomeUnknown, srv.name, timeout)
		return Result{}, calls.OwnWords{Err: timedOut} // OwnWords marks an error that quotes nothing from the server
	}
	if err == nil {
		err = errNoReply
	}
	// This error may quote the server, so it is not marked as OwnWords. It is then kept as private as a result.
	return Result{}, fmt.Errorf("%w: lost MCP server %s: %s", approval.ErrOutcomeUnknown, srv.name, c.redact(err.Error()))
}

// errorFromReply turns a server's error reply into the call's error. A proxy that says it timed out,
// or lost the server behind it, does not know what became of the call.
func (c *client) errorFromReply(reply *jsonrpc.Error) error {
	const timedOut = -32001
	words := c.redact(strings.TrimSpace(reply.Message + " " + string(reply.Data)))
	if reply.Code == timedOut || strings.HasSuffix(reply.Message, "Connection closed") {
		return fmt.Errorf("%w: %s", approval.ErrOutcomeUnknown, words)
	}
	return errors.New(words)
}

// IsRevision2026OrLater reports whether a revision of MCP is 2026-07-28 or later. Those want a resultType in each result,
// and more headers with each call. A revision's name is a date, so later ones compare as greater.
func IsRevision2026OrLater(revision string) bool { return revision >= "2026-07-28" }

// isServerReply reports whether an error from the SDK is sure to be the server's own reply. The SDK itself
// uses the codes from -32000 to -32005 for timeouts and lost connections.
func isServerReply(err error) bool {
	reply, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && (reply.Code > -32000 || reply.Code < -32005)
}

// ReadForPreview makes the call of a preview or a postcheck. It returns the structured result, or else the text, parsed
// if that is JSON.
func (t *Tool) ReadForPreview(ctx context.Context, who OnBehalfOf, args approval.Args) (any, error) {
	result, err := t.Call(ctx, who, json.RawMessage(jsonval.Compact(args)), MaxBytes)
	if err != nil {
		return nil, err
	}
	if result.Cut {
		return nil, fmt.Errorf("its result is %d bytes, and the limit is 16 MiB", result.Size)
	}
	value, err := result.Value()
	if err != nil {
		return nil, err
	}
	output := value["output"] // Value puts the structured result there, or else the text
	if text, isText := output.(string); isText {
		if parsed, _, err := jsonval.Decode([]byte(text)); err == nil {
			return parsed, nil
		}
	}
	return output, nil
}
