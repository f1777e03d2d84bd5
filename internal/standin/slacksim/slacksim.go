// Package slacksim is a strict stand-in for one Slack workspace, for the tests and the demo. An unchanged bot, here
// called the app, reaches it over the wire, by Socket Mode or HTTP.
//
// It refuses what Slack is documented or reported to refuse. It was written from those descriptions, not checked
// against Slack.
//
// Begin with [Start]. [Sim.As] acts as a person, and [Sim.Violations] lists what was refused as malformed.
package slacksim

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// The workspace and the app.
const (
	TeamID       = "T0SIM00001"
	EnterpriseID = "E0SIM00001"
	BotUserID    = "U0MASTBOT1"
)

// User is an account. The zero flags make a full member.
type User struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	RealName string `json:"-"` // Slack shows them by this, as they have no display name
	Email    string `json:"-"`
	GridID   string `json:"-"` // their second ID, on Enterprise Grid
	Team     string `json:"-"` // if not ours
	Guest    bool   `json:"-"`
	Bot      bool   `json:"-"`
	Deleted  bool   `json:"-"`
}

// Channel is a channel. The zero flags make one that the bot can post in.
type Channel struct {
	ID            string   `json:"id"`
	Name          string   `json:"name"`
	BotAbsent     bool     `json:"-"`
	SharedOutside bool     `json:"-"`
	Absent        []string `json:"-"` // the users who are not in it
	GroupDM       bool     `json:"-"`
}

// scopePrefix is how the scopes for such a channel begin, as "im" does in "im:history".
func (c Channel) scopePrefix() string {
	switch {
	case c.GroupDM:
		return "mpim"
	case strings.HasPrefix(c.ID, "D"):
		return "im"
	}
	return "channels"
}

// Install overrides the team ID and the bot's user ID that auth.test reports. An empty field keeps the default.
// For an app that is installed across a Grid organisation, Team is EnterpriseID.
type Install struct{ Team, Bot string }

// Sim is the workspace.
type Sim struct {
	// URL is the Web API's base.
	URL                               string
	BotToken, AppToken, SigningSecret string

	server *http.Server
	base   string // the server's URL, with no path

	mu         sync.Mutex
	changed    chan struct{} // closed and replaced at each change, to wake Wait
	version    int           // counts changes
	serial     int           // the last number that nextID gave
	lastTS     int64         // in microseconds
	users      []User
	channels   []Channel
	groups     map[string][]string // members, by the group's ID
	scopes     []string
	install    Install
	messages   []*Message              // oldest first
	statuses   map[string]string       // what assistant.threads.setStatus set, by the thread's timestamp
	files      map[string]string       // contents, by ID
	byTS       map[string]*Message     // by timestamp, which is a message's ID
	replies    map[string][]*Message   // by the timestamp of the thread's first message
	modals     map[string][]*View      // by user; the last is on top
	homes      map[string]*View        // by user
	triggers   map[string]*trigger     // by trigger_id, which lets the app open a modal after a click
	responses  map[string]*responseURL // where the app may reply to a click, by the ID in the URL
	tickets    map[string]bool         // the Socket Mode addresses that are given out and not yet used
	sockets    []*socket
	endpoints  []string // the app's URLs, if payloads go by HTTP
	deliveries int      // counts payloads, so that the sockets or endpoints take turns
	rewrites   Rewrites
	intercept  func(Call) *Fault
	onMessage  func(Message)
	violations []string
}

// Start serves a workspace on loopback. The app has the given scopes.
func Start(scopes []string) (*Sim, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Sim{
		BotToken: "xoxb-" + rand.Text(), AppToken: "xapp-" + rand.Text(), SigningSecret: rand.Text(),
		base: "http://" + listener.Addr().String(), changed: make(chan struct{}), scopes: scopes,
		users:    []User{{ID: BotUserID, Name: "mastbot", Bot: true}},
		statuses: map[string]string{}, files: map[string]string{},
		groups: map[string][]string{}, byTS: map[string]*Message{}, replies: map[string][]*Message{},
		modals: map[string][]*View{}, homes: map[string]*View{},
		triggers: map[string]*trigger{}, responses: map[string]*responseURL{}, tickets: map[string]bool{},
	}
	s.URL = s.base + "/api/"
	mux := http.NewServeMux()
	mux.HandleFunc("/api/{method}", s.serveAPI)
	mux.HandleFunc("GET /files/{id}", s.serveFile)
	mux.HandleFunc("GET /socket/{ticket}", s.serveSocket)
	mux.HandleFunc("POST /response/{id}", s.serveResponseURL)
	s.server = &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = s.server.Serve(listener) }()
	return s, nil
}

// Close stops serving.
func (s *Sim) Close() {
	_ = s.server.Close()
	s.DropSockets()
}

