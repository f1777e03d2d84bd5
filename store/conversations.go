package store

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
	"google.golang.org/adk/v2/session"

	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
)

// shape names the session owner and the parked requests that a conversation had when this replica last saw it.
// It lets those records be fetched in the same round trip as the conversation. It is only a guess, which is
// checked against the conversation that comes back.
type shape struct {
	user string
	plan []string
}

const shapesKept = 4096

func (s *Store) noteShape(c *conversation.Conversation) {
	s.shapes.Add(c.ID, shape{c.User, slices.Clone(c.Parked())})
}

// Conversation reads a conversation, its inbox and the plan that it is parked on. It waits until the Redis
// replicas hold what it read, since a worker must not take a message that a failover could replace. A
// conversation that was never saved has an empty Version.
//
// It also returns the conversation's session in app if that cost no further round trip, and otherwise nil.
func (s *Store) Conversation(ctx context.Context, app, id string) (work.Snapshot, session.Session, error) {
	for expected, _ := s.shapes.Get(id); ; {
		var plan []record
		var inbox *redis.StringSliceCmd
		var own, stop record
		var sess *sessionRead
		var clock *redis.TimeCmd
		var guard guardRead
		var freezes *redis.IntCmd
		err := s.trip(ctx, true, func(p redis.Pipeliner) {
			// The plan is read before the inbox, so the inbox has every message that was written before a verdict in it.
			// The inbox is read before the conversation, so a message that is being taken is seen twice, and never missed.
			plan = s.readRequests(ctx, p, expected.plan)
			inbox = p.LRange(ctx, inboxKey(id), 0, -1)
			own = s.readRecord(ctx, p, conversationKey(id))
			if expected.user != "" {
				sess = s.readSession(ctx, p, sessionID{app, expected.user, id}, true)
			}
			stop = s.readRecord(ctx, p, valueKey(work.Stops.Key(id)))
			freezes = p.Exists(ctx, freezeKey, narrowFreezesKey)
			clock = p.Time(ctx)
			guard = s.readGuard(ctx, p)
		})
		if err == nil {
			err = guard.suspicion()
		}
		if err != nil {
			return work.Snapshot{}, nil, err
		}
		snapshot, err := unpackSnapshot(id, own, inbox.Val())
		if err != nil {
			return snapshot, nil, err
		}
		if snapshot.Stop, err = unpackStop(id, stop); err != nil {
			return snapshot, nil, err
		}
		snapshot.Now = clock.Val().UTC()
		snapshot.Epoch = guard.epoch()
		snapshot.HasFreeze = freezes.Val() > 0
		c := snapshot.Conversation
		if !slices.Equal(c.Parked(), expected.plan) {
			expected = shape{c.User, c.Parked()} // the guess was wrong, so read again
			continue
		}
		snapshot.Plan, err = unpackRequests(plan, expected.plan)
		if err != nil || sess == nil || c.User != expected.user {
			return snapshot, nil, err
		}
		live, err := s.finishSession(ctx, sess)
		return snapshot, live, err
	}
}

func unpackSnapshot(id string, own record, inbox []string) (work.Snapshot, error) {
	snapshot := work.Snapshot{
		Conversation: &conversation.Conversation{ID: id, Version: own.version()},
		Inbox:        make([]conversation.Message, len(inbox)),
	}
	for i, stored := range inbox {
		if _, err := own.sealer.unpack(inboxKey(id), stored, &snapshot.Inbox[i]); err != nil {
			return snapshot, err
		}
	}
	format, err := own.unpack(snapshot.Conversation)
	if format == format1 {
		upgradeConversation(&snapshot)
	}
	if turn := snapshot.Conversation.Turn; turn != nil && format <= format2 {
		turn.Direct = mayBeDirect(id)
	}
	return snapshot, err
}

// Peek reads a conversation and the first message of its inbox, without the rest, its plan or its session.
// It waits until the Redis replicas hold what it read.
func (s *Store) Peek(ctx context.Context, id string) (work.Snapshot, error) {
	var inbox *redis.StringSliceCmd
	var own record
	err := s.trip(ctx, true, func(p redis.Pipeliner) {
		inbox = p.LRange(ctx, inboxKey(id), 0, 0)
		own = s.readRecord(ctx, p, conversationKey(id))
	})
	if err != nil {
		return work.Snapshot{}, err
	}
	return unpackSnapshot(id, own, inbox.Val())
}

// Forget applies c, and in the same commit deletes a conversation, its session in app and its thread. It
// returns work.ErrUnsent if the thread has something left to send.
func (s *Store) Forget(ctx context.Context, app string, own *conversation.Conversation, c *work.Commit) error {
	sc := s.scriptFor(c)
	sc.expect(conversationKey(own.ID), "v", own.Version)
	sc.do("DEL", conversationKey(own.ID))
	sc.deleteSession(sessionID{app, own.User, own.ID})
	sc.deleteThread(outgoing.ForConversation(own.ID))
	s.shapes.Remove(own.ID)
	return s.run(ctx, sc)
}

// Secrets returns the secrets that a conversation has met.
func (s *Store) Secrets(ctx context.Context, id string) (mask.Mask, error) {
	snapshot, err := s.Peek(ctx, id)
	if err != nil {
		return mask.Mask{}, err
	}
	return snapshot.Conversation.Mask, nil
}

// unpackStop returns nil if nobody has asked the conversation to stop.
func unpackStop(id string, stored record) (*work.Value[conversation.Stop], error) {
	raw, err := unpackValue(work.Stops.Key(id), stored)
	if err != nil || raw.Version == "" {
		return nil, err
	}
	return work.Stops.Decode(raw)
}
