package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/queue"
)

const (
	beatEvery = time.Second
	// suspicionPoll is the pace of beats, and of tries at a commit, during a suspected loss.
	suspicionPoll = 100 * time.Millisecond
	// waitForBeats is how long to wait for every running replica to make a beat, and so report what it has seen.
	waitForBeats = 3 * time.Second
	// inspectEvery is how often the server's durability settings are read again.
	inspectEvery = 30 * time.Second
)

// Guard keeps one replica from acting on a Redis that has lost commits. A loss is suspected when any replica
// finds one of its commits gone, or meets a new Redis process. Commits then wait until the replicas have
// reported what they saw, and one of them has recovered.
//
// What this replica has seen in Redis is kept in the Store's lossDetector, which commits read and update too. What the
// replicas share is in the Redis hash at guardKey.
//
// Call [Guard.Join] and then [Guard.Run]. Every exported field but Volatile is required.
type Guard struct {
	Store *Store
	// Volatile accepts a Redis that could lose commits.
	Volatile bool
	// Recover makes the open requests safe after Redis has, or may have, lost commits. It may be called more than
	// once for the same loss.
	Recover func(context.Context, work.SuspectedLoss) error
	// AskSlack reports whether Slack shows a commit that the store lacks. lastUsed is the time of the last beat that
	// the store remembers, or zero if it remembers none.
	AskSlack func(ctx context.Context, lastUsed time.Time) (lost bool, _ error)
	Log      *slog.Logger

	server    durability // what the Redis server last said of itself
	inspected time.Time  // when it said that; zero if it must be asked again
	faults    string     // the ways in which it could lose commits, or "" for none
	// alwaysDurable is set if Redis has had no faults since the last beat that suspected no loss.
	alwaysDurable  bool
	suspicion      string // the token of the current suspected loss, or "" for none
	suspectedSince time.Time
}

// Join makes the Store's later commits wait during a suspected loss. Unless Volatile is set, it first returns
// the error of [Store.CheckDurable], if any. A first beat that fails is only logged.
func (g *Guard) Join(ctx context.Context) error {
	if !g.Volatile {
		if err := g.Store.CheckDurable(ctx); err != nil {
			return err
		}
	}
	g.alwaysDurable = true
	g.Store.lossDetector.update(func(seen *lastSeen) { seen.guardJoined = true })
	if err := g.beat(ctx); err != nil {
		g.Log.WarnContext(ctx, "Redis takes no commits yet", "error", err)
	}
	return nil
}

// Run checks Redis for lost commits every second, and recovers from any, until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	failing := false // an outage is logged only once
	for {
		pause := beatEvery
		if g.suspicion != "" {
			pause = suspicionPoll
		}
		select {
		case <-ctx.Done():
			leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			g.Store.client.HDel(leaving, replicasKey, g.Store.lossDetector.id) // so that no recovery waits for this replica
			cancel()
			return
		case <-g.Store.lossDetector.wakeups:
		case <-time.After(pause):
		}
		err := g.beat(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			g.Log.Error("Redis takes no commits", "error", err)
		}
		failing = err != nil
	}
}

// recheckDurability reads the server's durability settings again, after a reconnect or once inspectEvery has passed.
// If the server could lose commits, those that must be durable are refused from then on, unless Volatile is set.
// Each new set of faults is logged once.
func (g *Guard) recheckDurability(ctx context.Context) (err error) {
	s := g.Store
	reconnected := s.lossDetector.reconnected.Swap(false)
	if !reconnected && time.Since(g.inspected) < inspectEvery {
		return nil
	}
	g.inspected = time.Time{} // so that the next beat tries again if this fails
	if g.server, err = s.inspect(ctx); err != nil {
		return err
	}
	g.inspected = time.Now()
	faults := g.server.faults(s.redisReplicas)
	var notDurable error
	if faults != nil && !g.Volatile {
		notDurable = fmt.Errorf("%w: %w", work.ErrUnconfirmed, durabilityError(faults))
	}
	s.lossDetector.update(func(seen *lastSeen) { seen.notDurable = notDurable })
	// A Redis replica that commits do not wait for is a fault too, but one that stops no commit.
	allFaults := strings.Join(append(faults, g.server.extraReplicaFaults(s.redisReplicas)...), "; ")
	switch {
	case allFaults == "", allFaults == g.faults: // there is nothing new to log
	case g.Volatile:
		g.Log.Warn("MASTBOT_REDIS_VOLATILE waives these faults of Redis", "faults", allFaults)
	default:
		g.Log.Error("Redis could lose a verdict", "faults", allFaults, "approvals_stopped", notDurable != nil)
	}
	g.faults = allFaults
	g.alwaysDurable = g.alwaysDurable && allFaults == ""
	return nil
}

