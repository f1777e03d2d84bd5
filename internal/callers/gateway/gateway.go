// Package gateway offers the tools of mastbot's MCP servers to agents that it does not host. It speaks stateless
// streamable HTTP.
//
// A read passes through. A mutating call becomes a request, and its connection is kept open until the request has settled
// or the caller's hold is over. An approved call runs even if its caller has stopped waiting.
//
// Start with [Gateway.ServeHTTP], which handles a tool call itself, and leaves the rest of the protocol to the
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

// CallsAtOnce is how many approved calls a replica runs at a time. One server, or one caller, gets at most half of them.
const CallsAtOnce = 128

// readsPerCaller is how many of one caller's reads may wait for their servers at a time.
const readsPerCaller = 256

// Config sets up a Gateway. Only URL and Mask may be left out.
type Config struct {
	// RunAgentsUndo runs the Undo of a call that the hosted agent made, with that agent's tool. Such an Undo waits
	// in the same queue as the gateway's calls. The function is given the
	// lease on the Undo's job, the Undo's request, and the Attempt through which to claim and finish the call.
	RunAgentsUndo func(context.Context, work.Lease, *approval.Request, *requests.Attempt) error
	Policy        *policy.Policy
	Requests      *requests.Service
	Servers       *upstream.Set
	Tokens        *tokens.Registry
	// Mask knows the bot's own credentials.
	Mask mask.Mask
	// URL is where callers reach the bot. A request whose Origin header names another site is refused.
	URL string
	// UntilStopping ends when the bot is stopping. Each waiting call is then answered with the state of its request.
	UntilStopping context.Context
	Log           *slog.Logger
}

// Gateway is an http.Handler. Approved calls wait in the queue work.Calls. They run only while a pool of workers serves
// that queue with [Gateway.Run].
type Gateway struct {
	Config
	// sdk is the MCP SDK's handler. It answers every message that is not a tool call.
	sdk http.Handler
	// bodies bounds the memory that request bodies take.
	bodies *share.Bodies
	// These count and limit the approved calls that are running.
	runningByServer, runningByCaller share.Slots
	// reads counts and limits each caller's reads that wait for their servers.
	reads share.Slots
}

// holderKey is the context key under which the SDK's handler finds the tokens.Holder, who is a message's caller.
type holderKey struct{}

// New returns a Gateway.
func New(cfg Config) *Gateway {
	g := &Gateway{Config: cfg, bodies: share.NewBodies()}
	g.runningByServer.PerOwner = CallsAtOnce / 2
	g.runningByCaller.PerOwner = CallsAtOnce / 2
	g.reads.PerOwner = readsPerCaller
	g.sdk = mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		holder, _ := r.Context().Value(holderKey{}).(tokens.Holder)
		return g.serverFor(r.Context(), holder)
	}, &mcp.StreamableHTTPOptions{
		Stateless:    true,
		JSONResponse: true,
		// A proxy beside the bot passes on another Host, which the SDK would refuse. admit checks Origin instead.
		DisableLocalhostProtection: true,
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
	// Thousands of calls may be waiting. Waiting here, with little on the stack, lets Go shrink each one's stack.
	if waiting := g.answer(w, r); waiting != nil {
		g.wait(r.Context(), waiting)
	}
}

