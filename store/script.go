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

	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/queue"
)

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
// added. A value that cannot be encoded sets err, and Store.run then sends nothing.
type script struct {
	label          work.Label
	sealer         sealer
	token          string    // lets Redis recognise a resend; "" if sending it twice is harmless
	deadline       time.Time // the commit is refused from then on; zero for never
	barrier        bool      // the commit must be durable before it counts as done
	keys           []string
	checks, writes []any
	queues         map[work.Queue]int    // where each queue's keys begin in keys, counting from 1
	woken          map[job]time.Duration // with each one's head start
	saved          []func()              // run once the commit is known to stand
	err            error
}

type job struct {
	queue work.Queue
	name  string
}

func (s *Store) newScript(label work.Label, token string) *script {
	return &script{
		label: label, token: token, sealer: s.sealer, keys: []string{commitKey(token), guardKey, commitLogKey(s.detector.id)},
		queues: map[work.Queue]int{}, woken: map[job]time.Duration{},
	}
}

// step adds a step to list, which is sc.checks or sc.writes. name is a step that commit.lua defines, or else a
// Redis command. A step is sent as its name, the index of its first key, its count of arguments, and those.
func (sc *script) step(list *[]any, name string, keys []string, args ...any) {
	*list = append(append(*list, name, len(sc.keys)+1, len(args)), args...)
	sc.keys = append(sc.keys, keys...)
}

// expect fails the commit with work.ErrStale unless a hash's field holds value. A missing field counts as "".
func (sc *script) expect(key, field, value string) {
	sc.step(&sc.checks, "expect", []string{key}, field, value)
}

// holds fails the commit with work.ErrStale unless the job is still held under l.
func (sc *script) holds(l work.Lease) { sc.expect(holdersKey(l.Queue), l.Job, l.Token) }

// do adds a Redis command on one key to the writes.
func (sc *script) do(command, key string, args ...any) {
	sc.step(&sc.writes, command, []string{key}, args...)
}

// pack encodes a value for storing. One that cannot be fails the whole commit.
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

// marshalAndCheck is marshal for a value of a user's own making, which can hold
// what encodes but does not decode. It decodes the JSON into decoded.
func (sc *script) marshalAndCheck(value, decoded any) []byte {
	text := sc.marshal(value)
	if sc.err == nil {
		sc.err = json.Unmarshal(text, decoded)
	}
	return text
}

// save replaces a record that still has *version, or creates one if that is "". It updates *version once the
// commit has succeeded.
func (sc *script) save(key string, version *string, body []byte) {
	sc.expect(key, "v", *version)
	sc.do("HSET", key, "v", sc.token, "b", sc.sealer.seal(key, body))
	sc.saved = append(sc.saved, func() { *version = sc.token })
}

// push appends a value to a list.
func (sc *script) push(key string, value any) {
	sc.do("RPUSH", key, sc.sealer.seal(key, sc.pack(value)))
}

// onQueue adds a step that takes a queue's keys.
func (sc *script) onQueue(name string, q work.Queue, args ...any) {
	if sc.queues[q] == 0 {
		sc.queues[q] = len(sc.keys) + 1
		sc.keys = append(sc.keys, queueKeys(q)...)
	}
	sc.writes = append(append(sc.writes, name, sc.queues[q], len(args)), args...)
}

// wake makes a job due now.
func (sc *script) wake(q work.Queue, name string) { sc.wakeAhead(q, name, 0) }

// wakeAhead makes a job due now, ahead of those with a smaller head start.
func (sc *script) wakeAhead(q work.Queue, name string, headStart time.Duration) {
	if earlier, woken := sc.woken[job{q, name}]; !woken || earlier < headStart {
		sc.woken[job{q, name}] = headStart
		sc.onQueue("wake", q, name, 0, headStart.Milliseconds()) // a due time of 0 means now
	}
}

// wakeAt makes a job due no later than at.
func (sc *script) wakeAt(q work.Queue, name string, at time.Time) {
	sc.onQueue("wake", q, name, millis(at), 0) // with no head start
}