// beatReply is what lua/beat.lua replies. Times are in Unix milliseconds, and 0 for never.
type beatReply struct {
	now       int64  // the server's clock
	epoch     int64  // when Redis last lost commits, or may have
	rewind    int64  // when Redis last certainly lost commits
	lastBeat  int64  // when any replica last made a beat with no loss suspected
	entry     string // what this beat added to this replica's commit log; "" during a suspected loss
	lastAudit int64  // the number of the last audit record in Redis
	// The freezes are remembered and sent with the next beat, which puts them back if Redis has been rewound.
	freezes storedFreezes

	// The rest is about a suspected loss.
	suspicion     string // its token, or "" if there is none
	lost          string // "1" if the loss is certain, and otherwise ""
	awaitsReplica bool   // some replica has yet to report on it
	ruledOut      bool   // a replica that has reported would have noticed a loss
	reportedAudit int64  // the highest audit number that a replica has reported
}

// parseBeat reads pairs of name and value. A name that is missing leaves its field zero.
func parseBeat(words []string) beatReply {
	values := map[string]string{}
	for pair := range slices.Chunk(words, 2) {
		values[pair[0]] = pair[1]
	}
	return beatReply{
		now:           intOrZero(values["now"]),
		epoch:         intOrZero(values[epochField]),
		rewind:        intOrZero(values[rewindField]),
		lastBeat:      intOrZero(values["beat"]),
		entry:         values["entry"],
		lastAudit:     intOrZero(values["counter"]),
		freezes:       storedFreezes{general: values["freeze"], narrow: values["freezes"], scopes: values["scopes"]},
		suspicion:     values[suspicionField],
		lost:          values[lostField],
		awaitsReplica: values["awaited"] != "",
		ruledOut:      values["vouched"] != "",
		reportedAudit: intOrZero(values[lastAuditField]),
	}
}

// beat tells Redis what this replica has seen, and recovers from a suspected loss if there is one.
func (g *Guard) beat(ctx context.Context) error {
	if err := g.recheckDurability(ctx); err != nil {
		return err
	}
	detector := g.Store.lossDetector
	before := detector.current()
	reply, err := g.sendBeat(ctx, before)
	if err != nil && !errors.Is(err, work.ErrUnconfirmed) {
		return err
	}
	// An unconfirmed beat ran, but what it wrote may not be durable. Its news of a loss still counts.
	detector.update(func(seen *lastSeen) {
		seen.epoch = reply.epoch
		seen.latestEpoch = max(seen.latestEpoch, reply.epoch) // this never goes back, even if Redis does
		seen.lost = seen.lost || reply.lost != ""
	})
	if reply.suspicion != g.suspicion {
		g.suspicion = reply.suspicion
		g.suspectedSince = time.Now()
	}
	switch {
	case err != nil:
		return err
	case g.suspicion == "":
		g.noteHealthyBeat(before, reply)
		return nil
	case before.notDurable != nil: // the recovery waits for a server that cannot lose it
		return nil
	case reply.awaitsReplica && time.Since(g.suspectedSince) < waitForBeats:
		return nil
	}
	return g.resolveSuspicion(ctx, reply)
}

// sendBeat runs lua/beat.lua. If the error wraps work.ErrUnconfirmed, the script ran and the reply is still given,
// but what it wrote may not be durable.
func (g *Guard) sendBeat(ctx context.Context, seen lastSeen) (beatReply, error) {
	s := g.Store
	keys := []string{guardKey, commitLogKey(s.lossDetector.id), replicasKey, auditSeqKey, freezeKey, narrowFreezesKey}
	// This replica can rule out a loss only if Redis was durable and it has an entry to look for.
	canRuleOutLoss := g.alwaysDurable && seen.lastLogEntry != ""
	freshToken := work.NewToken()    // names the suspected loss, if this beat is the first to suspect one
	runID := g.server.info["run_id"] // differs for each Redis process
	var reply *redis.Cmd
	err := s.withLuaLoaded(ctx, beatScript, func() error {
		return s.roundTrip(ctx, waitForDisk, func(p redis.Pipeliner) {
			reply = beatScript.EvalSha(ctx, p, keys,
				s.lossDetector.id, freshToken, runID, canRuleOutLoss,
				seen.lastLogEntry, seen.rewind, seen.audit,
				seen.freezes.general, seen.freezes.narrow, seen.freezes.scopes)
		})
	})
	if err != nil && !errors.Is(err, work.ErrUnconfirmed) {
		return beatReply{}, err
	}
	words, _ := reply.StringSlice()
	return parseBeat(words), err
}

// noteHealthyBeat remembers what a beat found while no loss was suspected. Later beats compare Redis with that.
// before is what this replica had seen when it sent the beat.
func (g *Guard) noteHealthyBeat(before lastSeen, reply beatReply) {
	g.alwaysDurable = g.faults == ""
	g.Store.lossDetector.noteConfirmed(before, reply.entry, reply.lastAudit)
	g.Store.lossDetector.update(func(seen *lastSeen) {
		if reply.rewind != seen.rewind { // the entries from before a rewind may be gone, so start again from this one
			seen.rewind = reply.rewind
			seen.lastLogEntry = reply.entry
		}
		seen.freezes = reply.freezes
		seen.lost = false
	})
}

