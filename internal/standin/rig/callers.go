package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/policy"
)

// This file lets a test act as a caller. It has the configuration and tokens for callers, and an MCP client for the
// gateway.

// Callers is YAML for Options.Config. It has the callers ci and other, and tokens for the approvers ana and ben.
// The token of each is Token(name). ci may use every MCP server, and other may use none. caller_tools names the tools
// that a caller runs itself, and may ask about through the API or a hook.
var Callers = fmt.Sprintf(`callers:
  ci: {token_sha256: %s, owner: ana, hold: 2s}
  other: {token_sha256: %s, owner: none, servers: []}
caller_tools: [Bash, "deploy_*", run_shell_command]
approver_tokens: {ana: %s, ben: %s}`, Digest("ci"), Digest("other"), Digest("ana"), Digest("ben"))

// Token is the made-up token of a caller or an approver.
func Token(name string) string { return "a-token-for-" + name }

// Digest is what the configuration holds of a Token.
func Digest(name string) string { return policy.TokenDigest(Token(name)) }

// Bearer is a token, as an HTTP transport that adds it to each request.
type Bearer string

// RoundTrip implements http.RoundTripper.
func (token Bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return loopback.RoundTrip(r)
}

var loopback = &http.Transport{MaxIdleConnsPerHost: 100}

// Transport reaches a bot's gateway with a token. It never reconnects, so a test sees a lost connection.
func (b *Bot) Transport(token string) mcp.Transport {
	return &mcp.StreamableClientTransport{Endpoint: b.URL + "/mcp", HTTPClient: &http.Client{Transport: Bearer(token)}, MaxRetries: -1}
}

// Client is the official Go MCP client, connected to a gateway.
type Client struct{ *mcp.ClientSession }

// Connect connects a caller to the bot's gateway.
func (b *Bot) Connect(token string) Client {
	b.t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(b.t.Context(), b.Transport(token), nil)
	if err != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(func() { _ = session.Close() })
	return Client{session}
}

// Call calls a tool, and returns the text of its result. That begins with "ERROR: " if the result is marked as an
// error. If no result came, it is "LOST: " and the client's error.
func (c Client) Call(tool string, args Args) string {
	result, err := c.CallTool(context.Background(), &mcp.CallToolParams{Name: tool, Arguments: args})
	if err != nil {
		return "LOST: " + err.Error()
	}
	var texts []string
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			texts = append(texts, text.Text)
		}
	}
	text := strings.Join(texts, "\n")
	if result.IsError {
		return "ERROR: " + text
	}
	return text
}

var requestID = regexp.MustCompile(`request ID is (\w+)`)

// WaitingID returns the request's ID in a result which says that the call has not run yet, or "".
func WaitingID(result string) string {
	if match := requestID.FindStringSubmatch(result); match != nil {
		return match[1]
	}
	return ""
}

// Outcome makes a call in the background, and sends its final result on the channel. The gateway keeps a call open only
// for the caller's hold, and then answers with the request's ID. So Outcome calls mastbot_wait until the request has ended.
func Outcome(call func(tool string, args Args) string, tool string, args Args) <-chan string {
	outcome := make(chan string, 1)
	go func() {
		result := call(tool, args)
		for attempt := 1; WaitingID(result) != ""; attempt++ {
			result = call("mastbot_wait", Args{"id": WaitingID(result), "attempt": attempt})
		}
		outcome <- result
	}()
	return outcome
}

// SpawnWithInput runs mastbot with something on its standard input, and returns its process. It does not get the bots'
// environment, but only env.
func (w *World) SpawnWithInput(input string, env []string, args ...string) *Process {
	w.T.Helper()
	file := filepath.Join(w.T.TempDir(), "input")
	w.Must(os.WriteFile(file, []byte(input), 0o600))
	// In the script, $0 is the file, and "$@" is mastbot with its arguments.
	return Spawn(w.T, env, "sh", append([]string{"-c", `exec "$@" <"$0"`, file, w.Binary}, args...)...)
}

// ManyCallers returns YAML for Options.Config, with callers whose names are a0, a1 and so on.
// Each has a hold of ten minutes, and may ask about deploy_web.
func ManyCallers(count int) string {
	config := "caller_tools: [deploy_web]\ncallers:\n"
	for i := range count {
		config += fmt.Sprintf("  a%d: {token_sha256: %s, hold: 10m}\n", i, Digest(fmt.Sprint("a", i)))
	}
	return config
}

// AskAs asks the API about a call of deploy_web with the argument n, and returns the URL path of its request.
// n is also the request's idempotency key, so asking again with the same n gives the same request.
func (b *Bot) AskAs(caller string, n int) (path string) {
	b.t.Helper()
	status, reply := b.Fetch("POST", "/v1/requests", fmt.Sprintf(`{"key": "%d", "tool": "deploy_web", "args": {"n": %[1]d}}`, n), Token(caller))
	var answer struct{ ID string }
	if json.Unmarshal([]byte(reply), &answer) != nil || answer.ID == "" {
		b.t.Fatal(status, reply)
	}
	return "/v1/requests/" + answer.ID
}
