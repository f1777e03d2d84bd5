package tokens_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/policy"
	"github.com/mastbot/mastbot/store"
)

// world is a store whose last rewind a test sets, and a directory of full members.
type world struct {
	*store.Store
	rewind int64
}

func (w *world) LastRewind(context.Context) (int64, error) { return w.rewind, nil }

func (*world) GroupMembers(context.Context, string) ([]string, error) { return nil, nil }

func (*world) Member(_ context.Context, id string) (people.Member, error) {
	return people.Member{IDs: []string{id}}, nil
}

func TestARewindEndsAPersonalTokenEvenBeforeItsRecovery(t *testing.T) {
	ctx, ana := t.Context(), approval.Person{SlackID: "ana"}
	opened, storeErr := store.Open(ctx, store.Options{URL: redistest.Any(t).URL})
	rules, policyErr := policy.New(policy.Config{
		Approvers: map[string]string{"ana": "ana"}, Defaults: policy.Terms{Channel: "cards"},
		PersonalTokens: []policy.PersonalTokens{{Who: []string{"ana"}}},
	})
	if err := errors.Join(storeErr, policyErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = opened.Close() })
	w := &world{Store: opened}
	finder := people.Finder{Policy: rules, Directory: w, Log: slog.New(slog.DiscardHandler)}
	registry := tokens.New(w, finder, nil)
	token, _, err := registry.Connect(ctx, ana, "")
	if err != nil {
		t.Fatal(err)
	}

	const never, recovering, recovered = 0, -1, 7
	for rewind, want := range map[int64]error{never: nil, recovering: tokens.ErrUnknown, recovered: tokens.ErrUnknown} {
		w.rewind = rewind
		if _, err := tokens.New(w, finder, nil).Holder(ctx, token); !errors.Is(err, want) {
			t.Errorf("with the last rewind at %d: %v", rewind, err)
		}
	}
	w.rewind = recovering
	if _, _, err := registry.Connect(ctx, ana, ""); err == nil {
		t.Error("a token was handed out that the recovery would end")
	}
}