// release ends a lease. It must be the commit's last step on that job.
func (sc *script) release(l work.Lease, next work.Reschedule) {
	rest := max(next.After+time.Millisecond-1, 0).Milliseconds()
	if next.Done {
		rest = -1 // takes the job off its queue
	}
	if next.Failed {
		sc.do("HSET", failingKey(l.Queue), l.Job, l.Failures+1)
	} else if l.Failures > 0 {
		sc.do("HDEL", failingKey(l.Queue), l.Job)
	}
	sc.step(&sc.writes, "release", append(queueKeys(l.Queue), jobKey(l)), l.Job, rest, next.Seen)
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

// refusals are the replies of a commit that wrote nothing.
var refusals = map[string]error{
	"stale": work.ErrStale, "late": work.ErrLate, "backlog": work.ErrBacklog, "frozen": work.ErrFrozen, "unsent": work.ErrUnsent, "upset": errPaused,
}

// run sends a script, and calls its saved functions if it succeeds. During a suspected loss it tries again for
// about two seconds, and then returns errPaused.
func (s *Store) run(ctx context.Context, sc *script) error {
	if sc.err != nil {
		return fmt.Errorf("%w: %w", work.ErrUnstorable, sc.err)
	}
	if sc.token != "" && !s.stamped.Load() { // from its first write on, the data is no longer for older releases
		sc.step(&sc.writes, "raise", []string{formatKey}, Format)
		sc.saved = append(sc.saved, func() { s.stamped.Store(true) })
	}
	err := s.send(ctx, sc)
	for tries := 0; errors.Is(err, errPaused) && tries < 20 && queue.Sleep(ctx, pausedEvery); tries++ {
		err = s.send(ctx, sc)
	}
	if err == nil {
		for _, f := range sc.saved {
			f()
		}
	}
	return err
}

// send makes one try at a script. Leases and recoveries go through even during a suspected loss.
func (s *Store) send(ctx context.Context, sc *script) error {
	view := s.detector.view()
	// With "check", the script refuses the commit during a suspected loss. With "trail", it also adds an entry to
	// this replica's commit log, by which a later loss is noticed. With "", it does neither.
	watch := ""
	wait := noBarrier
	if sc.barrier {
		wait = onDisk
	}
	switch {
	case !view.joined, sc.label == work.LabelLease, sc.label == work.LabelRecovery:
	case sc.barrier && view.unfit != nil:
		return view.unfit
	case sc.barrier:
		watch = "trail"
	default:
		watch = "check"
	}
	// The step "checked" ends the checks, and tests the deadline. Its key is unused, and it has no arguments.
	args := slices.Concat([]any{string(sc.label), sc.token != "", millis(sc.deadline), watch, view.entry}, sc.checks, []any{"checked", 1, 0}, sc.writes)
	var reply *redis.Cmd
	err := s.evaluate(ctx, commitScript, func() error {
		return s.tripTo(ctx, wait, func(p redis.Pipeliner) { reply = commitScript.EvalSha(ctx, p, sc.keys, args...) })
	})
	if err != nil && !errors.Is(err, work.ErrUnconfirmed) {
		return err
	}
	text, _ := reply.Text()
	if text == "upset" { // Redis may have lost commits, so the guard must look at once
		s.detector.alert()
	}
	if refusal := refusals[text]; refusal != nil {
		return refusal
	}
	var entry string
	var audit int64
	if _, unread := fmt.Sscanf(text, "saved %s %d", &entry, &audit); unread == nil && err == nil {
		s.detector.saw(view, entry, audit)
	}
	return err
}

// evaluate sends a script by its hash, and loads it if the server is new to it.
func (s *Store) evaluate(ctx context.Context, lua *redis.Script, send func() error) error {
	err := send()
	if !redis.HasErrorPrefix(err, "NOSCRIPT") {
		return err
	}
	node, err := s.primary(ctx)
	if err == nil {
		err = lua.Load(ctx, node).Err()
	}
	if err != nil {
		return err
	}
	return send()
}
