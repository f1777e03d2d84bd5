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

// This file opens, checks and closes the MCP session of one client. Code that needs a session gets it from
// pingedSession before a call that may change something, or from unpingedSession before a read.

// connectTimeout allows for a launcher that first downloads the server.
const connectTimeout = time.Minute

// client is the link to a server for one caller, or for the bot itself. It has at most one session at a time.
// It embeds the server, so c.URL, c.Command and c.OAuth are the server's settings, and c.own is the bot's own client.
// A server with no URL runs as a child process.
type client struct {
	*server
	// person is the Slack ID of the person whose account the client uses. It is "" unless each person signs in to the
	// server as themselves.
	person string
	// lastToken is the OAuth token that the client's requests carry. earlierToken is the one before that, and is kept
	// only to be masked.
	lastToken, earlierToken atomic.Pointer[Token]

	mu      sync.Mutex  // guards session, and is held during a handshake
	session *connection // nil until the first use, and after a session has ended
}

// connection is one MCP session, with what is known of its health.
type connection struct {
	*mcp.ClientSession
	child   *os.Process  // nil over HTTP
	waiting atomic.Int32 // calls that are still within their timeout
	overdue atomic.Bool  // a call timed out, and nothing has been answered since
	// tools is what the session last listed. It is nil until then, and once the server says that they have changed.
	tools    atomic.Pointer[[]*Tool]
	listedAt atomic.Int64 // when tools was stored, in Unix seconds
}

// connect returns the current session, and makes one if there is none. It does not check that the session still
// answers. With OAuth, it first gets the current token, and drops a session that belongs to an earlier sign-in.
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
		session, stderr, err = c.handshake(ctx, latestRevision)
	}
	if err != nil {
		return nil, err
	}
	c.session = session
	if c == c.own {
		// The bot's own session tells the server's instructions, and whether the server keeps sessions at all.
		greeting := *session.InitializeResult()
		greeting.Instructions = string(c.withoutAccessTokens([]byte(greeting.Instructions)))
		c.greeting.Store(&greeting)
		c.sessionless.Store(c.URL != "" && session.ID() == "")
	}
	go func() {
		_ = session.Wait()
		wasCurrent := c.forget(session) // false if mastbot ended the session itself
		if wasCurrent && session.child != nil {
			c.log.Warn("an MCP server has exited", "server", c.name, "last_words", c.stderrForLog(stderr))
		}
	}()
	return session, nil
}

// latestRevision makes the SDK offer the latest revision of MCP that it knows.
const latestRevision = ""

// firstRevision is the revision of MCP to offer first. A child process is offered the last revision whose handshake is
// initialize, since older servers exit or fall silent at anything else.
func (s *server) firstRevision() string {
	if s.URL == "" {
		return "2025-11-25"
	}
	return latestRevision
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
		Capabilities:           &mcp.ClientCapabilities{},                  // none; with nil, the SDK would offer roots
		MultiRoundTrip:         &mcp.MultiRoundTripOptions{Disabled: true}, // it would send a call again
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { c.toolsChanged(session) },
	})
	stderr := &tail{}
	transport := c.transport(stderr)
	ctx, request := observe(ctx, statusOnly) // request notes the HTTP status of what is sent with this ctx
	connected, err := sdk.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return nil, nil, misconfigured{fmt.Errorf("cannot connect: %w; install it, and give its arguments in args, not in command", err)}
	}
	if err != nil {
		problem := strings.TrimSpace("cannot connect: " + c.redact(err.Error()) + " " + c.stderrForLog(stderr))
		failure := errors.New(problem + request.observed().advice(c.server) + c.sharingAdvice())
		if isServerReply(err) {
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

// toolsChanged drops a session's list of tools, and asks for the server's tools to be listed again in the background.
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

// waitOrAbandon runs f, and waits for it only until ctx ends. f may then go on running. It wraps calls to the SDK, which
// ignores ctx while it writes to a child that has stopped reading.
func waitOrAbandon[T any](ctx context.Context, f func() (T, error)) (value T, err error) {
	type reply struct {
		value T
		err   error
	}
	done := make(chan reply, 1)
	go func() {
		defer func() { // The SDK panics on some malformed answers.
			if cause := recover(); cause != nil {
				done <- reply{err: fmt.Errorf("the server's answer cannot be read: %v", cause)}
			}
		}()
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

// pingedSession pings the current session, and replaces it if it is dead or stuck. A server may have died or been
// restarted unnoticed, and finding that out with a real call would leave the call's outcome unknown.
func (c *client) pingedSession(ctx context.Context) (*connection, error) {
	session, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	pingCtx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	pingCtx, ping := observe(pingCtx, statusOnly)
	_, err = waitOrAbandon(pingCtx, func() (struct{}, error) { return struct{}{}, session.Ping(pingCtx, nil) })
	switch {
	case ping.observed().sessionLost(), c.OAuth != nil && ping.observed().status == http.StatusUnauthorized:
		// The server has forgotten the session or refuses its token, so a new session is made below.
	case err == nil, isServerReply(err): // a server that refuses pings is still there
		session.overdue.Store(false)
		return session, nil
	case ctx.Err() != nil: // the ping was cut short, which says nothing of the server
		return session, nil
	case pingCtx.Err() != nil && !session.looksStuck(): // the ping timed out, but the server may only be busy
		return session, nil
	}
	c.discard(session)
	return c.connect(ctx)
}

// looksStuck reports whether a call has timed out with no answer since, and no other call still waits.
func (s *connection) looksStuck() bool {
	return s.overdue.Load() && s.waiting.Load() <= 0
}

// unpingedSession returns the current session without a ping, unless the last call on it timed out.
func (c *client) unpingedSession(ctx context.Context) (*connection, error) {
	session, err := c.connect(ctx)
	if err != nil || !session.overdue.Load() {
		return session, err
	}
	return c.pingedSession(ctx)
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

// currentTools pings the session, and returns its tools. It reuses the session's last list, since a restart would have
// ended the session. A server without sessions is asked each time. If asking fails, any earlier list is returned.
func (c *client) currentTools(ctx context.Context) ([]*Tool, error) {
	const listTimeout = 10 * time.Second
	session, err := c.pingedSession(ctx)
	if err != nil {
		return nil, err
	}
	last := session.tools.Load()
	if last != nil && !c.sessionless.Load() {
		return *last, nil
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	tools, err := waitOrAbandon(ctx, func() ([]*Tool, error) { return c.listTools(ctx, session) })
	if err != nil && last != nil {
		return *last, nil
	}
	return tools, err
}
