package upstream

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// This file gives each caller a client of its own for a server, and so its own session or child process. It bounds
// how many there are, and closes those that are idle.

// Limits on the callers' sessions with one server, on one replica.
const (
	maxProcesses = 16               // for a server that is a child process
	maxSessions  = 256              // for a server over HTTP
	idleLife     = 15 * time.Minute // how long an unused session stays open
)

// callerClients keeps one caller's state on a server from another, by giving each a client of its own.
// Where people sign in as themselves, there is one for each caller and person. A server embeds it.
type callerClients struct {
	// sessionless is set for a server over HTTP that keeps no sessions, and so has no state to keep apart.
	sessionless atomic.Bool
	// needed reports whether a caller has an open request for the server, so that its session must stay.
	// [Set.KeepIdleSessionsWhile] sets it.
	needed atomic.Pointer[func(ctx context.Context, caller, server string) bool]

	clientsMu sync.Mutex
	byCaller  map[OnBehalfOf]*callerClient
}

// callerClient is a client, with a record of its use. clientsMu guards users and lastUsed.
type callerClient struct {
	client
	who      OnBehalfOf
	users    int // calls that are using it now
	lastUsed time.Time
}

// clientFor returns the client that who must use. Call done when finished with it: until then it is not closed for
// being idle. The hosted agent, and every caller of a shared or sessionless server, gets the bot's own client, unless
// each person signs in to the server. clientFor fails if a new client is needed and no room can be made for it.
func (s *server) clientFor(ctx context.Context, who OnBehalfOf) (_ *client, done func(), _ error) {
	if s.eachPersonSignsIn() {
		// Someone who is not signed in gets no client.
		if _, err := s.token(ctx, who.Person); err != nil {
			return nil, nil, err
		}
	} else {
		who.Person = "" // all of a caller's people share its client
		if who.Caller == "" || s.Shared || s.sessionless.Load() {
			return s.own, func() {}, nil
		}
	}
	for {
		if c := s.use(who); c != nil {
			return &c.client, func() { s.stopUsing(c) }, nil
		}
		if !s.makeRoom(ctx) {
			return nil, nil, fmt.Errorf("its %d sessions are all busy or have open requests; try again later, or set shared: true on it if it takes no sign-in", s.clientLimit())
		}
	}
}

// makeRoom closes the longest idle client that has no open request, and reports whether there was one.
func (s *server) makeRoom(ctx context.Context) bool {
	const howeverBriefly = 0
	for _, c := range s.idleClients(howeverBriefly) {
		if s.closeUnlessNeeded(ctx, c) {
			return true
		}
	}
	return false
}

func (s *server) clientLimit() int {
	if s.URL == "" {
		return maxProcesses
	}
	return maxSessions
}

// use returns a caller's client and counts one more user of it. It makes the client if need be, and returns nil if
// there is no room for another.
func (s *server) use(who OnBehalfOf) *callerClient {
	s.clientsMu.Lock()
	defer s.clientsMu.Unlock()
	c := s.byCaller[who]
	if c == nil && len(s.byCaller) >= s.clientLimit() {
		return nil
	}
	if c == nil {
		c = &callerClient{client: client{server: s, person: who.Person}, who: who}
		s.byCaller[who] = c
	}
	c.users++
	return c
}

func (s *server) stopUsing(c *callerClient) {
	s.clientsMu.Lock()
	defer s.clientsMu.Unlock()
	c.users--
	c.lastUsed = time.Now()
}

// idleClients lists the clients that have been idle for at least some time, the longest idle first.
func (s *server) idleClients(atLeast time.Duration) (idle []*callerClient) {
	s.clientsMu.Lock()
	defer s.clientsMu.Unlock()
	for _, c := range s.byCaller {
		if c.users == 0 && time.Since(c.lastUsed) >= atLeast {
			idle = append(idle, c)
		}
	}
	slices.SortFunc(idle, func(a, b *callerClient) int { return a.lastUsed.Compare(b.lastUsed) })
	return idle
}

// closeUnlessNeeded closes a client that is still idle and has no open request, and reports whether it did.
func (s *server) closeUnlessNeeded(ctx context.Context, c *callerClient) bool {
	if needed := s.needed.Load(); needed != nil && (*needed)(ctx, c.who.Caller, s.name) {
		return false
	}
	s.clientsMu.Lock()
	idle := c.users == 0
	if idle && s.byCaller[c.who] == c { // c may have been closed and replaced since it was listed
		delete(s.byCaller, c.who)
	}
	s.clientsMu.Unlock()
	if idle {
		c.disconnect()
	}
	return idle
}

// closeIdle closes each client that has been idle for idleLife, and has no open request.
func (s *server) closeIdle(ctx context.Context) {
	for _, c := range s.idleClients(idleLife) {
		s.closeUnlessNeeded(ctx, c)
	}
}

// close ends every session.
func (s *server) close() {
	var closing sync.WaitGroup
	closing.Go(s.own.disconnect)
	s.clientsMu.Lock()
	for _, c := range s.byCaller {
		closing.Go(c.disconnect)
	}
	s.clientsMu.Unlock()
	closing.Wait()
}
