package store

import (
	"context"
	"iter"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

// Chain yields the parts of the audit log's hash chain that cover any record above after, in order.
func (s *Store) Chain(ctx context.Context, after int64) iter.Seq2[work.Links, error] {
	return stream(ctx, s, chainKey, after, s.unpackLinks)
}

// ChainEnd returns the chain's last part. It is zero if there is none.
func (s *Store) ChainEnd(ctx context.Context) (work.Links, error) {
	entries, err := s.client.XRevRangeN(ctx, chainKey, "+", "-", 1).Result()
	if len(entries) == 0 {
		return work.Links{}, err
	}
	return s.unpackLinks(entries[0]), nil
}

// ExtendChain appends a part to the chain that ends with end. last is the part's last record. The error is
// work.ErrStale if the chain has grown, or if that record is no longer the one that was read, as after a failover.
func (s *Store) ExtendChain(ctx context.Context, end, part work.Links, last work.AuditEntry) error {
	sc := s.newScript("", "") // used only to encode part, and never sent
	stored := s.sealer.seal(chainKey, sc.pack(part))
	if sc.err != nil {
		return sc.err
	}
	top := "" // the ID of the chain's last entry, or "" for an empty chain
	if end.Last > 0 {
		top = entryID(end.Last)
	}
	appended, err := chainScript.Run(ctx, s.client, []string{chainKey, auditKey}, top, entryID(last.Seq), last.Stored, stored).Bool()
	if err == nil && !appended {
		return work.ErrStale
	}
	return err
}

// unpackLinks gives a part that cannot be read only its Last.
func (s *Store) unpackLinks(entry redis.XMessage) (part work.Links) {
	last, stored := numberOf(entry)
	if _, err := s.sealer.unpack(chainKey, stored, &part); err != nil || part.Last != last {
		return work.Links{Last: last}
	}
	return part
}
