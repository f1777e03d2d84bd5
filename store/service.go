package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"google.golang.org/adk/v2/session"

	"github.com/mastbot/mastbot/internal/work"
)

var _ session.Service = (*Store)(nil)

// A session's hash has its version in v, its update time in t, and its state under stateField.
const stateField = "s:"

// Create implements session.Service. It never overwrites a session.
func (s *Store) Create(ctx context.Context, req *session.CreateRequest) (*session.CreateResponse, error) {
	name := sessionID{req.AppName, req.UserID, cmp.Or(req.SessionID, rand.Text())}
	if name.app == "" || name.user == "" {
		return nil, errors.New("a session needs an app name and a user ID")
	}
	sc := newScript(newToken())
	sc.saveSession(&liveSession{name: name, updated: time.Now()})
	sc.saveState(name, req.State)
	if err := s.run(ctx, sc); errors.Is(err, work.ErrStale) {
		return nil, fmt.Errorf("session %s already exists", name.id)
	} else if err != nil {
		return nil, err
	}
	live, err := s.load(ctx, name, true)
	if err != nil {
		return nil, err
	}
	return &session.CreateResponse{Session: live}, nil
}

// Get implements session.Service. Events are shared between calls: do not modify them.
func (s *Store) Get(ctx context.Context, req *session.GetRequest) (*session.GetResponse, error) {
	live, err := s.load(ctx, sessionID{req.AppName, req.UserID, req.SessionID}, true)
	if err != nil {
		return nil, err
	}
	if live.version == "" {
		return nil, fmt.Errorf("session %s: %w", req.SessionID, ErrNotFound)
	}
	if n := req.NumRecentEvents; n > 0 {
		live.events = live.events[max(0, len(live.events)-n):]
	}
	if !req.After.IsZero() {
		live.events = slices.DeleteFunc(slices.Clone(live.events), func(e *session.Event) bool { return e.Timestamp.Before(req.After) })
	}
	return &session.GetResponse{Session: live}, nil
}

// List implements session.Service. The sessions come without their events.
func (s *Store) List(ctx context.Context, req *session.ListRequest) (*session.ListResponse, error) {
	if req.AppName == "" {
		return nil, errors.New("listing sessions needs an app name")
	}
	members, err := s.client.SMembers(ctx, sessionID{app: req.AppName}.indexKey()).Result()
	if err != nil {
		return nil, err
	}
	slices.Sort(members)
	list := &session.ListResponse{Sessions: []session.Session{}}
	for _, member := range members {
		user, id, _ := strings.Cut(member, ":")
		user, _ = url.QueryUnescape(user)
		id, _ = url.QueryUnescape(id)
		if req.UserID != "" && req.UserID != user {
			continue
		}
		live, err := s.load(ctx, sessionID{req.AppName, user, id}, false)
		if err != nil {
			return nil, err
		}
		if live.version != "" {
			list.Sessions = append(list.Sessions, live)
		}
	}
	return list, nil
}

// Delete implements session.Service.
func (s *Store) Delete(ctx context.Context, req *session.DeleteRequest) error {
	if req.AppName == "" || req.UserID == "" || req.SessionID == "" {
		return errors.New("deleting a session needs an app name, a user ID and a session ID")
	}
	sc := newScript(newToken())
	sc.deleteSession(sessionID{req.AppName, req.UserID, req.SessionID})
	return s.run(ctx, sc)
}

// AppendEvent implements session.Service. After an error, load the session again.
func (s *Store) AppendEvent(ctx context.Context, sess session.Session, event *session.Event) error {
	if err := s.Stage(sess, event); err != nil || event.Partial {
		return err
	}
	return s.CommitSession(ctx, sess, &work.Commit{})
}

// Session loads a session, or returns an empty one that its first commit creates.
func (s *Store) Session(ctx context.Context, app, user, id string) (session.Session, error) {
	return s.load(ctx, sessionID{app, user, id}, true)
}

var errForeign = errors.New("the session was not loaded from this store")

