package store

import (
	"context"
	"iter"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

// This file stores the hash chain that shows whether the audit log has been changed. Package auditlog computes the
// hashes. The chain is a Redis stream of parts. Each part is a work.Links, which holds the hashes of a run of records,
// and its entry's ID is the number of the last of those records.

// Chain yields the parts of the audit log's hash chain that cover any record above after, in order.
func (s *Store) Chain(ctx context.Context, after int64) iter.Seq2[work.Links, error] {
	return readStream(ctx, s, chainKey, after, s.unpackLinks)
}

// ChainEnd returns the chain's last part. It is zero if there is none.
func (s *Store) ChainEnd(ctx context.Context) (work.Links, error) {
	entries, err := s.client.XRevRangeN(ctx, chainKey, "+", "-", 1).Result()
	if len(entries) == 0 {
		return work.Links{}, err
	}
	return s.unpackLinks(entries[0]), nil
}

// ExtendChain appends part to the chain. end is the chain's last part, and lastRecord is the last audit record that
// part covers, both as the caller read them. The error is work.ErrStale if either is now different in Redis, as when
// another replica has extended the chain, or after a failover.
func (s *Store) ExtendChain(ctx context.Context, end, part work.Links, lastRecord work.AuditEntry) error {
	sc := s.newScript("", noToken) // used only to encode part, and never sent
	stored := s.sealer.seal(chainKey, sc.pack(part))
	if sc.err != nil {
		return sc.err
	}
	endID := "" // the ID of the chain's last entry, or "" for an empty chain
	if end.Last > 0 {
		endID = entryID(end.Last)
	}
	keys := []string{chainKey, auditKey}
	appended, err := chainScript.Run(ctx, s.client, keys, endID, entryID(lastRecord.Seq), lastRecord.Stored, stored).Bool()
	if err == nil && !appended {
		return work.ErrStale
	}
	return err
}

// unpackLinks decodes a part. If the part cannot be read, or is stored under another part's ID, the result has only
// Last set, from the entry's ID.
func (s *Store) unpackLinks(entry redis.XMessage) (part work.Links) {
	last, stored := splitEntry(entry)
	if _, err := s.sealer.unpack(chainKey, stored, &part); err != nil || part.Last != last {
		return work.Links{Last: last}
	}
	return part
}
