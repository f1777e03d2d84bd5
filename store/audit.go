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
	"github.com/mastbot/mastbot/internal/work"
)

// This file reads the audit log, which only a commit writes. The log is a Redis stream. Its records are numbered in
// order, and record 42 is the entry with the ID "42-0".

// LastAudit returns the number of the newest audit record that was ever committed, or 0 if there is none.
// After a rewind the result may be above every record's number, since numbers are skipped so that none is used twice.
func (s *Store) LastAudit(ctx context.Context) (int64, error) {
	last, err := s.client.Get(ctx, auditSeqKey).Int64()
	if errors.Is(err, redis.Nil) {
		return 0, nil
	}
	return last, err
}

// Audit yields the audit records that are numbered above after, in order, holding one page at a time. A record that
// cannot be decoded is yielded with the event approval.EventUnreadable. An error from Redis ends the sequence.
func (s *Store) Audit(ctx context.Context, after int64) iter.Seq2[approval.Record, error] {
	decode := func(entry redis.XMessage) approval.Record { return s.unpackAudit(entry).Record }
	return readStream(ctx, s, auditKey, after, decode)
}

// AuditEntries is Audit, with each record's stored form.
func (s *Store) AuditEntries(ctx context.Context, after int64) iter.Seq2[work.AuditEntry, error] {
	return readStream(ctx, s, auditKey, after, s.unpackAudit)
}

// readStream yields the decoded entries of a stream whose IDs are numbered above after. Its pages start small and
// double in size, so a caller that stops early has not fetched much. An error from Redis ends the sequence.
func readStream[T any](ctx context.Context, s *Store, key string, after int64, decode func(redis.XMessage) T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		const firstPage, largestPage = 8, 256
		from := strconv.FormatInt(after+1, 10)
		for size := int64(firstPage); ; size = min(2*size, largestPage) {
			entries, err := s.client.XRangeN(ctx, key, from, "+", size).Result()
			if err != nil {
				var none T
				yield(none, fmt.Errorf("redis: %w", err))
				return
			}
			for _, entry := range entries {
				if !yield(decode(entry), nil) {
					return
				}
				from = "(" + entry.ID // "(" leaves that entry out of the next range
			}
			if int64(len(entries)) < size {
				return
			}
		}
	}
}

func entryID(number int64) string { return fmt.Sprintf("%d-0", number) }

// entryNumber is the inverse of entryID. It returns 0 for "".
func entryNumber(id string) int64 {
	digits, _, _ := strings.Cut(id, "-")
	return intOrZero(digits)
}

// splitEntry returns the number in an entry's ID, and its stored value.
func splitEntry(entry redis.XMessage) (number int64, stored string) {
	stored, _ = entry.Values[entryField].(string)
	return entryNumber(entry.ID), stored
}

// auditRecord reads one audit record, or returns nil if an operator trimmed it away.
func (s *Store) auditRecord(ctx context.Context, seq int64) (*approval.Record, error) {
	entries, err := s.client.XRange(ctx, auditKey, entryID(seq), entryID(seq)).Result()
	if len(entries) == 0 {
		return nil, err
	}
	return new(s.unpackAudit(entries[0]).Record), nil
}

// unpackAudit decodes an entry of the log. If it cannot, the record is one that says so.
func (s *Store) unpackAudit(entry redis.XMessage) work.AuditEntry {
	seq, stored := splitEntry(entry)
	e := work.AuditEntry{Stored: stored}
	unsealed, err := s.sealer.open(auditKey, stored)
	if err == nil {
		e.JSON, err = unpackKeepingJSON(unsealed, &e.Record)
	}
	if err != nil {
		e.Record = *unreadableRecord(err)
	}
	e.Seq = seq // Redis numbers a record as it appends it, so the stored JSON lacks the number
	return e
}

// unreadableRecord stands in for a record that cannot be decoded. It has no number.
func unreadableRecord(cause error) *approval.Record {
	return &approval.Record{Event: approval.EventUnreadable, Reason: cause.Error()}
}
