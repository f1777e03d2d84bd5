package store

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/approval"
)

// Audit yields the whole audit log in order, holding one page at a time.
func (s *Store) Audit(ctx context.Context) iter.Seq2[approval.Record, error] {
	return func(yield func(approval.Record, error) bool) {
		for next := int64(1); ; {
			entries, err := s.client.XRangeN(ctx, auditKey, strconv.FormatInt(next, 10), "+", 200).Result()
			if err != nil {
				yield(approval.Record{}, fmt.Errorf("redis: %w", err))
			}
			if len(entries) == 0 {
				return
			}
			for _, entry := range entries {
				record, err := unpackAudit(entry)
				if !yield(record, err) || err != nil {
					return
				}
				next = record.Seq + 1
			}
		}
	}
}

// record reads one audit record, or returns nil if an operator trimmed it away.
func (s *Store) record(ctx context.Context, seq int64) (*approval.Record, error) {
	id := fmt.Sprintf("%d-0", seq)
	entries, err := s.client.XRange(ctx, auditKey, id, id).Result()
	if len(entries) == 0 {
		return nil, err
	}
	record, err := unpackAudit(entries[0])
	return &record, err
}

func unpackAudit(entry redis.XMessage) (record approval.Record, err error) {
	packed, _ := entry.Values["r"].(string)
	if _, err := unpack(packed, &record); err != nil {
		return record, err
	}
	record.Seq, err = strconv.ParseInt(strings.TrimSuffix(entry.ID, "-0"), 10, 64)
	return record, err
}
