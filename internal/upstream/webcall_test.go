package upstream

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

// webServer connects to an MCP server that has one tool. onCall answers its calls, and results holds the result of each
// further method.
func webServer(t *testing.T, settings Server, onCall http.HandlerFunc, results map[string]string) *Set {
	t.Helper()
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m message
		body, _ := io.ReadAll(r.Body)
		_ = json.Unmarshal(body, &m)
		w.Header().Set("Content-Type", "application/json")
		result := results[m.Method]
		switch m.Method {
		case "initialize":
			result = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}`
		case "tools/list":
			result = `{"tools":[{"name":"restart","inputSchema":{"type":"object"}}]}`
		case "ping":
			result = `{}`
		}
		switch {
		case m.Method == "tools/call":
			onCall(w, r)
		case r.Method != http.MethodPost:
			w.WriteHeader(http.StatusMethodNotAllowed)
		case m.ID == nil:
			w.WriteHeader(http.StatusAccepted)
		case result == "":
			_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no such method"}}`, m.ID)
		default:
			_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, m.ID, result)
		}
	}))
	t.Cleanup(web.Close)
	settings.URL = web.URL
	set, err := Connect(t.Context(), map[string]Server{"ops": settings}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(set.Close)
	return set
}

func callRestart(ctx context.Context, set *Set) error {
	_, err := set.Tools()[0].Call(ctx, OnBehalfOf{}, json.RawMessage("{}"), MaxBytes)
	return err
}

func TestACallWithAnIdempotencyKeyIsNotSentAgain(t *testing.T) {
	for _, header := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		var received atomic.Int32
		set := webServer(t, Server{Headers: map[string]string{header: "1"}}, func(http.ResponseWriter, *http.Request) {
			received.Add(1)
			panic(http.ErrAbortHandler)
		}, nil)
		if err := callRestart(t.Context(), set); !errors.Is(err, approval.ErrOutcomeUnknown) || received.Load() != 1 {
			t.Errorf("with %s, the call arrived %d times: %v", header, received.Load(), err)
		}
	}
}

// post sends a call to address through transport.
func post(t *testing.T, transport *http.Transport, address string) observation {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, address, strings.NewReader("the call"))
	if err != nil {
		t.Fatal(err)
	}
	response, err := SendOnce(transport, r)
	if err != nil {
		return observation{unsent: errors.Is(err, ErrUnsent)}
	}
	_ = response.Body.Close()
	return observation{status: response.StatusCode}
}

func TestOverHTTP2ACallIsSentAgainOnlyIfItWasTurnedAway(t *testing.T) {
	const data, headers, reset, settings, goAway = 0, 1, 3, 4, 7 // the types of frames
	const endStream, endHeaders, status200 = 1, 4, 0x88
	frame := func(kind, flags, stream byte, payload ...byte) []byte {
		return append([]byte{0, 0, byte(len(payload)), kind, flags, 0, 0, 0, stream}, payload...)
	}
	for name, c := range map[string]struct {
		firstAnswer []byte
		arrivals    int32
		status      int
	}{
		"a protocol error":    {frame(reset, 0, 1, 0, 0, 0, 1), 1, 0},
		"a refused stream":    {frame(reset, 0, 1, 0, 0, 0, 7), 2, http.StatusOK},
		"a graceful shutdown": {frame(goAway, 0, 0, make([]byte, 8)...), 2, http.StatusOK},
	} {
		var arrivals atomic.Int32
		serve := func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
			_, _ = io.CopyN(io.Discard, conn, 24) // the client's preface
			_, _ = conn.Write(frame(settings, 0, 0))
			for head := make([]byte, 9); ; {
				if _, err := io.ReadFull(conn, head); err != nil {
					return
				}
				_, _ = io.CopyN(io.Discard, conn, int64(head[1])<<8|int64(head[2]))
				switch {
				case head[3] != data || head[4]&endStream == 0:
				case arrivals.Add(1) == 1:
					_, _ = conn.Write(c.firstAnswer)
				default:
					_, _ = conn.Write(frame(headers, endStream|endHeaders, head[8], status200))
				}
			}
		}
		web := httptest.NewUnstartedServer(nil)
		web.EnableHTTP2 = true
		web.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": serve}
		web.StartTLS()
		transport, _ := web.Client().Transport.(*http.Transport)
		if seen := post(t, transport, web.URL); seen.unsent || seen.status != c.status || arrivals.Load() != c.arrivals {
			t.Errorf("after %s, the call arrived %d times: %+v", name, arrivals.Load(), seen)
		}
		web.CloseClientConnections()
		web.Close()
	}
}

