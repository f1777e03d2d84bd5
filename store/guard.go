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
	// A beat is one check by this replica that Redis still holds what it last saw there.
	beatEvery = time.Second
	// pausedEvery is the pace of beats, and of tries at a commit, during a suspected loss.
	pausedEvery = 100 * time.Millisecond
	// roomToAnswer is how long a recovery waits for the other replicas to report what they have seen.
	roomToAnswer = 3 * time.Second
	// inspectEvery is how often the server's durability settings are read again.
	inspectEvery = 30 * time.Second
)

// Guard keeps one replica from acting on a Redis that has lost commits. A loss is suspected when any replica
// finds one of its commits gone, or meets a new Redis process. Commits then wait until the replicas have
// reported what they saw, and one of them has recovered.
//
// Call [Guard.Join] and then [Guard.Run]. Every exported field but Volatile is required.
type Guard struct {
	Store *Store
	// Volatile accepts a Redis that could lose commits.
	Volatile bool
	// Recover puts right what is open after a suspected loss. It may be called more than once for each.
	Recover func(context.Context, work.SuspectedLoss) error
	// AskSlack reports whether Slack shows a commit that the store lacks. lastUsed is when
	// a replica last used the store, as far as the store knows, and is zero if it does not say.
	AskSlack func(ctx context.Context, lastUsed time.Time) (lost bool, _ error)
	Log      *slog.Logger

	server    durability
	inspected time.Time
	faults    string // as last logged
	// durable is set if every server since the last suspected loss passed its checks.
	durable        bool
	suspicion      string // the token of the one that is going on, if any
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
	g.durable = true
	g.Store.detector.update(func(seen *lastSeen) { seen.joined = true })
	if err := g.beat(ctx); err != nil {
		g.Log.WarnContext(ctx, "Redis takes no commits yet", "error", err)
	}
	return nil
}

// Run checks Redis for lost commits every second, and recovers from any, until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	for failing := false; ; {
		pause := beatEvery
		if g.suspicion != "" {
			pause = pausedEvery
		}
		select {
		case <-ctx.Done():
			leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			g.Store.client.HDel(leaving, replicasKey, g.Store.detector.id) // so that no recovery waits for this replica
			cancel()
			return
		case <-g.Store.detector.alerts:
		case <-time.After(pause):
		}
		err := g.beat(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			g.Log.Error("Redis takes no commits", "error", err)
		}
		failing = err != nil
	}
}

// review checks the server's durability again, after a reconnect and from time to time.
func (g *Guard) review(ctx context.Context) (err error) {
	s := g.Store
	if !s.detector.reconnected.Swap(false) && time.Since(g.inspected) < inspectEvery {
		return nil
	}
	g.inspected = time.Time{}
	if g.server, err = s.inspect(ctx); err != nil {
		return err
	}
	g.inspected = time.Now()
	faults := g.server.faults(s.replicas)
	var unfit error
	if faults != nil && !g.Volatile {
		unfit = fmt.Errorf("%w: %w", work.ErrUnconfirmed, couldLose(faults))
	}
	s.detector.update(func(seen *lastSeen) { seen.unfit = unfit })
	all := strings.Join(append(faults, g.server.unawaited(s.replicas)...), "; ")
	switch {
	case all == "", all == g.faults:
	case g.Volatile:
		g.Log.Warn("MASTBOT_REDIS_VOLATILE waives these faults of Redis", "faults", all)
	default:
		g.Log.Error("Redis could lose a verdict", "faults", all, "approvals_stopped", unfit != nil)
	}
	g.faults = all
	g.durable = g.durable && all == ""
	return nil
}

// beat tells Redis what this replica has seen, and recovers from a suspected loss if there is one.
//
// The reply is read into state, where a missing name gives "". These names are not plain:
//
//	upset    the token of the suspected loss
//	lost     set once the loss is certain
//	awaited  set while some replica has yet to report on the suspected loss
//	vouched  set if a replica that has reported can rule out a loss
//	era      the epoch, which is when Redis last lost commits or may have
//	rewind   when Redis last certainly lost commits
//	beat     when a replica last made a beat with no loss suspected
//	entry    the entry that this beat added to the replica's commit log
//	counter  the last audit number in Redis
//	audit    the highest audit number that was reported during the suspected loss
func (g *Guard) beat(ctx context.Context) error {
	if err := g.review(ctx); err != nil {
		return err
	}
	s := g.Store
	seen := g.Store.detector.view()
	keys := []string{guardKey, commitLogKey(s.detector.id), replicasKey, auditSeqKey, freezeKey, narrowFreezesKey}
	// This replica can rule out a loss only if Redis was durable and it has an entry to look for.
	canRuleOutLoss := g.durable && seen.entry != ""
	var reply *redis.Cmd
	unconfirmed := s.evaluate(ctx, beatScript, func() error {
		return s.tripTo(ctx, onDisk, func(p redis.Pipeliner) {
			reply = beatScript.EvalSha(ctx, p, keys, s.detector.id, work.NewToken(), g.server.info["run_id"], canRuleOutLoss, seen.entry, seen.rewind, seen.audit,
				seen.freeze, seen.narrowFreezes, seen.frozenScopes)
		})
	})
	if unconfirmed != nil && !errors.Is(unconfirmed, work.ErrUnconfirmed) {
		return unconfirmed
	}
	words, _ := reply.StringSlice()
	state := map[string]string{}
	for pair := range slices.Chunk(words, 2) {
		state[pair[0]] = pair[1]
	}
	s.detector.update(func(seen *lastSeen) {
		seen.epoch = whole(state["era"])
		seen.latestEpoch = max(seen.latestEpoch, whole(state["era"]))
		seen.lost = seen.lost || state["lost"] != ""
	})
	if state["upset"] != g.suspicion {
		g.suspicion = state["upset"]
		g.suspectedSince = time.Now()
	}
	switch {
	case unconfirmed != nil:
		return unconfirmed
	case g.suspicion == "":
		g.trust(seen, state)
		return nil
	case seen.unfit != nil, state["awaited"] != "" && time.Since(g.suspectedSince) < roomToAnswer:
		return nil
	}
	return g.endPause(ctx, state)
}

