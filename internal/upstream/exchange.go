package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// exchange records what a transport saw of one request. A tool's result is kept here and never given to the SDK,
// which would round its numbers and put no bound on its size.
type exchange struct {
	limit int // on the result; 0 leaves the reply to the SDK

	mu         sync.Mutex
	result     *Result
	failure    *jsonrpc.Error // the server's own error reply
	posted     bool
	status     int  // of the last POST
	hadSession bool // that POST named a session
	unsent     bool // no connection could be made for it
}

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

func (e *exchange) locked(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f()
}

// lingering returns a context that ends with ctx, but a second later if the result has come. A server ends its
// stream just after the result, and cutting it off before that would cost the next call a new connection.
func (e *exchange) lingering(ctx context.Context) context.Context {
	if e.limit == 0 {
		return ctx
	}
	own, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		var grace time.Duration
		if e.kept() != nil {
			grace = time.Second
		}
		time.AfterFunc(grace, func() { cancel(ctx.Err()) })
	})
	return own
}

// kept is the result, or nil if none has come.
func (e *exchange) kept() (result *Result) {
	e.locked(func() { result = e.result })
	return result
}

// errorReply is the error with which the server answered the call, or nil. One that came with
// an HTTP error is left out, since it may be from something in front of the server.
func (e *exchange) errorReply() (reply *jsonrpc.Error) {
	e.locked(func() {
		if e.status < http.StatusMultipleChoices {
			reply = e.failure
		}
	})
	return reply
}

// sessionLost reports whether the server does not know the session, as after its restart.
func (e *exchange) sessionLost() (lost bool) {
	e.locked(func() { lost = e.hadSession && (e.status == http.StatusNotFound || e.status == http.StatusBadRequest) })
	return lost
}

// notDelivered says why the request cannot have reached a tool, or is "" if it may have.
func (e *exchange) notDelivered() (reason string) {
	refusals := []int{
		http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound,
		http.StatusMethodNotAllowed, http.StatusRequestEntityTooLarge, http.StatusTooManyRequests,
	}
	e.locked(func() {
		if e.unsent {
			reason = "it cannot be reached"
		} else if slices.Contains(refusals, e.status) {
			reason = fmt.Sprintf("it answered %d %s", e.status, http.StatusText(e.status))
		}
	})
	return reason
}

// advice explains the HTTP status with which a handshake failed, or is "" if it has nothing to suggest.
func (e *exchange) advice() (words string) {
	e.locked(func() {
		switch {
		case e.status == http.StatusUnauthorized, e.status == http.StatusForbidden:
			words = "; it needs a valid token under headers, with one scheme such as Bearer before it, since mastbot does not sign in by OAuth"
		case e.status == http.StatusNotFound, e.status == http.StatusMethodNotAllowed:
			words = "; url must be a streamable HTTP endpoint, often /mcp, and not the older /sse"
		case e.status/100 == 3:
			words = "; it redirects, which is not followed, so check the url's scheme and trailing slash"
		}
	})
	return words
}

// keep takes the result out of a reply, and returns a small reply for the SDK in its place.
func (e *exchange) keep(m message) []byte {
	var failure *jsonrpc.Error
	if e.limit > 0 && json.Unmarshal(m.Error, &failure) == nil && failure != nil {
		e.locked(func() { e.failure = failure })
		return m.text
	}
	if e.limit == 0 || m.Result == nil {
		return m.text
	}
	if len(m.Result) > e.limit { // it was read for the sake of another call, which could use more
		m.failed = m.failed || lastError.Match(m.Result[len(m.Result)-tailBytes:])
		m.Result = jsonval.Close(m.Result[:e.limit])
		m.cut = true
	}
	e.locked(func() { e.result = &Result{JSON: m.Result, Size: m.size, Cut: m.cut, failed: m.failed} })
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":{"content":[]}}`, m.ID)
}
