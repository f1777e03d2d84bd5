package store

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/lane"
)

const (
	noticesAtOnce = 64
	// recordNumber begins an item of a lane that only names an audit record.
	recordNumber = "#"
)

// Outgoing reads what a lane has to send, past the barrier: people must not be
// told what a failover could undo.
func (s *Store) Outgoing(ctx context.Context, l lane.Lane) (lane.Outgoing, error) {
	var items *redis.StringSliceCmd
	var progress record
	var guard guardRead
	err := s.trip(ctx, true, func(p redis.Pipeliner) {
		progress = s.readRecord(ctx, p, deliveryKey(l))
		items = p.LRange(ctx, laneKey(l), 0, noticesAtOnce-1)
		guard = s.readGuard(ctx, p)
	})
	if err == nil {
		err = guard.upset()
	}
	if err != nil {
		return lane.Outgoing{}, err
	}
	out := lane.Outgoing{More: len(items.Val()) == noticesAtOnce}
	if out.Progress, err = unpackProgress(l, progress); err != nil {
		return out, err
	}
	for _, item := range items.Val() {
		notice, err := s.unpackNotice(ctx, l, item)
		if err != nil {
			return out, err
		}
		out.Notices = append(out.Notices, notice)
	}
	if id, isCard := l.Card(); isCard {
		if out.Card, err = s.Card(ctx, id); errors.Is(err, ErrNotFound) {
			return out, nil
		}
	}
	return out, err
}

// unpackNotice decodes one item of a lane. A damaged one becomes a notice of that, so that it does not block the rest.
func (s *Store) unpackNotice(ctx context.Context, l lane.Lane, item string) (n lane.Notice, err error) {
	if number, isRecord := strings.CutPrefix(item, recordNumber); isRecord {
		seq, _ := strconv.ParseInt(number, 10, 64)
		n.Kind = lane.Recorded
		n.Record, err = s.auditRecord(ctx, seq)
		return n, err
	}
	if _, err := s.sealer.unpack(laneKey(l), item, &n); err != nil {
		return lane.Notice{Kind: lane.Recorded, Record: unreadable(0, err)}, nil
	}
	return n, nil
}

// Progress reads how far each lane has got.
func (s *Store) Progress(ctx context.Context, lanes ...lane.Lane) ([]*lane.Progress, error) {
	records := make([]record, len(lanes))
	err := s.trip(ctx, false, func(p redis.Pipeliner) {
		for i, l := range lanes {
			records[i] = s.readRecord(ctx, p, deliveryKey(l))
		}
	})
	all := make([]*lane.Progress, len(lanes))
	for i := 0; i < len(lanes) && err == nil; i++ {
		all[i], err = unpackProgress(lanes[i], records[i])
	}
	return all, err
}

func unpackProgress(l lane.Lane, stored record) (*lane.Progress, error) {
	progress := &lane.Progress{Lane: l, Version: stored.version()}
	_, err := stored.unpack(&progress.State)
	return progress, err
}
