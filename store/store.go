// Package store keeps all of mastbot's state in Redis: ADK sessions, requests,
// queues with their leases, and the audit log.
//
// A [Store] is an ADK session.Service, and can be used as one by itself. Each
// append checks that the session has not changed since it was loaded, so two
// runs of one session cannot interleave.
//
// The methods that take types from internal/work serve the rest of mastbot.
//
// Every key shares one hash tag, so standalone Redis, Sentinel and Cluster work alike.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

// Format is the version of what this release writes to Redis.
const Format = 1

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
	// Replicas is how many Redis replicas must hold a commit before it has any
	// effect. Set it to all that could be promoted.
	Replicas int
	// Lease is how long a dead worker's jobs wait: 15 seconds by default, and at least one.
	Lease time.Duration
}

// Store is a connection to Redis. It is safe for concurrent use.
type Store struct {
	client   redis.UniversalClient
	replicas int
	lease    time.Duration
	history  *historyCache
}

// Open connects to Redis, and refuses data that a newer release wrote.
func Open(ctx context.Context, o Options) (*Store, error) {
	s := &Store{replicas: o.Replicas, lease: cmp.Or(o.Lease, 15*time.Second), history: newHistoryCache()}
	switch {
	case s.lease < time.Second:
		return nil, fmt.Errorf("the lease (MASTBOT_LEASE) is %s; it must be at least 1s", s.lease)
	case s.replicas < 0:
		return nil, errors.New("the replica count (MASTBOT_REDIS_REPLICAS) cannot be negative")
	}
	var err error
	if s.client, err = connect(strings.TrimSpace(o.URL)); err != nil {
		return nil, fmt.Errorf("the Redis URL (REDIS_URL) %w", err)
	}
	if err := s.checkFormat(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// LogDriverTo sends the Redis driver's own lines, for the whole process, to log
// at debug level. They otherwise go to standard error, one for each failed dial.
func LogDriverTo(log *slog.Logger) { redis.SetLogger(driverLog{log}) }

type driverLog struct{ *slog.Logger }

func (l driverLog) Printf(ctx context.Context, format string, values ...any) {
	l.DebugContext(ctx, fmt.Sprintf(format, values...))
}

// Close ends the connections.
func (s *Store) Close() error { return s.client.Close() }

func (s *Store) checkFormat(ctx context.Context) error {
	stored, err := s.client.Get(ctx, formatKey).Result()
	if errors.Is(err, redis.Nil) {
		stored, err = strconv.Itoa(Format), s.client.SetNX(ctx, formatKey, Format, 0).Err()
	}
	if err != nil {
		return fmt.Errorf("cannot use Redis (check that it runs, and REDIS_URL, where only rediss means TLS): %w", err)
	}
	if stored != strconv.Itoa(Format) {
		return newerFormat(stored)
	}
	return nil
}

func newerFormat(found string) error {
	return fmt.Errorf("the data in Redis has format %s, and this mastbot reads format %d: upgrade mastbot", found, Format)
}

const poolSize = 64

func connect(address string) (redis.UniversalClient, error) {
	if address == "" {
		return nil, errors.New("is not set; give one such as redis://127.0.0.1:6379")
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Fragment != "" || strings.Contains(u.Path+u.RawQuery, "@") {
		// The parser's own error would quote the password.
		return nil, errors.New("is not a URL such as redis://host:6379/0; percent-encode any @ / # ? or % in the password")
	}
	var mode string
	u.Scheme, mode, _ = strings.Cut(u.Scheme, "+")
	switch {
	case mode == "sentinel" || mode == "" && u.Query().Has("master_name"):
		o, err := redis.ParseFailoverURL(u.String())
		if err != nil || o.MasterName == "" {
			return nil, fmt.Errorf("is not a Sentinel URL: %w", cmp.Or(err, errors.New("it needs ?master_name=")))
		}
		o.ContextTimeoutEnabled, o.PoolSize, o.DialerRetries = true, cmp.Or(o.PoolSize, poolSize), 1
		return redis.NewFailoverClient(o), nil
	case mode == "cluster":
		o, err := redis.ParseClusterURL(u.String())
		if err != nil {
			return nil, fmt.Errorf("is not a Cluster URL: %w", err)
		}
		o.ContextTimeoutEnabled, o.PoolSize, o.DialerRetries = true, cmp.Or(o.PoolSize, poolSize), 1
		return redis.NewClusterClient(o), nil
	case mode == "":
		o, err := redis.ParseURL(u.String())
		if err != nil {
			return nil, fmt.Errorf("is not usable: %w", err)
		}
		o.ContextTimeoutEnabled, o.PoolSize, o.DialerRetries = true, cmp.Or(o.PoolSize, poolSize), 1
		o.ReadBufferSize, o.WriteBufferSize = 8<<10, 8<<10
		return redis.NewClient(o), nil
	}
	return nil, errors.New("must begin with redis://, redis+sentinel:// or redis+cluster://, or rediss for TLS")
}

// primary returns the client of the one server that holds our keys.
func (s *Store) primary(ctx context.Context) (redis.Cmdable, error) {
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, formatKey)
	}
	return s.client, nil
}

const barrierTimeout = time.Second

// trip sends commands in one round trip. With barrier set, it then waits until
// every replica holds all that they read or wrote, which only means something on
// the same connection.
func (s *Store) trip(ctx context.Context, barrier bool, queue func(redis.Pipeliner)) error {
	node, err := s.primary(ctx)
	if err != nil {
		return err
	}
	pipe := node.Pipeline()
	queue(pipe)
	var wait *redis.Cmd
	if barrier && s.replicas > 0 {
		pipe.Set(ctx, barrierKey, newToken(), 0) // WAIT only covers this connection's writes
		wait = pipe.Do(ctx, "wait", s.replicas, barrierTimeout.Milliseconds())
	}
	commands, err := pipe.Exec(ctx)
	for _, command := range commands {
		if errors.Is(err, redis.Nil) || err == nil {
			err = command.Err()
		}
	}
	if err != nil && !errors.Is(err, redis.Nil) {
		if cluster, ok := s.client.(*redis.ClusterClient); ok {
			cluster.ReloadState(ctx)
		}
		return fmt.Errorf("redis: %w", err)
	}
	if wait != nil {
		if held, _ := wait.Int(); held < s.replicas {
			return fmt.Errorf("%w: %d of %d", work.ErrUnconfirmed, held, s.replicas)
		}
	}
	return nil
}
