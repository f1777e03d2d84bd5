package store

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/adk/v2/session"
)

// liveSession is the session.Session that the Store hands to ADK. ADK's runner keeps it for a whole run and never
// reloads it, so each new event is added to this copy as well as to Redis. An event is first staged, which adds it
// only here. The next commit of the session then stores all the staged events.
type liveSession struct {
	name sessionID

	saving  sync.Mutex // held through a commit; guards version and stored
	version string     // of the session in Redis; "" if it is not stored yet
	stored  history    // the events that are in Redis

	mu      sync.RWMutex     // guards the fields below
	events  []*session.Event // all of them, stored or staged
	staged  []*session.Event // the last of the events, which are not in Redis yet
	state   map[string]any
	updated time.Time
}

func (s *liveSession) ID() string           { return s.name.id }
func (s *liveSession) AppName() string      { return s.name.app }
func (s *liveSession) UserID() string       { return s.name.user }
func (s *liveSession) State() session.State { return liveState{s} }

func (s *liveSession) Events() session.Events {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return eventList(s.events)
}

func (s *liveSession) LastUpdateTime() time.Time {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.updated
}

// stage adds an event to the session, and to what the next commit stores. The event's temporary state takes effect
// in this session, but is left out of the copy of the event that is kept.
func (s *liveSession) stage(event *session.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.state, event.Actions.StateDelta)
	stored := *event
	stored.Actions.StateDelta = maps.Clone(event.Actions.StateDelta)
	maps.DeleteFunc(stored.Actions.StateDelta, isTemp)
	s.events = append(s.events, &stored)
	s.staged = append(s.staged, &stored)
	s.updated = event.Timestamp
}

// isTemp reports whether a key of state is temporary, and so is never stored. Its signature suits maps.DeleteFunc.
func isTemp(key string, _ any) bool { return strings.HasPrefix(key, session.KeyPrefixTemp) }

// liveState implements session.State. Set changes only this copy: state reaches Redis in an event's StateDelta.
type liveState struct{ *liveSession }

func (s liveState) Get(key string) (any, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if value, ok := s.state[key]; ok {
		return value, nil
	}
	return nil, session.ErrStateKeyNotExist
}

func (s liveState) Set(key string, value any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state[key] = value
	return nil
}

func (s liveState) All() iter.Seq2[string, any] {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.All(maps.Clone(s.state))
}

// eventList implements session.Events.
type eventList []*session.Event

func (l eventList) All() iter.Seq[*session.Event] { return slices.Values(l) }
func (l eventList) Len() int                      { return len(l) }

func (l eventList) At(i int) *session.Event {
	if i < 0 || i >= len(l) {
		return nil
	}
	return l[i]
}
