//go:build bench

package bench

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
)

func BenchmarkMemoryUnderLargeInput(b *testing.B) {
	b.Run("1000 unfinished posts", func(b *testing.B) {
		_, bot := deployed(b, true)
		head := fmt.Sprintf("POST /slack/events HTTP/1.1\r\nHost: bot\r\nContent-Length: 1048576\r\nX-Slack-Signature: v0=00\r\nX-Slack-Request-Timestamp: %d\r\n\r\n", time.Now().Unix())
		post := append([]byte(head), make([]byte, 1<<20-1)...)
		var senders sync.WaitGroup
		for range 1000 {
			conn := must(net.Dial("tcp", strings.TrimPrefix(bot.URL, "http://")))
			b.Cleanup(func() { _ = conn.Close() })
			senders.Go(func() {
				_ = conn.SetDeadline(time.Now().Add(8 * time.Second))
				_, _ = conn.Write(post)
				_, _ = conn.Read(make([]byte, 1))
			})
		}
		senders.Wait()
		b.ReportMetric(mebibytes(bot, "VmHWM"), "peak-MiB")
	})
	for name, c := range map[string]struct {
		calls, megabytes int
		http             bool
	}{"one result of 50 MB over HTTP": {1, 50, true}, "20 results of 15 MB": {20, 15, false}, "20 results of 15 MB over HTTP": {20, 15, true}} {
		b.Run(name, func(b *testing.B) {
			o, port := rig.Options{Binary: release(b)}, redistest.FreePort(b)
			if c.http {
				o.Servers = fmt.Sprintf("ops: {url: 'http://127.0.0.1:%d'}", port)
			}
			w := rig.New(b, o)
			w.ServeMCP(port)
			bot := w.Start()
			w.Tools.Do(func(rig.Run) rig.Answer { return rig.Answer{Text: "ten bytes ", Repeat: c.megabytes * 100_000} })
			thread := w.Ask(rig.Ana, slices.Repeat(rig.Call("get_deployment", nil), c.calls), rig.Say("read"))
			w.Reply(thread.Message, "Agent*\nread")
			b.ReportMetric(mebibytes(bot, "VmHWM"), "peak-MiB")
		})
	}
}
