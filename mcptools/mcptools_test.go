//go:build unix

package mcptools_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/adk/v2/agent"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/mcptools"
)

func TestMain(m *testing.M) { rig.Main(m) }

// connect returns a function that calls the server's one tool.
func connect(t *testing.T, server mcptools.Server) func(rig.Args) (map[string]any, error) {
	set, err := mcptools.Connect(t.Context(), map[string]mcptools.Server{"s": server}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(set.Close)
	tools, _ := set.Tools(nil)
	return func(args rig.Args) (map[string]any, error) {
		return tools[0].(interface {
			Run(agent.Context, any) (map[string]any, error)
		}).Run(&agent.StrictContextMock{Ctx: t.Context()}, args)
	}
}

func TestACallWhoseConnectionDropsIsNotSentAgain(t *testing.T) {
	var runs atomic.Int32
	var web *httptest.Server
	server := mcp.NewServer(&mcp.Implementation{Name: "s"}, nil)
	server.AddTool(&mcp.Tool{Name: "act", InputSchema: rig.Args{"type": "object"}}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if runs.Add(1) == 1 {
			web.CloseClientConnections()
		}
		return &mcp.CallToolResult{StructuredContent: rig.Args{"args": r.Params.Arguments, "key": r.Extra.Header.Get("X-Key")}}, nil
	})
	web = httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(web.Close)
	call := connect(t, mcptools.Server{URL: web.URL, Headers: map[string]string{"X-Key": "k"}})
	if _, err := call(nil); !errors.Is(err, approval.ErrOutcomeUnknown) || runs.Load() != 1 {
		t.Fatalf("%d runs: %v", runs.Load(), err)
	}
	if result, err := call(nil); jsonval.Compact(result) != `{"output":{"args":{},"key":"k"}}` {
		t.Fatal(result, err)
	}
}

func TestAHungServerTimesOutAndIsReplaced(t *testing.T) {
	tools, pidFile := rig.NewTools(t), t.TempDir()+"/pid"
	call := connect(t, mcptools.Server{
		Command: "sh", Args: []string{"-c", fmt.Sprintf("echo $$ >%q; exec %q", pidFile, rig.Build(t, "./internal/standin/rig/mcpserver"))},
		Env: map[string]string{"RIG_URL": tools.URL}, Tools: []string{"apply"}, Timeout: 2 * time.Second,
	})
	text, _ := os.ReadFile(pidFile)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || syscall.Kill(pid, syscall.SIGSTOP) != nil {
		t.Fatal("cannot freeze the server", err)
	}
	if _, err := call(rig.Args{"manifest": strings.Repeat("more than a pipe holds ", 10_000)}); !errors.Is(err, approval.ErrOutcomeUnknown) {
		t.Fatal(err)
	}
	if result, err := call(rig.Args{"manifest": "small"}); result["output"] != "done" || len(tools.Runs()) != 1 {
		t.Fatal(result, err, len(tools.Runs()))
	}
}

func TestAServerMayPingAndCloseItsStreamDuringACall(t *testing.T) {
	var runs atomic.Int32
	server := mcp.NewServer(&mcp.Implementation{Name: "s"}, nil)
	server.AddTool(&mcp.Tool{Name: "act", InputSchema: rig.Args{"type": "object"}}, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		runs.Add(1)
		err := r.Session.Ping(ctx, nil)
		r.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: time.Millisecond})
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}, err
	})
	options := &mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)}
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options))
	t.Cleanup(web.Close)
	if result, err := connect(t, mcptools.Server{URL: web.URL})(nil); result["output"] != "done" || runs.Load() != 1 {
		t.Fatal(result, err, runs.Load())
	}
}

func TestOnlyACallsOwnReplySaysHowItEnded(t *testing.T) {
	for name, events := range map[string]string{
		"its session is gone when it resumes": "id: 1\nretry: 1\ndata:\n\n",
		"another call's result":               `data: {"jsonrpc": "2.0", "id": 5, "result": {"content": []}}` + "\n\n",
		"an error about nothing":              `data: {"jsonrpc": "2.0", "id": null, "error": {"code": -32700, "message": "parse error"}}` + "\n\n",
	} {
		server := mcp.NewServer(&mcp.Implementation{Name: "s"}, nil)
		server.AddTool(&mcp.Tool{Name: "act", InputSchema: rig.Args{"type": "object"}}, nil)
		handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
		web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Header.Get("Mcp-Method") == "tools/call":
				w.Header().Set("Content-Type", "text/event-stream")
				_, _ = io.WriteString(w, events)
			case r.Method == http.MethodGet:
				http.Error(w, `{"jsonrpc": "2.0", "id": null, "error": {"code": -32600, "message": "Session not found"}}`, http.StatusNotFound)
			default:
				handler.ServeHTTP(w, r)
			}
		}))
		t.Cleanup(web.Close)
		if result, err := connect(t, mcptools.Server{URL: web.URL})(nil); !errors.Is(err, approval.ErrOutcomeUnknown) {
			t.Errorf("%s: got %v, %v", name, result, err)
		}
	}
}
