// Package redistest starts Redis servers for tests, on loopback: alone, with replicas or a Sentinel, or as a
// cluster.
//
// A test that needs a program which is not installed is skipped, or fails if MASTBOT_TEST_STRICT is set. Start
// with [Any] or [Real]. A [Proxy] loses commands and replies at chosen moments.
package redistest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/standin/embedded"
)

// Need returns the path of a program. Without it the test is skipped, or fails if MASTBOT_TEST_STRICT is set.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("MASTBOT_TEST_STRICT") != "" {
		t.Fatalf("%s is required: %v", program, err)
	} else if err != nil {
		t.Skipf("%s is not on PATH", program)
	}
	return path
}

// Eventually polls until holds is true, and fails the test after a minute. Use it where there is no event to wait for.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

var portsTried atomic.Int32

// FreePort returns a port for a server that must come back on the same one. It is from 10000 to 31999, below the ports
// that outgoing connections use. The search starts at one of 40 places, chosen by the process ID, so that test
// processes which run at the same time seldom pick the same port.
func FreePort(t testing.TB) int {
	t.Helper()
	for range 1000 {
		port := 10000 + (os.Getpid()%40*500+int(portsTried.Add(1)))%22000
		if l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil && l.Close() == nil {
			return port
		}
	}
	t.Fatal("no port is free")
	return 0
}

// Server is a redis-server process, or the embedded store. The latter has only a URL, and none of the methods work on it.
type Server struct {
	URL  string
	Port int
	// Client is the test's own connection. It is nil for the embedded store.
	Client *redis.Client

	t           testing.TB
	dir         string
	args        []string // the program, and then its arguments
	replicaArgs []string // --replicaof and its values, or nil for a primary
	cmd         *exec.Cmd
}

// Any starts redis-server if there is one, and otherwise the embedded store.
func Any(t testing.TB) *Server {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err == nil || os.Getenv("MASTBOT_TEST_STRICT") != "" {
		return Real(t)
	}
	return Embedded(t)
}

// Embedded starts the embedded store.
func Embedded(t testing.TB) *Server {
	t.Helper()
	url, stop, err := embedded.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return &Server{URL: url}
}

// Real starts a redis-server that syncs each write. Further arguments override that.
func Real(t testing.TB, args ...string) *Server {
	t.Helper()
	return start(t, Need(t, "redis-server"), nil, slices.Concat(durable, args))
}

// start runs a server until the test ends. leadingArgs go straight after the program, as a configuration file must.
func start(t testing.TB, program string, leadingArgs, args []string) *Server {
	t.Helper()
	s := &Server{t: t, Port: FreePort(t), dir: t.TempDir()}
	s.URL = "redis://" + s.Addr()
	location := []string{"--bind", "127.0.0.1", "--port", strconv.Itoa(s.Port), "--dir", s.dir}
	s.args = slices.Concat([]string{program}, leadingArgs, location, args)
	s.Client = redis.NewClient(&redis.Options{Addr: s.Addr(), MaxRetries: -1, DialerRetries: 1})
	t.Cleanup(func() {
		_ = s.Client.Close()
		s.Kill()
	})
	s.Start()
	return s
}

// Addr is the server's host and port.
func (s *Server) Addr() string { return "127.0.0.1:" + strconv.Itoa(s.Port) }

// Start starts a server that was killed, on its old data.
func (s *Server) Start() {
	s.t.Helper()
	s.cmd = exec.Command(s.args[0], slices.Concat(s.args[1:], s.replicaArgs)...)
	if err := s.cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	Eventually(s.t, "Redis to answer", func() bool {
		conn, err := net.Dial("tcp", s.Addr())
		return err == nil && conn.Close() == nil && s.Client.Ping(context.Background()).Err() == nil
	})
}

// Kill ends the server at once.
func (s *Server) Kill() {
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait()
}

// Signal sends the server a signal.
func (s *Server) Signal(signal os.Signal) { _ = s.cmd.Process.Signal(signal) }

// Replica starts a replica of s, and waits until it holds what s writes.
func (s *Server) Replica() *Server {
	s.t.Helper()
	replica := Real(s.t)
	replica.Follow(s)
	return replica
}

// Follow restarts the server as a replica, and waits until it holds what its primary writes.
func (s *Server) Follow(primary *Server) {
	s.t.Helper()
	s.Kill()
	s.replicaArgs = []string{"--replicaof", "127.0.0.1", strconv.Itoa(primary.Port)}
	primary.replicaArgs = nil // it may once have been a replica, and must not restart as one
	s.Start()
	Eventually(s.t, "the replica to catch up", func() bool {
		ctx, pipe := context.Background(), primary.Client.Pipeline()
		pipe.Set(ctx, "probe", time.Now().String(), time.Second)
		wait := pipe.Do(ctx, "wait", 1, 100) // for one replica to hold that write, for up to 100 ms
		_, _ = pipe.Exec(ctx)
		return wait.Val() == int64(1) && strings.Contains(s.Client.Info(ctx, "replication").Val(), "master_link_status:up")
	})
}

