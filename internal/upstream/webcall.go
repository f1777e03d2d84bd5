package upstream

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// webCall is one tools/call over HTTP. It does not go through the SDK, so that however it fails, the session and
// its other calls go on.
type webCall struct {
	client  *client
	session *connection
	id      int64
	limit   int // on the result
	seen    outcome
	stream  eventStream
}

// lastCallID counts the calls over HTTP.
var lastCallID atomic.Int64

// firstCallID is added to that count, to keep a call's ID far above those that the SDK uses in the same session.
const firstCallID = 1 << 30

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 4<<10) }}

// errNoReply is the error for a response that ends without the call's result.
var errNoReply = errors.New("its answer ended without a result")

// callOverHTTP sends a call once, and waits for its reply.
func (c *client) callOverHTTP(ctx context.Context, session *connection, t *Tool, in Input, limit int) (outcome, error) {
	call := &webCall{client: c, session: session, id: firstCallID + lastCallID.Add(1), limit: limit}
	header := call.header()
	params := callParams{Name: t.Spec.Name, Input: in}
	if version := session.InitializeResult().ProtocolVersion; HasResultTypes(version) {
		maps.Copy(header, t.Headers(t.Spec.Name, in.Args))
		params.Meta = fmt.Appendf(nil, `{%q:%q,%q:{"name":"mastbot","version":"1"},%q:{}}`,
			mcp.MetaKeyProtocolVersion, version, mcp.MetaKeyClientInfo, mcp.MetaKeyClientCapabilities)
	}
	body := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":%s}`, call.id, jsonval.Compact(params))
	err := call.exchange(ctx, http.MethodPost, header, body)
	// A server may close its stream and have the client resume it, which sends no call again.
	for failures := 0; err != nil && call.stream.lastID != "" && failures < 3; failures++ {
		select {
		case <-time.After(cmp.Or(call.stream.retry, time.Second)):
		case <-ctx.Done():
			continue
		}
		resumedFrom := call.stream.lastID
		header = call.header()
		header.Set("Last-Event-ID", resumedFrom)
		err = call.exchange(ctx, http.MethodGet, header, nil)
		if call.stream.lastID != resumedFrom { // the stream has moved on
			failures = 0
		}
	}
	if err != nil && ctx.Err() != nil {
		if call.seen.hadSession {
			go call.tell(jsonval.Object{"method": "notifications/cancelled", "params": jsonval.Object{"requestId": call.id}})
		}
		return call.seen, ctx.Err()
	}
	return call.seen, err
}

type callParams struct {
	Name string `json:"name"`
	Input
	Meta json.RawMessage `json:"_meta,omitempty"`
}

// header returns the headers that every request of the session has.
func (w *webCall) header() http.Header {
	header := http.Header{
		"Content-Type": {"application/json"},
		"Accept":       {"application/json, text/event-stream"},
		VersionHeader:  {w.session.InitializeResult().ProtocolVersion},
	}
	if id := w.session.ID(); id != "" {
		header.Set(sessionHeader, id)
	}
	return header
}

// exchange makes one HTTP request, and reads its response up to the call's reply. It returns nil once it has that.
func (w *webCall) exchange(ctx context.Context, method string, header http.Header, body []byte) error {
	// The request outlasts ctx once the reply has come, so that its connection can be used again.
	own, cancel := context.WithCancel(context.WithoutCancel(ctx))
	detach := context.AfterFunc(ctx, cancel)
	defer detach()
	r, err := http.NewRequestWithContext(own, method, w.client.URL, bytes.NewReader(body))
	if err != nil {
		cancel()
		return err
	}
	r.Header = header
	response, seen, err := w.client.roundTrip(r) //nolint:bodyclose // finish closes it
	if method == http.MethodPost {
		w.seen = seen
	}
	if err != nil {
		cancel()
		return err
	}
	if method == http.MethodGet && response.StatusCode != http.StatusOK { // that says nothing of the call, which may have run
		defer cancel()
		return errors.Join(fmt.Errorf("its stream could not be resumed: %s", response.Status), response.Body.Close())
	}
	in, _ := readers.Get().(*bufio.Reader)
	in.Reset(response.Body)
	finish := func() {
		_ = response.Body.Close()
		cancel()
		in.Reset(nil)
		readers.Put(in)
	}
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		defer finish()
		return w.readJSON(ctx, in, response.StatusCode)
	}
	if err := w.readEvents(ctx, in); err != nil {
		finish()
		return err
	}
	go func() { // a server ends its stream just after the reply
		defer time.AfterFunc(time.Second, cancel).Stop()
		_, _ = io.Copy(io.Discard, response.Body)
		finish()
	}()
	return nil
}

func (w *webCall) readJSON(ctx context.Context, in *bufio.Reader, status int) error {
	body, err := readText(ctx, in, func() int { return w.limit }, true) // the whole body, and not one line
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if reply, ok := body.parse(); ok {
		w.seen.take(reply, w.limit)
	}
	if status >= http.StatusMultipleChoices {
		w.seen.result = nil
		return fmt.Errorf("it answered %d %s: %s", status, http.StatusText(status), body.head[:min(len(body.head), 500)])
	}
	if w.seen.result == nil && w.seen.failure == nil {
		return errNoReply
	}
	return nil
}

// readEvents reads a stream up to the call's reply, and answers any request that the server makes before that.
func (w *webCall) readEvents(ctx context.Context, in *bufio.Reader) error {
	for w.seen.result == nil && w.seen.failure == nil {
		data, err := w.stream.next(ctx, in, w.limit)
		if errors.Is(err, io.EOF) {
			return errNoReply
		} else if err != nil {
			return err
		}
		switch m, ok := data.parse(); {
		case !ok: // not a JSON-RPC message
		case m.Method == "" && w.isOwn(m):
			w.seen.take(m, w.limit)
		case m.Method == "": // a reply to something else
		case m.Method == "notifications/tools/list_changed":
			w.client.toolsChanged(w.session)
		case m.ID != nil && m.Method == "ping":
			w.tell(jsonval.Object{"id": m.ID, "result": jsonval.Object{}})
		case m.ID != nil:
			w.tell(jsonval.Object{"id": m.ID, "error": jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "mastbot does not answer " + m.Method}})
		}
	}
	return nil
}

// isOwn reports whether a reply in a stream is to this call.
func (w *webCall) isOwn(reply message) bool {
	return strings.Trim(string(reply.ID), `"`) == strconv.FormatInt(w.id, 10)
}

// tell sends the server a message that needs no answer. A failure is ignored.
func (w *webCall) tell(m jsonval.Object) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	m["jsonrpc"] = "2.0"
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, w.client.URL, strings.NewReader(jsonval.Compact(m)))
	if err != nil {
		return
	}
	r.Header = w.header()
	if response, _, err := w.client.roundTrip(r); err == nil {
		_ = response.Body.Close()
	}
}
