//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/glebarez/sqlite"
	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/runner"
	"google.golang.org/adk/v2/session"
	"google.golang.org/adk/v2/session/database"
	"google.golang.org/genai"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
)

type contender interface {
	seed(events int) string
	cycle(session string)
}

// plainADK parks and resumes with nothing but ADK's own tool confirmation.
type plainADK struct {
	sessions session.Service
	runner   *runner.Runner
	runs     int
}

func newPlainADK(sessions session.Service) *plainADK {
	p := &plainADK{sessions: sessions}
	p.runner = must(runner.New(runner.Config{AppName: "app", Agent: newAgent("small", true, func() { p.runs++ }), SessionService: sessions}))
	return p
}

func newSQLite(b *testing.B) session.Service {
	file := b.TempDir() + "/sessions.db?_pragma=journal_mode(WAL)&_pragma=synchronous(OFF)"
	sessions := must(database.NewSessionService(sqlite.Open(file), &gorm.Config{Logger: logger.Discard}))
	must(0, database.AutoMigrate(sessions))
	return sessions
}

func (p *plainADK) seed(events int) string {
	s := must(p.sessions.Create(ctx, &session.CreateRequest{AppName: "app", UserID: "u"})).Session
	for _, e := range history(events) {
		e.Timestamp = time.Now()
		must(0, p.sessions.AppendEvent(ctx, s, e))
	}
	return s.ID()
}

func (p *plainADK) cycle(id string) {
	send := func(message *genai.Content) (last *session.Event) {
		for e, err := range p.runner.Run(ctx, "u", id, message, agent.RunConfig{}) {
			last = must(e, err)
		}
		return last
	}
	before, parked := p.runs, send(genai.NewContentFromText("go", genai.RoleUser)).Content.Parts[0].FunctionCall
	answer := &genai.FunctionResponse{ID: parked.ID, Name: parked.Name, Response: rig.Args{"confirmed": true}}
	send(genai.NewContentFromParts([]*genai.Part{{FunctionResponse: answer}}, genai.RoleUser))
	if p.runs != before+1 {
		panic("the tool did not run once")
	}
}

// One message, park, approval, run and answer, after some prior events.
func BenchmarkParkAndResume(b *testing.B) {
	for _, events := range []int{10, 100, 1000, 10_000} {
		b.Run(fmt.Sprint(events), func(b *testing.B) {
			var runs []func() time.Duration
			for _, c := range []contender{
				newCore(b, redistest.Real(b, "--appendfsync", "no").URL, "small").run(b),
				newPlainADK(newSQLite(b)),
				newPlainADK(session.InMemoryService()),
				newCore(b, redistest.Real(b).URL, "small").run(b),
			} {
				id := c.seed(events)
				runs = append(runs, func() time.Duration {
					if events < 1000 { // where a cycle's own seven events would count
						id = c.seed(events)
					}
					return timed(func() { c.cycle(id) })
				})
			}
			ms := medians(map[bool]int{true: 101, false: 15}[events < 1000], runs...)
			for i, name := range []string{"mastbot", "sqlite", "memory", "mastbot-fsync"} {
				b.ReportMetric(ms[i], name+"-ms")
			}
			b.ReportMetric(ms[1]/ms[0], "sqlite/mastbot")
			b.ReportMetric(ms[0]/ms[2], "mastbot/memory")
			b.ReportMetric(ms[3]/ms[0], "fsync/mastbot")
		})
	}
}
