//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/metrics"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/work"
)

func BenchmarkClickToToolStart(b *testing.B) {
	server := redistest.Real(b, "--appendfsync", "no")
	proxy := server.Proxy()
	sample := func(url string, read func() time.Duration) float64 {
		c := newCore(b, url, "small").run(b)
		return medians(51, func() time.Duration {
			click := c.park(c.seed(10))
			time.Sleep(10 * time.Millisecond) // the parking worker lets go first, as it would before a person clicks
			var started time.Duration
			c.ran = func() { started = read() }
			before := read()
			must(0, c.requests.Approve(ctx, click, ""))
			<-c.finished
			return started - before
		})[0]
	}
	began := time.Now()
	b.ReportMetric(sample(redistest.Real(b, "--appendfsync", "no").URL, func() time.Duration { return time.Since(began) }), "ms")
	b.ReportMetric(sample(proxy.URL, func() time.Duration { return time.Duration(proxy.Trips.Load()) * time.Millisecond }), "round-trips")
}

// backlog stores n pending requests, and returns a function that adds one more.
func backlog(b *testing.B, n int) (*core, func() requests.Click) {
	c := newCore(b, redistest.Real(b, "--appendfsync", "no").URL, "small")
	add := func(commit *work.Commit) requests.Click {
		c.serial++
		call := approval.Call{Tool: "apply", Args: rig.Args{"manifest": fmt.Sprint("r", c.serial)}}
		id := c.requests.Open(ctx, commit, time.Now(), requests.Opening{Origin: approval.FromAPI, Calls: []requests.NewCall{{Call: call}}})[0].ID
		return requests.Click{Request: id, Version: 1, Person: ana}
	}
	for range n / 100 {
		commit := &work.Commit{}
		for range 100 {
			add(commit)
		}
		must(0, c.Commit(ctx, commit))
	}
	return c, func() requests.Click {
		commit := &work.Commit{}
		click := add(commit)
		must(0, c.Commit(ctx, commit))
		return click
	}
}

func BenchmarkBacklog(b *testing.B) {
	operations := map[string][]func() time.Duration{}
	for _, n := range []int{100, 100_000} {
		c, another := backlog(b, n)
		gauges := metrics.New(c, func() metrics.Connections { return metrics.Connections{} })
		operations["click"] = append(operations["click"], func() time.Duration {
			click := another()
			return timed(func() { must(0, c.requests.Approve(ctx, click, "")) })
		})
		operations["inbox"] = append(operations["inbox"], func() time.Duration {
			return timed(func() { must(c.requests.Awaiting(ctx, ana, 16)) })
		})
		operations["metrics"] = append(operations["metrics"], func() time.Duration {
			return timed(func() {
				gauges.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil))
			})
		})
	}
	for name, pair := range operations {
		ms := medians(301, pair...)
		b.ReportMetric(ms[0], name+"-ms")
		b.ReportMetric(ms[1]/ms[0], name+"-100000/100")
	}
}

// All that Redis holds for a parked conversation, its audit record included, against twice its text plus 8 KB.
func BenchmarkRedisBytes(b *testing.B) {
	for _, size := range []struct{ events, argument int }{{10, 200}, {100, 200}, {1000, 200}, {10, 40_000}} {
		b.Run(fmt.Sprintf("%d events, %d B argument", size.events, size.argument), func(b *testing.B) {
			const conversations = 50
			server := redistest.Real(b, "--appendfsync", "no")
			c := newCore(b, server.URL, prose(rand.New(rand.NewPCG(1, 1)), size.argument)).run(b)
			for range conversations {
				c.park(c.seed(size.events))
			}
			var bytes int64
			for _, key := range server.Client.Keys(ctx, "*").Val() {
				bytes += server.Client.MemoryUsage(ctx, key, 0).Val()
			}
			each := float64(bytes) / conversations
			b.ReportMetric(each, "bytes")
			b.ReportMetric(each/float64(2*(200*size.events+size.argument)+8000), "of-allowance")
		})
	}
}

func BenchmarkLargeArgument(b *testing.B) {
	var runs []func() time.Duration
	var allocated [2]uint64
	for i, bytes := range []int{100_000, 1_020_000} { // the second is 1 MiB once it is JSON
		c := newCore(b, redistest.Real(b, "--appendfsync", "no").URL, prose(rand.New(rand.NewPCG(1, 1)), bytes)).run(b)
		runs = append(runs, func() time.Duration {
			var before, after runtime.MemStats
			id := c.seed(10)
			runtime.ReadMemStats(&before)
			took := timed(func() { c.cycle(id) })
			runtime.ReadMemStats(&after)
			allocated[i] += after.TotalAlloc - before.TotalAlloc
			return took
		})
	}
	ms := medians(15, runs...)
	b.ReportMetric(ms[0], "100KB-ms")
	b.ReportMetric(ms[1]/ms[0], "time-ratio")
	b.ReportMetric(float64(allocated[1])/float64(allocated[0]), "allocation-ratio")
}

// crafted is a call that is built to be slow to mask: many long secrets, and a text that almost matches each of them.
func crafted(bytes int) string {
	var text strings.Builder
	stem := strings.Repeat("aB3", 60)
	for i := 0; text.Len() < bytes/2; i++ {
		fmt.Fprintf(&text, "password=%sx%d\n", stem, i)
	}
	return text.String() + strings.Repeat("aB3", (bytes-text.Len())/3)
}

func BenchmarkCraftedArgument(b *testing.B) {
	var runs []func() time.Duration
	for _, bytes := range []int{100_000, 1_000_000} {
		c := newCore(b, redistest.Real(b, "--appendfsync", "no").URL, crafted(bytes)).run(b)
		runs = append(runs, func() time.Duration {
			id := c.seed(10)
			return timed(func() {
				click := c.park(id)
				must(c.Card(ctx, click.Request))
				must(c.requests.Reveal(ctx, click, func(requests.Revealed) bool { return true }))
				must(0, c.requests.Approve(ctx, click, ""))
				<-c.finished
			})
		})
	}
	ms := medians(7, runs...)
	b.ReportMetric(ms[0], "100KB-ms")
	b.ReportMetric(ms[1]/ms[0], "time-ratio")
}
