package store

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work/outgoing"
)

const (
	noticesAtOnce = 64
	// recordNumber begins a queued notice that is only the number of an audit record, such as "#42".
	recordNumber = "#"
)

// Outgoing reads what a thread has to send. It waits until the Redis replicas hold what it read, since people
// must not be told what a failover could undo. The batch's Card is nil unless the thread belongs to a card
// whose request still exists.
func (s *Store) Outgoing(ctx context.Context, thread outgoing.Thread) (outgoing.Batch, error) {
	var items *redis.StringSliceCmd
	var progress record
	var guard guardRead
	err := s.trip(ctx, true, func(p redis.Pipeliner) {
		progress = s.readRecord(ctx, p, deliveryKey(thread))
		items = p.LRange(ctx, noticesKey(thread), 0, noticesAtOnce-1)
		guard = s.readGuard(ctx, p)
	})
	if err == nil {
		err = guard.suspicion()
	}
	if err != nil {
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

// unpackNotice decodes one item of a thread. A damaged one becomes a notice of that, so that it does not block the rest.
func (s *Store) unpackNotice(ctx context.Context, thread outgoing.Thread, item string) (n outgoing.Notice, err error) {
	if number, isRecord := strings.CutPrefix(item, recordNumber); isRecord {
		seq, _ := strconv.ParseInt(number, 10, 64)
		n.Kind = outgoing.Recorded
		n.Record, err = s.auditRecord(ctx, seq)
		return n, err
	}
	if _, err := s.sealer.unpack(noticesKey(thread), item, &n); err != nil {
		return outgoing.Notice{Kind: outgoing.Recorded, Record: unreadable(0, err)}, nil
	}
	return n, nil
}

// Progress reads how far each thread has got, in the order given. A thread with no saved progress has an empty
// Version. It does not wait for the Redis replicas.
func (s *Store) Progress(ctx context.Context, threads ...outgoing.Thread) ([]*outgoing.Progress, error) {
	records := make([]record, len(threads))
	err := s.trip(ctx, false, func(p redis.Pipeliner) {
		for i, thread := range threads {
			records[i] = s.readRecord(ctx, p, deliveryKey(thread))
		}
	})
	all := make([]*outgoing.Progress, len(threads))
	for i := 0; i < len(threads) && err == nil; i++ {
		all[i], err = unpackProgress(threads[i], records[i])
	}
	return all, err
}

func unpackProgress(thread outgoing.Thread, stored record) (*outgoing.Progress, error) {
	progress := &outgoing.Progress{Thread: thread, Version: stored.version()}
	_, err := stored.unpack(&progress.State)
	return progress, err
}
