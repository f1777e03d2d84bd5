package store

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/outgoing"
	"github.com/mastbot/mastbot/internal/work/queue"
)

// This file builds and sends calls of lua/commit.lua, the Lua script that applies each commit. Go lists the checks and
// the writes. Redis runs them atomically, and writes nothing if a check fails.
//
// Each replica has a commit log, which is a Redis stream of its own writes. If the last entry that it saw is missing,
// Redis has lost commits, and the script refuses the commit.

// The Lua scripts. intact.lua is no script by itself: it defines a function that two of them call.
var (
	//go:embed lua/intact.lua
	intactSource string
	//go:embed lua/beat.lua
	beatSource string
	beatScript = redis.NewScript(intactSource + beatSource)
	//go:embed lua/commit.lua
	commitSource string
	commitScript = redis.NewScript(intactSource + commitSource)
	//go:embed lua/chain.lua
	chainSource string
	chainScript = redis.NewScript(chainSource)
	//go:embed lua/take.lua
	takeSource string
	takeScript = redis.NewScript(takeSource)
)

// script builds one call of commit.lua. All checks run before any write, whatever the order in which they were
// added. A value that cannot be encoded sets err, and runScript then sends nothing.
type script struct {
	label         work.Label // the kind of commit, such as a verdict or a change to a lease
	sealer        sealer
	token         string    // the version of all that is saved, by which Redis also recognises a resend; or noToken
	deadline      time.Time // the commit is refused from then on; zero for never
	mustBeDurable bool      // the commit counts as done only once it is as durable as waitForDisk says

	keys           []string              // Lua's KEYS, which the steps name by index
	checks, writes []any                 // the steps, as they are sent in Lua's ARGV
	queues         map[work.Queue]int    // where each queue's keys begin in keys, counting from 1
	woken          map[job]time.Duration // the jobs that are woken so far, each with its head start
	callbacks      []func()              // added by onSuccess
	err            error                 // the first error from encoding a value
}

// noToken is the token of a script that is harmless to send twice, so that Redis need not recognise a resend.
const noToken = ""

type job struct {
	queue work.Queue
	name  string
}

// newScript returns a script with no steps. It has the three keys that commit.lua always expects first. They are the
// one by which a resend is recognised, the one that says whether a loss is suspected, and this replica's commit log.
func (s *Store) newScript(label work.Label, token string) *script {
	return &script{
		label:  label,
		token:  token,
		sealer: s.sealer,
		keys:   []string{commitKey(token), guardKey, commitLogKey(s.lossDetector.id)},
		queues: map[work.Queue]int{},
		woken:  map[job]time.Duration{},
	}
}

// onSuccess has f called once the commit is known to have succeeded.
func (sc *script) onSuccess(f func()) { sc.callbacks = append(sc.callbacks, f) }

// step adds a step to list, which is sc.checks or sc.writes. name is a step that commit.lua defines, or else a
// Redis command. A step is sent as its name, the index of its first key, its count of arguments, and the arguments.
// So HSET k f v is sent as "HSET", 4, 2, "f", "v" if k is the fourth key.
func (sc *script) step(list *[]any, name string, keys []string, args ...any) {
	firstKey := len(sc.keys) + 1 // Lua counts from 1
	*list = append(*list, name, firstKey, len(args))
	*list = append(*list, args...)
	sc.keys = append(sc.keys, keys...)
}

// expect fails the commit with work.ErrStale unless a hash's field holds value. A missing field counts as "".
func (sc *script) expect(key, field, value string) {
	sc.step(&sc.checks, "expect", []string{key}, field, value)
}

// expectLease fails the commit with work.ErrStale unless the job is still held under l.
func (sc *script) expectLease(l work.Lease) { sc.expect(holdersKey(l.Queue), l.Job, l.Token) }

// expectNoFreeze fails the commit with work.ErrFrozen while everything is frozen.
func (sc *script) expectNoFreeze() { sc.step(&sc.checks, "unfrozen", []string{freezeKey}) }

// expectNotFrozen fails the commit with work.ErrFrozen while a scope, such as "server:db", has a freeze of its own.
func (sc *script) expectNotFrozen(scope string) {
	// The frozen scopes are stored one to a line, so the newlines make this match a whole scope.
	sc.step(&sc.checks, "unlisted", []string{narrowFreezesKey}, "\n"+scope+"\n")
}

// expectShorterThan fails the commit with work.ErrBacklog if the list at key has limit items or more.
func (sc *script) expectShorterThan(key string, limit int) {
	sc.step(&sc.checks, "room", []string{key}, limit)
}

// expectAllSent fails the commit with work.ErrUnsent if a thread still has a delivery job.
func (sc *script) expectAllSent(thread outgoing.Thread) {
	sc.step(&sc.checks, "sent", []string{dueKey(work.Deliveries)}, string(thread))
}

