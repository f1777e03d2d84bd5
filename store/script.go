package store

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

var (
	//go:embed lua/commit.lua
	commitSource string
	commitScript = redis.NewScript(commitSource)
	//go:embed lua/take.lua
	takeSource string
	takeScript = redis.NewScript(takeSource)
)

// script builds one call of commit.lua.
type script struct {
	token          string
	deadline       time.Time
	barrier        bool
	keys           []string
	checks, writes []any
	saved          []func() // run once the commit is known to stand
	err            error
}

func newScript(token string) *script {
	return &script{token: token, keys: []string{commitsKey, barrierKey}}
}

func (sc *script) step(list *[]any, name string, keys []string, args ...any) {
	*list = append(append(*list, name, len(sc.keys)+1, len(args)), args...)
	sc.keys = append(sc.keys, keys...)
}

func (sc *script) expect(key, field, value string) {
	sc.step(&sc.checks, "expect", []string{key}, field, value)
}

func (sc *script) holds(l work.Lease) { sc.expect(queueKeys(l.Queue)[1], l.Job, l.Token) }

func (sc *script) do(command, key string, args ...any) {
	sc.step(&sc.writes, command, []string{key}, args...)
}

func (sc *script) pack(value any) []byte {
	packed, err := pack(value)
	sc.err = cmp.Or(sc.err, err)
	return packed
}

// save replaces a record that still has *version.
func (sc *script) save(key string, version *string, body []byte) {
	sc.expect(key, "v", *version)
	sc.do("HSET", key, "v", sc.token, "b", body)
	sc.saved = append(sc.saved, func() { *version = sc.token })
}

// wake makes a job due no later than at; the zero time means now.
func (sc *script) wake(q work.Queue, job string, at time.Time) {
	sc.step(&sc.writes, "wake", queueKeys(q), job, millis(at))
}

func (sc *script) cancel(q work.Queue, job string) { sc.step(&sc.writes, "cancel", queueKeys(q), job) }

// millis rounds up, so that what is due at t never fires before it.
func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Add(time.Millisecond - 1).UnixMilli()
}

func (s *Store) run(ctx context.Context, sc *script) error {
	if sc.err != nil {
		return fmt.Errorf("%w: %w", work.ErrUnstorable, sc.err)
	}
	args := append([]any{sc.token, millis(sc.deadline)}, sc.checks...)
	args = append(append(args, "checked", 1, 0), sc.writes...)
	var reply *redis.Cmd
	err := s.evaluate(ctx, commitScript, func() error {
		return s.trip(ctx, sc.barrier, func(p redis.Pipeliner) { reply = commitScript.EvalSha(ctx, p, sc.keys, args...) })
	})
	if err != nil && !errors.Is(err, work.ErrUnconfirmed) {
		return err
	}
	switch reply.Val() {
	case "stale":
		return work.ErrStale
	case "late":
		return work.ErrLate
	}
	if err == nil {
		for _, f := range sc.saved {
			f()
		}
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
