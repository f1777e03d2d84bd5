// Command mcpserver is a real MCP server for tests. The test process behind RIG_URL says what tools it has, and what
// each call does. It serves on standard input and output, or over HTTP if it is given an address as its argument.
package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// ask posts question to the test process as JSON, and decodes the reply into answer. Any failure ends this process.
func ask(path string, question, answer any) {
	body, _ := json.Marshal(question)
	response, err := http.Post(os.Getenv("RIG_URL")+path, "application/json", bytes.NewReader(body))
	if err != nil {
		log.Fatal(err)
	}
	if err := json.NewDecoder(response.Body).Decode(answer); err != nil || response.Body.Close() != nil {
		log.Fatal(err)
	}
}

// call serves every tool. It reports the call to the test process, and does what the rig.Answer in the reply says.
func call(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	var answer struct {
		Text, Error, Structured string
		Log                     string // printed amid the MCP messages, as by a server that logs to standard output
		Repeat                  int
		Die                     bool
	}
	run := map[string]any{"tool": request.Params.Name, "args": request.Params.Arguments, "env": os.Environ(), "pid": os.Getpid()}
	ask("/call", run, &answer)
	if answer.Die {
		os.Exit(1)
	}
	_, _ = os.Stdout.WriteString(answer.Log)
	result := &mcp.CallToolResult{IsError: answer.Error != "", Content: []mcp.Content{}}
	if text := strings.Repeat(answer.Text, max(answer.Repeat, 1)) + answer.Error; text != "" {
		result.Content = append(result.Content, &mcp.TextContent{Text: text})
	}
	if answer.Structured != "" {
		result.StructuredContent = json.RawMessage(answer.Structured)
	}
	return result, nil
}

func main() {
	var tools []*mcp.Tool
	ask("/tools", nil, &tools)
	server := mcp.NewServer(&mcp.Implementation{Name: "rig"}, nil)
	for _, tool := range tools {
		server.AddTool(tool, call)
	}
	if len(os.Args) > 1 {
		handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
		log.Fatal(http.ListenAndServe(os.Args[1], handler))
	}
	in := bufio.NewReader(os.Stdin)
	first, _ := in.ReadString('\n')
	// RIG_AGE makes this server act like one that knows only one of MCP's two handshakes. With "exits" or "silent" it is
	// an old one, which needs initialize first. With "latest" it is a new one, which refuses initialize.
	age := os.Getenv("RIG_AGE")
	initializes := strings.Contains(first, `"initialize"`)
	switch {
	case age == "exits" && !initializes:
		log.Fatal("expected an initialize request")
	case age == "silent" && !initializes:
		_, _ = io.Copy(io.Discard, in)
		return
	case age == "latest" && initializes:
		fmt.Println(`{"jsonrpc": "2.0", "id": 1, "error": {"code": -32022, "message": "this server speaks only 2026-07-28"}}`)
		_, _ = io.Copy(io.Discard, in)
		return
	}
	wholeInput := io.MultiReader(strings.NewReader(first), in)
	_ = server.Run(context.Background(), &mcp.IOTransport{Reader: io.NopCloser(wholeInput), Writer: os.Stdout})
}
