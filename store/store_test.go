package store_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/session/sessiontestsuite"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T, server *redistest.Server) *store.Store {
	s := must(store.Open(t.Context(), store.Options{URL: server.URL, Lease: time.Second}))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func onEach(t *testing.T, test func(*testing.T, func(*testing.T) *redistest.Server)) {
	t.Run("embedded", func(t *testing.T) { test(t, func(t *testing.T) *redistest.Server { return redistest.Embedded(t) }) })
	t.Run("redis", func(t *testing.T) { test(t, func(t *testing.T) *redistest.Server { return redistest.Real(t) }) })
	for _, name := range []string{"valkey", "redis8"} {
		t.Run(name, func(t *testing.T) {
			test(t, func(t *testing.T) *redistest.Server { return redistest.Flavour(t, name) })
		})
	}
}

func TestADKsSessionSuite(t *testing.T) {
	onEach(t, func(t *testing.T, start func(*testing.T) *redistest.Server) {
		sessiontestsuite.RunServiceTests(t, sessiontestsuite.SuiteOptions{SupportsUserProvidedSessionID: true},
			func(t *testing.T) session.Service { return open(t, start(t)) })
	})
}

func create(t *testing.T, s *store.Store, texts ...string) session.Session {
	sess := must(s.Create(t.Context(), &session.CreateRequest{AppName: "a", UserID: "u", SessionID: "s"})).Session
	for _, text := range texts {
		must(0, s.AppendEvent(t.Context(), sess, event(text)))
	}
	return sess
}

func event(text string) *session.Event {
	e := &session.Event{Author: "user"}
	e.Content = genai.NewContentFromText(text, genai.RoleUser)
	return e
}

func get(t *testing.T, s *store.Store) session.Session {
	return must(s.Get(t.Context(), &session.GetRequest{AppName: "a", UserID: "u", SessionID: "s"})).Session
}

func texts(sess session.Session) (all string) {
	for e := range sess.Events().All() {
		all += e.Content.Parts[0].Text
	}
	return all
}

func TestOnlyOneCopyOfASessionCanAppend(t *testing.T) {
	onEach(t, func(t *testing.T, start func(*testing.T) *redistest.Server) {
		s := open(t, start(t))
		create(t, s)
		var appended atomic.Int32
		var all sync.WaitGroup
		for _, sess := range []session.Session{get(t, s), get(t, s), get(t, s), get(t, s)} {
			all.Go(func() {
				for range 2 {
					if err := s.AppendEvent(t.Context(), sess, event("x")); err == nil {
						appended.Add(1)
					} else if !errors.Is(err, store.ErrStale) {
						t.Error(err)
					}
				}
			})
		}
		all.Wait()
		if appended.Load() != 2 || texts(get(t, s)) != "xx" {
			t.Fatalf("%d appends left %q", appended.Load(), texts(get(t, s)))
		}
	})
}

func TestTheLiveSessionSeesAppendsAndTemporaryState(t *testing.T) {
	s := open(t, redistest.Any(t))
	sess, e := create(t, s), event("x")
	e.Actions.StateDelta = map[string]any{"temp:t": 1, "kept": 2}
	must(0, s.AppendEvent(t.Context(), sess, e))
	_, err := get(t, s).State().Get("temp:t")
	if delta := get(t, s).Events().At(0).Actions.StateDelta; texts(sess) != "x" || must(sess.State().Get("temp:t")) != 1 || err == nil || len(delta) != 1 {
		t.Fatalf("the live session has %q, and the stored delta is %v", texts(sess), delta)
	}
}

func TestTheCacheFollowsAnotherReplicasWrites(t *testing.T) {
	server := redistest.Any(t)
	reader, writer := open(t, server), open(t, server)
	expect := func(want string) {
		t.Helper()
		if got := texts(get(t, reader)); got != want {
			t.Fatalf("read %q, want %q", got, want)
		}
	}
	sess := create(t, writer, strings.Split("0123456789", "")...)
	expect("0123456789")
	must(0, writer.AppendEvent(t.Context(), sess, event("a")))
	expect("0123456789a")
	for _, rewritten := range []string{"X123456789a", "abcdefghijklmnop", "short"} { // the same last event, a longer log, a shorter one
		must(0, writer.Delete(t.Context(), &session.DeleteRequest{AppName: "a", UserID: "u", SessionID: "s"}))
		create(t, writer, strings.Split(rewritten, "")...)
		expect(rewritten)
	}
}

func request(id string, created time.Time, roles ...string) *approval.Request {
	r := &approval.Request{Summary: approval.Summary{
		ID: id, Steps: []approval.Step{{Request: id, Card: id}}, State: approval.Pending, Created: created, Deadline: created.Add(time.Hour),
	}}
	for _, role := range roles {
		r.Wanted = append(r.Wanted, approval.Seat{Role: role, Count: 1})
	}
	return r
}

