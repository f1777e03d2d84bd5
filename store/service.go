package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"google.golang.org/adk/v2/session"

	"github.com/mastbot/mastbot/internal/work"
)

// This file makes a Store an ADK session.Service. It also splits an append in two, Stage and CommitSession, so that
// the bot can store a session's events in the same commit as the requests that go with them.

var _ session.Service = (*Store)(nil)

// Create implements session.Service. It never overwrites a session.
func (s *Store) Create(ctx context.Context, req *session.CreateRequest) (*session.CreateResponse, error) {
	name := sessionID{req.AppName, req.UserID, cmp.Or(req.SessionID, rand.Text())}
	if name.app == "" || name.user == "" {
		return nil, errors.New("a session needs an app name and a user ID")
	}
	sc := s.newScript(work.LabelSession, work.NewToken())
	s.saveSession(sc, &liveSession{name: name, updated: time.Now()})
	sc.saveState(name, req.State)
	err := s.runScript(ctx, sc)
	if errors.Is(err, work.ErrStale) { // the script expected no stored version
		return nil, fmt.Errorf("session %s already exists", name.id)
	} else if err != nil {
		return nil, err
	}
	live, err := s.loadSession(ctx, name, withEvents)
	if err != nil {
		return nil, err
	}
	return &session.CreateResponse{Session: live}, nil
}

// Get implements session.Service. Events are shared between calls: do not modify them.
func (s *Store) Get(ctx context.Context, req *session.GetRequest) (*session.GetResponse, error) {
	live, err := s.loadSession(ctx, sessionID{req.AppName, req.UserID, req.SessionID}, withEvents)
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
		isTooOld := func(e *session.Event) bool { return e.Timestamp.Before(req.After) }
		live.events = slices.DeleteFunc(slices.Clone(live.events), isTooOld)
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
		user, id, _ := strings.Cut(member, ":") // a member is "user:id", with each part escaped
		user, _ = url.QueryUnescape(user)
		id, _ = url.QueryUnescape(id)
		if req.UserID != "" && req.UserID != user {
			continue
		}
		live, err := s.loadSession(ctx, sessionID{req.AppName, user, id}, withoutEvents)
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
	sc := s.newScript(work.LabelSession, work.NewToken())
	sc.deleteSession(sessionID{req.AppName, req.UserID, req.SessionID})
	return s.runScript(ctx, sc)
}

// AppendEvent implements session.Service. After an error, load the session again.
func (s *Store) AppendEvent(ctx context.Context, sess session.Session, event *session.Event) error {
	if err := s.Stage(sess, event); err != nil {
		return err
	}
	if event.Partial { // a piece of a streamed reply is never stored
		return nil
	}
	return s.CommitSession(ctx, sess, &work.Commit{Label: work.LabelSession})
}

// Session loads a session, or returns an empty one that its first commit creates.
func (s *Store) Session(ctx context.Context, app, user, id string) (session.Session, error) {
	return s.loadSession(ctx, sessionID{app, user, id}, withEvents)
}

var errForeign = errors.New("the session was not loaded from this store")

// Stage adds an event to a session that this store loaded, for the next CommitSession to store. It ignores a
// partial event.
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

// CommitSession is Commit with the session's staged events as part of it. After an error, sess can save
// nothing more, so load the session again.
func (s *Store) CommitSession(ctx context.Context, sess session.Session, c *work.Commit) error {
	live, ok := sess.(*liveSession)
	if !ok {
		return errForeign
	}
	live.saving.Lock()
	defer live.saving.Unlock()
	sc := s.scriptFor(c)
	s.saveSession(sc, live)
	if err := s.runScript(ctx, sc); err != nil {
		return fmt.Errorf("session %s: %w", live.name.id, err)
	}
	return nil
}