// resolveSuspicion recovers from a suspected loss, and lets commits go on. Several replicas may try at once, and
// those that find it done return nil. If Slack shows a loss, commits go on waiting, and the next beat recovers from
// that loss as a rewind.
func (g *Guard) resolveSuspicion(ctx context.Context, reply beatReply) error {
	loss := work.SuspectedLoss{ID: g.suspicion, Rewound: reply.lost != "", LastAudit: reply.reportedAudit}
	// The epoch and the time of the last rewind must grow, even if the server's clock is behind its predecessor's.
	newEpoch := max(reply.now, reply.epoch+1, g.Store.lossDetector.current().latestEpoch+1)

	// This script ends the suspicion, unless that has changed since the beat. It is sent last, after Recover.
	sc := g.Store.newScript(work.LabelRecovery, work.NewToken())
	sc.mustBeDurable = true
	sc.expect(guardKey, suspicionField, g.suspicion)
	sc.expect(guardKey, lostField, reply.lost)
	sc.do("HSET", guardKey, trustedRunField, g.server.info["run_id"]) // this Redis process becomes the trusted one
	sc.do("HDEL", guardKey, suspicionField, lostField, lastAuditField)
	var err error
	switch {
	case loss.Rewound:
		g.Log.Error("Redis has lost commits, so every open request ends unknown")
		sc.do("HSET", guardKey, epochField, newEpoch, rewindField, newEpoch)
		err = g.Recover(ctx, loss)
	case !reply.ruledOut: // Redis is a new process, and no replica can say that it lost nothing
		lost, unanswered := g.askSlack(ctx, reply.lastBeat)
		if lost {
			return g.makeLossCertain(ctx)
		}
		loss.SlackUnchecked = unanswered
		g.Log.Warn("nobody can tell whether the new Redis process has lost commits, so approved calls end unknown and open cards carry a warning")
		sc.do("HSET", guardKey, epochField, newEpoch)
		loss.LastAudit = 0 // no audit record is known to be lost, so no numbers are skipped
		err = g.Recover(ctx, loss)
	default:
		g.Log.Info("the new Redis process has lost nothing")
	}
	if err == nil {
		err = g.Store.runScript(ctx, sc)
	}
	// work.ErrStale means that another replica got there first, or that the suspicion has changed.
	if err != nil && !errors.Is(err, work.ErrStale) {
		return err
	}
	g.Store.lossDetector.wakeGuard()
	return nil
}

// askSlack gives Slack a few seconds to show a loss. No commit passes meanwhile.
func (g *Guard) askSlack(ctx context.Context, lastBeat int64) (lost, unanswered bool) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var lastUsed time.Time
	if lastBeat > 0 {
		lastUsed = time.UnixMilli(lastBeat)
	}
	lost, err := g.AskSlack(ctx, lastUsed)
	if err != nil {
		g.Log.Warn("cannot compare the cards in Slack with the store", "error", err)
	}
	return lost, err != nil
}

// ReportLoss begins the recovery from a rewind that was noticed outside Redis. Nobody knows which audit numbers
// were lost, so the numbering goes on from the time in milliseconds, which no earlier record can have reached.
func (s *Store) ReportLoss(ctx context.Context) error {
	defer s.lossDetector.wakeGuard()
	return s.runScript(ctx, s.lossScript())
}

// makeLossCertain is [Store.ReportLoss], but does nothing if another replica has dealt with the suspected loss meanwhile.
func (g *Guard) makeLossCertain(ctx context.Context) error {
	defer g.Store.lossDetector.wakeGuard()
	sc := g.Store.lossScript()
	sc.expect(guardKey, suspicionField, g.suspicion)
	err := g.Store.runScript(ctx, sc)
	if errors.Is(err, work.ErrStale) {
		return nil
	}
	return err
}

// lossScript builds the commit that declares a certain loss. Other commits then wait for the recovery.
func (s *Store) lossScript() *script {
	sc := s.newScript(work.LabelRecovery, work.NewToken())
	sc.do("HSET", guardKey, suspicionField, work.NewToken(), lostField, "1", lastAuditField, time.Now().UnixMilli())
	return sc
}

// Replica returns the ID of this replica, which is new each time that a Store is opened.
func (s *Store) Replica() string { return s.lossDetector.id }

// Alive reports whether another replica is running. It waits until that replica's next beat comes, or is overdue.
func (s *Store) Alive(ctx context.Context, replica string) (bool, error) {
	const overdue = 2500 * time.Millisecond
	var first string // the replica's entry as first read; each of its beats changes that
	for began := time.Now(); time.Since(began) < overdue && queue.Sleep(ctx, suspicionPoll); {
		beat, err := s.client.HGet(ctx, replicasKey, replica).Result()
		if errors.Is(err, redis.Nil) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		first = cmp.Or(first, beat)
		if beat != first {
			return true, nil
		}
	}
	return false, ctx.Err()
}
