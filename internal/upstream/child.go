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

// childTransport speaks to a child process, a line for each message. Unlike the
// SDK's, it survives a line that is too long, or that is no message at all.
type childTransport struct {
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
	ending sync.Once

	writing sync.Mutex
	mu      sync.Mutex
	open    map[string]*exchange // the requests that await a reply, by ID; nil if the SDK is to read the reply
}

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

func (c *childTransport) Write(ctx context.Context, m jsonrpc.Message) error {
	line, err := jsonrpc.EncodeMessage(m)
	if err != nil {
		return err
	}
	if request, ok := m.(*jsonrpc.Request); ok && request.IsCall() {
		id := fmt.Sprint(request.ID.Raw())
		e := exchangeOf(ctx)
		if request.Method == "ping" || request.Method == "subscriptions/listen" {
			e = nil // its reply is small, and the SDK's to read
		}
		c.mu.Lock()
		c.open[id] = e
		c.mu.Unlock()
		context.AfterFunc(ctx, func() { c.take(id) })
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err = c.in.Write(append(line, '\n'))
	return err
}

// take removes and returns the exchange of a request, or nil if it has none.
func (c *childTransport) take(id string) *exchange {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.open, id)
	return c.open[id]
}

// limit returns how many bytes of a line to keep, which is the largest limit of any open request. One request's own
// limit will not do, since a reply's ID may come at the end of its line.
func (c *childTransport) limit() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	most := smallBytes
	for _, e := range c.open {
		if e != nil {
			most = max(most, cmp.Or(e.limit, MaxBytes))
		}
	}
	return most
}

func (c *childTransport) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		line, err := readText(ctx, c.out, c.limit, false) // one line
		if err != nil {
			return nil, err
		}
		m, ok := line.parse()
		if !ok {
			continue
		}
		if m.Method == "" { // a reply: its exchange keeps a tool's result, and the SDK gets an empty one
			m.text = cmp.Or(c.take(string(m.ID)), &exchange{}).keep(m)
		}
		if decoded, err := jsonrpc.DecodeMessage(m.text); err == nil {
			return decoded, nil
		}
	}
}

// Close closes the child's input and waits for it to exit. It kills a child that takes more than three seconds.
func (c *childTransport) Close() error {
	c.ending.Do(func() {
		_ = c.in.Close()
		defer time.AfterFunc(3*time.Second, func() { kill(c.cmd.Process) }).Stop()
		_ = c.cmd.Wait()
	})
	return nil
}

// callChild sends a call to a child process once, and waits for its reply.
func callChild(ctx context.Context, session *connection, t *Tool, in Input, limit int) (outcome, error) {
	params := &mcp.CallToolParams{Name: t.Spec.Name, Arguments: in.Args, RequestState: in.State}
	if in.Responses != nil {
		if err := json.Unmarshal(in.Responses, &params.InputResponses); err != nil {
			return outcome{failure: &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "inputResponses: " + err.Error()}}, nil
		}
	}
	ctx, call := observe(ctx, limit)
	_, err := within(ctx, func() (*mcp.CallToolResult, error) { return session.CallTool(ctx, params) })
	return call.outcome(), err
}
