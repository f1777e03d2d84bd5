// Package store keeps all of mastbot's state in Redis: ADK sessions, requests, queues with their leases, and
// the audit log. Every key shares one hash tag, so standalone Redis, Sentinel and Cluster work alike.
//
// A [Store] is an ADK session.Service, and can be used as one by itself. Each append checks that the session
// has not changed since it was loaded, so two runs of one session cannot interleave. The methods that take
// types from internal/work serve the rest of mastbot.
//
// Start at [Store.Commit], which applies a set of changes whole or not at all. The layout of the data is in
// keys.go, and [Guard] deals with a Redis that has lost commits. In this package, a replica is a running copy
// of the bot, unless it is called a Redis replica.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

// Format is the version of what this release writes to Redis.
const Format = format3

// ErrNotFound is wrapped by the error for a session or request that does not exist.
var ErrNotFound = work.ErrNotFound

// ErrStale is wrapped by the error for an append to a session that changed since it was loaded.
var ErrStale = work.ErrStale

// Options says where Redis is and how to use it.
type Options struct {
	// URL is required. It takes these forms, each with rediss in place of redis for TLS:
	//
	//	redis://user:password@host:6379/0
	//	redis+sentinel://host:26379/0?master_name=m&addr=host2:26379&username=user&password=password
	//	redis+cluster://user:password@host:6379?addr=host2:6379
	URL string
	// Replicas is how many Redis replicas must hold a commit before it has any effect. Set it to all that could be promoted.
	Replicas int
	// Lease is how long a dead worker's jobs wait: 15 seconds by default, and at least one.
	Lease time.Duration
	// Key, if set, seals every stored value. It has at least 32 characters.
	Key string
}

// Store is a connection to Redis. It is safe for concurrent use.
type Store struct {
	client        redis.UniversalClient
	redisReplicas int           // Options.Replicas
	lease         time.Duration // Options.Lease
	sealer        sealer
	lossDetector  *lossDetector

	history *historyCache                    // the decoded events of recent sessions
	hints   *lru.Cache[string, prefetchHint] // which records to fetch along with each conversation, by its ID

	watchers watchers              // those who wait for a request to change
	memory   memoryUse             // how full Redis is
	observe  func(approval.Record) // called with each committed audit record

	awaitsDisk atomic.Bool // a round trip at the level waitForDisk must send WAITAOF
}

// Open connects to Redis. It refuses data that a newer release wrote, or that does not go with the Key.
func Open(ctx context.Context, o Options) (*Store, error) {
	s, err := dial(ctx, o)
	if err != nil {
		return nil, err
	}
	if err := s.checkSeal(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// dial is Open without the check that the Key is the one which the store was sealed with. [Seal] uses it to connect
// to a store that still has an old key, or none.
func dial(ctx context.Context, o Options) (*Store, error) {
	s := &Store{
		redisReplicas: o.Replicas,
		lease:         cmp.Or(o.Lease, 15*time.Second),
		history:       newHistoryCache(),
		observe:       func(approval.Record) {},
		lossDetector:  newLossDetector(),
	}
	s.hints, _ = lru.New[string, prefetchHint](hintsKept) // it fails only for a size below 1
	switch {
	case s.lease < time.Second:
		return nil, fmt.Errorf("the lease (MASTBOT_LEASE) is %s; it must be at least 1s", s.lease)
	case s.redisReplicas < 0:
		return nil, errors.New("the replica count (MASTBOT_REDIS_REPLICAS) cannot be negative")
	}
	var err error
	const keyNameInErrors = "MASTBOT_KEY"
	if s.sealer, err = newSealer(keyNameInErrors, o.Key); err != nil {
		return nil, err
	}
	if s.client, err = connect(strings.TrimSpace(o.URL), s.onConnect); err != nil {
		return nil, fmt.Errorf("the Redis URL (REDIS_URL) %w", err)
	}
	if err := s.checkFormat(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// LogDriverTo sends the Redis driver's own lines, for the whole process, to log at debug level. They otherwise go to
// standard error, one for each failed dial.
func LogDriverTo(log *slog.Logger) { redis.SetLogger(driverLog{log}) }

type driverLog struct{ *slog.Logger }

func (l driverLog) Printf(ctx context.Context, format string, values ...any) {
	l.DebugContext(ctx, fmt.Sprintf(format, values...))
}

// Close ends the connections.
func (s *Store) Close() error { return s.client.Close() }

// checkFormat refuses data in a format newer than this release's. It writes nothing, so that a newer release can
// look at the data while an older one is still running on it.
func (s *Store) checkFormat(ctx context.Context) error {
	stored, err := s.client.Get(ctx, formatKey).Int()
	switch {
	case err != nil && !errors.Is(err, redis.Nil):
		return fmt.Errorf("cannot use Redis (check that it runs, and REDIS_URL, where only rediss means TLS): %w", err)
	case stored > Format:
		return newerFormat(stored)
	}
	return nil
}

func newerFormat(found int) error {
	return fmt.Errorf("the data in Redis has format %d, and this mastbot reads formats up to %d: upgrade mastbot", found, Format)
}
