//go:build unix

package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
)

func ready(t *testing.T, bot *rig.Bot) {
	t.Helper()
	redistest.Eventually(t, "the bot to be ready", func() bool { status, _ := bot.Fetch("GET", "/readyz", ""); return status == 200 })
}

func TestRedisRestartsWhileACallIsParked(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t)})
	thread := w.Ask(ana, scale(2))
	card := w.Card(1)
	w.Reply(thread.Message, "needs approval")
	w.Redis.Kill()
	w.Click(ana, card, "Approve")
	w.Whisper(ana, "not confirmed")
	ready503, _ := bot.Fetch("GET", "/readyz", "")
	health, _ := bot.Fetch("GET", "/healthz", "")
	if _, metrics := bot.Fetch("GET", "/metrics", ""); ready503 != 503 || health != 200 || !rig.Has(metrics, "mastbot_store_ready 0") {
		t.Fatalf("with Redis down, /readyz gave %d and /healthz %d", ready503, health)
	}
	w.Redis.Start()
	ready(t, bot)
	w.Logged("requested")
	w.Click(ana, card, "Approve")
	w.Finished(thread, "succeeded")
	w.Ran(scaledTo2)
}

func TestAResultOutlastsARedisOutage(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t)})
	began, release := holdTool(w)
	thread := w.Ask(ana, scale(2))
	w.Click(ana, w.Card(1), "Approve")
	<-began
	w.Redis.Kill()
	release()
	bot.Await("cannot take work from Redis")
	w.Redis.Start()
	w.Finished(thread, "succeeded")
	w.Ran(scaledTo2)
}

func TestSentinelFailoverBetweenVerdictAndRun(t *testing.T) {
	t.Parallel()
	primary := redistest.Real(t)
	replicas := []*redistest.Server{primary.Replica(), primary.Replica()}
	w := rig.New(t, rig.Options{Policy: ownCards, Redis: primary, Env: []string{"REDIS_URL=" + primary.Sentinel(2), "MASTBOT_REDIS_REPLICAS=2"}})
	w.Start()
	thread := w.Ask(ana, append(step("a"), step("b")...))
	w.Click(ana, w.Card(2), "Approve") // b's verdict is in, and b waits for a
	w.Shows(w.Card(2), "*approved*")
	primary.Kill()
	var promoted *redistest.Server
	redistest.Eventually(t, "a promotion", func() bool {
		for _, r := range replicas {
			if rig.Has(r.Client.Info(t.Context(), "replication").Val(), "role:master", "connected_slaves:1") {
				promoted = r
			}
		}
		return promoted != nil
	})
	// One replica is too few to confirm anything.
	w.Click(ana, w.Card(1), "Approve")
	w.Whisper(ana, "not confirmed")
	w.Ran()

	promoted.Replica()
	redistest.Eventually(t, "the click to count", func() bool {
		card := w.Slack.Reload(w.Card(1))
		return card.Blocks.Buttons() == nil || w.Slack.As(ana).Click(card, "Approve") == nil && len(w.Tools.Runs()) > 0
	})
	w.Finished(thread)
	w.Ran("step(name=a)", "step(name=b)")
}

func TestNoToolStartsUntilEveryReplicaHoldsTheClaim(t *testing.T) {
	t.Parallel()
	primary := redistest.Real(t)
	replica, proxy := primary.Replica(), primary.Proxy()
	w := rig.New(t, rig.Options{Redis: primary})
	w.Start("REDIS_URL="+proxy.URL, "MASTBOT_REDIS_REPLICAS=1")
	thread := w.Ask(ana, scale(2))
	card := w.Card(1)
	freeze, gaveUp := sync.OnceFunc(func() { replica.Signal(syscall.SIGSTOP) }), make(chan struct{}, 10)
	proxy.Judge(func(c redistest.Command) redistest.Fault {
		if isClaim(c) {
			freeze()
		} else if isOutcome(c) {
			gaveUp <- struct{}{}
		}
		return redistest.Fault{}
	})
	w.Click(ana, card, "Approve")
	<-gaveUp
	replica.Signal(syscall.SIGCONT)
	w.Shows(card, "*lapsed*", "tool was not called")
	w.Finished(thread, "lapsed")
	w.Ran()
}

