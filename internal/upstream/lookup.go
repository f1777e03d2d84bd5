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

// This file finds the tools and the instructions that one caller or person gets. Most servers have the same tools for
// everyone, and the Set holds those. A server on which each person uses their own account is asked with that person's
// token, and their list is never shown to anyone else.
//
// Where the result of server.token is dropped, the call only checks for a usable sign-in, be it the person's own or
// one that everyone shares. It never fails for a server that takes no OAuth.
//
// Several functions take mayUse, which reports whether the caller or person is allowed to use the named server.

// AnyServer is the mayUse that allows every server.
func AnyServer(string) bool { return true }

// ToolsFor lists the tools that a caller or a person has on the servers that mayUse allows, sorted by name.
// It leaves out a server that they are not signed in to, or that does not answer them.
func (s *Set) ToolsFor(ctx context.Context, who OnBehalfOf, mayUse func(server string) bool) []*Tool {
	tools := s.Tools()
	for _, srv := range s.servers {
		isFromServer := func(t *Tool) bool { return t.server == srv }
		if !mayUse(srv.name) || srv.lacksSignIn(ctx, who.Person) {
			tools = slices.DeleteFunc(tools, isFromServer)
			continue
		}
		if srv.eachPersonSignsIn() {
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

// lacksSignIn reports whether the server takes OAuth, and has no sign-in that the person can use.
func (s *server) lacksSignIn(ctx context.Context, person string) bool {
	_, err := s.token(ctx, person)
	return errors.Is(err, ErrNotSignedIn)
}

const (
	// lookupWithin is how long a server may hold up a person's list of tools.
	lookupWithin = 8 * time.Second
	// skippedFor is how long a server that failed a person is then left out of their lists.
	skippedFor = 30 * time.Second
)

// withoutStalling runs lookUp, which asks the server something for one person, and gives it up to lookupWithin.
// A failure is not returned but remembered, and for skippedFor afterwards that person's lookups are not run at all.
func (s *server) withoutStalling(ctx context.Context, who OnBehalfOf, lookUp func(context.Context) error) {
	if s.hasJustFailed(who) {
		return
	}
	limited, cancel := context.WithTimeout(ctx, lookupWithin)
	defer cancel()
	err := lookUp(limited)
	if err != nil && ctx.Err() == nil && !errors.Is(err, ErrNotSignedIn) {
		s.failedAt.Store(who, time.Now())
	}
}

func (s *server) hasJustFailed(who OnBehalfOf) bool {
	stored, _ := s.failedAt.Load(who)
	at, _ := stored.(time.Time)
	return time.Since(at) < skippedFor
}

// ToolFor returns the named tool if a caller or a person has it. Otherwise the tool is nil. The error is then nil too,
// unless a server that may have the tool cannot be used, as when the person is not signed in to it.
func (s *Set) ToolFor(ctx context.Context, who OnBehalfOf, name string, mayUse func(server string) bool) (_ *Tool, unusable error) {
	if t := s.Tool(name); t != nil { // a tool that is the same for everyone
		if !mayUse(t.server.name) {
			return nil, nil
		}
		if _, err := t.server.token(ctx, who.Person); err != nil {
			return nil, err
		}
		return t, nil
	}
	// Otherwise it may be on a server that needs a sign-in. The names of a server's tools all begin with its Prefix.
	for _, srv := range s.servers {
		if srv.OAuth == nil || !mayUse(srv.name) || !strings.HasPrefix(name, srv.Prefix) {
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

// personalTools lists the tools that a person has on a server through their own account. It leaves out any whose name
// another server has for everyone. It fails if the server needs a sign-in and has none. A server on which everyone
// shares one account has no personal tools.
func (s *Set) personalTools(ctx context.Context, srv *server, who OnBehalfOf) ([]*Tool, error) {
	if _, err := srv.token(ctx, who.Person); err != nil {
		return nil, err
	}
	if !srv.eachPersonSignsIn() {
		return nil, nil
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

// recentTools returns the session's last list of tools if that is younger than refreshEvery. Otherwise it asks the server.
func (c *client) recentTools(ctx context.Context) ([]*Tool, error) {
	session, err := c.unpingedSession(ctx)
	if err != nil {
		return nil, err
	}
	if tools := session.tools.Load(); tools != nil && time.Since(time.Unix(session.listedAt.Load(), 0)) < refreshEvery {
		return *tools, nil
	}
	session.tools.Store(nil) // or currentTools would reuse the old list
	return c.currentTools(ctx)
}

// noteHints records the read-only hints in one person's list of tools. A tool counts as read-only only while every
// person's list so far has said so.
func (s *server) noteHints(tools []*Tool) {
	for _, t := range tools {
		_, wasListed := s.readOnlyByTool.LoadOrStore(t.Name(), t.HintedReadOnly())
		if wasListed && !t.HintedReadOnly() {
			s.readOnlyByTool.Store(t.Name(), false)
		}
	}
}

// ReadOnly reports whether a server whose hints are trusted calls the tool read-only. If several servers have shown
// a tool of that name to the people who are signed in to them, they must all do so.
func (s *Set) ReadOnly(name string) (readOnly bool) {
	if t := s.Tool(name); t != nil {
		return t.server.TrustReadOnlyHints && t.HintedReadOnly()
	}
	for _, srv := range s.servers {
		stored, hasTool := srv.readOnlyByTool.Load(name)
		if !hasTool {
			continue
		}
		hinted, _ := stored.(bool)
		if !hinted || !srv.TrustReadOnlyHints {
			return false
		}
		readOnly = true
	}
	return readOnly
}

// Instructions returns text for an agent's prompt: first [Set.Absences], and then each server's own advice on using
// its tools. It covers only the servers that mayUse allows. The text is not masked.
func (s *Set) Instructions(ctx context.Context, who OnBehalfOf, mayUse func(server string) bool) string {
	const longest = 4000
	var all []string
	for _, srv := range s.servers {
		if !mayUse(srv.name) {
			continue
		}
		greeting := srv.greetingFor(ctx, who)
		if greeting == nil || greeting.Instructions == "" {
			continue
		}
		words := fmt.Sprintf("The server %s says of its tools: %s", srv.name, plaintext.Clip(greeting.Instructions, longest))
		// The setting Resources offers a server's resources and prompts to callers, and never to the hosted agent.
		areOffered := srv.Resources && who.Caller != ""
		has := greeting.Capabilities
		hasResourcesOrPrompts := has != nil && (has.Resources != nil || has.Prompts != nil)
		if hasResourcesOrPrompts && !areOffered {
			words += "\n(Its resources and prompts are not offered here, so do without them.)"
		}
		all = append(all, words)
	}
	return strings.TrimSpace(s.Absences(ctx, who, mayUse) + "\n\n" + strings.Join(all, "\n\n"))
}

// greetingFor returns what the server said when a session began. That is the person's own session if people sign in
// to the server, and otherwise the bot's. It may be nil.
func (s *server) greetingFor(ctx context.Context, who OnBehalfOf) (greeting *mcp.InitializeResult) {
	if !s.eachPersonSignsIn() {
		return s.greeting.Load()
	}
	s.withoutStalling(ctx, who, func(ctx context.Context) error {
		c, done, err := s.clientFor(ctx, who)
		if err != nil {
			return err
		}
		defer done()
		session, err := c.unpingedSession(ctx)
		if err != nil {
			return err
		}
		greeting = new(*session.InitializeResult())
		greeting.Instructions = string(c.withoutAccessTokens([]byte(greeting.Instructions)))
		return nil
	})
	return greeting
}

// Absences returns sentences that tell an agent which servers it lacks, among those that mayUse allows. Such a server
// either does not answer or needs a sign-in. The text is "" if there are none.
func (s *Set) Absences(ctx context.Context, who OnBehalfOf, mayUse func(server string) bool) string {
	var sentences []string
	for _, srv := range s.servers {
		if !mayUse(srv.name) {
			continue
		}
		if _, err := srv.token(ctx, who.Person); errors.Is(err, ErrNotSignedIn) {
			sentences = append(sentences, err.Error())
		} else if s.HasYetToListTools(srv.name) || srv.hasJustFailed(who) {
			sentences = append(sentences, "The server "+srv.name+" cannot be reached just now, so its tools are missing. Try again later, and tell the user.")
		}
	}
	return strings.Join(sentences, " ")
}