// Stage adds an event to a loaded session, for the next CommitSession to store.
func (s *Store) Stage(sess session.Session, event *session.Event) error {
	live, ok := sess.(*liveSession)
	switch {
	case !ok:
		return errForeign
	case event == nil:
		return errors.New("there is no event to append")
	case !event.Partial:
		live.stage(event)
	}
	return nil
}

// CommitSession is Commit with the session's staged events as part of it.
func (s *Store) CommitSession(ctx context.Context, sess session.Session, c *work.Commit) error {
	live, ok := sess.(*liveSession)
	if !ok {
		return errForeign
	}
	live.saving.Lock()
	defer live.saving.Unlock()
	sc := scriptFor(c)
	sc.saveSession(live)
	if err := s.run(ctx, sc); err != nil {
		return fmt.Errorf("session %s: %w", live.name.id, err)
	}
	return nil
}

func (sc *script) saveSession(live *liveSession) {
	live.mu.Lock()
	staged, updated := live.staged, live.updated
	live.staged = nil
	live.mu.Unlock()
	sc.expect(live.name.key(), "v", live.version)
	sc.do("HSET", live.name.key(), "v", sc.token, "t", updated.Format(time.RFC3339Nano))
	if live.version == "" {
		sc.do("SADD", live.name.indexKey(), live.name.member())
	}
	for _, event := range staged {
		sc.do("RPUSH", live.name.eventsKey(), append([]byte(sc.token[:stampLength]), sc.pack(event)...))
		sc.saveState(live.name, event.Actions.StateDelta)
	}
	// Should the commit fail, the copy holds events that Redis lacks, and must save no more.
	live.version = "diverged"
	sc.saved = append(sc.saved, func() { live.version = sc.token })
}

func (sc *script) saveState(name sessionID, delta map[string]any) {
	for key, value := range delta {
		hash := name.key()
		switch {
		case isTemp(key, value):
			continue
		case strings.HasPrefix(key, session.KeyPrefixApp):
			hash = name.appKey()
		case strings.HasPrefix(key, session.KeyPrefixUser):
			hash = name.userKey()
		}
		text, err := json.Marshal(value)
		sc.err = cmp.Or(sc.err, err)
		sc.do("HSET", hash, stateField+key, text)
	}
}

func (sc *script) deleteSession(name sessionID) {
	sc.do("DEL", name.key())
	sc.do("DEL", name.eventsKey())
	sc.do("SREM", name.indexKey(), name.member())
}

// load reads a session, fetching only the events that the cache lacks. The
// version is read first: if an append slips in behind it, the next commit is refused.
func (s *Store) load(ctx context.Context, name sessionID, withEvents bool) (*liveSession, error) {
	known := s.history.get(name)
	var own, app, user *redis.MapStringStringCmd
	var tail *redis.StringSliceCmd
	err := s.trip(ctx, false, func(p redis.Pipeliner) {
		own, app, user = p.HGetAll(ctx, name.key()), p.HGetAll(ctx, name.appKey()), p.HGetAll(ctx, name.userKey())
		if withEvents {
			tail = p.LRange(ctx, name.eventsKey(), known.from(), -1)
		}
	})
	if err != nil {
		return nil, err
	}
	fields := own.Val()
	live := &liveSession{name: name, version: fields["v"], state: map[string]any{}}
	live.updated, _ = time.Parse(time.RFC3339Nano, fields["t"])
	maps.Copy(fields, app.Val())
	maps.Copy(fields, user.Val())
	for field, text := range fields {
		if key, ok := strings.CutPrefix(field, stateField); ok {
			var value any
			if err := json.Unmarshal([]byte(text), &value); err != nil {
				return nil, fmt.Errorf("state %q of session %s is damaged: %w", key, name.id, err)
			}
			live.state[key] = value
		}
	}
	if !withEvents {
		return live, nil
	}
	if !known.leadsTo(tail.Val()) {
		s.history.drop(name)
		return s.load(ctx, name, true)
	}
	if known, err = known.extend(tail.Val()); err != nil {
		return nil, err
	}
	s.history.put(name, known)
	live.events = known.events
	return live, nil
}
