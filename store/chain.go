package store

import (
	"context"
	"iter"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

// This file stores the hash chain that shows whether the audit log has been changed. Package auditlog computes the
// hashes. The chain is a Redis stream of parts. Each holds the hashes of a run of records, and its entry has the same
// ID as the last of those records.

// Chain yields the parts of the audit log's hash chain that cover any record numbered above after, in order.
func (s *Store) Chain(ctx context.Context, after int64) iter.Seq2[work.ChainPart, error] {
	return readStream(ctx, s, chainKey, after, s.unpackChainPart)
}

// ChainEnd returns the chain's last part. It is zero if there is none.
func (s *Store) ChainEnd(ctx context.Context) (work.ChainPart, error) {
	entries, err := s.client.XRevRangeN(ctx, chainKey, "+", "-", 1).Result()
	if len(entries) == 0 {
		return work.ChainPart{}, err
	}
	return s.unpackChainPart(entries[0]), nil
}

// ExtendChain appends part to the chain. end is the chain's last part, and lastRecord is the last audit record that
// part covers, both as the caller read them. The error is work.ErrStale if either is now different in Redis, as when
// another replica has extended the chain, or after a failover.
func (s *Store) ExtendChain(ctx context.Context, end, part work.ChainPart, lastRecord work.AuditEntry) error {
	sc := s.newScript("", noToken) // used only to encode part, and never sent
	sealedPart := s.sealer.seal(chainKey, sc.pack(part))
	if sc.err != nil {
		return sc.err
	}
	endID := "" // the ID of the chain's last entry, or "" for an empty chain
	if end.Last > 0 {
		endID = entryID(end.Last)
	}
	keys := []string{chainKey, auditKey}
	lastID := entryID(lastRecord.Seq)
	appended, err := chainScript.Run(ctx, s.client, keys, endID, lastID, lastRecord.Stored, sealedPart).Bool()
	if err == nil && !appended {
		return work.ErrStale
	}
	return err
}

// unpackChainPart decodes a part. If the part cannot be read, or is stored under another part's ID, the result has only
// Last set, from the entry's ID. Its nil Hashes then show that it is damaged.
func (s *Store) unpackChainPart(entry redis.XMessage) (part work.ChainPart) {
	last, stored := splitEntry(entry)
	if _, err := s.sealer.unpack(chainKey, stored, &part); err != nil || part.Last != last {
		return work.ChainPart{Last: last}
	}
	return part
}
