package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// This file finds the tools that one caller or person has. A server that people sign in to as themselves is asked for
// its tools with each one's own token, and no list of theirs is kept for anyone else.

// Any permits every server.
func Any(string) bool { return true }

// ToolsFor lists the tools that a caller or a person has on the servers for which may reports true, sorted by name.
// It leaves out a server that they are not signed in to, or that does not answer them.
func (s *Set) ToolsFor(ctx context.Context, who Who, may func(server string) bool) []*Tool {
	tools := s.Tools()
	for _, srv := range s.servers {
		if !may(srv.name) {
			tools = slices.DeleteFunc(tools, func(t *Tool) bool { return t.server == srv })
		} else if _, err := srv.token(ctx, who.Person); errors.Is(err, ErrNotSignedIn) {
			tools = slices.DeleteFunc(tools, func(t *Tool) bool { return t.server == srv })
		} else if srv.asPerson() {
			srv.withoutStalling(ctx, who, func(ctx context.Context) error {
				own, err := s.personalTools(ctx, srv, who)
				tools = append(tools, own...)
				return err
			})
		}
	}
	// If two servers give a person a tool of one name, that of the first server is kept.
	slices.SortStableFunc(tools, func(a, b *Tool) int { return strings.Compare(a.Name(), b.Name()) })
	return slices.CompactFunc(tools, func(a, b *Tool) bool { return a.Name() == b.Name() })
}

const (
	// lookupWithin is how long a server may hold up a person's list of tools.
	lookupWithin = 8 * time.Second
	// skippedFor is how long a server that failed a person is then left out of their lists.
	skippedFor = 30 * time.Second
)

// withoutStalling gives a lookup for one person up to lookupWithin. It skips the lookup if the server has failed them
// within skippedFor.
func (s *server) withoutStalling(ctx context.Context, who Who, lookUp func(context.Context) error) {
	if s.hasJustFailed(who) {
		return
	}
	limited, cancel := context.WithTimeout(ctx, lookupWithin)
	defer cancel()
	if err := lookUp(limited); err != nil && ctx.Err() == nil && !errors.Is(err, ErrNotSignedIn) {
		s.failedAt.Store(who, time.Now())
	}
}

func (s *server) hasJustFailed(who Who) bool {
	stored, _ := s.failedAt.Load(who)
	at, _ := stored.(time.Time)
	return time.Since(at) < skippedFor
}

// ToolFor returns the tool with a name that a caller or a person has, or nil. The error says why a server that may
// have it cannot be used, as when they are not signed in to it.
func (s *Set) ToolFor(ctx context.Context, who Who, name string, may func(server string) bool) (_ *Tool, unusable error) {
	if t := s.Tool(name); t != nil {
		if !may(t.server.name) {
			return nil, nil
		}
		if _, err := t.server.token(ctx, who.Person); err != nil {
			return nil, err
		}
		return t, nil
	}
	for _, srv := range s.servers {
		if srv.OAuth == nil || !may(srv.name) || !strings.HasPrefix(name, srv.Prefix) {
			continue
		}
		own, err := s.personalTools(ctx, srv, who)
		if i := slices.IndexFunc(own, func(t *Tool) bool { return t.Name() == name }); i >= 0 {
			return own[i], nil
		}
		unusable = errors.Join(unusable, err)
	}
	return nil, unusable
}

// personalTools lists a person's own tools on a server, apart from those whose name another server has for everyone.
// A server on which everyone shares one account gives none. It gives an error if nobody has signed that account in.
func (s *Set) personalTools(ctx context.Context, srv *server, who Who) ([]*Tool, error) {
	if _, err := srv.token(ctx, who.Person); err != nil || !srv.asPerson() {
		return nil, err
	}
	c, done, err := srv.clientFor(ctx, who)
	if err != nil {
		return nil, fmt.Errorf("the server %s cannot be used: %w", srv.name, err)
	}
	defer done()
	tools, err := c.recentTools(ctx)
	if err != nil {
		return nil, fmt.Errorf("the server %s cannot be used: %w", srv.name, err)
	}
	return slices.DeleteFunc(slices.Clone(tools), func(t *Tool) bool { return s.Tool(t.Name()) != nil }), nil
}

