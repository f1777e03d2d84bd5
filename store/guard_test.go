package store_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/store"
)

func TestWhatAGuardConcludesOfANewRedis(t *testing.T) {
	const kept, rewound, doubted, unasked = "nothing", "rewound true, unasked false", "rewound false, unasked false", "rewound false, unasked true"
	for name, c := range map[string]struct {
		restored, botRestarts, slackShowsLoss bool
		slackFault                            error
		want                                  string
	}{
		"a restart that a replica saw": {want: kept},
		"a restore that a replica saw": {restored: true, want: rewound},
		"a restart that nobody saw":    {botRestarts: true, want: doubted},
		"a restore that Slack shows":   {restored: true, botRestarts: true, slackShowsLoss: true, want: rewound},
		"Slack does not answer":        {botRestarts: true, slackFault: errors.New("down"), want: unasked},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t)
			concluded := make(chan string, 10)
			join := func() (_ *store.Store, stop func()) {
				guard := &store.Guard{Store: open(t, server), Log: slog.New(slog.DiscardHandler)}
				guard.AskSlack = func(context.Context, time.Time) (bool, error) { return c.slackShowsLoss, c.slackFault }
				guard.Recover = func(_ context.Context, loss work.SuspectedLoss) error {
					concluded <- fmt.Sprintf("rewound %v, unasked %v", loss.Rewound, loss.SlackUnchecked)
					return nil
				}
				must(0, guard.Join(t.Context()))
				ctx, cancel := context.WithCancel(t.Context())
				done := make(chan struct{})
				go func() {
					defer close(done)
					guard.Run(ctx)
				}()
				return guard.Store, func() { cancel(); <-done }
			}
			commits := func(s *store.Store) func() bool {
				return func() bool {
					commit := &work.Commit{Label: work.LabelAdmin, WaitForRedisReplicas: true}
					work.Kind[string]{Prefix: "test:", Life: time.Hour}.New(work.NewToken(), "x").Save(commit)
					return s.Commit(t.Context(), commit) == nil
				}
			}

			s, stop := join()
			backup := server.Backup()
			redistest.Eventually(t, "a commit", commits(s))
			if c.botRestarts {
				stop()
			}
			if c.restored {
				server.Restore(backup)
			} else {
				server.Kill()
				server.Start()
			}
			if c.botRestarts {
				s, stop = join()
			}
			defer stop()
			redistest.Eventually(t, "commits to go on", commits(s))
			concluded <- kept
			if got := <-concluded; got != c.want {
				t.Errorf("it concluded %s, want %s", got, c.want)
			}
		})
	}
}
