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

// liveSession is the session that ADK holds during a run. The runner never
// reloads it, so each append also lands here.
type liveSession struct {
	name sessionID

	saving  sync.Mutex // held through a commit; guards version and stored
	version string
	stored  history // the events that are in Redis

	mu      sync.RWMutex
	events  []*session.Event
	staged  []*session.Event // the events, among the last, that are not in Redis yet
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

// stage adds an event to the session, and to what the next commit stores.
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

func isTemp(key string, _ any) bool { return strings.HasPrefix(key, session.KeyPrefixTemp) }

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

type eventList []*session.Event

func (l eventList) All() iter.Seq[*session.Event] { return slices.Values(l) }
func (l eventList) Len() int                      { return len(l) }

func (l eventList) At(i int) *session.Event {
	if i < 0 || i >= len(l) {
		return nil
	}
	return l[i]
}
