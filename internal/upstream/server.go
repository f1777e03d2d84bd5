package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/mask"
	"github.com/mastbot/mastbot/internal/plaintext"
)

// connectTimeout allows for a launcher that first downloads the server.
const connectTimeout = time.Minute

type server struct {
	Server
	name         string
	log          *slog.Logger
	changed      chan struct{}
	instructions atomic.Pointer[string]
	up           atomic.Bool

	mu      sync.Mutex
	session *connection
}

type connection struct {
	*mcp.ClientSession
	child   *os.Process  // nil over HTTP
	waiting atomic.Int32 // calls that are still within their timeout
	overdue atomic.Bool  // a call timed out, and nothing has been answered since
}

// connect returns the live session, making one if the last has ended.
func (s *server) connect(ctx context.Context) (*connection, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.session != nil {
		return s.session, nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	client := mcp.NewClient(&mcp.Implementation{Name: "mastbot", Version: "1"}, &mcp.ClientOptions{
		Capabilities:   &mcp.ClientCapabilities{},
		MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true}, // it would send a call again
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {
			select {
			case s.changed <- struct{}{}:
			default:
			}
		},
	})
	stderr := &tail{}
	transport := s.transport(stderr)
	ctx, handshake := observe(ctx, 0)
	connected, err := client.Connect(ctx, transport, nil)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return nil, misconfigured{fmt.Errorf("cannot connect: %w; install it, and give its arguments in args, not in command", err)}
	}
	if err != nil {
		return nil, errors.New(s.redact(strings.TrimSpace(fmt.Sprintf("cannot connect: %v %s", err, stderr)) + handshake.advice()))
	}
	session := &connection{ClientSession: connected}
	if child, ok := transport.(*childTransport); ok {
		session.child = child.cmd.Process
	}
	s.session = session
	s.instructions.Store(&connected.InitializeResult().Instructions)
	go func() {
		_ = session.Wait()
		if s.forget(session) && session.child != nil {
			s.log.Warn("an MCP server has exited", "server", s.name, "last_words", s.redact(stderr.String()))
		}
	}()
	return session, nil
}

// redact takes the server's own credentials out of an error's text.
func (s *server) redact(text string) string {
	if s.URL != "" {
		text = strings.ReplaceAll(text, s.URL, "the server's URL")
	}
	return mask.Mask{}.Learn(jsonval.Compact([]map[string]string{s.Env, s.Headers})).Text(text)
}

// forget reports whether the session was still the one in use.
func (s *server) forget(session *connection) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.session == session
	if current {
		s.session = nil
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
func (s *server) live(ctx context.Context) (*connection, error) {
	session, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	probe, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	probe, ping := observe(probe, 0)
	_, err = within(probe, func() (bool, error) { return true, session.Ping(probe, nil) })
	switch {
	case ping.sessionLost():
	case err == nil, answered(err): // one that refuses pings is still there
		session.overdue.Store(false)
		return session, nil
	case ctx.Err() != nil, probe.Err() != nil && (!session.overdue.Load() || session.waiting.Load() > 0): // so is one that is busy
		return session, nil
	}
	s.discard(session)
	return s.connect(ctx)
}

func (s *server) discard(session *connection) {
	s.forget(session)
	if session.child != nil {
		kill(session.child)
	}
	go func() { _ = session.Close() }()
}

func (s *server) offers(tool string) bool {
	return s.Tools == nil || slices.ContainsFunc(s.Tools, func(pattern string) bool { return plaintext.Glob(pattern, tool) })
}

func (s *server) list(ctx context.Context) ([]*Tool, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	session, err := s.live(ctx)
	if err != nil {
		return nil, err
	}
	return within(ctx, func() ([]*Tool, error) { return s.offered(ctx, session) })
}

func (s *server) offered(ctx context.Context, session *connection) (tools []*Tool, _ error) {
	for spec, err := range session.Tools(ctx, nil) {
		if err != nil {
			return nil, errors.New("cannot list tools: " + s.redact(err.Error()))
		}
		if s.offers(spec.Name) {
			tools = append(tools, &Tool{Spec: spec, Schema: json.RawMessage(jsonval.Compact(spec.InputSchema)), server: s})
		}
	}
	return tools, nil
}

func (s *server) close() {
	s.mu.Lock()
	session := s.session
	s.session = nil
	s.mu.Unlock()
	if session == nil {
		return
	}
	if session.child != nil && session.overdue.Load() {
		kill(session.child)
	}
	_ = session.Close()
}

// recent is live without the probe, unless the last call timed out.
func (s *server) recent(ctx context.Context) (*connection, error) {
	session, err := s.connect(ctx)
	if err != nil || !session.overdue.Load() {
		return session, err
	}
	return s.live(ctx)
}
