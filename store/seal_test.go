package store_test

import (
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/store"
)

func openWithKey(t *testing.T, server *redistest.Server, key string) *store.Store {
	s := must(store.Open(t.Context(), store.Options{URL: server.URL, Key: key}))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// expectOnOpening checks that the store refuses a key with an error that contains want. For "", it must take the key.
func expectOnOpening(t *testing.T, server *redistest.Server, key, want string) {
	t.Helper()
	s, err := store.Open(t.Context(), store.Options{URL: server.URL, Key: key})
	if err == nil {
		_ = s.Close()
	}
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("opening with the key %.1q gave %v, want %q", key, err, want)
	}
}

func TestAStoreOpensOnlyWithItsOwnKey(t *testing.T) {
	server := redistest.Real(t)
	for name, c := range map[string]struct{ writtenWith, openedWith, want string }{
		"no key":             {"", "", ""},
		"the same key":       {keyA, keyA, ""},
		"the key is missing": {keyA, "", "the store is sealed; set MASTBOT_KEY"},
		"another key":        {keyA, keyB, "sealed with another key"},
		"never sealed":       {"", keyA, "the store is not sealed"},
		"a short key":        {keyA, "short", "at least 32 characters"},
	} {
		t.Run(name, func(t *testing.T) {
			must(server.Client.FlushAll(t.Context()).Result())
			create(t, openWithKey(t, server, c.writtenWith))
			expectOnOpening(t, server, c.openedWith, c.want)
		})
	}
	must(server.Client.Set(t.Context(), "{mastbot}:seal", "converting:", 0).Result())
	expectOnOpening(t, server, keyA, "partly sealed")
	expectOnOpening(t, server, "", "partly sealed")
}

func TestAStoreThatComesBackEmptyIsSealedAgain(t *testing.T) {
	server := redistest.Real(t)
	for name, commitsBefore := range map[string]int{"before the first commit": 0, "after it": 1} {
		t.Run(name, func(t *testing.T) {
			must(server.Client.FlushAll(t.Context()).Result())
			s := openWithKey(t, server, keyA)
			for range commitsBefore {
				create(t, s)
			}
			must(server.Client.FlushAll(t.Context()).Result())
			must(0, s.ReportLoss(t.Context()))
			expectOnOpening(t, server, "", "the store is sealed; set MASTBOT_KEY")
			expectOnOpening(t, server, keyA, "")
		})
	}
}

func TestABackupFromBeforeTheSealCanStillBeSealed(t *testing.T) {
	server := redistest.Real(t)
	running := openWithKey(t, server, keyA)
	must(server.Client.FlushAll(t.Context()).Result())
	create(t, open(t, server), "hello")
	must(0, running.Commit(t.Context(), &work.Commit{Label: work.LabelRecovery}))
	expectOnOpening(t, server, keyA, "the store is not sealed")

	must(store.Seal(t.Context(), store.Options{URL: server.URL, Key: keyA}, ""))
	if got := texts(get(t, openWithKey(t, server, keyA))); got != "hello" {
		t.Errorf("the session holds %q", got)
	}
}
