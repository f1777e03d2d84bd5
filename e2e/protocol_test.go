package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/internal/standin/rig"
)

// serveLatest runs the bot against a server of MCP's latest revision, whose tools mirror the argument "owner" in a header.
// before sees each HTTP request first, and reports whether it has answered it.
func serveLatest(t *testing.T, run mcp.ToolHandler, before func(http.ResponseWriter, *http.Request) bool) (*rig.World, rig.Client) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "latest"}, nil)
	for _, name := range []string{"get_repo", "merge"} {
		owner := rig.Args{"type": "string", "x-mcp-header": "Owner"}
		server.AddTool(&mcp.Tool{Name: name, InputSchema: rig.Args{"type": "object", "properties": rig.Args{"owner": owner}}}, run)
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	web := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if before == nil || !before(out, r) {
			handler.ServeHTTP(out, r)
		}
	}))
	t.Cleanup(web.Close)
	w := rig.New(t, rig.Options{Servers: fmt.Sprintf("hub: {url: %q}", web.URL), Config: twoCallers})
	client := w.Start().Connect(rig.Token("a"))
	_, err := client.ListTools(t.Context(), nil) // from which it learns what to mirror
	w.Must(err)
	return w, client
}

func textResult(words string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: words}}}
}

func TestOneRefusedCallDisturbsNoOther(t *testing.T) {
	began, release := make(chan struct{}), make(chan struct{})
	w, client := serveLatest(t, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if r.Params.Name == "merge" {
			close(began)
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		return textResult("done for " + r.Extra.Header.Get("Mcp-Param-Owner")), nil
	}, func(out http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Mcp-Param-Owner") != "others" {
			return false
		}
		http.Error(out, "insufficient_scope", http.StatusForbidden)
		return true
	})
	merged := rig.Outcome(client.Call, "merge", rig.Args{"owner": "acme"})
	w.Click(ben, w.Card(1), "Approve")
	<-began
	contains(t, client.Call("get_repo", rig.Args{"owner": "others"}), "403")
	contains(t, client.Call("get_repo", rig.Args{"owner": "größe"}), "done for =?base64?")
	close(release)
	contains(t, <-merged, "done for acme")
	w.Shows(w.Card(1), "*succeeded*")
}

func TestAReadThatAsksForInputCompletes(t *testing.T) {
	_, client := serveLatest(t, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if r.Params.RequestState == "" {
			return &mcp.CallToolResult{RequestState: "halfway", InputRequests: mcp.InputRequestMap{}}, nil
		}
		return textResult("went on from " + r.Params.RequestState), nil
	}, nil)
	contains(t, client.Call("get_repo", nil), "went on from halfway")
}

func TestTheGatewayRefusesHeadersThatDifferFromTheBody(t *testing.T) {
	w, bot := start(t, rig.Options{Config: twoCallers})
	const latest = "2026-07-28"
	for _, c := range []struct {
		version, name string
		status        int
	}{
		{latest, "get_deployment", 200}, {"2025-11-25", "", 200}, {"", "", 200},
		{latest, "scale", 400}, {latest, "", 400}, {"2025-11-25", "scale", 400}, {"2099-01-01", "get_deployment", 400}, {"2020-01-01", "", 400},
	} {
		meta := ""
		if c.version >= latest {
			meta = fmt.Sprintf(`, "_meta": {%q: %q, %q: {}}`, mcp.MetaKeyProtocolVersion, c.version, mcp.MetaKeyClientCapabilities)
		}
		body := `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "get_deployment"` + meta + `}}`
		r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, bot.URL+"/mcp", strings.NewReader(body))
		w.Must(err)
		r.Header = http.Header{"Authorization": {"Bearer " + rig.Token("a")}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		for name, value := range map[string]string{"Mcp-Protocol-Version": c.version, "Mcp-Name": c.name, "Mcp-Method": "tools/call"} {
			if value != "" {
				r.Header.Set(name, value)
			}
		}
		response, err := http.DefaultClient.Do(r)
		w.Must(err)
		said, _ := io.ReadAll(response.Body)
		w.Must(response.Body.Close())
		if response.StatusCode != c.status {
			t.Errorf("%+v is answered with %d %s", c, response.StatusCode, said)
		}
	}
	if runs := len(w.Tools.Runs()); runs != 3 {
		t.Errorf("the tool ran %d times", runs)
	}
}

func TestAChildOfAnyAgeConnects(t *testing.T) {
	t.Parallel()
	for _, age := range []string{"exits", "silent", "latest"} {
		t.Run(age, func(t *testing.T) {
			server := fmt.Sprintf("ops: {command: %q, env: {RIG_URL: '${RIG_URL}', RIG_AGE: %s}}", rig.Build(t, "./internal/standin/rig/mcpserver"), age)
			w, _ := start(t, rig.Options{Servers: server})
			approveOnce(w)
		})
	}
}

func TestAListThatNeverEndsIsCutOff(t *testing.T) {
	t.Parallel()
	var pages atomic.Int32
	server := mcp.NewServer(&mcp.Implementation{Name: "loop"}, nil)
	server.AddTool(&mcp.Tool{Name: "get_repo", InputSchema: rig.Args{"type": "object"}}, nil)
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, r mcp.Request) (mcp.Result, error) {
			if method != "tools/list" {
				return next(ctx, method, r)
			} else if pages.Add(1) > 500 {
				return nil, io.EOF
			}
			return &mcp.ListToolsResult{NextCursor: "again", Tools: []*mcp.Tool{{Name: "get_repo", InputSchema: rig.Args{"type": "object"}}}}, nil
		}
	})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(web.Close)
	w := rig.New(t, rig.Options{Servers: fmt.Sprintf("loop: {url: %q}", web.URL)})
	checked, _ := w.Command("check", "--config", w.File)
	contains(t, checked, "ok    MCP servers", "get_repo")
	if pages.Load() > 2 {
		t.Errorf("the server was asked for %d pages", pages.Load())
	}
}

func TestCheckNamesWhatAChildLacks(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Servers: "ops: {command: sh, cwd: /no/such/folder}", Env: []string{"NODE_EXTRA_CA_CERTS=/ca.pem"}})
	checked, _ := w.Command("check", "--config", w.File)
	contains(t, checked, "its cwd, /no/such/folder, is not a folder", "it does not get NODE_EXTRA_CA_CERTS")
}

func TestWhatInitWritesWorksWhateverAServerIsCalled(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Env: []string{"NODE_EXTRA_CA_CERTS=/ca.pem"}})
	var servers []string
	for _, name := range []string{"My Server (prod)", "my.server/prod", "(mastbot)", "tools", "a*", "日本", "github-token"} {
		servers = append(servers, fmt.Sprintf(`%q: {"command": %q, "env": {"RIG_URL": "${RIG_URL}"}, "disabledTools": ["step"]}`, name, rig.Build(t, "./internal/standin/rig/mcpserver")))
	}
	source := filepath.Join(t.TempDir(), "mcp.json")
	w.Must(os.WriteFile(source, []byte(`{"mcpServers": {`+strings.Join(servers, ",")+`}}`), 0o600))
	w.Must(os.Remove(w.File))
	said, _ := w.Command("init", "--from", source, "--config", w.File, "--approver", "ana="+ana, "--channel", rig.Approvals)
	contains(t, said, "Wrote", "is given NODE_EXTRA_CA_CERTS")
	checked, _ := w.Command("check", "--config", w.File)
	lacks(t, checked, "FAIL", "does not get")
	contains(t, checked, "My_Server_prod_scale", "mastbot2_scale")
}