// Leads reports whether the server is a primary.
func (s *Server) Leads() bool {
	return strings.Contains(s.Client.Info(context.Background(), "replication").Val(), "role:master")
}

// Backup returns a snapshot of the data.
func (s *Server) Backup() []byte {
	s.t.Helper()
	if err := s.Client.Save(context.Background()).Err(); err != nil {
		s.t.Fatal(err)
	}
	snapshot, err := os.ReadFile(filepath.Join(s.dir, "dump.rdb"))
	if err != nil {
		s.t.Fatal(err)
	}
	return snapshot
}

// Restore restarts the server on a snapshot.
func (s *Server) Restore(snapshot []byte) {
	s.t.Helper()
	s.Kill()
	// With appendonly on, Redis ignores dump.rdb. But it loads a snapshot that stands in place of its append-only file.
	if err := os.RemoveAll(filepath.Join(s.dir, "appendonlydir")); err != nil {
		s.t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(s.dir, "appendonly.aof"), snapshot, 0o600); err != nil {
		s.t.Fatal(err)
	}
	s.Start()
}

// RestartWith restarts the server with further arguments.
func (s *Server) RestartWith(args ...string) {
	s.t.Helper()
	s.Kill()
	s.args = append(s.args, args...)
	s.Start()
}

// Flavour starts a server from another build, "valkey" or "redis8", which .ci/tools puts on PATH as server-NAME.
func Flavour(t testing.TB, name string, args ...string) *Server {
	t.Helper()
	return start(t, Need(t, "server-"+name), nil, slices.Concat(durable, args))
}

// durable makes a server sync each write, take no snapshots by itself, and start to feed a new replica at once.
var durable = []string{"--appendonly", "yes", "--appendfsync", "always", "--save", "", "--repl-diskless-sync-delay", "0"}

// Sentinel starts a Sentinel that knows s as "m", and waits until it has found that many replicas of s.
// It returns the URL to reach s through the Sentinel.
func (s *Server) Sentinel(replicas int) string {
	s.t.Helper()
	return "redis+sentinel://" + s.StartSentinel(replicas, "").Addr() + "/0?master_name=m"
}

// StartSentinel is Sentinel with more lines of configuration. It returns the Sentinel itself.
func (s *Server) StartSentinel(replicas int, more string) *Server {
	s.t.Helper()
	config := s.t.TempDir() + "/sentinel.conf"
	// The quorum is 1, so this Sentinel alone starts a failover, once the primary has been away for 1.5 s.
	text := fmt.Sprintf("sentinel monitor m 127.0.0.1 %d 1\nsentinel down-after-milliseconds m 1500\nsentinel failover-timeout m 5000\n", s.Port)
	if err := os.WriteFile(config, []byte(text+more), 0o600); err != nil {
		s.t.Fatal(err)
	}
	sentinel := start(s.t, Need(s.t, "redis-server"), []string{config, "--sentinel"}, nil)
	Eventually(s.t, "Sentinel to find the replicas", func() bool {
		found := fmt.Sprint(sentinel.Client.Do(context.Background(), "sentinel", "replicas", "m").Val())
		return strings.Count(found, "master-link-status:ok") == replicas
	})
	return sentinel
}

// SetDownAfter sets how long the Sentinel at a URL lets its primary be away before it promotes a replica.
func SetDownAfter(t testing.TB, sentinelURL string, patience time.Duration) {
	t.Helper()
	address, _, _ := strings.Cut(strings.TrimPrefix(sentinelURL, "redis+sentinel://"), "/")
	sentinel := redis.NewSentinelClient(&redis.Options{Addr: address})
	defer func() { _ = sentinel.Close() }()
	if err := sentinel.Set(context.Background(), "m", "down-after-milliseconds", fmt.Sprint(patience.Milliseconds())).Err(); err != nil {
		t.Fatal(err)
	}
}

// Cluster starts three primaries that share the slots, and returns their URL.
func Cluster(t testing.TB) string {
	t.Helper()
	ctx := context.Background()
	var nodes []*Server
	// Each node has a second port, on which the others reach it. Every node is told to meet the first.
	firstBusPort := FreePort(t)
	for i, port := 0, firstBusPort; i < 3; i, port = i+1, FreePort(t) {
		node := Real(t, "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(port))
		nodes = append(nodes, node)
		node.Client.ClusterAddSlotsRange(ctx, i*16384/3, (i+1)*16384/3-1)
		node.Client.Do(ctx, "cluster", "meet", "127.0.0.1", nodes[0].Port, firstBusPort)
	}
	Eventually(t, "the cluster to form", func() bool {
		unready := func(n *Server) bool { return !strings.Contains(n.Client.ClusterInfo(ctx).Val(), "cluster_state:ok") }
		return !slices.ContainsFunc(nodes, unready)
	})
	return "redis+cluster://" + nodes[0].Addr() + "?addr=" + nodes[1].Addr()
}
