// Package redistest starts Redis servers for tests, on loopback.
package redistest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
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

// Eventually polls a process that offers nothing to wait on, and fails the test after a minute.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

var ports atomic.Int32

// FreePort returns a port for a server that must come back on the same one. It
// is below the range that outgoing connections use, in a stretch of this process's own.
func FreePort(t testing.TB) int {
	t.Helper()
	for range 1000 {
		port := 10000 + (os.Getpid()%40*500+int(ports.Add(1)))%22000
		if l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil && l.Close() == nil {
			return port
		}
	}
	t.Fatal("no port is free")
	return 0
}

// Server is a redis-server process, or the embedded store.
type Server struct {
	URL  string
	Port int
	// Client is the test's own connection. It is nil for the embedded store.
	Client *redis.Client

	t    testing.TB
	args []string
	cmd  *exec.Cmd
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
	return start(t, nil, append([]string{"--appendonly", "yes", "--appendfsync", "always", "--save", "", "--repl-diskless-sync-delay", "0"}, args...))
}

func start(t testing.TB, first, args []string) *Server {
	t.Helper()
	s := &Server{t: t, Port: FreePort(t)}
	s.URL = "redis://" + s.Addr()
	s.args = slices.Concat([]string{Need(t, "redis-server")}, first, []string{"--bind", "127.0.0.1", "--port", strconv.Itoa(s.Port), "--dir", t.TempDir()}, args)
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
	s.cmd = exec.Command(s.args[0], s.args[1:]...)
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
	replica := Real(s.t, "--replicaof", "127.0.0.1", strconv.Itoa(s.Port))
	Eventually(s.t, "the replica to catch up", func() bool {
		ctx, pipe := context.Background(), s.Client.Pipeline()
		pipe.Set(ctx, "probe", time.Now().String(), time.Second)
		wait := pipe.Do(ctx, "wait", 1, 100)
		_, _ = pipe.Exec(ctx)
		return wait.Val() == int64(1) && strings.Contains(replica.Client.Info(ctx, "replication").Val(), "master_link_status:up")
	})
	return replica
}

// Sentinel starts a Sentinel for s and its replicas, and returns the URL to reach s through it.
func (s *Server) Sentinel(replicas int) string {
	s.t.Helper()
	config := s.t.TempDir() + "/sentinel.conf"
	text := fmt.Sprintf("sentinel monitor m 127.0.0.1 %d 1\nsentinel down-after-milliseconds m 1500\nsentinel failover-timeout m 5000\n", s.Port)
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
	sentinel := start(s.t, []string{config, "--sentinel"}, nil)
	Eventually(s.t, "Sentinel to find the replicas", func() bool {
		return strings.Count(fmt.Sprint(sentinel.Client.Do(context.Background(), "sentinel", "replicas", "m").Val()), "master-link-status:ok") == replicas
	})
	return "redis+sentinel://" + sentinel.Addr() + "/0?master_name=m"
}

// Cluster starts three primaries that share the slots, and returns their URL.
func Cluster(t testing.TB) string {
	t.Helper()
	ctx := context.Background()
	var nodes []*Server
	bus := FreePort(t)
	for i, port := 0, bus; i < 3; i, port = i+1, FreePort(t) {
		node := Real(t, "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(port))
		nodes = append(nodes, node)
		node.Client.ClusterAddSlotsRange(ctx, i*16384/3, (i+1)*16384/3-1)
		node.Client.Do(ctx, "cluster", "meet", "127.0.0.1", nodes[0].Port, bus)
	}
	Eventually(t, "the cluster to form", func() bool {
		return !slices.ContainsFunc(nodes, func(n *Server) bool { return !strings.Contains(n.Client.ClusterInfo(ctx).Val(), "cluster_state:ok") })
	})
	return "redis+cluster://" + nodes[0].Addr() + "?addr=" + nodes[1].Addr()
}
