package store

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// This file reads what waits to be said in Slack, for the worker that delivers it. Each thread has a list of notices to
// send, and its progress, which is how far its delivery has got.

const (
	noticesAtOnce = 64
	// auditNumberPrefix begins a queued notice that is only the number of an audit record, such as "#42".
	auditNumberPrefix = "#"
)

// Outgoing reads what a thread has to send. It waits until the Redis replicas hold what it read, since people
// must not be told what a failover could undo. The batch's Card is nil unless the thread belongs to a card
// whose request still exists.
func (s *Store) Outgoing(ctx context.Context, thread outgoing.Thread) (outgoing.Batch, error) {
	var items *redis.StringSliceCmd
	var progress record
	var guard guardRead
	err := s.roundTrip(ctx, waitForRedisReplicas, func(p redis.Pipeliner) {
		progress = s.readRecord(ctx, p, deliveryKey(thread))
		items = p.LRange(ctx, noticesKey(thread), 0, noticesAtOnce-1)
		guard = s.readGuard(ctx, p)
	})
	if err != nil {
		return outgoing.Batch{}, err
	}
	if err := guard.checkNoSuspicion(); err != nil { // nothing is said while Redis may have lost commits
		return outgoing.Batch{}, err
	}
	out := outgoing.Batch{More: len(items.Val()) == noticesAtOnce}
	if out.Progress, err = unpackProgress(thread, progress); err != nil {
		return out, err
	}
	for _, item := range items.Val() {
		notice, err := s.unpackNotice(ctx, thread, item)
		if err != nil {
			return out, err
		}
		out.Notices = append(out.Notices, notice)
	}
	if id, isCard := thread.Card(); isCard {
		out.Card, err = s.Card(ctx, id)
		if errors.Is(err, ErrNotFound) {
			return out, nil
		}
	}
	return out, err
}

// unpackNotice decodes one item of a thread's list. If the item is the number of an audit record, it fetches that
// record. An item that cannot be decoded becomes a notice of a made-up audit record that says so, and does not block
// the rest.
func (s *Store) unpackNotice(ctx context.Context, thread outgoing.Thread, item string) (n outgoing.Notice, err error) {
	if number, isRecord := strings.CutPrefix(item, auditNumberPrefix); isRecord {
		seq, _ := strconv.ParseInt(number, 10, 64)
		n.Kind = outgoing.Recorded
		n.Record, err = s.auditRecord(ctx, seq)
		return n, err
	}
	sealedFor := noticesKey(thread) // a sealed value opens only under the Redis key that it was stored at
	if _, err := s.sealer.unpack(sealedFor, item, &n); err != nil {
		return outgoing.Notice{Kind: outgoing.Recorded, Record: unreadableRecord(err)}, nil
	}
	return n, nil
}

// Progress reads how far each thread has got, in the order given. A thread with no saved progress has an empty
// Version. It does not wait for the Redis replicas.
func (s *Store) Progress(ctx context.Context, threads ...outgoing.Thread) ([]*outgoing.Progress, error) {
	records := make([]record, len(threads))
	err := s.roundTrip(ctx, noWait, func(p redis.Pipeliner) {
		for i, thread := range threads {
			records[i] = s.readRecord(ctx, p, deliveryKey(thread))
		}
	})
	all := make([]*outgoing.Progress, len(threads))
	if err != nil {
		return all, err
	}
	for i, thread := range threads {
		if all[i], err = unpackProgress(thread, records[i]); err != nil {
			return all, err
		}
	}
	return all, nil
}

func unpackProgress(thread outgoing.Thread, stored record) (*outgoing.Progress, error) {
	progress := &outgoing.Progress{Thread: thread, Version: stored.version()}
	_, err := stored.unpack(&progress.State)
	return progress, err
}
