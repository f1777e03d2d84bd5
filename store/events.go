package store

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"google.golang.org/adk/v2/session"
)

// This file writes ADK sessions to Redis, and reads them back. A session is a hash of its version, update time and
// state, and a list of its events. State that a whole app or one user shares is in two further hashes.

const (
	updatedField = "t"  // the field of a session's hash that holds its update time
	statePrefix  = "s:" // begins each field that holds a key of state
)

// stateLocation names where a value of state is stored. A sealed value opens only under the name it was sealed with.
func stateLocation(hash, field string) string { return hash + " " + field }

// saveState writes each key to the hash of the app, the user or the session, by its prefix. It skips temporary keys.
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
		field := statePrefix + key
		text := sc.marshalAndCheck(value, new(any)) // the check decodes it again, and that copy is not needed
		sc.do("HSET", hash, field, sc.sealer.seal(stateLocation(hash, field), text))
	}
}

func (sc *script) deleteSession(name sessionID) {
	sc.do("DEL", name.key())
	sc.do("DEL", name.eventsKey())
	sc.do("SREM", name.indexKey(), name.member())
}

// saveSession moves a session's staged events, which are those not yet in Redis, into a commit. The commit fails if
// the session has changed since it was loaded. Each event is also decoded again. That checks that it can be read back,
// and fills the cache for this replica's next load.
//
// The caller must hold live.saving until the commit has been sent, unless nothing else has live.
func (s *Store) saveSession(sc *script, live *liveSession) {
	live.mu.Lock()
	staged := live.staged
	updated := live.updated
	live.staged = nil
	live.mu.Unlock()
	sc.expect(live.name.key(), versionField, live.version)
	sc.do("HSET", live.name.key(), versionField, sc.token, updatedField, updated.Format(time.RFC3339Nano))
	if live.version == "" { // it is new
		sc.do("SADD", live.name.indexKey(), live.name.member())
	}
	// Each event is stored behind a stamp from its commit, by which a load can tell whether its cache still matches.
	stamp := sc.token[:stampLength]
	saved := live.stored
	for _, event := range staged {
		decoded := new(session.Event)
		text := sc.marshalAndCheck(event, decoded)
		saved = saved.with(decoded, stamp, len(text))
		sealed := sc.sealer.seal(live.name.eventsKey(), sc.compress(text))
		sc.do("RPUSH", live.name.eventsKey(), append([]byte(stamp), sealed...))
		sc.saveState(live.name, event.Actions.StateDelta)
	}
	// If the commit fails, live holds events that Redis lacks, and must never be saved again. So until the commit
	// succeeds, live has a version that no stored session has.
	live.version = "diverged"
	sc.onSuccess(func() {
		live.version = sc.token
		live.stored = saved
		s.history.put(live.name, saved)
	})
}

// sessionDetail says whether a read of a session includes its events.
type sessionDetail bool

const (
	withEvents    sessionDetail = true
	withoutEvents sessionDetail = false
)

// sessionRead is the read of a session within a round trip.
type sessionRead struct {
	name               sessionID
	cached             history                   // the events that this replica has decoded before
	session, app, user *redis.MapStringStringCmd // the three hashes
	tail               *redis.StringSliceCmd     // the events from the last cached one on; nil if none are wanted
}

// readSession adds the read of a session to p. It fetches only the events that the cache lacks. The version is read
// before the events, so if another replica appends in between, the next commit of this copy is refused.
func (s *Store) readSession(ctx context.Context, p redis.Pipeliner, name sessionID, detail sessionDetail) *sessionRead {
	read := &sessionRead{name: name, cached: s.history.get(name)}
	read.session = p.HGetAll(ctx, name.key())
	read.app = p.HGetAll(ctx, name.appKey())
	read.user = p.HGetAll(ctx, name.userKey())
	if detail == withEvents {
		read.tail = p.LRange(ctx, name.eventsKey(), read.cached.tailStart(), -1)
	}
	return read
}

// decodeSession decodes a read that has been sent, and caches the events. If the events that were cached no longer
// match Redis, it drops them and reads again. A session that does not exist comes back with an empty version.
func (s *Store) decodeSession(ctx context.Context, read *sessionRead) (_ *liveSession, err error) {
	sessionFields := read.session.Val()
	live := &liveSession{name: read.name, version: sessionFields[versionField], state: map[string]any{}}
	live.updated, _ = time.Parse(time.RFC3339Nano, sessionFields[updatedField])
	hashes := map[string]map[string]string{
		read.name.key():     sessionFields,
		read.name.appKey():  read.app.Val(),
		read.name.userKey(): read.user.Val(),
	}
	for hash, fields := range hashes {
		if err := s.unpackState(hash, fields, live.state); err != nil {
			return nil, fmt.Errorf("session %s: %w", read.name.id, err)
		}
	}
	if read.tail == nil {
		return live, nil
	}
	if !read.cached.matches(read.tail.Val()) {
		s.history.drop(read.name)
		return s.loadSession(ctx, read.name, withEvents)
	}
	if live.stored, err = read.cached.extend(read.tail.Val(), s.sealer, read.name.eventsKey()); err != nil {
		return nil, err
	}
	s.history.put(read.name, live.stored)
	live.events = live.stored.events
	return live, nil
}

// loadSession reads and decodes a session. One that does not exist comes back with an empty version. It does not wait
// for the Redis replicas to hold what it read.
func (s *Store) loadSession(ctx context.Context, name sessionID, detail sessionDetail) (*liveSession, error) {
	var read *sessionRead
	if err := s.roundTrip(ctx, noWait, func(p redis.Pipeliner) { read = s.readSession(ctx, p, name, detail) }); err != nil {
		return nil, err
	}
	return s.decodeSession(ctx, read)
}

// unpackState decodes the state among the fields of one hash, and adds it to state.
func (s *Store) unpackState(hash string, fields map[string]string, state map[string]any) error {
	for field, stored := range fields {
		key, isState := strings.CutPrefix(field, statePrefix)
		if !isState {
			continue
		}
		text, err := s.sealer.open(stateLocation(hash, field), stored)
		if err != nil {
			return err
		}
		var value any
		if err := json.Unmarshal([]byte(text), &value); err != nil {
			return fmt.Errorf("state %q is damaged: %w", key, err)
		}
		state[key] = value
	}
	return nil
}