// staleConn is a connection whose next write fails, once isStale is set.
type staleConn struct {
	net.Conn
	isStale *atomic.Bool
}

func (c staleConn) Write(p []byte) (int, error) {
	if c.isStale.Swap(false) {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func TestACallThatAStaleConnectionDidNotTakeGoesOnAnother(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer web.Close()
	var isStale atomic.Bool
	transport := &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return staleConn{conn, &isStale}, err
	}}
	post(t, transport, web.URL)
	isStale.Store(true)
	if seen := post(t, transport, web.URL); seen.status != http.StatusOK {
		t.Errorf("it ended as %+v", seen)
	}
}

func TestACallThatGotNoConnectionWasNotDelivered(t *testing.T) {
	refuse := func(context.Context, string, string) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
	}
	for name, proxy := range map[string]*url.URL{"directly": nil, "through a proxy": {Scheme: "http", Host: "proxy.test"}} {
		if seen := post(t, &http.Transport{DialContext: refuse, Proxy: http.ProxyURL(proxy)}, "https://ops.test"); seen.notDelivered() == "" {
			t.Errorf("%s, it may have been delivered", name)
		}
	}
}

func TestAProxysErrorLeavesTheOutcomeUnknown(t *testing.T) {
	const token = "Zq8vK2mXw7Lp4Rt9Yb3Nc6Hd1Fg5Js0A"
	for body, want := range map[string]string{
		`{"jsonrpc":"2.0","id":1,"error":"upstream timeout"}`: "upstream timeout",
		strings.Repeat(".", 484) + " " + token:                "504",
	} {
		set := webServer(t, Server{Headers: map[string]string{"Authorization": "Bearer " + token}}, func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, body, http.StatusGatewayTimeout)
		}, nil)
		err := callRestart(t.Context(), set)
		if !errors.Is(err, approval.ErrOutcomeUnknown) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), token[:8]) {
			t.Errorf("the error is %q", err)
		}
	}
}

func TestATimeoutNamesTheLimitThatWasReached(t *testing.T) {
	set := webServer(t, Server{}, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, nil)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if err := callRestart(ctx, set); err == nil || strings.Contains(err.Error(), "5m0s") {
		t.Errorf("the error is %q", err)
	}
}

func TestNullsInAServersListsAreLeftOut(t *testing.T) {
	library := webServer(t, Server{Resources: true}, nil, map[string]string{
		"prompts/list":             `{"prompts":[null,{"name":"kept"}]}`,
		"resources/list":           `{"resources":[null,{"name":"kept"}]}`,
		"resources/templates/list": `{"resourceTemplates":[null,{"name":"kept"}]}`,
		"resources/read":           `{"contents":[null,{"uri":"a:b","text":"kept"}]}`,
		"prompts/get":              `{"messages":[null,{"role":"user","content":{"type":"text","text":"kept"}}]}`,
	}).Library(OnBehalfOf{}, AnyServer)
	ctx := t.Context()
	resource, readErr := library.Read(ctx, "a:b")
	prompt, promptErr := library.Prompt(ctx, "kept", nil)
	if err := errors.Join(readErr, promptErr); err != nil {
		t.Fatal(err)
	}
	for _, list := range []any{library.Prompts(ctx), library.Resources(ctx), library.Templates(ctx), resource.Contents, prompt.Messages} {
		if got := jsonval.Compact(list); strings.Contains(got, "null") || !strings.Contains(got, "kept") {
			t.Errorf("a list is %s", got)
		}
	}
}

func TestAnAnswerOnWhichTheSDKPanicsIsAnError(t *testing.T) {
	results := map[string]string{"resources/read": `{"contents":[],"inputRequests":{"a":null}}`}
	library := webServer(t, Server{Resources: true}, nil, results).Library(OnBehalfOf{}, AnyServer)
	if _, err := library.Read(t.Context(), "a:b"); err == nil {
		t.Error("the answer was taken")
	}
}
