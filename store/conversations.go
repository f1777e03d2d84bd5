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

// This file reads and deletes the hosted agent's conversations. ADK names a conversation's session by an app name, a
// user ID and a session ID. Here those are app, the conversation's User and its ID.

// prefetchHint names the session's user and the parked requests that a conversation had when this replica last saved
// it. It lets those records be fetched in the same round trip as the conversation. It is only a guess, which is
// checked against the conversation that comes back.
type prefetchHint struct {
	user string   // the user ID of the ADK session
	plan []string // the IDs of the requests
}

const hintsKept = 4096

func (s *Store) savePrefetchHint(c *conversation.Conversation) {
	s.hints.Add(c.ID, prefetchHint{user: c.User, plan: slices.Clone(c.Parked())})
}

// Conversation reads a conversation, its inbox and the plan that it is parked on. It waits until the Redis
// replicas hold what it read, since a worker must not take a message that a failover could replace. A
// conversation that was never saved has an empty Version.
//
// It also returns the conversation's session in app if that cost no further round trip, and otherwise nil.
func (s *Store) Conversation(ctx context.Context, app, id string) (work.Snapshot, session.Session, error) {
	hint, _ := s.hints.Get(id)
	for {
		read, err := s.readConversation(ctx, app, id, hint)
		if err != nil {
			return work.Snapshot{}, nil, err
		}
		snapshot, err := unpackSnapshot(id, read.conversation, read.inbox.Val())
		if err != nil {
			return snapshot, nil, err
		}
		if snapshot.Stop, err = unpackStop(id, read.stop); err != nil {
			return snapshot, nil, err
		}
		snapshot.Now = read.clock.Val().UTC()
		snapshot.Epoch = read.guard.epoch()
		snapshot.HasFreeze = read.freezes.Val() > 0
		conv := snapshot.Conversation
		if !slices.Equal(conv.Parked(), hint.plan) {
			hint = prefetchHint{user: conv.User, plan: conv.Parked()} // the guess was wrong, so read again
			continue
		}
		if snapshot.Plan, err = unpackRequests(read.plan, hint.plan); err != nil {
			return snapshot, nil, err
		}
		if read.session == nil || conv.User != hint.user { // no session was fetched, or the wrong one
			return snapshot, nil, nil
		}
		live, err := s.decodeSession(ctx, read.session)
		return snapshot, live, err
	}
}

// conversationRead holds the replies to readConversation, not yet decoded.
type conversationRead struct {
	plan         []record
	inbox        *redis.StringSliceCmd
	conversation record
	session      *sessionRead  // nil if the hint named no user
	stop         record        // exists if someone has asked the agent to stop
	freezes      *redis.IntCmd // above 0 if anything may be frozen
	clock        *redis.TimeCmd
	guard        guardRead // the epoch, and whether Redis is suspected of having lost commits
}

// readConversation fetches a conversation in one round trip, with the plan and session that hint names. It fails
// while Redis is suspected of having lost commits.
func (s *Store) readConversation(ctx context.Context, app, id string, hint prefetchHint) (conversationRead, error) {
	var read conversationRead
	err := s.roundTrip(ctx, waitForRedisReplicas, func(p redis.Pipeliner) {
		// Another commit can land between these reads, so their order matters. The plan is read before the inbox, so
		// the inbox has every message that was written before a verdict in the plan. The inbox is read before the
		// conversation, so a message that is moving from one to the other is seen twice, and never missed.
		read.plan = s.readRequests(ctx, p, hint.plan)
		read.inbox = p.LRange(ctx, inboxKey(id), 0, -1)
		read.conversation = s.readRecord(ctx, p, conversationKey(id))
		if hint.user != "" {
			read.session = s.readSession(ctx, p, sessionID{app, hint.user, id}, withEvents)
		}
		read.stop = s.readRecord(ctx, p, valueKey(work.Stops.Key(id)))
		read.freezes = p.Exists(ctx, freezeKey, narrowFreezesKey) // of everything, or of one server, rule or caller
		read.clock = p.Time(ctx)
		read.guard = s.readGuard(ctx, p)
	})
	if err != nil {
		return read, err
	}
	return read, read.guard.checkNoSuspicion()
}

// unpackSnapshot decodes a conversation and its inbox. It fills in what a conversation in an older format lacks.
func unpackSnapshot(id string, stored record, inbox []string) (work.Snapshot, error) {
	snapshot := work.Snapshot{
		Conversation: &conversation.Conversation{ID: id, Version: stored.version()},
		Inbox:        make([]conversation.Message, len(inbox)),
	}
	for i, message := range inbox {
		if _, err := stored.sealer.unpack(inboxKey(id), message, &snapshot.Inbox[i]); err != nil {
			return snapshot, err
		}
	}
	format, err := stored.unpack(snapshot.Conversation)
	if format == format1 {
		upgradeConversationFrom1(&snapshot)
	}
	if turn := snapshot.Conversation.Turn; turn != nil && format <= format2 {
		turn.Direct = mayBeDirect(id) // those formats did not say whether a turn began in a direct message
	}
	return snapshot, err
}

// Peek reads a conversation and the first message of its inbox, without the rest, its plan or its session.
// It waits until the Redis replicas hold what it read.
func (s *Store) Peek(ctx context.Context, id string) (work.Snapshot, error) {
	var inbox *redis.StringSliceCmd
	var stored record
	err := s.roundTrip(ctx, waitForRedisReplicas, func(p redis.Pipeliner) {
		inbox = p.LRange(ctx, inboxKey(id), 0, 0)
		stored = s.readRecord(ctx, p, conversationKey(id))
	})
	if err != nil {
		return work.Snapshot{}, err
	}
	return unpackSnapshot(id, stored, inbox.Val())
}

// Forget applies c, and in the same commit deletes a conversation, its session in app and the record of what was sent
// to its Slack thread. Nothing in Slack is deleted. It returns work.ErrUnsent if something is still to be sent there.
// It leaves the inbox alone: call it only after reading that as empty.
func (s *Store) Forget(ctx context.Context, app string, conv *conversation.Conversation, c *work.Commit) error {
	sc := s.scriptFor(c)
	sc.expect(conversationKey(conv.ID), versionField, conv.Version) // the commit is stale if conv has changed
	sc.do("DEL", conversationKey(conv.ID))
	sc.deleteSession(sessionID{app, conv.User, conv.ID})
	sc.deleteThread(outgoing.ForConversation(conv.ID))
	s.hints.Remove(conv.ID)
	return s.runScript(ctx, sc)
}

// Secrets returns a mask for the secrets that have appeared in a conversation so far.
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
