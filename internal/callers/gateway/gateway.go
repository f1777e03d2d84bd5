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
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/upstream"
	"github.com/mastbot/mastbot/policy"
)

// maxBodyBytes leaves room around the largest arguments.
const maxBodyBytes = 2 << 20

// Config sets up a Gateway. Only URL and Mask may be left out.
type Config struct {
	Policy   *policy.Policy
	Requests *requests.Service
	Servers  *upstream.Set
	Tokens   *tokens.Registry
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
	rest http.Handler
}

type holderKey struct{}

// New returns a Gateway.
func New(cfg Config) *Gateway {
	g := &Gateway{Config: cfg}
	g.rest = mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		holder, _ := r.Context().Value(holderKey{}).(tokens.Holder)
		return g.server(holder)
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
		Meta      struct {
			ProgressToken json.RawMessage `json:"progressToken"`
		} `json:"_meta"`
	} `json:"params"`
}

// ServeHTTP answers one MCP message. It takes a caller's bearer token, and refuses an approver's.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if origin := r.Header.Get("Origin"); origin != "" && !strings.HasPrefix(g.URL+"/", origin+"/") {
		http.Error(w, "requests from this Origin are refused", http.StatusForbidden)
		return
	}
	holder, err := g.Tokens.Holder(r.Context(), tokens.Bearer(r))
	switch {
	case errors.Is(err, tokens.ErrUnknown), holder.Approver != nil:
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, tokens.ErrUnknown.Error(), http.StatusUnauthorized)
		return
	case errors.Is(err, tokens.ErrTooFast):
		w.Header().Set("Retry-After", "1")
		http.Error(w, err.Error(), http.StatusTooManyRequests)
		return
	case err != nil:
		http.Error(w, "the token cannot be checked just now; try again", http.StatusServiceUnavailable)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		http.Error(w, "the body is cut short, or larger than 2 MiB", http.StatusRequestEntityTooLarge)
		return
	}
	var message rpc
	err = json.Unmarshal(body, &message)
	if r.Method != http.MethodPost || message.Method != "tools/call" || message.ID == nil {
		r.Body = io.NopCloser(bytes.NewReader(body))
		g.rest.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), holderKey{}, holder)))
		return
	}
	to := &reply{w: w, rpc: message, typed: upstream.HasResultTypes(r.Header.Get("Mcp-Protocol-Version"))}
	if err != nil {
		to.refuse("Not run: a call's name must be text, and its arguments an object.")
		return
	}
	g.call(r.Context(), to, holder)
}
