package queue_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/queue"
)

// source hands out each of its leases once. A job whose name is "approved" is an approved call.
type source struct {
	mu       sync.Mutex
	due      []work.Lease
	released []work.Reschedule
	renewal  error
}

func (s *source) Take(_ context.Context, d work.Demand) (taken []work.Lease, _ time.Duration, _ error) {
	time.Sleep(d.Wait)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.due = slices.DeleteFunc(s.due, func(l work.Lease) bool {
		fits := len(taken) < d.Limit && (!d.OnlyDecided || l.Job == "approved")
		if fits {
			taken = append(taken, l)
		}
		return fits
	})
	return taken, time.Second, nil
}

func (s *source) Renew(context.Context, work.Lease) error { return s.renewal }

func (s *source) LeaseLength() time.Duration { return 4 * time.Second }

func (s *source) Release(_ context.Context, _ work.Lease, next work.Reschedule) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.released = append(s.released, next)
	return nil
}

// serve runs a pool for a minute of the fake clock.
func serve(t *testing.T, pool *queue.Pool) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	pool.Log = slog.New(slog.DiscardHandler)
	pool.Run(ctx)
}

func TestWhenAJobIsDueAgain(t *testing.T) {
	failing := func(err error) queue.Handler {
		return func(context.Context, work.Lease) (work.Reschedule, error) { return work.Reschedule{Done: true}, err }
	}
	broken := errors.New("broken")
	for name, c := range map[string]struct {
		handle   queue.Handler
		failures int
		renewal  error
		want     []work.Reschedule
	}{
		"done":                 {handle: failing(nil), want: []work.Reschedule{{Done: true}}},
		"its first failure":    {handle: failing(broken), want: []work.Reschedule{{After: time.Second / 2, Failed: true}}},
		"its fourth":           {handle: failing(broken), failures: 3, want: []work.Reschedule{{After: 4 * time.Second, Failed: true}}},
		"its hundredth":        {handle: failing(broken), failures: 99, want: []work.Reschedule{{After: time.Minute, Failed: true}}},
		"it lost a race":       {handle: failing(work.ErrStale), failures: 3, want: []work.Reschedule{{}}},
		"Redis is unconfirmed": {handle: failing(work.ErrUnconfirmed), failures: 3, want: []work.Reschedule{{After: time.Second / 2}}},
		"it panicked": {
			handle: func(context.Context, work.Lease) (work.Reschedule, error) { panic("oops") },
			want:   []work.Reschedule{{After: time.Second / 2, Failed: true}},
		},
		"its commit released it": {
			handle: func(context.Context, work.Lease) (work.Reschedule, error) {
				return work.Reschedule{Committed: true}, nil
			},
		},
		"it lost its lease": {
			handle: func(ctx context.Context, _ work.Lease) (work.Reschedule, error) {
				queue.Sleep(ctx, 10*time.Second)
				return work.Reschedule{Done: true}, ctx.Err()
			},
			renewal: work.ErrStale,
			want:    []work.Reschedule{{}},
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &source{due: []work.Lease{{Job: "a", Failures: c.failures}}, renewal: c.renewal}
			serve(t, &queue.Pool{Source: s, Size: 1, Handle: c.handle})
			if !slices.Equal(s.released, c.want) {
				t.Errorf("%s: released as %+v, want %+v", name, s.released, c.want)
			}
		})
	}
}

func TestWhichJobsWaitForEachOther(t *testing.T) {
	const length = 10 * time.Second
	for name, c := range map[string]struct {
		size, reserve int
		second        string
		waits         bool
	}{
		"there is room":                          {2, 0, "b", false},
		"the pool is full":                       {1, 0, "b", true},
		"the reserve takes an approved call":     {1, 1, "approved", false},
		"the reserve takes nothing else":         {1, 1, "b", true},
		"a job never runs twice in this process": {2, 0, "a", true},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			began := make(chan time.Duration, 2)
			handle := func(context.Context, work.Lease) (work.Reschedule, error) {
				began <- time.Since(start)
				time.Sleep(length)
				return work.Reschedule{Done: true}, nil
			}
			s := &source{due: []work.Lease{{Job: "a"}, {Job: c.second}}}
			serve(t, &queue.Pool{Source: s, Size: c.size, Reserve: c.reserve, Handle: handle})
			<-began
			if second := <-began; (second >= length) != c.waits {
				t.Errorf("%s: the second began after %s", name, second)
			}
		})
	}
}