func TestACommitAppliesWholeOrNotAtAllAndOnce(t *testing.T) {
	onEach(t, func(t *testing.T, start func(*testing.T) *redistest.Server) {
		s, ctx := open(t, start(t)), t.Context()
		commit := func(r *approval.Request) *work.Commit {
			return &work.Commit{Requests: []*approval.Request{r}, Audit: []work.Audit{{Record: approval.Record{Request: r.ID}}}}
		}
		first := commit(request("r", time.Now()))
		resend := commit(request("r", time.Now()))
		must(0, s.Commit(ctx, first))
		resend.Token = first.Token
		must(0, s.Commit(ctx, resend))

		stale, late, leased := commit(request("r", time.Now())), commit(first.Requests[0]), commit(first.Requests[0])
		stale.Requests = append([]*approval.Request{request("other", time.Now())}, stale.Requests...)
		late.Deadline, leased.Lease = time.Now().Add(-time.Second), &work.Lease{Queue: work.Conversations, Job: "c", Token: "lost"}
		for c, want := range map[*work.Commit]error{stale: work.ErrStale, late: work.ErrLate, leased: work.ErrStale} {
			if err := s.Commit(ctx, c); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		records := 0
		for range s.Audit(ctx, 0) {
			records++
		}
		if _, _, err := s.Requests(ctx, "other"); records != 1 || !errors.Is(err, store.ErrNotFound) {
			t.Fatalf("%d records; the other request: %v", records, err)
		}
	})
}

func TestAJobHasOneHolderAndMissesNoWake(t *testing.T) {
	onEach(t, func(t *testing.T, start func(*testing.T) *redistest.Server) {
		s, ctx := open(t, start(t)), t.Context()
		wake := func() { must(0, s.Commit(ctx, &work.Commit{Messages: []conversation.Message{{Conversation: "c"}}})) }
		take := func(want int) []work.Lease {
			t.Helper()
			leases, _, err := s.Take(ctx, work.Demand{Queue: work.Conversations, Limit: 10, Wait: 0})
			if err != nil || len(leases) != want {
				t.Fatalf("took %v, %v; want %d", leases, err, want)
			}
			return leases
		}
		wake()
		held := take(1)[0]
		wake()
		take(0)
		must(0, s.Release(ctx, held, work.Reschedule{Done: true}))
		held = take(1)[0]
		must(0, s.Release(ctx, held, work.Reschedule{Done: true, SeenVersion: "a version that a failover lost"}))
		dead := take(1)[0]

		var heirs []work.Lease
		for wait := time.Duration(0); len(heirs) == 0; {
			heirs, wait, _ = s.Take(ctx, work.Demand{Queue: work.Conversations, Limit: 10, Wait: wait})
		}
		if !errors.Is(s.Renew(ctx, dead), work.ErrStale) || !errors.Is(s.Release(ctx, dead, work.Reschedule{Done: true}), work.ErrStale) {
			t.Fatal("a lease that ran out still counts")
		}
		must(0, s.Release(ctx, heirs[0], work.Reschedule{Done: true}))
		take(0)
	})
}

func TestListsAreOldestFirstAcrossRolesAndTies(t *testing.T) {
	onEach(t, func(t *testing.T, start func(*testing.T) *redistest.Server) {
		s, began := open(t, start(t)), time.Now()
		var want []string
		c := &work.Commit{}
		for i := range 150 {
			roles := [][]string{{"a"}, {"b"}, {"a", "b"}, {"c"}}[i%4]
			c.Requests = append(c.Requests, request(fmt.Sprintf("r%03d", i), began.Add(time.Duration(i/60)*time.Second), roles...))
			if i%4 != 3 && i != 0 {
				want = append(want, c.Requests[i].ID)
			}
		}
		must(0, s.Commit(t.Context(), c))
		c.Requests[0].State = approval.Rejected
		must(0, s.Commit(t.Context(), &work.Commit{Requests: c.Requests[:1]}))
		var got []string
		for r, err := range s.Awaiting(t.Context(), []string{"a", "b"}) {
			got = append(got, must(r, err).ID)
		}
		if stats := must(s.Stats(t.Context())); !slices.Equal(got, want) || stats.Pending != 149 {
			t.Fatalf("listed %v, of %d pending", got, stats.Pending)
		}
	})
}

func TestANewerFormatIsRefused(t *testing.T) {
	server := redistest.Real(t)
	s := open(t, server)
	server.Client.HSet(t.Context(), "{mastbot}:request:r", "v", "x", "b", "\x04rest")
	server.Client.Set(t.Context(), "{mastbot}:format", 4, 0)
	_, _, recordErr := s.Requests(t.Context(), "r")
	_, openErr := store.Open(t.Context(), store.Options{URL: server.URL})
	for _, err := range []error{recordErr, openErr} {
		if err == nil || !strings.Contains(err.Error(), "has format 4") || !strings.Contains(err.Error(), "upgrade mastbot") {
			t.Errorf("got %v", err)
		}
	}
}

func TestNoURLErrorQuotesThePassword(t *testing.T) {
	for _, url := range []string{
		"", "127.0.0.1:6379", "redis://:s3cr#t@127.0.0.1:1", "redis://u:s3cr/t@127.0.0.1:1", "redis://:s3cr?t@127.0.0.1:1", "redis://:s3cr%t@127.0.0.1:1",
		"redis://127.0.0.1:1?s3cr@127.0.0.1", "http://:s3cr@127.0.0.1:1", "redis+ring://:s3cr@127.0.0.1:1", "redis+sentinel://127.0.0.1:1?password=s3cr",
	} {
		if _, err := store.Open(t.Context(), store.Options{URL: url}); err == nil || strings.Contains(err.Error(), "s3cr") || !strings.Contains(err.Error(), "REDIS_URL") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestOnlyAWriteStampsTheFormat(t *testing.T) {
	server := redistest.Real(t)
	server.Client.Set(t.Context(), "{mastbot}:format", 1, 0)
	s := open(t, server)
	must(s.Stats(t.Context()))
	before := server.Client.Get(t.Context(), "{mastbot}:format").Val()
	create(t, s)
	if after := server.Client.Get(t.Context(), "{mastbot}:format").Val(); before != "1" || after != "3" {
		t.Fatalf("the format was %s after a read, and %s after a write", before, after)
	}
}

func TestWhatCannotBeReadBackIsNotStored(t *testing.T) {
	var deep any
	for range 10_001 {
		deep = []any{deep}
	}
	for name, value := range map[string]any{"deep": deep, "huge number": json.Number("1e999"), "not JSON": math.NaN()} {
		s := open(t, redistest.Any(t))
		inState, inEvent := event("x"), event("x")
		inState.Actions.StateDelta = map[string]any{"key": value}
		inEvent.Content.Parts[0] = genai.NewPartFromFunctionResponse("tool", map[string]any{"key": value})
		create(t, s, "kept")
		for _, e := range []*session.Event{inState, inEvent} {
			if err := s.AppendEvent(t.Context(), get(t, s), e); !errors.Is(err, work.ErrUnstorable) || texts(get(t, s)) != "kept" {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	record := work.Audit{Record: approval.Record{Result: approval.Args{"key": deep}}}
	if err := open(t, redistest.Any(t)).Commit(t.Context(), &work.Commit{Audit: []work.Audit{record}}); !errors.Is(err, work.ErrUnstorable) {
		t.Errorf("a deep record: %v", err)
	}
}

func TestAJobsFailuresAreCountedUntilItWorks(t *testing.T) {
	onEach(t, func(t *testing.T, start func(*testing.T) *redistest.Server) {
		s, ctx := open(t, start(t)), t.Context()
		must(0, s.Commit(ctx, &work.Commit{Messages: []conversation.Message{{Conversation: "c"}}}))
		for i, failed := range []bool{true, true, false} {
			leases, _, err := s.Take(ctx, work.Demand{Queue: work.Conversations, Limit: 1, Wait: 0})
			must(0, err)
			must(0, s.Release(ctx, leases[0], work.Reschedule{Failed: failed}))
			if failing := must(s.Stats(ctx)).Failing[work.Conversations]; leases[0].Failures != i || (failing == 1) != failed {
				t.Fatalf("try %d came with %d failures, and left %d failing", i, leases[0].Failures, failing)
			}
		}
	})
}

func TestAPeekDoesNotGrowWithTheInbox(t *testing.T) {
	s, ctx := open(t, redistest.Embedded(t)), t.Context()
	messages := []conversation.Message{{Conversation: "c", Text: "first"}, {Conversation: "c", Text: "second"}}
	must(0, s.Commit(ctx, &work.Commit{Messages: messages}))
	if inbox := must(s.Peek(ctx, "c")).Inbox; len(inbox) != 1 || inbox[0].Text != "first" {
		t.Fatalf("the peek read %d messages", len(inbox))
	}
}

func TestAnUrgentConversationDoesNotHideAnOverdueOne(t *testing.T) {
	server := redistest.Real(t)
	s, ctx := open(t, server), t.Context()
	must(0, s.Commit(ctx, &work.Commit{Messages: []conversation.Message{{Conversation: "urgent", Author: &approval.Person{SlackID: "U1"}}}}))
	overdue := redis.Z{Member: "overdue", Score: float64(time.Now().Add(-time.Hour).UnixMilli())}
	must(0, server.Client.ZAdd(ctx, "{mastbot}:due:"+string(work.Conversations), overdue).Err())
	if lag := must(s.Stats(ctx)).Lag; lag.Round(time.Minute) != time.Hour {
		t.Errorf("the lag is %s", lag)
	}
}
