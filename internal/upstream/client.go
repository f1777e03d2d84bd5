package upstream

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// connectTimeout allows for a launcher that first downloads the server.
const connectTimeout = time.Minute

// client is the link to a server for one caller, or for the bot itself. It has at most one session at a time.
type client struct {
	*server
	// person is whose account it uses, on a server that people sign in to as themselves.
	person string
	// lastToken is the one that its requests carry. earlierToken is the one before that, and is kept only to be masked.
	lastToken, earlierToken atomic.Pointer[Token]
	mu                      sync.Mutex
	session                 *connection
}

// connection is one MCP session, with what is known of its health.
type connection struct {
	*mcp.ClientSession
	child   *os.Process  // nil over HTTP
	waiting atomic.Int32 // calls that are still within their timeout
	overdue atomic.Bool  // a call timed out, and nothing has been answered since
	// tools is what the session last listed. It is nil until then, and once the server says that they have changed.
	tools  atomic.Pointer[[]*Tool]
	listed atomic.Int64 // when, in Unix seconds
}

// connect returns the current session, and makes one if there is none. It does not check that the session still
// answers.
func (c *client) connect(ctx context.Context) (*connection, error) {
	if err := c.authorize(ctx); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != nil {
		return c.session, nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	session, stderr, err := c.handshake(ctx, c.firstRevision())
	if c.URL == "" && errors.As(err, new(revisionRefused)) {
		// The child refused the older revision, so it is started again and offered the latest.
		session, stderr, err = c.handshake(ctx, "")
	}
	if err != nil {
		return nil, err
	}
	c.session = session
	if c == c.own {
		greeting := *session.InitializeResult()
		greeting.Instructions = string(c.withoutTokens([]byte(greeting.Instructions)))
		c.greeting.Store(&greeting)
		c.sessionless.Store(c.URL != "" && session.ID() == "")
	}
	go func() {
		_ = session.Wait()
		if c.forget(session) && session.child != nil {
			c.log.Warn("an MCP server has exited", "server", c.name, "last_words", c.lastWords(stderr))
		}
	}()
	return session, nil
}

// firstRevision is the revision of MCP to offer first, or "" for the latest. A child is offered the last revision whose
// handshake is initialize, since older servers exit or fall silent at anything else.
func (s *server) firstRevision() string {
	if s.URL == "" {
		return "2025-11-25"
	}
	return ""
}

// revisionRefused is the error for a handshake that the server answered with an error of its own.
type revisionRefused struct{ error }

// handshake starts or reaches the server, and opens a session. It also returns the end of a child's standard error.
func (c *client) handshake(ctx context.Context, revision string) (*connection, *tail, error) {
	if info, err := os.Stat(c.Dir); c.Dir != "" && (err != nil || !info.IsDir()) {
		return nil, nil, misconfigured{fmt.Errorf("cannot connect: its cwd, %s, is not a folder on this machine", c.redact(c.Dir))}
	}
	session := &connection{}
	sdk := mcp.NewClient(&mcp.Implementation{Name: "mastbot", Version: "1"}, &mcp.ClientOptions{
		Capabilities:           &mcp.ClientCapabilities{},
		MultiRoundTrip:         &mcp.MultiRoundTripOptions{Disabled: true}, // it would send a call again
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { c.toolsChanged(session) },
	})
	stderr := &tail{}
	transport := c.transport(stderr)
	ctx, request := observe(ctx, 0) // 0 leaves the reply to the SDK, and only the HTTP status is noted
	connected, err := sdk.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return nil, nil, misconfigured{fmt.Errorf("cannot connect: %w; install it, and give its arguments in args, not in command", err)}
	}
	if err != nil {
		failure := errors.New(strings.TrimSpace("cannot connect: "+c.redact(err.Error())+" "+c.lastWords(stderr)) + request.outcome().advice(c.server) + c.sharingAdvice())
		if answered(err) {
			return nil, nil, revisionRefused{failure}
		}
		return nil, nil, failure
	}
	session.ClientSession = connected
	if child, ok := transport.(*childTransport); ok {
		session.child = child.cmd.Process
	}
	return session, stderr, nil
}

// toolsChanged forgets a session's tools, and has the server's listed again.
func (c *client) toolsChanged(session *connection) {
	session.tools.Store(nil)
	c.listAgain()
}

// forget stops using a session, and reports whether it was still the current one.
func (c *client) forget(session *connection) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	current := c.session == session
	if current {
		c.session = nil
	}
	return current
}

// within stops waiting for f when ctx ends. The SDK does not, while it writes to a child that has stopped reading.
func within[T any](ctx context.Context, f func() (T, error)) (value T, err error) {
	type reply struct {
		value T
		err   error
	}
	done := make(chan reply, 1)
	go func() {
		value, err := f()
		done <- reply{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

// live returns a session that is likely to answer. A server may have died or been
// restarted unnoticed, and finding that out with a real call would leave its outcome unknown.
func (c *client) live(ctx context.Context) (*connection, error) {
	session, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	probe, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	probe, ping := observe(probe, 0)
	_, err = within(probe, func() (bool, error) { return true, session.Ping(probe, nil) })
	switch {
	case ping.outcome().sessionLost(), c.OAuth != nil && ping.outcome().status == http.StatusUnauthorized:
		// The server has forgotten the session or refuses its token, so a new session is made below.
	case err == nil, answered(err): // one that refuses pings is still there
		session.overdue.Store(false)
		return session, nil
	case ctx.Err() != nil, probe.Err() != nil && (!session.overdue.Load() || session.waiting.Load() > 0):
		// A slow ping may mean that the server is only busy. It counts as stuck only if an earlier call has timed out
		// too, and no other call still waits.
		return session, nil
	}
	c.discard(session)
	return c.connect(ctx)
}

// recent returns the current session without a ping. If the last call timed out, it checks the session as live does.
func (c *client) recent(ctx context.Context) (*connection, error) {
	session, err := c.connect(ctx)
	if err != nil || !session.overdue.Load() {
		return session, err
	}
	return c.live(ctx)
}

// discard drops a session and kills its child process. It does not wait for the session to close.
func (c *client) discard(session *connection) {
	c.forget(session)
	if session.child != nil {
		kill(session.child)
	}
	go func() { _ = session.Close() }()
}

// disconnect closes the current session, if there is one, and waits for that.
func (c *client) disconnect() {
	c.mu.Lock()
	session := c.session
	c.session = nil
	c.mu.Unlock()
	if session == nil {
		return
	}
	if session.child != nil && session.overdue.Load() {
		kill(session.child)
	}
	_ = session.Close()
}

// sharingAdvice explains why a caller's process may fail where the bot's own runs, or is "".
func (c *client) sharingAdvice() string {
	if c == c.own || c.Command == "" {
		return ""
	}
	return "; each caller gets a process of its own, so if this server holds a port or a lock, set shared: true on it"
}

// currentTools returns the tools of a live session. It reuses the session's last list, since a restart would have
// ended the session. A server without sessions is asked each time. If asking fails, any earlier list is returned.
func (c *client) currentTools(ctx context.Context) ([]*Tool, error) {
	const listTimeout = 10 * time.Second
	session, err := c.live(ctx)
	if err != nil {
		return nil, err
	}
	last := session.tools.Load()
	if last != nil && !c.sessionless.Load() {
		return *last, nil
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	tools, err := within(ctx, func() ([]*Tool, error) { return c.offered(ctx, session) })
	if err != nil && last != nil {
		return *last, nil
	}
	return tools, err
}
