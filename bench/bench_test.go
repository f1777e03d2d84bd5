//go:build bench

// Package bench measures mastbot beside its peers. Run it with scripts/bench.
// Each benchmark samples its contenders in turn, and reports medians and their ratios.
package bench

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/model"
	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/functiontool"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/conversation"
	"github.com/mastbot/mastbot/internal/agent/intake"
	"github.com/mastbot/mastbot/internal/agent/resume"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/requests/people"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/scripted"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/internal/work/queue"
	"github.com/mastbot/mastbot/policy"
	"github.com/mastbot/mastbot/store"
)

func TestMain(m *testing.M) { rig.Main(m) }

var (
	ctx   = context.Background()
	quiet = slog.New(slog.DiscardHandler)
	ana   = approval.Person{SlackID: rig.Ana}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// medians runs each contender n times, in turn, and returns the median of what each reports.
func medians(n int, contenders ...func() time.Duration) []float64 {
	samples := make([][]time.Duration, len(contenders))
	for range n {
		for i, run := range contenders {
			samples[i] = append(samples[i], run())
		}
	}
	var milliseconds []float64
	for _, all := range samples {
		slices.Sort(all)
		milliseconds = append(milliseconds, all[n/2].Seconds()*1000)
	}
	return milliseconds
}

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

// prose makes text that compresses about as badly as writing does: words of random letters, drawn from two thousand.
func prose(random *rand.Rand, bytes int) string {
	var text strings.Builder
	for text.Len() < bytes {
		word := rand.New(rand.NewPCG(uint64(random.ExpFloat64()*300)%2000, 0))
		for range 2 + word.IntN(7) {
			text.WriteByte(byte('a' + word.IntN(26)))
		}
		text.WriteByte(" \n"[random.IntN(12)/11])
	}
	return text.String()[:bytes]
}

// history makes prior events: a question, a read, its result and an answer, with 200 bytes of text each.
func history(n int) (events []*session.Event) {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	var invocation, id string
	for i := range n {
		if i%4 == 0 {
			invocation, id = "e-"+session.NewEvent(ctx, "").ID, fmt.Sprintf("mast-%016X", random.Uint64())
		}
		e, text := session.NewEvent(ctx, invocation), prose(random, 200)
		part := []*genai.Part{
			{Text: text}, {FunctionCall: &genai.FunctionCall{ID: id, Name: "get", Args: rig.Args{"query": text}}},
			{FunctionResponse: &genai.FunctionResponse{ID: id, Name: "get", Response: rig.Args{"output": text}}}, {Text: text},
		}[i%4]
		e.Author, e.Content = "ops", genai.NewContentFromParts([]*genai.Part{part}, []genai.Role{genai.RoleUser, genai.RoleModel}[i%2])
		if i%4 == 0 {
			e.Author = "user"
		}
		if i == n-1 && i%4 == 1 { // leave no call unanswered
			e.Content.Parts[0] = &genai.Part{Text: text}
		}
		events = append(events, e)
	}
	return events
}

type applyArgs struct {
	Manifest string `json:"manifest"`
}

// newAgent proposes one call for each message. Plain ADK parks it through the tool's own RequireConfirmation.
func newAgent(manifest string, parksItself bool, ran func()) agent.Agent {
	apply := must(functiontool.New(functiontool.Config{Name: "apply", RequireConfirmation: parksItself}, func(agent.Context, applyArgs) (rig.Args, error) {
		ran()
		return rig.Args{"applied": true}, nil
	}))
	llm := scripted.Model(func(request *model.LLMRequest) []*genai.Part {
		fresh := work.NewToken() + "\n" + manifest // so that nothing is known from an earlier sample
		return scripted.Proposing(genai.NewPartFromFunctionCall("apply", rig.Args{"manifest": fresh}))(request)
	})
	return must(llmagent.New(llmagent.Config{Name: "ops", Mode: llmagent.ModeChat, Model: llm, Tools: []tool.Tool{apply}}))
}

var onePerson = policy.Config{Approvers: map[string]string{"ana": rig.Ana}, Defaults: policy.Terms{Channel: rig.Approvals}}

// core is mastbot without Slack, as its peers are.
type core struct {
	*store.Store
	requests *requests.Service
	intake   *intake.Intake
	driver   *resume.Driver
	parked   chan string
	finished chan struct{}
	ran      func()
	serial   int
}

// noServers is a Reader for a policy that has no previews.
type noServers struct{ requests.Reader }

func (noServers) RunsAsPerson(string) bool { return false }

func newCore(b *testing.B, redisURL, manifest string) *core {
	c := &core{Store: must(store.Open(ctx, store.Options{URL: redisURL})), parked: make(chan string, 1), finished: make(chan struct{}, 1), ran: func() {}}
	rules, keep := must(policy.New(onePerson)), requests.DefaultRetention
	finder := people.Finder{Policy: rules, Directory: c, Log: quiet}
	c.requests = requests.New(requests.Config{Policy: rules, Store: c, People: finder, Reader: noServers{}, Log: quiet, Retention: keep})
	c.intake = &intake.Intake{Policy: rules, Store: c, People: finder}
	c.driver = resume.New(resume.Config{Agent: newAgent(manifest, false, func() { c.ran() }), Policy: rules, Store: c, Requests: c.requests, Log: quiet, Retention: keep,
		ServerIsStarting: func(string) bool { return false }})
	b.Cleanup(func() { _ = c.Close() })
	return c
}

func (c *core) run(b *testing.B) *core {
	running, stop := context.WithCancel(ctx)
	var pools sync.WaitGroup
	for q, handle := range map[work.Queue]queue.Handler{work.Conversations: c.driver.Converse, work.Timers: c.requests.FireTimer} {
		pools.Go(func() { (&queue.Pool{Source: c, Queue: q, Size: 128, Handle: handle, Log: quiet}).Run(running) })
	}
	b.Cleanup(func() { stop(); pools.Wait() })
	return c
}

func (*core) GroupMembers(context.Context, string) ([]string, error) { return nil, nil }
func (*core) Member(_ context.Context, id string) (people.Member, error) {
	return people.Member{IDs: []string{id}}, nil
}

func (c *core) CommitSession(ctx context.Context, s session.Session, commit *work.Commit) error {
	err := c.Store.CommitSession(ctx, s, commit)
	if len(commit.Requests) > 0 {
		c.parked <- commit.Requests[0].ID
	} else if commit.Conversation.Turn == nil {
		c.finished <- struct{}{}
	}
	return err
}

// seed makes a conversation with prior events, which took place on this replica.
func (c *core) seed(events int) string {
	c.serial++
	id := fmt.Sprint("C0BENCH-", c.serial)
	s := must(c.Session(ctx, resume.AppName, rig.Ana, id))
	for _, e := range history(events) {
		must(0, c.Stage(s, e))
	}
	must(0, c.Store.CommitSession(ctx, s, &work.Commit{Conversation: &conversation.Conversation{ID: id, User: rig.Ana}}))
	return id
}

func (c *core) park(id string) requests.Click {
	c.serial++
	must(0, c.intake.Say(ctx, fmt.Sprint(c.serial), conversation.Message{Conversation: id, Author: &ana, Text: "go"}))
	return requests.Click{Request: <-c.parked, Version: 1, Person: ana}
}

func (c *core) cycle(id string) {
	must(0, c.requests.Approve(ctx, c.park(id), ""))
	<-c.finished
}
