package store_test

import (
	"strings"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/store"
)

var keyA, keyB, keyC = strings.Repeat("a", 32), strings.Repeat("b", 32), strings.Repeat("c", 32)

// dropping returns the URL of a proxy to server that never passes one command on.
func dropping(server *redistest.Server, command string) string {
	proxy := server.Proxy()
	proxy.Judge(func(c redistest.Command) redistest.Fault { return redistest.Fault{Drop: c[0] == command} })
	return proxy.URL
}

func TestAnInterruptedSealGoesOnOnlyWithKeysThatOpenEveryValue(t *testing.T) {
	type keys struct{ from, to string }
	for name, c := range map[string]struct {
		interrupted keys
		refused     []keys
		finished    keys
	}{
		"a first seal":              {keys{"", keyB}, []keys{{"", keyC}}, keys{"", keyB}},
		"a change of key":           {keys{keyA, keyB}, []keys{{"", keyA}, {keyA, keyC}, {"", keyB}}, keys{keyA, keyB}},
		"a change that is put back": {keys{keyA, keyB}, nil, keys{keyB, keyA}},
	} {
		t.Run(name, func(t *testing.T) {
			server := redistest.Real(t)
			seal := func(url string, k keys) error {
				_, err := store.Seal(t.Context(), store.Options{URL: url, Key: k.to}, k.from)
				return err
			}
			before := must(store.Open(t.Context(), store.Options{URL: server.URL, Key: c.interrupted.from}))
			create(t, before, "hello")
			must(0, before.Close())

			// The audit log is converted last, so the session has the new key by then.
			if seal(dropping(server, "xrange"), c.interrupted) == nil {
				t.Fatal("the seal was not interrupted")
			}
			for _, k := range c.refused {
				if seal(server.URL, k) == nil {
					t.Fatalf("it went on from %.1q to %.1q", k.from, k.to)
				}
			}
			must(0, seal(server.URL, c.finished))
			after := must(store.Open(t.Context(), store.Options{URL: server.URL, Key: c.finished.to}))
			defer func() { _ = after.Close() }()
			if got := texts(get(t, after)); !strings.Contains(got, "hello") {
				t.Errorf("the session holds %q", got)
			}
		})
	}
}

func TestASealThatCannotReadAnExpiryDeletesNothing(t *testing.T) {
	server := redistest.Real(t)
	before := open(t, server)
	create(t, before, "hello")
	must(0, before.Close())
	if _, err := store.Seal(t.Context(), store.Options{URL: dropping(server, "pttl"), Key: keyA}, ""); err == nil {
		t.Error("the seal reported success")
	}
	must(store.Seal(t.Context(), store.Options{URL: server.URL, Key: keyA}, ""))
	after := must(store.Open(t.Context(), store.Options{URL: server.URL, Key: keyA}))
	defer func() { _ = after.Close() }()
	if got := texts(get(t, after)); !strings.Contains(got, "hello") {
		t.Errorf("the session holds %q", got)
	}
}

func TestASealDoesNotBeginUnlessItCanTellThatNoBotIsRunning(t *testing.T) {
	server := redistest.Real(t)
	must(0, open(t, server).Close())
	if _, err := store.Seal(t.Context(), store.Options{URL: dropping(server, "hgetall"), Key: keyA}, ""); err == nil {
		t.Error("it sealed the store")
	}
	open(t, server) // The store still opens with no key.
}
