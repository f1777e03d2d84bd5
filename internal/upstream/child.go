package upstream

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// childTransport is the MCP SDK's transport and connection to a server that runs as a child process. Each message is
// one line on the child's standard input or output. Unlike the SDK's own transport, it survives a line that is too
// long, or that is no message at all.
//
// It also keeps tools' results from the SDK, which would round their numbers. callChild puts an exchange in the call's
// context, Write files that exchange under the request's ID, and Read puts the result into it. In this file, a request
// is a JSON-RPC request.
type childTransport struct {
	cmd       *exec.Cmd
	in        io.WriteCloser // the child's standard input
	out       *bufio.Reader  // the child's standard output
	reads     largeReads
	closeOnce sync.Once

	writing sync.Mutex // keeps one line from mixing with another
	mu      sync.Mutex // guards open
	// open holds the exchange of each request that awaits a reply, by the request's ID. The exchange is nil for a
	// request whose reply is known to be small.
	open map[string]*exchange
}

// Connect starts the child.
func (c *childTransport) Connect(context.Context) (_ mcp.Connection, err error) {
	c.in, err = c.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.out = bufio.NewReaderSize(out, 64<<10)
	c.open = map[string]*exchange{}
	return c, c.cmd.Start()
}

func (c *childTransport) SessionID() string { return "" }

// Write sends one message. If that is a request, it counts as open until its reply comes or ctx ends.
func (c *childTransport) Write(ctx context.Context, m jsonrpc.Message) error {
	line, err := jsonrpc.EncodeMessage(m)
	if err != nil {
		return err
	}
	if request, ok := m.(*jsonrpc.Request); ok && request.IsCall() {
		id := fmt.Sprint(request.ID.Raw())
		e := exchangeOf(ctx) // a blank one, if ctx has none
		if request.Method == "ping" || request.Method == "subscriptions/listen" {
			e = nil // the reply is small, so this request must not raise lineLimit
		}
		c.mu.Lock()
		c.open[id] = e
		c.mu.Unlock()
		context.AfterFunc(ctx, func() { c.removeOpen(id) })
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err = c.in.Write(append(line, '\n'))
	return err
}

// removeOpen forgets an open request. It returns the request's exchange, or nil if there is none.
func (c *childTransport) removeOpen(id string) *exchange {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.open, id)
	return c.open[id]
}

// lineLimit returns how many bytes of a line to keep, which is the largest limit of any open request. One request's own
// limit will not do, since a reply's ID may come at the end of its line.
func (c *childTransport) lineLimit() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	most := smallBytes
	for _, e := range c.open {
		if e != nil {
			most = max(most, cmp.Or(e.limit, MaxBytes)) // e.limit is 0 if the SDK reads the reply itself
		}
	}
	return most
}

// Read returns the child's next message, and skips any line that is not one.
func (c *childTransport) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		line, err := c.reads.readText(ctx, c.out, c.lineLimit, toEndOfLine)
		if err != nil {
			return nil, err
		}
		m, ok := line.parse()
		if !ok {
			continue
		}
		if m.Method == "" { // the message is a reply
			if e := c.removeOpen(string(m.ID)); e != nil {
				m.text = e.interceptResult(m)
			}
		}
		if decoded, err := jsonrpc.DecodeMessage(m.text); err == nil {
			return decoded, nil
		}
	}
}

// Close closes the child's input and waits for it to exit. It kills a child that takes more than three seconds.
func (c *childTransport) Close() error {
	c.closeOnce.Do(func() {
		_ = c.in.Close()
		killLater := time.AfterFunc(3*time.Second, func() { kill(c.cmd.Process) })
		defer killLater.Stop()
		_ = c.cmd.Wait()
	})
	return nil
}

// callChild sends a call to a child process once, and waits for its reply. It keeps up to limit bytes of the result.
// in.State and in.Responses are set only if the call is being made again, because the server asked for more input.
func callChild(ctx context.Context, session *connection, t *Tool, in Input, limit int) (observation, error) {
	params := &mcp.CallToolParams{Name: t.Spec.Name, Arguments: in.Args, RequestState: in.State}
	if in.Responses != nil {
		if err := json.Unmarshal(in.Responses, &params.InputResponses); err != nil {
			return observation{failure: &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "inputResponses: " + err.Error()}}, nil
		}
	}
	ctx, call := observe(ctx, limit)
	// The SDK's result is an empty stand-in. Read has put the real one in call.
	_, err := waitOrAbandon(ctx, func() (*mcp.CallToolResult, error) { return session.CallTool(ctx, params) })
	return call.observed(), err
}
