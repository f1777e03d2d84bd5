package upstream

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"
)

// webTransport adds a server's headers to each request, and bounds each reply.
type webTransport map[string]string

var connections = &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 32, IdleConnTimeout: 4 * time.Second}

func (headers webTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	e := exchangeOf(r.Context())
	r = r.Clone(e.lingering(ctx))
	for name, value := range headers {
		r.Header.Set(name, value)
	}
	response, err := connections.RoundTrip(r)
	e.locked(func() {
		// Only the first POST of a call is the call. A later one cancels it.
		if r.Method != http.MethodPost || e.limit > 0 && e.posted {
			return
		}
		dial, _ := errors.AsType[*net.OpError](err)
		e.posted = true
		e.unsent = dial != nil && dial.Op == "dial"
		e.hadSession = r.Header.Get("Mcp-Session-Id") != ""
		if err == nil {
			e.status = response.StatusCode
		}
	})
	if err != nil {
		return nil, err
	}
	response.ContentLength = -1
	response.Body = &boundedBody{
		Closer: response.Body, in: bufio.NewReaderSize(response.Body, 4<<10), ctx: ctx, exchange: e,
		events: strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream"),
	}
	return response, nil
}

// boundedBody is a reply as the SDK gets it: one JSON message, or a stream of events, without a tool's result.
type boundedBody struct {
	io.Closer
	in       *bufio.Reader
	ctx      context.Context
	exchange *exchange
	events   bool
	ready    []byte
}

func (b *boundedBody) Read(p []byte) (int, error) {
	for len(b.ready) == 0 {
		piece, err := readText(b.ctx, b.in, func() int { return cmp.Or(b.exchange.limit, MaxBytes) }, !b.events)
		if err != nil {
			return 0, err
		}
		b.ready = b.pass(piece)
	}
	n := copy(p, b.ready)
	b.ready = b.ready[n:]
	return n, nil
}

// pass returns what the SDK reads in place of one line or body. A tool's result is moved to the exchange.
func (b *boundedBody) pass(piece text) []byte {
	const field = "data:"
	inner := piece
	if b.events && bytes.HasPrefix(piece.head, []byte(field)) {
		inner.head = piece.head[len(field):]
		inner.size = piece.size - len(field)
	}
	m, ok := inner.parse()
	switch {
	case !ok:
		return piece.head
	case b.events:
		return slices.Concat([]byte(field), bytes.TrimSpace(b.exchange.keep(m)), []byte("\n"))
	}
	return b.exchange.keep(m)
}
