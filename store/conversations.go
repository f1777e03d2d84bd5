package store

import (
	"context"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

// Conversation reads a conversation and its inbox, past the barrier: a worker
// must not take a message that a failover could replace with another.
func (s *Store) Conversation(ctx context.Context, id string) (work.Snapshot, error) {
	var inbox *redis.StringSliceCmd
	var record *redis.SliceCmd
	var clock *redis.TimeCmd
	err := s.trip(ctx, true, func(p redis.Pipeliner) {
		// In this order, a message being taken is seen twice rather than not at all.
		inbox = p.LRange(ctx, inboxKey(id), 0, -1)
		record = p.HMGet(ctx, conversationKey(id), "v", "b")
		clock = p.Time(ctx)
	})
	if err != nil {
		return work.Snapshot{}, err
	}
	snapshot := work.Snapshot{Conversation: &work.Conversation{ID: id}, Now: clock.Val().UTC()}
	snapshot.Inbox = make([]work.Message, len(inbox.Val()))
	for i, packed := range inbox.Val() {
		if _, err := unpack(packed, &snapshot.Inbox[i]); err != nil {
			return snapshot, err
		}
	}
	snapshot.Version, err = unpackRecord(record, snapshot.Conversation)
	return snapshot, err
}

// Forget deletes a finished conversation with its session, requests and lanes.
// Its audit records stay.
func (s *Store) Forget(ctx context.Context, l work.Lease, app string, c *work.Conversation) error {
	sc := newScript(newToken())
	sc.holds(l)
	sc.expect(conversationKey(c.ID), "v", c.Version)
	sc.do("DEL", conversationKey(c.ID))
	sc.deleteSession(sessionID{app, c.Owner, c.ID})
	lanes := []work.Lane{work.ThreadLane(c.ID)}
	for _, id := range c.Requests {
		sc.do("DEL", requestKey(id))
		lanes = append(lanes, work.CardLane(id))
	}
	for _, lane := range lanes {
		sc.do("DEL", laneKey(lane))
		sc.do("DEL", deliveryKey(lane))
		sc.cancel(work.Lanes, string(lane))
	}
	return s.run(ctx, sc)
}

const noticesAtOnce = 20

// Outgoing reads what a lane has to send, past the barrier: Slack must not be
// told what a failover could undo.
func (s *Store) Outgoing(ctx context.Context, lane work.Lane) (work.Outgoing, error) {
	var items *redis.StringSliceCmd
	var delivery, request *redis.SliceCmd
	err := s.trip(ctx, true, func(p redis.Pipeliner) {
		delivery = p.HMGet(ctx, deliveryKey(lane), "v", "b")
		items = p.LRange(ctx, laneKey(lane), 0, noticesAtOnce-1)
		if id, ok := lane.Request(); ok {
			request = p.HMGet(ctx, requestKey(id), "v", "b")
		}
	})
	if err != nil {
		return work.Outgoing{}, err
	}
	out := work.Outgoing{Delivery: &work.Delivery{Lane: lane}, More: len(items.Val()) == noticesAtOnce}
	if out.Version, err = unpackRecord(delivery, out.Delivery); err == nil && request != nil {
		out.Request, err = unpackRequest(request)
	}
	if err != nil {
		return out, err
	}
	out.Notices = make([]work.Notice, len(items.Val()))
	for i, item := range items.Val() {
		if number, isRecord := strings.CutPrefix(item, "#"); isRecord {
			seq, _ := strconv.ParseInt(number, 10, 64)
			out.Notices[i].Kind = work.Recorded
			out.Notices[i].Record, err = s.record(ctx, seq)
		} else {
			_, err = unpack(item, &out.Notices[i])
		}
		if err != nil {
			return out, err
		}
	}
	return out, nil
}

// Roots returns the message that each lane's replies go under; a zero Place if it is not posted yet.
func (s *Store) Roots(ctx context.Context, lanes ...work.Lane) ([]work.Place, error) {
	replies := make([]*redis.SliceCmd, len(lanes))
	err := s.trip(ctx, false, func(p redis.Pipeliner) {
		for i, lane := range lanes {
			replies[i] = p.HMGet(ctx, deliveryKey(lane), "v", "b")
		}
	})
	roots := make([]work.Place, len(lanes))
	for i := 0; i < len(lanes) && err == nil; i++ {
		var d work.Delivery
		_, err = unpackRecord(replies[i], &d)
		roots[i] = d.Root
	}
	return roots, err
}
