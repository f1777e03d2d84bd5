package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// This file records what a transport saw of one request to an MCP server. From that record, Tool.send tells whether a
// failed call can have reached the tool, and a failed handshake gets its advice.

// observation is what is known of one request to a server. With neither a result nor a failure, no reply has come.
type observation struct {
	result  *Result
	failure *jsonrpc.Error // the server's own error reply
	// The rest is set only over HTTP.
	status     int  // 0 if no response came
	hadSession bool // the request named a session
	unsent     bool // the server cannot have acted on it; see ErrUnsent
}

// sessionLost reports whether the server does not know the session, as after its restart.
func (o observation) sessionLost() bool {
	return o.hadSession && (o.status == http.StatusNotFound || o.status == http.StatusBadRequest)
}

// headersRefused reports whether the server found that a call's headers do not match its arguments.
func (o observation) headersRefused() bool {
	return o.status == http.StatusBadRequest && o.failure != nil && o.failure.Code == mcp.CodeHeaderMismatch
}

// notDelivered says why the request cannot have reached a tool, or is "" if it may have.
func (o observation) notDelivered() string {
	refusals := []int{
		http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound,
		http.StatusMethodNotAllowed, http.StatusRequestEntityTooLarge, http.StatusTooManyRequests,
	}
	switch {
	case o.unsent:
		return "it cannot be reached"
	case o.headersRefused():
		return "it refused the call's headers, so its tool may have changed"
	case slices.Contains(refusals, o.status):
		return fmt.Sprintf("it answered %d %s", o.status, http.StatusText(o.status))
	}
	return ""
}

// advice explains the HTTP status with which a handshake or a call failed. It begins with "; ", to follow the text of
// an error. It is "" if there is nothing to suggest.
func (o observation) advice(s *server) string {
	switch {
	case s.OAuth != nil && (o.status == http.StatusUnauthorized || o.status == http.StatusForbidden):
		return "; it refuses the sign-in, so try again, and then type `/mastbot signin " + s.name + "` in Slack"
	case o.status == http.StatusUnauthorized, o.status == http.StatusForbidden:
		return "; it needs a valid token under headers, with one scheme such as Bearer before it, or else `oauth: {as: person}`"
	case o.status == http.StatusNotFound, o.status == http.StatusMethodNotAllowed:
		return "; url must be a streamable HTTP endpoint, often /mcp, and not the older /sse"
	case o.status/100 == 3:
		return "; it redirects, which is not followed, so check the url's scheme and trailing slash"
	}
	return ""
}

// noteReply stores the server's reply as the failure or the result. It keeps up to limit bytes of a result.
func (o *observation) noteReply(reply message, limit int) {
	if json.Unmarshal(reply.Error, &o.failure) != nil {
		o.failure = nil // a malformed "error" is no reply, though it may have been partly decoded
	}
	if o.failure != nil || reply.Result == nil {
		return
	}
	// A reply from a child process is read up to the largest limit of all its open calls, so it may be over this call's.
	if len(reply.Result) > limit {
		// The cut may drop an "isError": true at the end.
		reply.endSaysIsError = reply.endSaysIsError || isErrorTrue.Match(tailOf(reply.Result))
		reply.Result = jsonval.RepairCut(reply.Result[:limit]) // closes the strings and brackets that the cut left open
		reply.cut = true
	}
	o.result = &Result{JSON: reply.Result, Size: reply.size, Cut: reply.cut, endSaysIsError: reply.endSaysIsError}
}

// exchange carries an observation from a transport back to the code that made a request through the MCP SDK. It travels
// in the request's context. A tool's result comes back this way too, since the SDK would round its numbers and put no
// bound on its size.
type exchange struct {
	limit int // how many bytes of the result to keep, or statusOnly

	mu   sync.Mutex
	seen observation
}

// statusOnly is the limit for a request whose reply the SDK reads itself, such as a ping. Its exchange keeps no reply,
// and notes only how HTTP went.
const statusOnly = 0

type exchangeKey struct{}

// observe returns a context for one request, and the exchange that its transport will fill in.
func observe(ctx context.Context, limit int) (context.Context, *exchange) {
	e := &exchange{limit: limit}
	return context.WithValue(ctx, exchangeKey{}, e), e
}

// exchangeOf returns a request's exchange, or one that nobody looks at.
func exchangeOf(ctx context.Context) *exchange {
	if e, ok := ctx.Value(exchangeKey{}).(*exchange); ok {
		return e
	}
	return &exchange{}
}

func (e *exchange) update(change func(*observation)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.seen)
}

func (e *exchange) observed() observation {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.seen
}

// interceptResult notes a reply, and returns the JSON that the SDK gets for it. That is an empty result in place of a
// tool's result, and otherwise the reply itself.
func (e *exchange) interceptResult(reply message) []byte {
	if e.limit == statusOnly {
		return reply.text
	}
	e.update(func(o *observation) { o.noteReply(reply, e.limit) })
	if e.observed().result == nil {
		return reply.text
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":{"content":[]}}`, reply.ID)
}
