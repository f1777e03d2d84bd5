//go:build bench

package bench

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/auditlog"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/work"
	"github.com/mastbot/mastbot/store"
)

// fill adds requests to an audit log, four records to each, until it has as many records. It then chains them.
func fill(s *store.Store, signer auditlog.Signer, records int) {
	random := rand.New(rand.NewPCG(uint64(records), 0))
	person := approval.Person{Name: "ana", SlackID: rig.Ana}
	for stored := int(must(s.LastAudit(ctx))); stored < records; {
		commit := &work.Commit{}
		for ; len(commit.Audit) < 500; stored += 4 {
			record := approval.Record{
				Time: time.Now(), Request: fmt.Sprint("r", stored), Tool: "scale", Server: "ops", Rule: fmt.Sprint("rule-", random.IntN(20)), Requester: &person,
				Args: rig.Args{"deployment": prose(random, 20), "replicas": random.IntN(30)}, Diff: []string{"replicas 3 → 9"},
			}
			for _, record.Event = range []approval.Event{"requested", "approved", "started", "succeeded"} {
				if record.Event == "approved" {
					record.Actor = person
					record.Waited = 100 * random.Float64()
				}
				commit.Audit = append(commit.Audit, work.Audit{Record: record})
			}
		}
		must(0, s.Commit(ctx, commit))
	}
	must((&auditlog.Chain{Store: s, Signer: signer}).Extend(ctx))
}

// peakOf waits for a process to end, and returns its peak resident memory in MiB.
func peakOf(b *testing.B, p *rig.Process) (peak float64) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
		if !bytes.Contains(status, []byte("VmHWM")) {
			break
		}
		peak = max(peak, number(string(status), "VmHWM:")/1024)
	}
	if p.Wait() != 0 {
		b.Fatal(p.Output())
	}
	return peak
}

// The store is sealed, which is the slower way.
func BenchmarkAudit(b *testing.B) {
	key := strings.Repeat("k", 32)
	server, binary, signer, dir := redistest.Real(b, "--appendonly", "no"), release(b), auditlog.NewSigner(key), b.TempDir()
	s := must(store.Open(ctx, store.Options{URL: server.URL, Key: key}))
	b.Cleanup(func() { _ = s.Close() })
	shorter := map[string]float64{}
	for _, records := range []int{100_000, 1_000_000} {
		fill(s, signer, records)
		checkpoint := must(auditlog.CurrentCheckpoint(ctx, s, signer))
		for _, c := range []struct{ name, command string }{
			{"export", "audit export"},
			{"verify", fmt.Sprintf("audit verify %s/export --public-key %s --checkpoint %s", dir, signer.PublicKey(), checkpoint)},
			{"csv", "report --format csv"},
			{"html", "report --format html"},
		} {
			b.Run(fmt.Sprint(c.name, "/", records), func(b *testing.B) {
				env := []string{"REDIS_URL=" + server.URL, "MASTBOT_KEY=" + key}
				seconds := timed(func() {
					b.ReportMetric(peakOf(b, rig.Spawn(b, env, "sh", "-c", `exec "$0" `+c.command+` >"$1"`, binary, dir+"/"+c.name)), "peak-MiB")
				}).Seconds()
				shorter[c.name] = cmp.Or(shorter[c.name], seconds)
				b.ReportMetric(seconds, "s")
				b.ReportMetric(seconds/shorter[c.name], "x-of-100000")
			})
		}
	}
}
