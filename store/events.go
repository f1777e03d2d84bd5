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

// A session's hash has its version in v, its update time in t, and its state under stateField.
const stateField = "s:"

// statePlace names where a value of state is stored. The seal binds the value to that name.
func statePlace(hash, field string) string { return hash + " " + field }

// saveState writes each key to the hash of the app, the user or the session, by its prefix. It skips temporary
// keys.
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
		sc.do("HSET", hash, stateField+key, sc.sealer.seal(statePlace(hash, stateField+key), sc.marshalAndCheck(value, new(any))))
	}
}

func (sc *script) deleteSession(name sessionID) {
	sc.do("DEL", name.key())
	sc.do("DEL", name.eventsKey())
	sc.do("SREM", name.indexKey(), name.member())
}

// saveSession adds a session's staged events to a commit. Decoding them checks that they
// can be read back, and spares this replica from doing so at its next load.
func (s *Store) saveSession(sc *script, live *liveSession) {
	live.mu.Lock()
	staged := live.staged
	updated := live.updated
	live.staged = nil
	live.mu.Unlock()
	sc.expect(live.name.key(), "v", live.version)
	sc.do("HSET", live.name.key(), "v", sc.token, "t", updated.Format(time.RFC3339Nano))
	if live.version == "" {
		sc.do("SADD", live.name.indexKey(), live.name.member())
	}
	stamp := sc.token[:stampLength]
	saved := live.stored
	for _, event := range staged {
		decoded := new(session.Event)
		text := sc.marshalAndCheck(event, decoded)
		saved = saved.with(decoded, stamp, len(text))
		sc.do("RPUSH", live.name.eventsKey(), append([]byte(stamp), sc.sealer.seal(live.name.eventsKey(), sc.compress(text))...))
		sc.saveState(live.name, event.Actions.StateDelta)
	}
	// Should the commit fail, the copy holds events that Redis lacks, and must save no more.
	live.version = "diverged" // no stored version equals this
	sc.saved = append(sc.saved, func() {
		live.version = sc.token
		live.stored = saved
		s.history.put(live.name, saved)
	})
}

// sessionRead is the read of a session within a round trip.
type sessionRead struct {
	name           sessionID
	known          history
	own, app, user *redis.MapStringStringCmd
	tail           *redis.StringSliceCmd // nil if the events are not wanted
}

// readSession fetches only the events that the cache lacks. The version is read
// first: if an append slips in behind it, the next commit is refused.
func (s *Store) readSession(ctx context.Context, p redis.Pipeliner, name sessionID, withEvents bool) *sessionRead {
	read := &sessionRead{name: name, known: s.history.get(name)}
	read.own = p.HGetAll(ctx, name.key())
	read.app = p.HGetAll(ctx, name.appKey())
	read.user = p.HGetAll(ctx, name.userKey())
	if withEvents {
		read.tail = p.LRange(ctx, name.eventsKey(), read.known.from(), -1)
	}
	return read
}

// finishSession decodes a read that has been sent. If the cached events no longer match Redis, it drops them
// and reads again. A session that does not exist comes back with an empty version.
func (s *Store) finishSession(ctx context.Context, read *sessionRead) (_ *liveSession, err error) {
	fields := read.own.Val()
	live := &liveSession{name: read.name, version: fields["v"], state: map[string]any{}}
	live.updated, _ = time.Parse(time.RFC3339Nano, fields["t"])
	for hash, fields := range map[string]map[string]string{read.name.key(): fields, read.name.appKey(): read.app.Val(), read.name.userKey(): read.user.Val()} {
		if err := s.unpackState(hash, fields, live.state); err != nil {
			return nil, fmt.Errorf("session %s: %w", read.name.id, err)
		}
	}
	if read.tail == nil {
		return live, nil
	}
	if !read.known.leadsTo(read.tail.Val()) {
		s.history.drop(read.name)
		return s.load(ctx, read.name, true)
	}
	if live.stored, err = read.known.extend(read.tail.Val(), s.sealer, read.name.eventsKey()); err != nil {
		return nil, err
	}
	s.history.put(read.name, live.stored)
	live.events = live.stored.events
	return live, nil
}

func (s *Store) load(ctx context.Context, name sessionID, withEvents bool) (*liveSession, error) {
	var read *sessionRead
	// With false, the trip does not wait for the Redis replicas.
	if err := s.trip(ctx, false, func(p redis.Pipeliner) { read = s.readSession(ctx, p, name, withEvents) }); err != nil {
		return nil, err
	}
	return s.finishSession(ctx, read)
}

func (s *Store) unpackState(hash string, fields map[string]string, state map[string]any) error {
	for field, stored := range fields {
		key, isState := strings.CutPrefix(field, stateField)
		if !isState {
			continue
		}
		text, err := s.sealer.open(statePlace(hash, field), stored)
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
