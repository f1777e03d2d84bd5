package rig

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	binaries string   // the folder for built programs, which Main makes
	builds   sync.Map // from a package and its flags to a function that builds it once
)

// Main runs a package's tests, and removes the programs that they built.
func Main(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "mastbot-test-"); err != nil {
		panic(err)
	}
	// These tests mostly wait for other processes, so more can run at once than there are cores. A -parallel flag still wins.
	if err := flag.Set("test.parallel", strconv.Itoa(max(8, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	code := m.Run()
	_ = os.RemoveAll(binaries)
	os.Exit(code)
}

// Root is the module's folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Build builds a package of this module, once for each set of flags, and returns the program's path.
// The test's package must call Main from its TestMain, or the program is never removed.
func Build(t testing.TB, pkg string, flags ...string) string {
	t.Helper()
	build, _ := builds.LoadOrStore(pkg+strings.Join(flags, " "), sync.OnceValues(func() (string, error) {
		dir, err := os.MkdirTemp(binaries, "")
		if err != nil {
			return "", err
		}
		path := filepath.Join(dir, filepath.Base(pkg))
		cmd := exec.Command("go", slices.Concat([]string{"build", "-o", path}, flags, []string{pkg})...)
		cmd.Dir = Root()
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%w: %s", err, output)
		}
		return path, nil
	}))
	path, err := build.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Mastbot builds the command, with the race detector if the test has it.
// MASTBOT_TEST_BINARY names another, to see that a test fails on an earlier build.
func Mastbot(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("MASTBOT_TEST_BINARY"); path != "" {
		return path
	}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return Build(t, "./cmd/mastbot", "-race")
	}
	return Build(t, "./cmd/mastbot")
}

// Process is a child process, whose output can be waited for.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
	grew   chan struct{} // closed and replaced at each write, to wake Await
}

// Spawn starts a program with nothing in its environment but PATH, HOME, GORACE and env. It is killed when the test ends.
// The test then fails if the program raced or panicked. A failed test logs the end of its output, unless an argument
// is "export", since that output is the audit log.
func Spawn(t testing.TB, env []string, program string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, cmd: exec.Command(program, args...), exited: make(chan struct{}), grew: make(chan struct{})}
	// Without this GORACE, a program that has the race detector sleeps for a second as it exits.
	p.cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "GORACE=atexit_sleep_ms=0"}, env...)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = p, p, time.Second
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if strings.Contains(p.Output(), "DATA RACE") || strings.Contains(p.Output(), "panic:") {
			t.Errorf("%s raced or panicked:\n%s", program, p.Output())
		} else if output := p.Output(); t.Failed() && !slices.Contains(args, "export") {
			t.Logf("%s wrote:\n%s", filepath.Base(program), output[max(0, len(output)-3000):])
		}
	})
	return p
}

// Write collects the process's standard output and standard error. It does not write to the process.
func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.grew)
	p.grew = make(chan struct{})
	return p.output.Write(data)
}

// Output is all that the process has written.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Await waits for the process to write text, and reports false if it exits first.
func (p *Process) Await(text string) bool {
	p.t.Helper()
	for limit := time.After(Patience); ; {
		p.mu.Lock()
		grew, found := p.grew, bytes.Contains(p.output.Bytes(), []byte(text))
		p.mu.Unlock()
		if found {
			return true
		}
		select {
		case <-grew:
		case <-p.exited:
			return strings.Contains(p.Output(), text)
		case <-limit:
			p.t.Fatalf("the process never wrote %q", text)
		}
	}
}

// PID is the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill ends the process as kill -9 does.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.exited
}

// Wait waits for the process to exit, and returns its exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatal("the process did not exit")
	}
	return p.cmd.ProcessState.ExitCode()
}
