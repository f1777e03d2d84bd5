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

// This file is the work of `mastbot store seal`, which encrypts every stored value with a new key. The Redis key
// sealProofKey holds the proof of which key the store has: an empty value that was sealed with it.

// Sealing is what Seal did.
type Sealing struct {
	// Values counts the values that were sealed with the new key.
	Values int
	// Refused has the Redis key of each value that neither key opened, followed by the field if it is session state.
	// Such a value is left, and stays unreadable.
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
	scanErr := keys.Err()
	auditErr := r.convertStream(ctx, auditKey)
	chainErr := r.convertStream(ctx, chainKey)
	if err := cmp.Or(scanErr, auditErr, chainErr); err != nil {
		return r.Sealing, err
	}
	_, err = r.node.TxPipelined(ctx, func(p redis.Pipeliner) error {
		p.Set(ctx, sealProofKey, r.to.proof(), 0) // this lets the bots in again
		p.Del(ctx, nextProofKey)
		return nil
	})
	return r.Sealing, err
}

// resealer converts values from one key to another, and counts them.
type resealer struct {
	Sealing
	node     redis.Cmdable // the one Redis server that holds all our keys, even in a cluster
	from, to sealer        // for the old key and the new; with no key, cipher is nil and open returns any value as it is
}

// begin checks the old and new keys, and that no bot is running. It then marks the store as being converted, so that
// no bot can open it. done is true if the store has the new key already, and nothing is left to do.
func (r *resealer) begin(ctx context.Context) (done bool, _ error) {
	values, err := r.node.MGet(ctx, sealProofKey, nextProofKey).Result()
	if err != nil {
		return false, err
	}
	stored, _ := values[0].(string)
	nextProof, _ := values[1].(string)
	// During a conversion, sealProofKey holds convertingPrefix and then the old proof. An unsealed store's proof is "".
	proof, wasInterrupted := strings.CutPrefix(stored, convertingPrefix)
	switch {
	case r.to.cipher == nil:
		return false, errors.New("set MASTBOT_KEY to the key to seal the store with")
	case nextProof != "" && !opens(r.to, nextProof) && !opens(r.from, nextProof):
		// Some values have that key already. Going on would seal them twice, or leave them unreadable.
		return false, errors.New("an earlier seal to another key was interrupted; finish it first, with the same keys")
	case opens(r.to, proof):
		return !wasInterrupted, nil
	case proof != "" && !opens(r.from, proof):
		return false, errors.New("the store is sealed with another key; put that in MASTBOT_OLD_KEY")
	case proof == "" && r.from.cipher != nil:
		return false, errors.New("MASTBOT_OLD_KEY is set, but the store is not sealed")
	}
	if err := r.checkNoBotRuns(ctx); err != nil {
		return false, err
	}
	// Writing this release's storage format makes earlier releases refuse the store too.
	return false, r.node.MSet(ctx, sealProofKey, convertingPrefix+proof, nextProofKey, r.to.proof(), formatKey, Format).Err()
}

// opens reports whether s has the key that made a proof.
func opens(s sealer, proof string) bool {
	_, err := s.open(sealProofKey, proof)
	return s.cipher != nil && err == nil
}

// checkNoBotRuns watches for a few seconds whether any replica changes its entry at replicasKey, as a running one
// does every second.
func (r *resealer) checkNoBotRuns(ctx context.Context) error {
	before, err := r.node.HGetAll(ctx, replicasKey).Result()
	if err != nil || len(before) == 0 {
		return err
	}
	if !queue.Sleep(ctx, waitForBeats) {
		return ctx.Err()
	}
	after, err := r.node.HGetAll(ctx, replicasKey).Result()
	if err != nil {
		return err
	}
	if !maps.Equal(before, after) {
		return errors.New("a bot is running on this store; stop every replica first")
	}
	return nil
}

