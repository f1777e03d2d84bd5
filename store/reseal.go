package store

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work/queue"
)

// Sealing is what Seal did.
type Sealing struct {
	// Values counts the values that were sealed with the new key.
	Values int
	// Refused names the keys with a value that the old key did not open. Such a value is left, and stays unreadable.
	Refused []string
}

// Seal converts a store to the Key in o, from oldKey or from none. No bot may be running.
// If it is interrupted, the store opens for nobody until it has been run again.
func Seal(ctx context.Context, o Options, oldKey string) (Sealing, error) {
	old, err := newSealer("MASTBOT_OLD_KEY", oldKey)
	if err != nil {
		return Sealing{}, err
	}
	s, err := dial(ctx, o)
	if err != nil {
		return Sealing{}, err
	}
	defer func() { _ = s.Close() }()
	r := &resealer{from: old, to: s.sealer}
	if r.node, err = s.primary(ctx); err != nil {
		return Sealing{}, err
	}
	if done, err := r.begin(ctx); done || err != nil {
		return Sealing{}, err
	}
	keys := r.node.Scan(ctx, 0, prefix+"*", 1000).Iterator()
	for key := range keys.Vals(ctx) {
		if err := r.convert(ctx, key); err != nil {
			return r.Sealing, err
		}
	}
	if err := cmp.Or(keys.Err(), r.convertStream(ctx, auditKey), r.convertStream(ctx, chainKey)); err != nil {
		return r.Sealing, err
	}
	return r.Sealing, r.node.Set(ctx, sealKey, r.to.seal(sealKey, nil), 0).Err()
}

type resealer struct {
	Sealing
	node     redis.Cmdable
	from, to sealer
}

// begin checks the keys and locks the bots out. It reports true if the store has the new key already.
func (r *resealer) begin(ctx context.Context) (done bool, _ error) {
	stored, err := r.node.Get(ctx, sealKey).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return false, err
	}
	proof := strings.TrimPrefix(stored, converting)
	opens := func(s sealer) bool {
		_, err := s.open(sealKey, proof)
		return s.cipher != nil && err == nil
	}
	switch {
	case r.to.cipher == nil:
		return false, errors.New("set MASTBOT_KEY to the key to seal the store with")
	case opens(r.to):
		return proof == stored, nil // they differ if a conversion was interrupted
	case proof != "" && !opens(r.from):
		return false, errors.New("the store is sealed with another key; put that in MASTBOT_OLD_KEY")
	case proof == "" && r.from.cipher != nil:
		return false, errors.New("MASTBOT_OLD_KEY is set, but the store is not sealed")
	}
	// A running replica changes its entry in this hash every second.
	before := r.node.HGetAll(ctx, replicasKey).Val()
	if len(before) > 0 && queue.Sleep(ctx, roomToAnswer) && !maps.Equal(before, r.node.HGetAll(ctx, replicasKey).Val()) {
		return false, errors.New("a bot is running on this store; stop every replica first")
	}
	return false, r.node.MSet(ctx, sealKey, converting+proof, formatKey, Format).Err()
}

// reseal returns a value under the new key. One that neither key opens is returned as it is, and noted in
// Refused.
func (r *resealer) reseal(place, stored string) string {
	if _, err := r.to.open(place, stored); err == nil {
		return stored
	}
	value, err := r.from.open(place, stored)
	if err != nil {
		r.Refused = append(r.Refused, place)
		return stored
	}
	r.Values++
	return string(r.to.seal(place, []byte(value)))
}

// convert reseals the values under one key. Other kinds of key hold nothing sealed, or are streams.
func (r *resealer) convert(ctx context.Context, key string) error {
	switch kind, _, _ := strings.Cut(strings.TrimPrefix(key, prefix), ":"); kind {
	case "request", "conversation", "delivery", "mark", "session", "app", "user":
		return r.convertHash(ctx, key)
	case "inbox", "lane": // a lane is the notices of a thread
		return r.convertList(ctx, key, 0)
	case "events":
		return r.convertList(ctx, key, stampLength)
	}
	return nil
}

// convertHash reseals a record's body, which is in field b, and any session state. Other fields are not sealed.
func (r *resealer) convertHash(ctx context.Context, key string) error {
	fields, err := r.node.HGetAll(ctx, key).Result()
	if err != nil {
		return err
	}
	expiry := r.node.PTTL(ctx, key).Val()
	_, err = r.node.TxPipelined(ctx, func(p redis.Pipeliner) error {
		for field, stored := range fields {
			if field == "b" {
				p.HSet(ctx, key, field, r.reseal(key, stored))
			} else if strings.HasPrefix(field, stateField) {
				p.HSet(ctx, key, field, r.reseal(statePlace(key, field), stored))
			}
		}
		if expiry != -1 { // if the key has expired meanwhile, HSet has just made it again with no expiry
			p.PExpire(ctx, key, max(expiry, time.Millisecond))
		}
		return nil
	})
	return err
}

// convertList reseals each item of a list, but for its first skip bytes, which are not sealed. An item that only
// names an audit record is not sealed at all.
func (r *resealer) convertList(ctx context.Context, key string, skip int) error {
	items, err := r.node.LRange(ctx, key, 0, -1).Result()
	if err != nil {
		return err
	}
	_, err = r.node.Pipelined(ctx, func(p redis.Pipeliner) error {
		for i, item := range items {
			if len(item) > skip && !strings.HasPrefix(item, recordNumber) {
				p.LSet(ctx, key, int64(i), item[:skip]+r.reseal(key, item[skip:]))
			}
		}
		return nil
	})
	return err
}

// convertStream copies the audit log or its chain, since a stream's entries cannot be changed, and then puts the copy in its place.
func (r *resealer) convertStream(ctx context.Context, key string) error {
	copyKey := key + "-copy"
	if err := r.node.Del(ctx, copyKey).Err(); err != nil {
		return err
	}
	for from := "-"; ; {
		entries, err := r.node.XRangeN(ctx, key, from, "+", 200).Result()
		if err != nil || len(entries) == 0 && from == "-" {
			return err
		} else if len(entries) == 0 {
			return r.node.Rename(ctx, copyKey, key).Err()
		}
		pipe := r.node.Pipeline()
		for _, entry := range entries {
			stored, _ := entry.Values["r"].(string)
			pipe.XAdd(ctx, &redis.XAddArgs{Stream: copyKey, ID: entry.ID, Values: []string{"r", r.reseal(key, stored)}})
			from = "(" + entry.ID
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
	}
}
