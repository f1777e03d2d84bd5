// Package upstream is mastbot's MCP client. It starts or reaches the servers, lists their tools and calls them. It
// knows nothing of ADK.
//
// It never sends a mutating call twice. It keeps a result as the server wrote it, and bounds how much of a message it
// keeps. Each caller has its own session with a server, unless the server is shared or keeps no sessions. A person's
// token is used for nobody else.
//
// Start with [Start], which returns a [Set], and then read [Tool.Call].
package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// Server says how to reach one MCP server: by Command or by URL.
type Server struct {
	// Command and Args start a server that speaks over standard input and output.
	Command string
	Args    []string
	// Env is the child's environment, besides PATH, HOME and the locale.
	// It inherits nothing else, since the bot's secrets would let it approve its own calls.
	Env map[string]string
	// Dir is the child's working directory.
	Dir string
	// URL and Headers reach a server over streamable HTTP.
	URL     string
	Headers map[string]string
	// OAuth, if set, has people sign in to the server at URL.
	OAuth *OAuth
	// Resources offers the server's resources and prompts through the gateway.
	Resources bool
	// Tools holds globs for the tools to offer, matched before Prefix is added. The default is all.
	Tools []string
	// Prefix is put before each tool's name.
	Prefix string
	// TrustReadOnlyHints lets [Set.ReadOnly] believe the server's readOnlyHint.
	TrustReadOnlyHints bool
	// Shared gives every caller one session, where each would otherwise have its own.
	Shared bool
	// Variables maps names to values that the fields above were built from. Where a child's output is logged, the name
	// stands in place of the value.
	Variables map[string]string
	// Timeout bounds one call. The default is 5 minutes.
	Timeout time.Duration
}

// Set holds the tools of several servers, and keeps their lists fresh in the background until Close. It is safe for
// concurrent use.
type Set struct {
	log     *slog.Logger
	servers []*server
	stop    context.CancelFunc // ends the goroutines that keep the lists fresh
	done    sync.WaitGroup     // waits for those goroutines

	mu sync.RWMutex
	// tools holds, by prefixed name, the tools that are the same for everyone. It has none from a server on which
	// each person uses their own account. [Set.ToolsFor] adds those.
	tools map[string]*Tool
	// awaited names the servers that have never yet listed their tools, each with the error of its last try.
	awaited  map[string]error
	complete chan struct{} // closed once awaited is empty
}

const (
	// refreshEvery is how often a server's tools are listed again, even if it announces no change.
	refreshEvery = time.Minute
	// startWait is how long Start waits for a server.
	startWait = 5 * time.Second
)

// misconfigured is a server's fault that no further try will mend.
type misconfigured struct{ error }

var errNoAnswer = errors.New("it has not answered yet")

// Connect starts or reaches every server and lists its tools. It fails if any server does, other than for lack of a
// sign-in, or if two servers have a tool with one name. ctx bounds only the wait, so call Close to end the Set. A nil
// log means slog.Default().
func Connect(ctx context.Context, servers map[string]Server, log *slog.Logger) (*Set, error) {
	// One try at listing a server's tools takes at most connectTimeout, so this waits for every first try to end.
	s := startServers(ctx, servers, log, connectTimeout+time.Second)
	isFatal := func(err error) bool { return !errors.Is(err, ErrNotSignedIn) }
	return s.closeIfFatal(isFatal)
}

// Start is like Connect, but goes on without a server that does not answer soon, and keeps trying it. It fails only
// for what no retry can mend: a missing command or folder, or two tools with one name.
func Start(ctx context.Context, servers map[string]Server, log *slog.Logger) (*Set, error) {
	isFatal := func(err error) bool { return errors.As(err, new(misconfigured)) }
	s, err := startServers(ctx, servers, log, startWait).closeIfFatal(isFatal)
	if err != nil {
		return nil, err
	}
	for name, reason := range s.Awaited() {
		if !errors.Is(reason, ErrNotSignedIn) {
			s.log.Error("starting without an MCP server, which will be tried until it answers", "server", name, "error", reason)
		}
	}
	return s, nil
}

// startServers makes a Set, with one goroutine for each server that lists its tools now and keeps the list fresh. It
// returns once every server has been tried once, or after maxWait. The goroutines outlast ctx, and end at Close.
func startServers(ctx context.Context, servers map[string]Server, log *slog.Logger, maxWait time.Duration) *Set {
	untilClose, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &Set{
		log:      cmp.Or(log, slog.Default()),
		stop:     stop,
		tools:    map[string]*Tool{},
		awaited:  map[string]error{},
		complete: make(chan struct{}),
	}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		s.servers = append(s.servers, newServer(name, servers[name], s.log))
		s.awaited[name] = errNoAnswer
	}
	if len(servers) == 0 {
		close(s.complete)
	}
	tried := make(chan struct{}, len(servers))
	for _, srv := range s.servers {
		s.done.Go(func() {
			err := s.refresh(untilClose, srv)
			tried <- struct{}{}
			s.watch(untilClose, srv, err)
		})
	}
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	for range servers {
		select {
		case <-tried:
		case <-ctx.Done():
		}
	}
	return s
}

// closeIfFatal looks at the error of each server that has not listed its tools. If any is fatal, it closes s and
// returns the fatal errors. Otherwise it returns s.
func (s *Set) closeIfFatal(isFatal func(error) bool) (*Set, error) {
	var faults []error
	awaited := s.Awaited()
	for _, name := range slices.Sorted(maps.Keys(awaited)) {
		if isFatal(awaited[name]) {
			faults = append(faults, fmt.Errorf("MCP server %s: %w", name, awaited[name]))
		}
	}
	if faults != nil {
		s.Close()
		return nil, errors.Join(faults...)
	}
	return s, nil
}

