package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

const poolSize = 64

// connect builds the client that a URL asks for, without dialling. Its errors are worded to follow "the Redis
// URL".
func connect(address string, onConnect func(context.Context, *redis.Conn) error) (redis.UniversalClient, error) {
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
		o.OnConnect = onConnect
		o.Protocol = cmp.Or(o.Protocol, protocol)
		return redis.NewFailoverClient(o), nil
	case mode == "cluster":
		o, err := redis.ParseClusterURL(u.String())
		if err != nil {
			return nil, fmt.Errorf("is not a Cluster URL: %w", err)
		}
		o.ContextTimeoutEnabled, o.PoolSize, o.DialerRetries = true, cmp.Or(o.PoolSize, poolSize), 1
		o.OnConnect = onConnect
		o.Protocol = cmp.Or(o.Protocol, protocol)
		return redis.NewClusterClient(o), nil
	case mode == "":
		o, err := redis.ParseURL(u.String())
		if err != nil {
			return nil, fmt.Errorf("is not usable: %w", err)
		}
		o.ContextTimeoutEnabled, o.PoolSize, o.DialerRetries = true, cmp.Or(o.PoolSize, poolSize), 1
		o.OnConnect = onConnect
		o.Protocol = cmp.Or(o.Protocol, protocol)
		o.ReadBufferSize, o.WriteBufferSize = 8<<10, 8<<10
		return redis.NewClient(o), nil
	}
	return nil, errors.New("must begin with redis://, redis+sentinel:// or redis+cluster://, or rediss for TLS")
}

// protocol is the version of RESP. With version 3, the driver polls the socket for notifications around each command.
const protocol = 2

// primary returns the client of the one server that holds our keys.
func (s *Store) primary(ctx context.Context) (redis.Cmdable, error) {
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, formatKey)
	}
	return s.client, nil
}

const (
	replicaTimeout = time.Second
	diskTimeout    = 2 * time.Second // under appendfsync everysec, a sync takes up to a second to begin
)

// barrier is how durable the data that a round trip read or wrote must be before the trip returns.
type barrier int

const (
	noBarrier  barrier = iota
	onReplicas         // held by as many Redis replicas as Options.Replicas names
	onDisk             // that, and also synced with WAITAOF if Store.awaitsDisk is set
)

// trip sends commands in one round trip. With barrier set, it then waits until the Redis replicas hold all
// that the commands read or wrote. A missing key is not an error.
func (s *Store) trip(ctx context.Context, barrier bool, queue func(redis.Pipeliner)) error {
	if barrier {
		return s.tripTo(ctx, onReplicas, queue)
	}
	return s.tripTo(ctx, noBarrier, queue)
}

// tripTo is trip with a choice of barrier. The wait is sent in the same pipeline, since it covers only its own
// connection. If the error wraps work.ErrUnconfirmed, the commands ran and their replies can be read, but the
// barrier was not reached in time.
func (s *Store) tripTo(ctx context.Context, until barrier, queue func(redis.Pipeliner)) error {
	node, err := s.primary(ctx)
	if err != nil {
		return err
	}
	pipe := node.Pipeline()
	queue(pipe)
	var wait, sync *redis.Cmd
	if until >= onReplicas && s.replicas > 0 {
		pipe.Set(ctx, barrierKey, work.NewToken(), 0) // WAIT only covers this connection's writes
		wait = pipe.Do(ctx, "wait", s.replicas, replicaTimeout.Milliseconds())
	}
	if until == onDisk && s.awaitsDisk.Load() {
		sync = pipe.Do(ctx, "waitaof", 1, 0, diskTimeout.Milliseconds()) // 1 local disk, and 0 Redis replicas' disks
	}
	commands, err := pipe.Exec(ctx)
	// Exec returns only the first error. If that is a missing key, it could hide a real one.
	for _, command := range commands {
		if errors.Is(err, redis.Nil) || err == nil {
			err = command.Err()
		}
	}
	if err != nil && !errors.Is(err, redis.Nil) {
		if cluster, ok := s.client.(*redis.ClusterClient); ok {
			cluster.ReloadState(ctx) // the primary may have changed
		}
		return fmt.Errorf("redis: %w", err)
	}
	if wait != nil {
		if held, _ := wait.Int(); held < s.replicas {
			return fmt.Errorf("%w: %d of %d replicas answered", work.ErrUnconfirmed, held, s.replicas)
		}
	}
	if sync != nil {
		if synced, _ := sync.Int64Slice(); len(synced) == 0 || synced[0] < 1 {
			return fmt.Errorf("%w: its disk did not sync in time", work.ErrUnconfirmed)
		}
	}
	return nil
}
