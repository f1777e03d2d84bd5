package store

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

// RawValue reads a small value. One that does not exist has an empty Version, and is not an error. What it
// returns survives a failover.
func (s *Store) RawValue(ctx context.Context, key string) (work.RawValue, error) {
	var stored record
	if err := s.trip(ctx, true, func(p redis.Pipeliner) { stored = s.readRecord(ctx, p, valueKey(key)) }); err != nil {
		return work.RawValue{}, err
	}
	return unpackValue(key, stored)
}

func unpackValue(key string, stored record) (work.RawValue, error) {
	body, err := stored.body()
	return work.RawValue{Key: key, Version: stored.version(), Bytes: []byte(body)}, err
}

func (sc *script) writeValues(values []work.RawValue) {
	for _, v := range values {
		sc.save(valueKey(v.Key), &v.Version, v.Bytes)
		sc.do("PEXPIRE", valueKey(v.Key), v.Life.Milliseconds())
	}
}