// trust notes what a beat found while there was no suspected loss.
func (g *Guard) trust(before lastSeen, state map[string]string) {
	g.durable = g.faults == ""
	g.Store.detector.saw(before, state["entry"], whole(state["counter"]))
	g.Store.detector.update(func(seen *lastSeen) {
		if rewind := whole(state["rewind"]); rewind != seen.rewind {
			seen.rewind = rewind
			seen.entry = state["entry"]
		}
		seen.freeze = state["freeze"]
		seen.narrowFreezes = state["freezes"]
		seen.frozenScopes = state["scopes"]
		seen.lost = false
	})
}

// endPause recovers from a suspected loss, and lets commits go on. Several replicas may try at once, and those
// that find the pause ended return nil. If Slack shows a loss, the pause goes on, and the next beat recovers
// from it as a rewind.
func (g *Guard) endPause(ctx context.Context, state map[string]string) error {
	suspicion := work.SuspectedLoss{Token: g.suspicion, Rewound: state["lost"] != "", LastAudit: whole(state["audit"])}
	// The epoch and the time of the last rewind must grow, even if the server's clock is behind its predecessor's.
	now := max(whole(state["now"]), whole(state["era"])+1, g.Store.detector.view().latestEpoch+1)
	sc := g.Store.newScript(work.LabelRecovery, work.NewToken())
	sc.barrier = true
	sc.expect(guardKey, "upset", g.suspicion)
	sc.expect(guardKey, "lost", state["lost"])
	sc.do("HSET", guardKey, "run", g.server.info["run_id"]) // this Redis process becomes the trusted one
	sc.do("HDEL", guardKey, "upset", "lost", "audit")
	var err error
	switch {
	case suspicion.Rewound:
		g.Log.Error("Redis has lost commits, so every open request ends unknown")
		sc.do("HSET", guardKey, "era", now, "rewind", now)
		err = g.Recover(ctx, suspicion)
	case state["vouched"] == "":
		// No replica could rule out a loss.
		lost, unanswered := g.askSlack(ctx, whole(state["beat"]))
		if lost {
			return g.reportLoss(ctx)
		}
		suspicion.SlackUnchecked = unanswered
		g.Log.Warn("nobody can tell whether the new Redis process has lost commits, so approved calls end unknown and open cards carry a warning")
		sc.do("HSET", guardKey, "era", now)
		suspicion.LastAudit = 0
		err = g.Recover(ctx, suspicion)
	default:
		g.Log.Info("the new Redis process has lost nothing")
	}
	if err == nil {
		err = g.Store.run(ctx, sc)
	}
	if err == nil || errors.Is(err, work.ErrStale) {
		g.Store.detector.alert()
		return nil
	}
	return err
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

// ReportLoss begins the recovery from a rewind that was noticed outside Redis. Nobody knows which
// audit numbers it lost, so they go on from the clock, which no earlier record can have reached.
func (s *Store) ReportLoss(ctx context.Context) error {
	defer s.detector.alert()
	return s.run(ctx, s.lossScript())
}

// reportLoss is ReportLoss, unless another replica has dealt with the suspected loss in the meantime.
func (g *Guard) reportLoss(ctx context.Context) error {
	defer g.Store.detector.alert()
	sc := g.Store.lossScript()
	sc.expect(guardKey, "upset", g.suspicion)
	err := g.Store.run(ctx, sc)
	if errors.Is(err, work.ErrStale) {
		return nil
	}
	return err
}

// lossScript builds the commit that declares a certain loss. Other commits then wait for the recovery.
func (s *Store) lossScript() *script {
	sc := s.newScript(work.LabelRecovery, work.NewToken())
	sc.do("HSET", guardKey, "upset", work.NewToken(), "lost", "1", "audit", time.Now().UnixMilli())
	return sc
}

// Replica returns the ID of this replica, which is new each time that a Store is opened.
func (s *Store) Replica() string { return s.detector.id }

// Alive reports whether another replica is running. It waits for that one's next beat, or until that is overdue.
func (s *Store) Alive(ctx context.Context, replica string) (bool, error) {
	const overdue = 2500 * time.Millisecond
	var first string
	for began := time.Now(); time.Since(began) < overdue && queue.Sleep(ctx, pausedEvery); {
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
