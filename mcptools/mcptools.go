// Package mcptools offers the tools of MCP servers to an ADK agent.
//
// Unlike ADK's own mcptoolset, it never sends a call twice: when a connection is
// lost or a call times out, the error wraps approval.ErrOutcomeUnknown. A server
// that has died is started again for the next call, and a server that cannot
// list its tools keeps its last list.
package mcptools

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/tool"

	"github.com/mastbot/mastbot/internal/plaintext"
)

// Server says how to reach one MCP server: by Command or by URL.
type Server struct {
	// Command and Args start a server that speaks over standard input and output.
	Command string
	Args    []string
	// Env is the child's environment, besides PATH, HOME and the locale.
	// It inherits nothing else, since the bot's secrets would let it approve its own calls.
	Env map[string]string
	// URL and Headers reach a server over streamable HTTP.
	URL     string
	Headers map[string]string
	// Tools holds globs for the tools to offer, matched before Prefix is added. The default is all.
	Tools []string
	// Prefix is put before each tool's name.
	Prefix string
	// TrustReadOnlyHints lets [Set.ReadOnly] believe the server's readOnlyHint.
	TrustReadOnlyHints bool
	// Timeout bounds one call. The default is 5 minutes.
	Timeout time.Duration
}

// Set is the tools of several servers, as one ADK toolset.
type Set struct {
	log     *slog.Logger
	servers []*server
	stop    context.CancelFunc
	done    sync.WaitGroup

	mu    sync.RWMutex
	tools map[string]*remoteTool
}

const refreshEvery = time.Minute

// Connect starts or reaches every server and lists its tools. Two tools with one name are an error.
func Connect(ctx context.Context, servers map[string]Server, log *slog.Logger) (*Set, error) {
	if log == nil {
		log = slog.Default()
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &Set{log: log, stop: stop, tools: map[string]*remoteTool{}}
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		srv := &server{Server: servers[name], name: name, changed: make(chan struct{}, 1)}
		s.servers = append(s.servers, srv)
		if err := s.refresh(ctx, srv); err != nil {
			faults = append(faults, fmt.Errorf("MCP server %s: %w", name, err))
		}
		s.done.Go(func() { s.watch(life, srv) })
	}
	if len(faults) > 0 {
		s.Close()
		return nil, errors.Join(faults...)
	}
	return s, nil
}

// watch keeps a server's list fresh, off the path of any run.
func (s *Set) watch(ctx context.Context, srv *server) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-srv.changed:
		case <-time.After(refreshEvery):
		}
		if err := s.refresh(ctx, srv); err != nil && ctx.Err() == nil {
			s.log.Warn("MCP server keeps its last list of tools", "server", srv.name, "error", err)
		}
	}
}

func (s *Set) refresh(ctx context.Context, srv *server) error {
	listed, err := srv.list(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range listed {
		if other := s.tools[t.Name()]; other != nil && other.server != srv {
			return fmt.Errorf("server %s also has a tool named %s; give one of them a prefix", other.server.name, t.Name())
		}
	}
	maps.DeleteFunc(s.tools, func(_ string, t *remoteTool) bool { return t.server == srv })
	for _, t := range listed {
		s.tools[t.Name()] = t
	}
	return nil
}

// Name implements tool.Toolset.
func (s *Set) Name() string { return "mcp" }

// Tools implements tool.Toolset. It does no I/O, and ignores its argument.
func (s *Set) Tools(agent.ReadonlyContext) ([]tool.Tool, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	tools := make([]tool.Tool, 0, len(s.tools))
	for _, name := range slices.Sorted(maps.Keys(s.tools)) {
		tools = append(tools, s.tools[name])
	}
	return tools, nil
}

// ReadOnly reports whether a server whose hints are trusted calls the tool read-only.
func (s *Set) ReadOnly(name string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	t := s.tools[name]
	return t != nil && t.server.TrustReadOnlyHints && t.spec.Annotations != nil && t.spec.Annotations.ReadOnlyHint
}

// Unmatched names each glob in a server's Tools that matches none of its tools.
func (s *Set) Unmatched() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	tools := slices.Collect(maps.Values(s.tools))
	var faults []error
	for _, srv := range s.servers {
		for _, pattern := range srv.Tools {
			if !slices.ContainsFunc(tools, func(t *remoteTool) bool { return t.server == srv && plaintext.Glob(pattern, t.spec.Name) }) {
				faults = append(faults, fmt.Errorf("%s has no tool named %q; correct its tools, or remove that key to see them all", srv.name, pattern))
			}
		}
	}
	return errors.Join(faults...)
}

// Close disconnects, and ends the child processes.
func (s *Set) Close() {
	s.stop()
	s.done.Wait()
	for _, srv := range s.servers {
		s.done.Go(srv.close)
	}
	s.done.Wait()
}