// watch runs until ctx ends. After each pause, or sooner if srv.changed wakes it, it closes a server's idle sessions and
// lists its tools again. No call waits for that. lastErr is the error of the previous listing, so that a lasting failure
// is logged once.
func (s *Set) watch(ctx context.Context, srv *server, lastErr error) {
	for tries := 0; ; tries++ {
		pause := refreshEvery
		awaited := s.HasYetToListTools(srv.name)
		if awaited {
			pause = (time.Second / 2) << min(tries, 4)
		}
		select {
		case <-ctx.Done():
			return
		case <-srv.changed:
		case <-time.After(pause):
		}
		srv.closeIdle(ctx)
		err := s.refresh(ctx, srv)
		switch {
		case ctx.Err() != nil: // the Set is closing, so a failure is not worth a log line
		case err == nil && lastErr != nil:
			s.log.Info("an MCP server answers now", "server", srv.name)
			lastErr = nil
		case err != nil && (lastErr == nil || lastErr.Error() != err.Error()):
			s.log.Warn("an MCP server cannot list its tools; any earlier list stays", "server", srv.name, "error", err)
			lastErr = err
		}
	}
}

// refresh replaces a server's tools with those that it lists now. On an error the earlier list stays.
func (s *Set) refresh(ctx context.Context, srv *server) error {
	listed, err := srv.list(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range listed {
		if other := s.tools[t.Name()]; other != nil && other.server != srv {
			err = misconfigured{fmt.Errorf("server %s also has a tool named %s; give one of them a prefix", other.server.name, t.Name())}
			break
		}
	}
	srv.up.Store(err == nil)
	_, awaited := s.awaited[srv.name]
	if err != nil && awaited {
		s.awaited[srv.name] = err
	}
	if err != nil {
		return err
	}
	maps.DeleteFunc(s.tools, func(_ string, t *Tool) bool { return t.server == srv })
	for _, t := range listed {
		s.tools[t.Name()] = t
	}
	delete(s.awaited, srv.name)
	if awaited && len(s.awaited) == 0 {
		close(s.complete)
	}
	return nil
}

// KeepIdleSessionsWhile keeps a caller's idle session with a server open while needed reports true. The bot uses this
// for a caller that has an open request on that server.
func (s *Set) KeepIdleSessionsWhile(needed func(ctx context.Context, caller, server string) bool) {
	for _, srv := range s.servers {
		srv.needed.Store(&needed)
	}
}

// Awaited returns the names of the servers that have yet to list their tools, each with the reason why.
func (s *Set) Awaited() map[string]error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.Clone(s.awaited)
}

// HasYetToListTools reports whether a server is one of [Set.Awaited].
func (s *Set) HasYetToListTools(server string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.awaited[server] != nil
}

// Complete is closed once every server has listed its tools.
func (s *Set) Complete() <-chan struct{} { return s.complete }

// MayYetOffer reports whether a tool that matches a glob could still appear. It could come from a server that has yet
// to list its tools, or from one whose tools depend on a sign-in.
func (s *Set) MayYetOffer(pattern string) bool {
	awaited := s.Awaited()
	return slices.ContainsFunc(s.servers, func(srv *server) bool {
		toolsUnknown := awaited[srv.name] != nil || srv.OAuth != nil
		return toolsUnknown && srv.couldOffer(pattern)
	})
}

// couldOffer reports whether the server's Prefix and Tools leave room for a tool that matches a glob. Only the text
// before the first * is compared. With the Prefix "db_", "db_query", "db_q*" and "d*" could match, and "git_*" cannot.
func (s *server) couldOffer(pattern string) bool {
	literal, _, hasStar := strings.Cut(pattern, "*")
	name, hasPrefix := strings.CutPrefix(literal, s.Prefix)
	if hasStar {
		return hasPrefix || strings.HasPrefix(s.Prefix, literal)
	}
	return hasPrefix && s.offers(name)
}

// Up reports, for each server, whether it answered when it was last asked for its tools.
func (s *Set) Up() map[string]bool {
	up := map[string]bool{}
	for _, srv := range s.servers {
		up[srv.name] = srv.up.Load()
	}
	return up
}

// Tools lists the tools that are the same for everyone, sorted by name. It does no I/O.
func (s *Set) Tools() []*Tool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(s.tools), func(a, b *Tool) int { return strings.Compare(a.Name(), b.Name()) })
}

// Tool returns the one of [Set.Tools] with a name, or nil.
func (s *Set) Tool(name string) *Tool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.tools[name]
}

// Unmatched returns an error that names each glob in a server's Tools that matches none of its tools. It is nil if
// all match. It passes over a server that has yet to list its tools, or on which each person uses their own account.
func (s *Set) Unmatched() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	tools := slices.Collect(maps.Values(s.tools))
	var faults []error
	for _, srv := range s.servers {
		for _, pattern := range srv.Tools {
			if srv.eachPersonSignsIn() || s.awaited[srv.name] != nil { // s.tools has none of its tools
				continue
			}
			matches := func(t *Tool) bool { return t.server == srv && plaintext.Glob(pattern, t.Spec.Name) }
			if !slices.ContainsFunc(tools, matches) {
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