// reseal returns a value under the new key. One that neither key opens is returned as it is, and noted in
// Refused. location is where the value is stored, to which its seal binds it.
func (r *resealer) reseal(location, stored string) string {
	if _, err := r.to.open(location, stored); err == nil {
		return stored
	}
	value, err := r.from.open(location, stored)
	if err != nil {
		r.Refused = append(r.Refused, location)
		return stored
	}
	r.Values++
	return string(r.to.seal(location, []byte(value)))
}

// convert reseals the values under one Redis key. Kinds of key that it does not list hold nothing sealed, or are
// converted by Seal itself.
func (r *resealer) convert(ctx context.Context, key string) error {
	kind, _, _ := strings.Cut(strings.TrimPrefix(key, prefix), ":") // "{mastbot}:request:abc" gives "request"
	switch kind {
	case "request", "conversation", "delivery", "mark", "audit-end": // records, each with one body; a mark is a work.Value
		return r.convertHash(ctx, key)
	case "session", "app", "user": // ADK's session state
		return r.convertHash(ctx, key)
	case "inbox", "lane": // a conversation's waiting messages, and what waits to be said in a Slack thread
		const noStamp = 0
		return r.convertList(ctx, key, noStamp)
	case "events": // an ADK session's events; each begins with a stamp that names its commit, and is not sealed
		return r.convertList(ctx, key, stampLength)
	}
	return nil
}

// convertHash reseals a hash's body field, and any fields of session state. Other fields are not sealed.
func (r *resealer) convertHash(ctx context.Context, key string) error {
	fields, err := r.node.HGetAll(ctx, key).Result()
	if err != nil {
		return err
	}
	expiry, err := r.node.PTTL(ctx, key).Result()
	if err != nil {
		return err
	}
	_, err = r.node.TxPipelined(ctx, func(p redis.Pipeliner) error {
		for field, stored := range fields {
			if field == bodyField {
				p.HSet(ctx, key, field, r.reseal(key, stored))
			} else if strings.HasPrefix(field, statePrefix) {
				p.HSet(ctx, key, field, r.reseal(stateLocation(key, field), stored))
			}
		}
		const neverExpires = -1
		if expiry != neverExpires {
			// If the key has expired meanwhile, HSet has just made it again with no expiry.
			p.PExpire(ctx, key, max(expiry, time.Millisecond))
		}
		return nil
	})
	return err
}

// convertList reseals each item of a list, but for its first skip bytes, which are not sealed. An item that is only
// the number of an audit record, such as "#42", is not sealed at all.
func (r *resealer) convertList(ctx context.Context, key string, skip int) error {
	items, err := r.node.LRange(ctx, key, 0, -1).Result()
	if err != nil {
		return err
	}
	_, err = r.node.Pipelined(ctx, func(p redis.Pipeliner) error {
		for i, item := range items {
			if len(item) > skip && !strings.HasPrefix(item, auditNumberPrefix) {
				p.LSet(ctx, key, int64(i), item[:skip]+r.reseal(key, item[skip:]))
			}
		}
		return nil
	})
	return err
}

// convertStream reseals the audit log or its chain. A stream's entries cannot be changed, so it writes a resealed
// copy, and then puts that in the stream's place.
func (r *resealer) convertStream(ctx context.Context, key string) error {
	copyKey := key + "-copy"
	if err := r.node.Del(ctx, copyKey).Err(); err != nil {
		return err
	}
	const streamStart, streamEnd, entriesAtOnce = "-", "+", 200
	from := streamStart
	for {
		entries, err := r.node.XRangeN(ctx, key, from, streamEnd, entriesAtOnce).Result()
		switch {
		case err != nil:
			return err
		case len(entries) == 0 && from == streamStart: // the stream is empty, so no copy was made
			return nil
		case len(entries) == 0:
			return r.node.Rename(ctx, copyKey, key).Err()
		}
		pipe := r.node.Pipeline()
		for _, entry := range entries {
			stored, _ := entry.Values[entryField].(string)
			pipe.XAdd(ctx, &redis.XAddArgs{Stream: copyKey, ID: entry.ID, Values: []string{entryField, r.reseal(key, stored)}})
			from = "(" + entry.ID // "(" leaves that entry out of the next range
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
	}
}
