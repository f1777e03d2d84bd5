package store

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/approval"
)

// LastAudit returns the number of the newest audit record that was ever committed, or 0 if there is none.
// After a recovery from lost data it may be higher, so that no number is used twice.
func (s *Store) LastAudit(ctx context.Context) (int64, error) {
	last, err := s.client.Get(ctx, auditSeqKey).Int64()
	if errors.Is(err, redis.Nil) {
		return 0, nil
	}
	return last, err
}

// Audit yields the audit records that are numbered above after, in order, holding one page at a time. A record
// that cannot be decoded is yielded with the event approval.EventUnreadable. An error from Redis ends the
// sequence.
func (s *Store) Audit(ctx context.Context, after int64) iter.Seq2[approval.Record, error] {
	return func(yield func(approval.Record, error) bool) {
		for {
			entries, err := s.client.XRangeN(ctx, auditKey, strconv.FormatInt(after+1, 10), "+", 200).Result()
			if err != nil {
				yield(approval.Record{}, fmt.Errorf("redis: %w", err))
			}
			if len(entries) == 0 {
				return
			}
			for _, entry := range entries {
				record := s.unpackAudit(entry)
				if !yield(*record, nil) {
					return
				}
				after = record.Seq
			}
		}
	}
}

// auditRecord reads one audit record, or returns nil if an operator trimmed it away.
func (s *Store) auditRecord(ctx context.Context, seq int64) (*approval.Record, error) {
	id := fmt.Sprintf("%d-0", seq)
	entries, err := s.client.XRange(ctx, auditKey, id, id).Result()
	if len(entries) == 0 {
		return nil, err
	}
	return s.unpackAudit(entries[0]), nil
}

func (s *Store) unpackAudit(entry redis.XMessage) *approval.Record {
	number, _, _ := strings.Cut(entry.ID, "-")
	seq, _ := strconv.ParseInt(number, 10, 64)
	stored, _ := entry.Values["r"].(string)
	record := &approval.Record{}
	if _, err := s.sealer.unpack(auditKey, stored, record); err != nil {
		return unreadable(seq, err)
	}
	record.Seq = seq
	return record
}

func unreadable(seq int64, cause error) *approval.Record {
	return &approval.Record{Seq: seq, Event: approval.EventUnreadable, Reason: cause.Error()}
}
