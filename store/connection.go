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

// This file makes the Redis client, and sends batches of commands. A batch can wait until what it read or wrote would
// survive a failover or a crash of Redis.

const poolSize = 64

// connect builds the client that a URL asks for, without dialling. Its errors are worded to follow "the Redis URL".
// Every kind of client tries each dial only once, since DialerRetries counts the first try.
func connect(address string, onConnect func(context.Context, *redis.Conn) error) (redis.UniversalClient, error) {
	if address == "" {
		return nil, errors.New("is not set; give one such as redis://127.0.0.1:6379")
	}
	u, err := url.Parse(address)
	// A fragment, or an @ after the host, comes from a password with a # / or ? that was not escaped.
	if err != nil || u.Hostname() == "" || u.Fragment != "" || strings.Contains(u.Path+u.RawQuery, "@") {
		// The parser's own error would quote the password.
		return nil, errors.New("is not a URL such as redis://host:6379/0; percent-encode any @ / # ? or % in the password")
	}
	var mode string // "redis+sentinel" becomes the scheme "redis" and the mode "sentinel"
	u.Scheme, mode, _ = strings.Cut(u.Scheme, "+")
	switch {
	case mode == "sentinel", mode == "" && u.Query().Has("master_name"):
		o, err := redis.ParseFailoverURL(u.String())
		if err != nil || o.MasterName == "" {
			return nil, fmt.Errorf("is not a Sentinel URL: %w", cmp.Or(err, errors.New("it needs ?master_name=")))
		}
		o.ContextTimeoutEnabled = true
		o.PoolSize = cmp.Or(o.PoolSize, poolSize)
		o.DialerRetries = 1
		o.OnConnect = onConnect
		o.Protocol = cmp.Or(o.Protocol, protocol)
		return redis.NewFailoverClient(o), nil
	case mode == "cluster":
		o, err := redis.ParseClusterURL(u.String())
		if err != nil {
			return nil, fmt.Errorf("is not a Cluster URL: %w", err)
		}
		o.ContextTimeoutEnabled = true
		o.PoolSize = cmp.Or(o.PoolSize, poolSize)
		o.DialerRetries = 1
		o.OnConnect = onConnect
		o.Protocol = cmp.Or(o.Protocol, protocol)
		return redis.NewClusterClient(o), nil
	case mode == "":
		o, err := redis.ParseURL(u.String())
		if err != nil {
			return nil, fmt.Errorf("is not usable: %w", err)
		}
		o.ContextTimeoutEnabled = true
		o.PoolSize = cmp.Or(o.PoolSize, poolSize)
		o.DialerRetries = 1
		o.OnConnect = onConnect
		o.Protocol = cmp.Or(o.Protocol, protocol)
		o.ReadBufferSize = 8 << 10 // a quarter of the driver's default, since each connection in the pool has its own
		o.WriteBufferSize = 8 << 10
		return redis.NewClient(o), nil
	}
	return nil, errors.New("must begin with redis://, redis+sentinel:// or redis+cluster://, or rediss for TLS")
}

// protocol is the version of Redis's wire protocol to use by default. Version 3 costs more, since the driver then
// polls the socket for notifications around each command.
const protocol = 2

// primary returns the client of the one server that holds our keys.
func (s *Store) primary(ctx context.Context) (redis.Cmdable, error) {
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, formatKey) // any of our keys would do, since all have the same hash tag
	}
	return s.client, nil
}

const (
	replicaTimeout = time.Second
	diskTimeout    = 2 * time.Second // under appendfsync everysec, a sync takes up to a second to begin
)

// waitLevel is how durable the data that a round trip read or wrote must be before the trip returns.
type waitLevel int

const (
	noWait               waitLevel = iota
	waitForRedisReplicas           // held by as many Redis replicas as Options.Replicas names
	waitForDisk                    // that, and also synced with WAITAOF if Redis's settings need it (Store.awaitsDisk)
)

// roundTrip sends the commands that addCommands adds, in one pipeline, and then waits as level says. A missing key
// is not an error. If the error wraps work.ErrUnconfirmed, the commands ran and their replies can be read, but the
// wait timed out.
func (s *Store) roundTrip(ctx context.Context, level waitLevel, addCommands func(redis.Pipeliner)) error {
	node, err := s.primary(ctx)
	if err != nil {
		return err
	}
	pipe := node.Pipeline()
	addCommands(pipe)
	// WAIT and WAITAOF cover only what their own connection has written, so they go in the same pipeline.
	var wait, sync *redis.Cmd
	if level >= waitForRedisReplicas && s.redisReplicas > 0 {
		// barrierKey is written only to give WAIT a write to wait for. A Redis replica that holds this write also holds
		// all that the commands before it have read.
		pipe.Set(ctx, barrierKey, work.NewToken(), 0)
		wait = pipe.Do(ctx, "wait", s.redisReplicas, replicaTimeout.Milliseconds())
	}
	if level == waitForDisk && s.awaitsDisk.Load() {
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
		if held, _ := wait.Int(); held < s.redisReplicas {
			return fmt.Errorf("%w: %d of %d replicas answered", work.ErrUnconfirmed, held, s.redisReplicas)
		}
	}
	if sync != nil {
		if synced, _ := sync.Int64Slice(); len(synced) == 0 || synced[0] < 1 {
			return fmt.Errorf("%w: its disk did not sync in time", work.ErrUnconfirmed)
		}
	}
	return nil
}