// raiseTo sets the number at key to least, unless it is that high already.
func (sc *script) raiseTo(key string, least int64) {
	sc.step(&sc.writes, "raise", []string{key}, least)
}

// markStore records this release's format, so that older releases refuse the data from then on. In a store that has had
// no commit, it also records the seal. Every commit does both, since Redis can lose all its data at any time.
func (sc *script) markStore() {
	sc.step(&sc.writes, "format", []string{formatKey, sealProofKey}, Format, sc.sealer.proof())
}

// appendAudit adds a record to the audit log, under the next number.
func (sc *script) appendAudit(record approval.Record) {
	stored := sc.sealer.seal(auditKey, sc.pack(record))
	sc.step(&sc.writes, "audit", []string{auditKey, auditSeqKey}, stored)
}

// reportLastAudit adds to a thread's notices the number of the record that appendAudit has just added.
func (sc *script) reportLastAudit(thread outgoing.Thread) {
	sc.step(&sc.writes, "report", []string{noticesKey(thread)})
}

// do adds a Redis command on one key to the writes.
func (sc *script) do(command, key string, args ...any) {
	sc.step(&sc.writes, command, []string{key}, args...)
}

// pack encodes a value for storing: as JSON, behind the bytes that give its format, and compressed if it is large.
// A value that cannot be encoded sets sc.err, here and in the three methods below.
func (sc *script) pack(value any) []byte { return sc.compress(sc.marshal(value)) }

func (sc *script) marshal(value any) []byte {
	text, err := marshal(value)
	sc.err = cmp.Or(sc.err, err)
	return text
}

func (sc *script) compress(text []byte) []byte {
	stored, err := compress(text)
	sc.err = cmp.Or(sc.err, err)
	return stored
}

// marshalAndCheck is marshal for a value that a library user's code made. Such a value may encode, and yet fail to
// decode. So this also decodes the JSON, into decoded.
func (sc *script) marshalAndCheck(value, decoded any) []byte {
	text := sc.marshal(value)
	if sc.err == nil {
		sc.err = json.Unmarshal(text, decoded)
	}
	return text
}

// save replaces a record, such as a request, that still has *version. It creates one if that is "".
// It updates *version once the commit has succeeded.
func (sc *script) save(key string, version *string, body []byte) {
	sc.expect(key, versionField, *version)
	sc.do("HSET", key, versionField, sc.token, bodyField, sc.sealer.seal(key, body))
	sc.onSuccess(func() { *version = sc.token })
}

// push appends a value to a list.
func (sc *script) push(key string, value any) {
	sc.do("RPUSH", key, sc.sealer.seal(key, sc.pack(value)))
}

// onQueue adds one of commit.lua's steps that take the four queueKeys. Those are sent only once for each queue.
func (sc *script) onQueue(step string, q work.Queue, args ...any) {
	if sc.queues[q] == 0 {
		sc.queues[q] = len(sc.keys) + 1
		sc.keys = append(sc.keys, queueKeys(q)...)
	}
	sc.writes = append(sc.writes, step, sc.queues[q], len(args))
	sc.writes = append(sc.writes, args...)
}

// Values for the arguments of commit.lua's steps "wake" and "release".
const (
	dueNow      = 0
	noHeadStart = 0
	neverAgain  = -1
)

// wake makes a job due now.
func (sc *script) wake(q work.Queue, name string) { sc.wakeAhead(q, name, noHeadStart) }

// wakeAhead makes a job due as if it had come due headStart ago, so that workers take it before newer jobs.
func (sc *script) wakeAhead(q work.Queue, name string, headStart time.Duration) {
	given, isWoken := sc.woken[job{q, name}]
	if isWoken && given >= headStart {
		return
	}
	sc.woken[job{q, name}] = headStart
	sc.onQueue("wake", q, name, dueNow, headStart.Milliseconds())
}

// wakeAt makes a job due no later than at.
func (sc *script) wakeAt(q work.Queue, name string, at time.Time) {
	sc.onQueue("wake", q, name, millis(at), noHeadStart)
}

// release ends a lease, and sets when its job is next due. It must be the commit's last step on that job.
func (sc *script) release(l work.Lease, next work.Reschedule) {
	delayMillis := max(next.After+time.Millisecond-1, 0).Milliseconds() // rounded up
	if next.Done {
		delayMillis = neverAgain
	}
	if next.Failed {
		sc.do("HSET", failingKey(l.Queue), l.Job, l.Failures+1)
	} else if l.Failures > 0 {
		sc.do("HDEL", failingKey(l.Queue), l.Job)
	}
	// If the job's record no longer has next.SeenVersion, the job is due at once instead.
	keys := append(queueKeys(l.Queue), jobRecordKey(l))
	sc.step(&sc.writes, "release", keys, l.Job, delayMillis, next.SeenVersion)
}

