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
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// webCall is one tools/call over HTTP. It does not go through the SDK, so that however it fails, the session and
// its other calls go on.
//
// The call is one POST, which is never repeated. The server answers with a JSON body, or with a stream of events that
// ends in the reply. If that stream breaks, a GET asks for the rest of it.
type webCall struct {
	client  *client
	session *connection
	id      int64       // the JSON-RPC ID of the call
	limit   int         // how many bytes of the result to keep
	seen    observation // whether the POST was sent, its HTTP status, and the reply once it has come
	stream  eventStream // remembers where to resume
}

// lastCallID counts the calls over HTTP, to all servers.
var lastCallID atomic.Int64

// firstCallID is added to that count, to keep a call's ID far above those that the SDK uses in the same session.
const firstCallID = 1 << 30

// readers holds the buffers through which responses are read.
var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 4<<10) }}

// errNoReply is the error for a response that ends without the call's result.
var errNoReply = errors.New("its answer ended without a result")

// callOverHTTP sends a call once, and waits for its reply. What it saw of the call is valid even with an error, and
// tells whether the tool may have run. It keeps up to limit bytes of the result.
func (c *client) callOverHTTP(ctx context.Context, session *connection, t *Tool, in Input, limit int) (observation, error) {
	call := &webCall{client: c, session: session, id: firstCallID + lastCallID.Add(1), limit: limit}
	call.stream.reads = c.reads
	header := call.header()
	params := callParams{Name: t.Spec.Name, Input: in}
	if version := session.InitializeResult().ProtocolVersion; IsRevision2026OrLater(version) {
		// From revision 2026-07-28 of MCP on, a call repeats its method, its tool and some arguments in headers. It also
		// carries the client's details.
		maps.Copy(header, t.Headers(t.Spec.Name, in.Args))
		params.Meta = fmt.Appendf(nil, `{%q:%q,%q:{"name":"mastbot","version":"1"},%q:{}}`,
			mcp.MetaKeyProtocolVersion, version, mcp.MetaKeyClientInfo, mcp.MetaKeyClientCapabilities)
	}
	body := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":%s}`, call.id, jsonval.Compact(params))
	err := call.request(ctx, http.MethodPost, header, body)
	// A server may close its stream and have the client resume it, which sends no call again. The client gives up
	// after a few tries in a row that bring no new event.
	for failures := 0; err != nil && call.stream.lastID != "" && failures < 3; {
		failures++
		select {
		case <-time.After(cmp.Or(call.stream.retry, time.Second)):
		case <-ctx.Done():
			continue // this uses up the tries at once, and so ends the loop
		}
		resumedFrom := call.stream.lastID
		header = call.header()
		header.Set("Last-Event-ID", resumedFrom)
		err = call.request(ctx, http.MethodGet, header, nil)
		if call.stream.lastID != resumedFrom { // the stream has moved on
			failures = 0
		}
	}
	if err != nil && ctx.Err() != nil {
		if call.seen.hadSession { // without a session, the server could not find the call to cancel
			go call.sendOneWay(jsonval.Object{"method": "notifications/cancelled", "params": jsonval.Object{"requestId": call.id}})
		}
		return call.seen, ctx.Err()
	}
	return call.seen, err
}

// callParams is the "params" of a tools/call request.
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

// request makes one HTTP request, which is the POST of the call or a GET that resumes its stream. It reads the response
// up to the call's reply, and puts that in w.seen. It returns nil only if it has the reply.
func (w *webCall) request(ctx context.Context, method string, header http.Header, body []byte) error {
	// The end of ctx cancels the request only until this function returns. After that, the rest of a stream is read in
	// the background, so that its connection can be used again.
	requestCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopFollowingCtx := context.AfterFunc(ctx, cancel)
	defer stopFollowingCtx()
	r, err := http.NewRequestWithContext(requestCtx, method, w.client.URL, bytes.NewReader(body))
	if err != nil {
		cancel()
		return err
	}
	r.Header = header
	response, seen, err := w.client.roundTrip(r) //nolint:bodyclose // finish closes it
	if method == http.MethodPost {               // how a GET went says nothing of whether the call was delivered
		w.seen = seen
	}
	if err != nil {
		cancel()
		return err
	}
	if method == http.MethodGet && response.StatusCode != http.StatusOK {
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
	go func() {
		// A server ends its stream just after the reply, so a second is enough to read the rest.
		giveUp := time.AfterFunc(time.Second, cancel)
		defer giveUp.Stop()
		_, _ = io.Copy(io.Discard, response.Body)
		finish()
	}()
	return nil
}

// readJSON reads a response that is not a stream, and notes the reply in it. With an HTTP status of 300 or more, a
// JSON-RPC error is still noted, but a result is not believed.
func (w *webCall) readJSON(ctx context.Context, in *bufio.Reader, status int) error {
	bytesToKeep := func() int { return w.limit }
	body, err := w.client.reads.readText(ctx, in, bytesToKeep, toEndOfInput)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if reply, ok := body.parse(); ok {
		w.seen.noteReply(reply, w.limit)
	}
	if status >= http.StatusMultipleChoices {
		w.seen.result = nil
		// Far more is redacted than is quoted, since the part of a secret that a cut leaves would not be recognised.
		words := w.client.redact(string(body.head[:min(len(body.head), smallBytes)]))
		return fmt.Errorf("it answered %d %s: %s", status, http.StatusText(status), plaintext.Clip(words, 500))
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
		}
		if err != nil {
			return err
		}
		m, ok := data.parse()
		if !ok { // not a JSON-RPC message
			continue
		}
		isReply := m.Method == ""
		wantsAnswer := m.ID != nil
		switch {
		case isReply:
			if w.isOwn(m) {
				w.seen.noteReply(m, w.limit)
			}
		case m.Method == "notifications/tools/list_changed":
			w.client.toolsChanged(w.session)
		case wantsAnswer && m.Method == "ping":
			w.sendOneWay(jsonval.Object{"id": m.ID, "result": jsonval.Object{}})
		case wantsAnswer:
			refusal := jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "mastbot does not answer " + m.Method}
			w.sendOneWay(jsonval.Object{"id": m.ID, "error": refusal})
		}
	}
	return nil
}

// isOwn reports whether a reply in a stream is to this call.
func (w *webCall) isOwn(reply message) bool {
	return strings.Trim(string(reply.ID), `"`) == strconv.FormatInt(w.id, 10)
}

// sendOneWay sends the server a message that needs no answer. A failure is ignored.
func (w *webCall) sendOneWay(m jsonval.Object) {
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
