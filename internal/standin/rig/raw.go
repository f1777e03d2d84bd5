package rig

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
)

// RawServer starts an MCP server over HTTP that uses no SDK, so that a test chooses the exact bytes of each answer.
// It returns a line of YAML for mcp_servers, which names the server ops. The server has no sessions. It offers the tools
// of w.Tools as they are defined at each moment, and records each call there as a Run.
//
// reply gives what follows the id in the JSON-RPC answer to a call, such as `"result": {"content": []}`.
func (w *World) RawServer(reply func(Run) string) string {
	return w.RawServerWithStatus(http.StatusOK, reply)
}

// RawServerWithStatus is RawServer with another HTTP status for the reply to each call.
func (w *World) RawServerWithStatus(status int, reply func(Run) string) string {
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct {
				Name      string
				Arguments Args
			}
		}
		if json.NewDecoder(r.Body).Decode(&request) != nil || request.ID == nil { // not JSON, or a notification
			out.WriteHeader(http.StatusAccepted)
			return
		}
		out.Header().Set("Content-Type", "application/json")
		members := `"error": {"code": -32601, "message": "no such method"}`
		switch request.Method {
		case "initialize":
			members = `"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "raw", "version": "1"}}`
		case "tools/list":
			members = `"result": {"tools": ` + *w.Tools.list.Load() + `}`
		case "tools/call":
			run := Run{Tool: request.Params.Name, Args: request.Params.Arguments}
			w.Tools.Note(run)
			members = reply(run)
			out.WriteHeader(status)
		}
		_, _ = fmt.Fprintf(out, `{"jsonrpc": "2.0", "id": %s, %s}`, request.ID, members)
	}))
	w.T.Cleanup(server.Close)
	return fmt.Sprintf("ops: {url: %q, headers: {X-Key: %q}}", server.URL, RawServerKey)
}

// RawServerKey is the made-up credential that the bot sends to a RawServer. The server does not check it. A test can put
// it in a reply, to see that it is masked.
const RawServerKey = "Zq8made&Up/Xw4r7Tkey"
