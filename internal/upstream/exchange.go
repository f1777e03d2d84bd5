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

// outcome is what is known of one request to a server.
type outcome struct {
	result  *Result
	failure *jsonrpc.Error // the server's own error reply
	// The rest is set only over HTTP.
	status     int
	hadSession bool // the request named a session
	unsent     bool // no connection could be made for it
}

// sessionLost reports whether the server does not know the session, as after its restart.
func (o outcome) sessionLost() bool {
	return o.hadSession && (o.status == http.StatusNotFound || o.status == http.StatusBadRequest)
}

// headersRefused reports whether the server found that a call's headers do not match its arguments.
func (o outcome) headersRefused() bool {
	return o.status == http.StatusBadRequest && o.failure != nil && o.failure.Code == mcp.CodeHeaderMismatch
}

// notDelivered says why the request cannot have reached a tool, or is "" if it may have.
func (o outcome) notDelivered() string {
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

// advice explains the HTTP status with which a handshake or a call failed, or is "" if it has nothing to suggest.
func (o outcome) advice(s *server) string {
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

// take notes the server's reply, and keeps up to limit bytes of its result.
func (o *outcome) take(reply message, limit int) {
	if json.Unmarshal(reply.Error, &o.failure) == nil && o.failure != nil || reply.Result == nil {
		return
	}
	o.failure = nil
	// A child's line is read up to the largest limit of all its open calls, so it may be over this call's.
	if len(reply.Result) > limit {
		reply.failed = reply.failed || lastError.Match(reply.Result[max(len(reply.Result)-tailBytes, 0):])
		reply.Result = jsonval.Close(reply.Result[:limit])
		reply.cut = true
	}
	o.result = &Result{JSON: reply.Result, Size: reply.size, Cut: reply.cut, failed: reply.failed}
}

// exchange is where a transport writes the outcome of a request that the SDK makes. The SDK is never given a tool's
// result, since it would round its numbers and put no bound on its size.
type exchange struct {
	limit int // on the result; 0 leaves the reply to the SDK

	mu   sync.Mutex
	seen outcome
}

type exchangeKey struct{}

// observe returns a context for one request, and the exchange that its transport will fill in. With a limit of 0, the
// exchange keeps no result.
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

func (e *exchange) update(change func(*outcome)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.seen)
}

func (e *exchange) outcome() outcome {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.seen
}

// keep takes the result out of a reply, and returns a small reply for the SDK in its place.
func (e *exchange) keep(reply message) []byte {
	if e.limit == 0 {
		return reply.text
	}
	e.update(func(o *outcome) { o.take(reply, e.limit) })
	if e.outcome().result == nil {
		return reply.text
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":{"content":[]}}`, reply.ID)
}
