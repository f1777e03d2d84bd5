package store

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

// This file reads and writes small named values, such as tokens and freezes. Here they are bytes with a version. Other
// packages give them a type through work.Kind.

// RawValue reads a small value. One that does not exist has an empty Version, and is not an error. It waits until the
// Redis replicas hold what it read, so a failover cannot take that back.
//
// key is the value's name, such as "freeze", and not its Redis key.
func (s *Store) RawValue(ctx context.Context, key string) (work.RawValue, error) {
	values, err := s.RawValuesAt(ctx, key)
	if err != nil {
		return work.RawValue{}, err
	}
	return values[0], nil
}

// RawValuesAt is RawValue for several keys, in one round trip.
func (s *Store) RawValuesAt(ctx context.Context, keys ...string) ([]work.RawValue, error) {
	stored := make([]record, len(keys))
	err := s.roundTrip(ctx, waitForRedisReplicas, func(p redis.Pipeliner) {
		for i, key := range keys {
			stored[i] = s.readRecord(ctx, p, valueKey(key))
		}
	})
	values := make([]work.RawValue, len(keys))
	if err != nil {
		return values, err
	}
	for i, key := range keys {
		if values[i], err = unpackValue(key, stored[i]); err != nil {
			return values, err
		}
	}
	return values, nil
}

// RawValues implements work.ValueLister. It yields every value whose name begins with prefix, in no order. A value
// that cannot be read is yielded as an error, and the rest still follow.
func (s *Store) RawValues(ctx context.Context, prefix string) iter.Seq2[work.RawValue, error] {
	return func(yield func(work.RawValue, error) bool) {
		node, err := s.primary(ctx) // SCAN covers one server, so in a cluster it must go to the one with our keys
		if err != nil {
			yield(work.RawValue{}, err)
			return
		}
		seen := map[string]bool{} // a scan may give a key twice
		const firstCursor, keysPerStep = 0, 5000
		keys := node.Scan(ctx, firstCursor, valueKey(prefix)+"*", keysPerStep).Iterator()
		for key := range keys.Vals(ctx) {
			name := strings.TrimPrefix(key, valueKey(""))
			value, err := s.RawValue(ctx, name)
			isGone := err == nil && value.Version == "" // it was deleted after the scan found it
			if !isGone && !seen[key] && !yield(value, err) {
				return
			}
			seen[key] = true
		}
		if err := keys.Err(); err != nil {
			yield(work.RawValue{}, fmt.Errorf("redis: %w", err))
		}
	}
}

// unpackValue turns Redis's reply into a RawValue, and unseals its body. The round trip that reads stored must be over.
func unpackValue(key string, stored record) (work.RawValue, error) {
	body, err := stored.body()
	return work.RawValue{Key: key, Version: stored.version(), Bytes: []byte(body)}, err
}

// writeValues adds to a commit the steps that save or delete values. The commit fails if any of them has changed
// since it was read.
func (sc *script) writeValues(values []work.RawValue) {
	for _, v := range values {
		sc.save(valueKey(v.Key), &v.Version, v.Bytes)
		// The index is a list of texts, such as the frozen scopes. It is stored unsealed, so that commit.lua can search it.
		// Each entry has a newline on both sides, so that a search can match whole entries.
		if v.Index != nil {
			sc.do("HSET", valueKey(v.Key), indexField, "\n"+strings.Join(v.Index, "\n")+"\n")
		}
		sc.do("PEXPIRE", valueKey(v.Key), v.Life.Milliseconds()) // a Life of zero deletes the value
	}
}