func TestEveryCommitsFirstReplyIsLost(t *testing.T) {
	t.Parallel()
	w := rig.New(t, rig.Options{Redis: redistest.Real(t)})
	proxy := w.Redis.Proxy()
	var seen sync.Map
	proxy.Judge(func(c redistest.Command) redistest.Fault {
		if _, resent := seen.LoadOrStore(fmt.Sprint(c), true); resent || !c.IsCommit() {
			return redistest.Fault{}
		}
		return redistest.Fault{LoseReply: func() {}}
	})
	w.Start("REDIS_URL=" + proxy.URL)
	approveOnce(w)
	if len(w.Whispers(ana)) > 0 {
		t.Fatalf("the approver was told %q", w.Whispers(ana)[0].Text)
	}
}

func TestCluster(t *testing.T) {
	w, _ := start(t, rig.Options{Env: []string{"REDIS_URL=" + redistest.Cluster(t)}})
	approveOnce(w)
}

func TestTLSAndAnACLUser(t *testing.T) {
	t.Parallel()
	source := httptest.NewTLSServer(nil) // for its certificate, which covers 127.0.0.1
	source.Close()
	key, err := x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey)
	file, port := filepath.Join(t.TempDir(), "tls.pem"), strconv.Itoa(redistest.FreePort(t))
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err != nil || os.WriteFile(file, text, 0o600) != nil {
		t.Fatal("cannot write the certificate", err)
	}
	server := redistest.Real(t, "--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no")
	w := rig.New(t, rig.Options{Redis: server, Env: []string{"REDIS_URL=rediss://mastbot:p%40ss-word@127.0.0.1:" + port, "SSL_CERT_FILE=" + file}})
	// The rights that docs/operations.md gives.
	w.Must(server.Client.Do(t.Context(), "acl", "setuser", "mastbot", "on", ">p@ss-word", "~{mastbot}:*", "+@all", "-@dangerous", "+info", "+config|get").Err())
	w.Start()
	approveOnce(w)
}

func TestAbandonAfterARestoreRunsNothing(t *testing.T) {
	w, bot := start(t, rig.Options{Policy: ownCards})
	thread := w.Ask(ana, append(step("a"), step("b")...))
	w.Click(ana, w.Card(2), "Approve")
	bot.Kill()
	if output, code := w.Command("approvals", "abandon"); code == 0 {
		t.Fatalf("without --yes: %s", output)
	}
	output, _ := w.Command("approvals", "abandon", "--yes")
	contains(t, output, "unknown: 2")
	shown, _ := w.Command("approvals", "show", strings.Split(output, "\n")[2])
	contains(t, shown, "unknown", `"name": "b"`)
	w.Restart(bot)
	w.Shows(w.Card(1), "*unknown*", "restored from a backup")
	w.Shows(w.Card(2), "*unknown*")
	w.Finished(thread, `"status":"unknown"`)
	w.Ran()
}

func TestASentinelUserWithFewRightsOutlastsARestart(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	// The rights are those of "Sentinel Access Control List authentication" in Redis's guide.
	sentinel := server.StartSentinel(0, "user watcher on >secret allchannels +auth +client|getname +client|id +client|setname +command +hello +ping "+
		"+role +sentinel|get-master-addr-by-name +sentinel|master +sentinel|myid +sentinel|replicas +sentinel|sentinels +sentinel|masters\n")
	w := rig.New(t, rig.Options{Redis: server})
	w.Start("REDIS_URL=redis+sentinel://watcher:secret@" + sentinel.Addr() + "/0?master_name=m")
	sentinel.Kill()
	sentinel.Start()
	w.Must(server.Client.ClientKillByFilter(t.Context(), "TYPE", "normal").Err())
	approveOnce(w)
}

func TestCheckRefusesARedisThatDoesNotSync(t *testing.T) {
	t.Parallel()
	for fault, args := range map[string][]string{
		"appendfsync is":            {"--appendfsync", "no"},
		"no-appendfsync-on-rewrite": {"--no-appendfsync-on-rewrite", "yes"},
		"did not sync":              {"--appendfsync", "no", "--rename-command", "CONFIG", ""},
	} {
		w := rig.New(t, rig.Options{Redis: redistest.Flavour(t, "valkey", args...)})
		checked, _ := w.Command("check", "--config", w.File)
		contains(t, checked, "FAIL  Redis", fault)
	}
}
