package rig

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mastbot/mastbot/approval"
)

// Args is a call's arguments.
type Args = approval.Args

// Run is one call that reached the MCP server. Env and PID are set only in the Run that a Do function gets.
type Run struct {
	Tool string
	Args Args
	Env  []string // of the server process
	PID  int      // of the server process
}

// Answer tells the MCP server how to answer a Run. By then the Run is already listed in Tools.Runs.
type Answer struct {
	// Text is the result. Error is added to its end, and marks the result as an error.
	Text, Error string
	// Die makes the server exit without answering.
	Die bool
	// Repeat is how many times over the Text is given. Zero means once.
	Repeat int
	// Structured is JSON to give as structured content.
	Structured string
	// Log is printed on the server's standard output, amid its messages.
	Log string
}

const toolList = `[
{"name": "scale", "inputSchema": {"type": "object", "required": ["deployment", "replicas"], "properties": {
	"deployment": {"type": "string"}, "replicas": {"type": "integer", "minimum": 0}, "namespace": {"type": "string"}}}},
{"name": "get_deployment", "annotations": {"readOnlyHint": true}, "inputSchema": {"type": "object", "properties": {"name": {"type": "string"}}}},
{"name": "list_pods", "annotations": {"readOnlyHint": true}, "inputSchema": {"type": "object"}},
{"name": "apply", "inputSchema": {"type": "object", "required": ["manifest"], "properties": {
	"manifest": {"type": "string"}, "wait": {"type": "integer"}, "ticket": {"type": "string"}, "password": {"type": "string"}, "url": {"type": "string"}}}},
{"name": "shell", "inputSchema": {"type": "object", "properties": {"command": {"type": "string"}}}},
{"name": "run_sql", "inputSchema": {"type": "object", "properties": {"sql": {"type": "string"}, "database": {"type": "string"}}}},
{"name": "edit_file", "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}, "edits": {"type": "array"}}}},
{"name": "write_file", "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}, "content": {"type": "string"}}}},
{"name": "flush", "inputSchema": {"type": "object", "properties": {"force": {"type": "boolean"}}}},
{"name": "step", "inputSchema": {"type": "object", "properties": {"name": {"type": "string"}, "n": {"type": "integer"}}}},
{"name": "2fa/reset", "inputSchema": {"type": "object"}},
{"name": "snapshot", "inputSchema": {"type": "object"}},
{"name": "wipe", "inputSchema": {"type": "object"}}]`

// Tools is an HTTP server in the test's own process. Each MCP server process (rig/mcpserver) asks it which tools to
// offer, and how to answer each call. It outlives those processes, so it can count runs across crashes.
type Tools struct {
	URL  string
	list atomic.Pointer[string] // the tools' definitions, as JSON

	mu     sync.Mutex
	runs   []Run
	answer func(Run) Answer
}

// NewTools starts serving.
func NewTools(t testing.TB) *Tools {
	tools := &Tools{answer: func(Run) Answer { return Answer{Text: "done"} }}
	tools.list.Store(new(toolList))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var run Run
		_ = json.NewDecoder(r.Body).Decode(&run)
		if r.URL.Path == "/tools" {
			_, _ = w.Write([]byte(*tools.list.Load()))
			return
		}
		tools.mu.Lock()
		tools.runs = append(tools.runs, Run{Tool: run.Tool, Args: run.Args})
		answer := tools.answer
		tools.mu.Unlock()
		_ = json.NewEncoder(w).Encode(answer(run))
	}))
	t.Cleanup(server.Close)
	tools.URL = server.URL
	return tools
}

// Do sets what calls do from now on. f may block.
func (t *Tools) Do(f func(Run) Answer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.answer = f
}

// Redefine replaces a text in the tools' definitions, for the servers that start from now on.
func (t *Tools) Redefine(old, with string) {
	t.list.Store(new(strings.ReplaceAll(*t.list.Load(), old, with)))
}

// Runs lists the calls so far, in order.
func (t *Tools) Runs() []Run {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.runs)
}

// Note adds to Runs a call that went through no MCP server process, such as one that a caller ran by itself.
func (t *Tools) Note(run Run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.runs = append(t.runs, run)
}
