package store

import (
	"context"
	"iter"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

// This file stores the hash chain that shows whether the audit log has been changed. Package auditlog computes the
// hashes. The chain is a Redis stream of parts. Each holds the hashes of a run of records, and its entry has the same
// ID as the last of those records. The last part is also copied to a key of its own, so that the chain goes on from the
// same hash after an operator has trimmed every part from the stream.

// Chain yields the parts of the audit log's hash chain that cover any record numbered above after, in order.
func (s *Store) Chain(ctx context.Context, after int64) iter.Seq2[work.ChainPart, error] {
	return readStream(ctx, s, chainKey, after, s.unpackChainEntry)
}

// ChainEnd returns the chain's last part, even if that has been trimmed away. It is zero if there is no chain.
func (s *Store) ChainEnd(ctx context.Context) (work.ChainPart, error) {
	entries, err := s.client.XRevRangeN(ctx, chainKey, "+", "-", 1).Result()
	if err != nil {
		return work.ChainPart{}, err
	}
	if len(entries) == 0 {
		return s.trimmedChainEnd(ctx)
	}
	return s.unpackChainEntry(entries[0]), nil
}

// trimmedChainEnd is ChainEnd for a stream with no entries. Trimming leaves the stream's key in place. Without that key,
// the chain has never begun or was deleted, and the copy of its last part does not count.
func (s *Store) trimmedChainEnd(ctx context.Context) (work.ChainPart, error) {
	streams, err := s.client.Exists(ctx, chainKey).Result()
	if err != nil || streams == 0 {
		return work.ChainPart{}, err
	}
	fields, err := s.client.HGetAll(ctx, chainEndKey).Result()
	if err != nil {
		return work.ChainPart{}, err
	}
	return s.unpackChainPart(chainEndKey, entryNumber(fields[versionField]), fields[bodyField]), nil
}

// ExtendChain appends part to the chain. end is the chain's last part, and lastRecord is the last audit record that
// part covers, both as the caller read them. The error is work.ErrStale if either is now different in Redis, as when
// another replica has extended the chain, or after a failover.
func (s *Store) ExtendChain(ctx context.Context, end, part work.ChainPart, lastRecord work.AuditEntry) error {
	sc := s.newScript("", noToken) // used only to encode part, and never sent
	packed := sc.pack(part)
	if sc.err != nil {
		return sc.err
	}
	endID := "" // the ID of the chain's last part, or "" if there is no chain
	if end.Last > 0 {
		endID = entryID(end.Last)
	}
	keys := []string{chainKey, auditKey, chainEndKey}
	sealedPart := s.sealer.seal(chainKey, packed)
	sealedCopy := s.sealer.seal(chainEndKey, packed)
	lastID := entryID(lastRecord.Seq)
	appended, err := chainScript.Run(ctx, s.client, keys, endID, lastID, lastRecord.Stored, sealedPart, sealedCopy).Bool()
	if err == nil && !appended {
		return work.ErrStale
	}
	return err
}

func (s *Store) unpackChainEntry(entry redis.XMessage) work.ChainPart {
	last, stored := splitEntry(entry)
	return s.unpackChainPart(chainKey, last, stored)
}

// unpackChainPart decodes a part that was stored at key, under the ID of the record numbered last. If the part cannot be
// read, or ends at another record, the result has only Last set. Its nil Hashes then show that it is damaged.
func (s *Store) unpackChainPart(key string, last int64, stored string) (part work.ChainPart) {
	if _, err := s.sealer.unpack(key, stored, &part); err != nil || part.Last != last {
		return work.ChainPart{Last: last}
	}
	return part
}