// admit checks the Origin and the token of an HTTP request, and returns the caller who sent it.
// If either is refused, admit writes the error response and reports false.
func (g *Gateway) admit(w http.ResponseWriter, r *http.Request) (_ tokens.Holder, admitted bool) {
	if origin := r.Header.Get("Origin"); origin != "" && !strings.HasPrefix(g.URL+"/", origin+"/") {
		http.Error(w, "requests from this Origin are refused", http.StatusForbidden)
		return tokens.Holder{}, false
	}
	holder, err := g.Tokens.Holder(r.Context(), tokens.Bearer(r))
	if err == nil && holder.Approver != nil { // an approver's token cannot make calls
		err = tokens.ErrUnknown
	}
	switch {
	case err == nil:
		return holder, true
	case errors.Is(err, tokens.ErrUnknown):
		w.Header().Set("WWW-Authenticate", g.challenge())
		http.Error(w, err.Error(), http.StatusUnauthorized)
	case errors.Is(err, tokens.ErrTooFast):
		w.Header().Set("Retry-After", "1")
		http.Error(w, err.Error(), http.StatusTooManyRequests)
	default:
		http.Error(w, "the token cannot be checked just now; try again", http.StatusServiceUnavailable)
	}
	return tokens.Holder{}, false
}

// answer answers one MCP message and returns nil. If the message is a call that must wait for a request to end, answer
// returns that call instead, for wait to answer.
func (g *Gateway) answer(w http.ResponseWriter, r *http.Request) *waitingCall {
	holder, admitted := g.admit(w, r)
	if !admitted {
		return nil
	}
	body, release, err := g.bodies.Read(w, r, holder.Name, maxBodyBytes)
	defer release()
	if err != nil {
		http.Error(w, "the body is cut short, or larger than 2 MiB", http.StatusRequestEntityTooLarge)
		return nil
	}
	var message rpc
	// Unmarshal fills in the other fields even if one has the wrong type, so a malformed tool call is still recognised.
	decodeErr := json.Unmarshal(body, &message)
	version := r.Header.Get(upstream.VersionHeader)
	isToolCall := r.Method == http.MethodPost && message.Method == "tools/call" && message.ID != nil
	// A call with an unusable version goes to the SDK too, which refuses it.
	if !isToolCall || !isUsableVersion(version, message.Params.Meta.Version) {
		r.Body = io.NopCloser(bytes.NewReader(body))
		g.sdk.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), holderKey{}, holder)))
		return nil
	}
	to := &reply{w: w, header: r.Header, rpc: message, wantsResultType: upstream.IsRevision2026OrLater(version)}
	if decodeErr != nil {
		to.sendError("Not run: a call's name must be text, and its arguments an object.")
		return nil
	}
	var toolNotYetKnown *upstream.Tool // answerCall finds the tool, and checks the headers again with it
	if name := wrongHeader(to, toolNotYetKnown); name != "" {
		to.sendHeaderMismatch(name)
		return nil
	}
	return g.answerCall(r.Context(), to, holder)
}

var supportedVersions = mcp.SupportedProtocolVersions()

// isUsableVersion reports whether a message's header gives a supported revision of MCP, or none, and its body does not
// contradict that. Either argument is "" if the message leaves it out.
func isUsableVersion(inHeader, inBody string) bool {
	isSupported := inHeader == "" || slices.Contains(supportedVersions, inHeader)
	return isSupported && (inBody == "" || inBody == inHeader)
}

// wrongHeader returns the name of a header that is missing or differs from the call's body, or "" if there is none.
//
// MCP repeats a call's method, its tool's name and some tools' arguments in HTTP headers. A proxy in front of the
// gateway may have routed or admitted the call by those headers, so they must be true. Revisions before 2026-07-28 may
// leave them out. With a nil t, only the method and the name are checked.
func wrongHeader(to *reply, t *upstream.Tool) string {
	mayOmitHeaders := !to.wantsResultType // these headers came with the revision that gave each result a resultType field
	params := to.rpc.Params
	var args json.RawMessage
	if t != nil && t.MirrorsArguments() {
		args = json.RawMessage(jsonval.Compact(params.Arguments))
	}
	for name, want := range t.Headers(params.Name, args) { // Headers works on a nil t, and gives one value for each name
		values := to.header.Values(name)
		if len(values) == 0 && mayOmitHeaders {
			continue
		}
		if len(values) != 1 || upstream.DecodeHeader(values[0]) != upstream.DecodeHeader(want[0]) {
			return name
		}
	}
	return ""
}
