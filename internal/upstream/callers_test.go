package upstream

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

// visit has a caller use its client and finish with it, a second after the last. It returns the client.
func visit(t *testing.T, s *server, caller string) *client {
	t.Helper()
	time.Sleep(time.Second)
	c, done, err := s.clientFor(t.Context(), OnBehalfOf{Caller: caller})
	if err != nil {
		t.Fatal(err)
	}
	done()
	return c
}

func childServer(settings Server, withOpenRequests ...string) *server {
	s := newServer("ops", settings, slog.New(slog.DiscardHandler))
	needed := func(_ context.Context, caller, _ string) bool { return slices.Contains(withOpenRequests, caller) }
	s.needed.Store(&needed)
	return s
}

func TestWhoSharesASession(t *testing.T) {
	for name, c := range map[string]struct {
		shared, sessionless bool
		first, second       string
		want                bool
	}{
		"one caller":                    {first: "a", second: "a", want: true},
		"two callers":                   {first: "a", second: "b"},
		"a caller and the hosted agent": {first: "a", second: ""},
		"a shared server":               {shared: true, first: "a", second: "b", want: true},
		"a server with no sessions":     {sessionless: true, first: "a", second: "b", want: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := childServer(Server{Shared: c.shared})
			s.sessionless.Store(c.sessionless)
			if got := visit(t, s, c.first) == visit(t, s, c.second); got != c.want {
				t.Errorf("%s: got %v", name, got)
			}
		})
	}
}

func TestWhichSessionMakesRoom(t *testing.T) {
	var everyone []string
	for i := range maxProcesses {
		everyone = append(everyone, strconv.Itoa(i))
	}
	for name, c := range map[string]struct {
		busy, withOpenRequests []string
		wantClosed             string // "" if the newcomer is refused
	}{
		"the longest idle":             {wantClosed: "0"},
		"not one in a call":            {busy: []string{"0"}, wantClosed: "1"},
		"not one with an open request": {withOpenRequests: []string{"0", "1"}, wantClosed: "2"},
		"none, if all are needed":      {busy: everyone[:4], withOpenRequests: everyone[4:]},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := childServer(Server{}, c.withOpenRequests...)
			for _, caller := range everyone {
				visit(t, s, caller)
			}
			for _, caller := range c.busy {
				s.use(OnBehalfOf{Caller: caller})
			}
			_, _, err := s.clientFor(t.Context(), OnBehalfOf{Caller: "newcomer"})
			if (err != nil) != (c.wantClosed == "") {
				t.Errorf("%s: the newcomer got %v", name, err)
			}
			for _, caller := range everyone {
				if isClosed := s.byCaller[OnBehalfOf{Caller: caller}] == nil; isClosed != (caller == c.wantClosed) {
					t.Errorf("%s: the session of %s is closed: %v", name, caller, isClosed)
				}
			}
		})
	}
}

func TestAnIdleSessionIsClosedUnlessARequestNeedsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := childServer(Server{}, "waiting")
		visit(t, s, "idle")
		visit(t, s, "waiting")
		time.Sleep(idleLife)
		visit(t, s, "recent")
		s.closeIdle(t.Context())
		if left := s.byCaller; len(left) != 2 || left[OnBehalfOf{Caller: "recent"}] == nil || left[OnBehalfOf{Caller: "waiting"}] == nil {
			t.Errorf("the sessions of %v are left", left)
		}
	})
}
