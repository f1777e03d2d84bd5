// Package gateway offers the tools of mastbot's MCP servers to agents that it does not host. It speaks stateless
// streamable HTTP.
//
// A read passes through. A mutating call becomes a request, and its caller is held until the request ends or the
// caller's hold time is over. An approved call runs even if its caller has stopped waiting.
//
// Start with [Gateway.ServeHTTP], which relays a tool call as raw JSON and leaves the rest of the protocol to the
// SDK. [Gateway.Run] runs the approved calls.
package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/share"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/upstream"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/policy"
)

// maxBodyBytes fits the largest arguments that a call may have, and the message around them.
const maxBodyBytes = 2 << 20

// CallsAtOnce is how many approved calls a replica runs at a time. One server, or one caller, gets at most half of those places.
const CallsAtOnce = 128

// readsPerCaller is how many of one caller's reads may wait for their servers at a time.
const readsPerCaller = 256

// Config sets up a Gateway. Only URL and Mask may be left out.
type Config struct {
	// RunAgentsUndo runs the Undo of a call that the hosted agent made, with that agent's tool.
	RunAgentsUndo func(context.Context, work.Lease, *approval.Request, *requests.Attempt) error
	Policy        *policy.Policy
	Requests      *requests.Service
	Servers       *upstream.Set
	Tokens        *tokens.Registry
	// Mask knows the bot's own credentials.
	Mask mask.Mask
	// URL is where callers reach the bot. A request whose Origin header names another site is refused.
	URL string
	// Open ends when the bot is stopping. Each held call is then answered with the state of its request.
	Open context.Context
	Log  *slog.Logger
}

// Gateway is an http.Handler. Approved calls run only while a pool serves work.Calls with [Gateway.Run].
type Gateway struct {
	Config
	// rest answers every message that is not a tool call.
	rest   http.Handler
	bodies *share.Bodies
	// These count the approved calls that are running, by server and by caller, and each caller's reads.
	byServer, byCaller, reads share.Places
}

// holderKey is the context key under which the SDK's handler finds the tokens.Holder of a message.
type holderKey struct{}

// New returns a Gateway.
func New(cfg Config) *Gateway {
	g := &Gateway{Config: cfg, bodies: share.NewBodies()}
	g.byServer.Each = CallsAtOnce / 2
	g.byCaller.Each = CallsAtOnce / 2
	g.reads.Each = readsPerCaller
	g.rest = mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		holder, _ := r.Context().Value(holderKey{}).(tokens.Holder)
		return g.server(r.Context(), holder)
	}, &mcp.StreamableHTTPOptions{
		Stateless: true, JSONResponse: true,
		DisableLocalhostProtection: true, // a proxy beside the bot passes on another Host, and Origin is checked here
	})
	return g
}

// rpc holds the parts of a JSON-RPC request that a tool call needs.
type rpc struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		Name      string        `json:"name"`
		Arguments approval.Args `json:"arguments"`
		// State and Responses answer a result that asked for more input.
		State     string          `json:"requestState"`
		Responses json.RawMessage `json:"inputResponses"`
		Meta      struct {
			ProgressToken json.RawMessage `json:"progressToken"`
			Version       string          `json:"io.modelcontextprotocol/protocolVersion"`
		} `json:"_meta"`
	} `json:"params"`
}

// ServeHTTP answers one MCP message. It takes a caller's bearer token, and refuses an approver's.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Thousands of calls may be held. Waiting here, with little on the stack, lets Go shrink each one's stack.
	if held := g.answer(w, r); held != nil {
		g.wait(r.Context(), held)
	}
}

// answer answers a message and returns nil. For a call that must wait for a request, it returns the wait instead.
func (g *Gateway) answer(w http.ResponseWriter, r *http.Request) *waiting {
	if origin := r.Header.Get("Origin"); origin != "" && !strings.HasPrefix(g.URL+"/", origin+"/") {
		http.Error(w, "requests from this Origin are refused", http.StatusForbidden)
		return nil
	}
	holder, err := g.Tokens.Holder(r.Context(), tokens.Bearer(r))
	switch {
	case errors.Is(err, tokens.ErrUnknown), holder.Approver != nil:
		w.Header().Set("WWW-Authenticate", g.challenge())
		http.Error(w, cmp.Or(err, tokens.ErrUnknown).Error(), http.StatusUnauthorized)
		return nil
	case errors.Is(err, tokens.ErrTooFast):
		w.Header().Set("Retry-After", "1")
		http.Error(w, err.Error(), http.StatusTooManyRequests)
		return nil
	case err != nil:
		http.Error(w, "the token cannot be checked just now; try again", http.StatusServiceUnavailable)
		return nil
	}
	body, release, err := g.bodies.Read(w, r, holder.Name, maxBodyBytes)
	defer release()
	if err != nil {
		http.Error(w, "the body is cut short, or larger than 2 MiB", http.StatusRequestEntityTooLarge)
		return nil
	}
	var message rpc
	err = json.Unmarshal(body, &message)
	version := r.Header.Get(upstream.VersionHeader)
	// A version that is unknown, or that the body contradicts, goes to the SDK, which refuses it.
	isUsable := version == "" || slices.Contains(versions, version)
	isUsable = isUsable && cmp.Or(message.Params.Meta.Version, version) == version
	if r.Method != http.MethodPost || message.Method != "tools/call" || message.ID == nil || !isUsable {
		r.Body = io.NopCloser(bytes.NewReader(body))
		g.rest.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), holderKey{}, holder)))
		return nil
	}
	to := &reply{w: w, header: r.Header, rpc: message, typed: upstream.HasResultTypes(version)}
	if err != nil {
		to.refuse("Not run: a call's name must be text, and its arguments an object.")
		return nil
	}
	if name := wrongHeader(to, nil); name != "" {
		to.failHeader(name)
		return nil
	}
	return g.call(r.Context(), to, holder)
}

var versions = mcp.SupportedProtocolVersions()

// wrongHeader names a header that does not repeat what the call's body says, or is "". Something in front of the
// gateway may have routed or admitted the call by it. Revisions before 2026-07-28 may leave these headers out.
// With a nil t, it checks only the headers that every call has.
func wrongHeader(to *reply, t *upstream.Tool) string {
	params := to.rpc.Params
	var args json.RawMessage
	if t != nil && t.MirrorsArguments() {
		args = json.RawMessage(jsonval.Compact(params.Arguments))
	}
	for name, want := range t.Headers(params.Name, args) {
		values := to.header.Values(name)
		if len(values) == 0 && !to.typed {
			continue
		}
		if len(values) != 1 || upstream.DecodeHeader(values[0]) != upstream.DecodeHeader(want[0]) {
			return name
		}
	}
	return ""
}