// cancel takes a job off its queue, unless a worker holds it.
func (sc *script) cancel(q work.Queue, name string) { sc.onQueue("cancel", q, name) }

// millis is t as Unix milliseconds, or 0 for the zero time. It rounds up, so that what is due at t never fires
// before it.
func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Add(time.Millisecond - 1).UnixMilli()
}

// refusals maps each reply of a commit that wrote nothing to its error.
var refusals = map[string]error{
	"stale":   work.ErrStale,
	"late":    work.ErrLate,
	"backlog": work.ErrBacklog,
	"frozen":  work.ErrFrozen,
	"unsent":  work.ErrUnsent,
	"upset":   errLossSuspected,
}

// runScript sends a script, and calls its callbacks if it succeeds. While Redis is suspected of having lost commits,
// it tries again for about two seconds, and then returns errLossSuspected.
func (s *Store) runScript(ctx context.Context, sc *script) error {
	if sc.err != nil {
		return fmt.Errorf("%w: %w", work.ErrUnstorable, sc.err)
	}
	if sc.token != noToken {
		sc.markStore()
	}
	const maxRetries = 20
	err := s.send(ctx, sc)
	for range maxRetries {
		if !errors.Is(err, errLossSuspected) || !queue.Sleep(ctx, suspicionPoll) {
			break
		}
		err = s.send(ctx, sc)
	}
	if err != nil {
		return err
	}
	for _, callback := range sc.callbacks {
		callback()
	}
	return nil
}

// What commit.lua is told to do about lost commits.
const (
	ignoreLoss   = ""      // nothing
	refuseOnLoss = "check" // refuse the commit during a suspected loss
	refuseAndLog = "trail" // that, and add an entry to this replica's commit log, by which a later loss is noticed
)

// send makes one try at a script. A commit that only changes a lease, or that recovers from a loss, goes through even
// during a suspected loss. So does every commit of a Store on which Guard.Join has not been called.
func (s *Store) send(ctx context.Context, sc *script) error {
	seen := s.lossDetector.current()
	wait := noWait
	if sc.mustBeDurable {
		wait = waitForDisk
	}
	var lossMode string
	switch {
	case !seen.guardJoined, sc.label == work.LabelLease, sc.label == work.LabelRecovery:
		lossMode = ignoreLoss
	case sc.mustBeDurable && seen.notDurable != nil: // the Guard has found that this Redis could lose commits
		return seen.notDurable
	case sc.mustBeDurable:
		lossMode = refuseAndLog
	default:
		lossMode = refuseOnLoss
	}
	recogniseResend := sc.token != noToken
	lastLogEntry := seen.lastLogEntry
	header := []any{string(sc.label), recogniseResend, millis(sc.deadline), lossMode, lastLogEntry}
	endOfChecks := []any{"checked", 1, 0} // a step that tests the deadline; its key is unused, and it has no arguments
	args := slices.Concat(header, sc.checks, endOfChecks, sc.writes)

	var reply *redis.Cmd
	err := s.withLuaLoaded(ctx, commitScript, func() error {
		return s.roundTrip(ctx, wait, func(p redis.Pipeliner) { reply = commitScript.EvalSha(ctx, p, sc.keys, args...) })
	})
	// work.ErrUnconfirmed means that the write is not known to be durable. The script has still run, and its reply may
	// show that it wrote nothing.
	if err != nil && !errors.Is(err, work.ErrUnconfirmed) {
		return err
	}
	text, _ := reply.Text()
	if text == "upset" { // Redis may have lost commits, so the Guard must look at once
		s.lossDetector.wakeGuard()
	}
	if refusal := refusals[text]; refusal != nil {
		return refusal
	}
	if err != nil {
		return err
	}
	var logEntry string
	var lastAudit int64
	if _, err := fmt.Sscanf(text, "saved %s %d", &logEntry, &lastAudit); err == nil {
		s.lossDetector.noteConfirmed(seen, logEntry, lastAudit)
	}
	return nil
}

// withLuaLoaded calls send, which runs lua by its hash. If the server does not know that script yet, it loads the
// script and calls send again.
func (s *Store) withLuaLoaded(ctx context.Context, lua *redis.Script, send func() error) error {
	err := send()
	if !redis.HasErrorPrefix(err, "NOSCRIPT") {
		return err
	}
	node, err := s.primary(ctx)
	if err != nil {
		return err
	}
	if err := lua.Load(ctx, node).Err(); err != nil {
		return err
	}
	return send()
}