// change runs f under the lock, then wakes whoever waits.
func (s *Sim) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	s.version++
	close(s.changed)
	s.changed = make(chan struct{})
}

// underLock runs f under the lock, and returns its result. Unlike change, it wakes nobody.
func underLock[T any](s *Sim, f func() T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return f()
}

// Wait returns once holds is true, trying it after each change in the workspace.
func (s *Sim) Wait(ctx context.Context, holds func() bool) error {
	for {
		changed := underLock(s, func() chan struct{} { return s.changed })
		if holds() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// SetUser adds or replaces an account.
func (s *Sim) SetUser(u User) {
	s.change(func() { s.users = append(slices.DeleteFunc(s.users, func(old User) bool { return old.ID == u.ID }), u) })
}

// SetChannel adds or replaces a channel.
func (s *Sim) SetChannel(c Channel) {
	s.change(func() {
		s.channels = append(slices.DeleteFunc(s.channels, func(old Channel) bool { return old.ID == c.ID }), c)
	})
}

// SetGroup sets a user group's members.
func (s *Sim) SetGroup(id string, members ...string) { s.change(func() { s.groups[id] = members }) }

// SetInstall changes how the app is installed.
func (s *Sim) SetInstall(i Install) { s.change(func() { s.install = i }) }

// SetScopes replaces the scopes that the app has.
func (s *Sim) SetScopes(scopes ...string) { s.change(func() { s.scopes = scopes }) }

// SetEndpoints makes the workspace deliver by HTTP, to these addresses in turn, in place of Socket Mode.
func (s *Sim) SetEndpoints(urls ...string) { s.change(func() { s.endpoints = urls }) }

// SetRewrites chooses how a submitted form's text is altered, as Slack or a keyboard may do: by trimming it or curling
// its quotes, for example.
func (s *Sim) SetRewrites(r Rewrites) { s.change(func() { s.rewrites = r }) }

// Intercept has f see each Web API call first. It may block, or return a Fault.
func (s *Sim) Intercept(f func(Call) *Fault) { s.change(func() { s.intercept = f }) }

// OnMessage has f see each message that is posted or updated. It must not call the Sim.
func (s *Sim) OnMessage(f func(Message)) { s.change(func() { s.onMessage = f }) }

// Violations lists what the app sent that Slack would have refused as malformed.
func (s *Sim) Violations() []string {
	return underLock(s, func() []string { return slices.Clone(s.violations) })
}

// nextID returns a new ID, such as V000001. The caller holds the lock.
func (s *Sim) nextID(prefix string) string {
	s.serial++
	return fmt.Sprintf("%s%06d", prefix, s.serial)
}

// nextTS is the time in Slack's form, and is later at each call. The caller holds the lock.
func (s *Sim) nextTS() string {
	s.lastTS = max(s.lastTS+1, time.Now().UnixMicro())
	return fmt.Sprintf("%d.%06d", s.lastTS/1e6, s.lastTS%1e6)
}

// user finds an account by either of its IDs. The caller holds the lock.
func (s *Sim) user(id string) (User, bool) {
	if id == "" { // most users have no GridID
		return User{}, false
	}
	if i := slices.IndexFunc(s.users, func(u User) bool { return u.ID == id || u.GridID == id }); i >= 0 {
		return s.users[i], true
	}
	return User{}, false
}

// channel finds a channel, and reports whether it exists. A direct channel, whose ID begins with D, always does.
// The caller holds the lock.
func (s *Sim) channel(id string) (Channel, bool) {
	if i := slices.IndexFunc(s.channels, func(c Channel) bool { return c.ID == id }); i >= 0 {
		return s.channels[i], true
	}
	return Channel{ID: id}, len(id) > 1 && id[0] == 'D'
}

// Snapshot is the workspace without the ephemeral and direct messages of anyone but one user.
type Snapshot struct {
	Version  int       `json:"version"`
	Users    []User    `json:"users"`
	Channels []Channel `json:"channels"`
	Messages []Message `json:"messages"`
	Modal    *View     `json:"modal"`
}

// Version counts the workspace's changes.
func (s *Sim) Version() int { return underLock(s, func() int { return s.version }) }

// Snapshot returns what a user sees now.
func (s *Sim) Snapshot(user string) Snapshot {
	return underLock(s, func() Snapshot {
		out := Snapshot{
			Version: s.version, Users: slices.Clone(s.users), Channels: slices.Clone(s.channels),
			Messages: []Message{}, Modal: s.topModal(user),
		}
		for _, m := range s.messages {
			if m.EphemeralFor != "" && m.EphemeralFor != user { // an ephemeral message for someone else
				continue
			}
			if m.Channel[0] != 'D' || m.Channel == DM(user) { // not in someone else's direct channel
				out.Messages = append(out.Messages, *m)
			}
		}
		return out
	})
}