// recentTools is currentTools, but does not ask the server if its list is younger than refreshEvery.
func (c *client) recentTools(ctx context.Context) ([]*Tool, error) {
	session, err := c.recent(ctx)
	if err != nil {
		return nil, err
	}
	if tools := session.tools.Load(); tools != nil && time.Since(time.Unix(session.listed.Load(), 0)) < refreshEvery {
		return *tools, nil
	}
	session.tools.Store(nil)
	return c.currentTools(ctx)
}

// noteHints keeps, for a server that people sign in to, which tools every list so far has called read-only.
func (s *server) noteHints(tools []*Tool) {
	for _, t := range tools {
		if _, wasListed := s.hints.LoadOrStore(t.Name(), t.Hinted()); wasListed && !t.Hinted() {
			s.hints.Store(t.Name(), false)
		}
	}
}

// ReadOnly reports whether a server whose hints are trusted calls the tool read-only. If several servers have shown
// a tool of that name to the people who are signed in to them, they must all do so.
func (s *Set) ReadOnly(name string) (readOnly bool) {
	if t := s.Tool(name); t != nil {
		return t.server.TrustReadOnlyHints && t.Hinted()
	}
	for _, srv := range s.servers {
		hint, known := srv.hints.Load(name)
		if known && (hint != true || !srv.TrustReadOnlyHints) {
			return false
		}
		readOnly = readOnly || known
	}
	return readOnly
}

// Instructions returns the servers' own advice on using their tools, after any [Set.Absences]. It covers only the
// servers for which may reports true. The text is not masked.
func (s *Set) Instructions(ctx context.Context, who Who, may func(server string) bool) string {
	const longest = 4000
	var all []string
	for _, srv := range s.servers {
		if !may(srv.name) {
			continue
		}
		greeting := srv.greetingFor(ctx, who)
		if greeting == nil || greeting.Instructions == "" {
			continue
		}
		words := fmt.Sprintf("The server %s says of its tools: %s", srv.name, plaintext.Clip(greeting.Instructions, longest))
		areOffered := srv.Resources && who.Caller != "" // only callers get resources and prompts, and not the hosted agent
		if has := greeting.Capabilities; has != nil && (has.Resources != nil || has.Prompts != nil) && !areOffered {
			words += "\n(Its resources and prompts are not offered here, so do without them.)"
		}
		all = append(all, words)
	}
	return strings.TrimSpace(s.Absences(ctx, who, may) + "\n\n" + strings.Join(all, "\n\n"))
}

// greetingFor returns what the server said when a session began. That is the person's own session if people sign in
// to the server, and otherwise the bot's. It may be nil.
func (s *server) greetingFor(ctx context.Context, who Who) (greeting *mcp.InitializeResult) {
	if !s.asPerson() {
		return s.greeting.Load()
	}
	s.withoutStalling(ctx, who, func(ctx context.Context) error {
		c, done, err := s.clientFor(ctx, who)
		if err != nil {
			return err
		}
		defer done()
		session, err := c.recent(ctx)
		if err != nil {
			return err
		}
		greeting = new(*session.InitializeResult())
		greeting.Instructions = string(c.withoutTokens([]byte(greeting.Instructions)))
		return nil
	})
	return greeting
}

// Absences tells an agent which servers it lacks, among those for which may reports true. Either they have yet to
// answer, or they need a sign-in. It is "" if there are none.
func (s *Set) Absences(ctx context.Context, who Who, may func(server string) bool) string {
	var sentences []string
	for _, srv := range s.servers {
		if !may(srv.name) {
			continue
		}
		if _, err := srv.token(ctx, who.Person); errors.Is(err, ErrNotSignedIn) {
			sentences = append(sentences, err.Error())
		} else if s.Awaits(srv.name) || srv.hasJustFailed(who) {
			sentences = append(sentences, "The server "+srv.name+" cannot be reached just now, so its tools are missing. Try again later, and tell the user.")
		}
	}
	return strings.Join(sentences, " ")
}
