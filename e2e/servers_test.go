//go:build unix

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

func TestAnApprovedCallDoesNotWaitForHungModels(t *testing.T) {
	w, _ := start(t, rig.Options{})
	w.Ask(ana, scale(2))
	card := w.Card(1)
	var hung atomic.Int32
	release := make(chan struct{})
	defer close(release)
	w.Model.Fail(func() int {
		hung.Add(1)
		<-release
		return 0
	})
	for range 200 {
		w.Ask(ben)
	}
	redistest.Eventually(t, "every place to be taken", func() bool { return hung.Load() >= 128 })
	w.Click(ana, card, "Approve")
	w.Shows(card, "*succeeded*")
	w.Ran(scaledTo2)
}

func overHTTP(t *testing.T, policy string) (w *rig.World, port int) {
	t.Parallel()
	port = redistest.FreePort(t)
	return rig.New(t, rig.Options{Servers: fmt.Sprintf("ops: {url: 'http://127.0.0.1:%d'}", port), Policy: policy}), port
}

func TestTheBotStartsWithoutAServerAndItsCallsWait(t *testing.T) {
	w, port := overHTTP(t, "deny: [{tools: [wipe]}]")
	server := w.ServeMCP(port)
	bot := w.Start()
	thread := w.Ask(ana, scale(2))
	card := w.Card(1)
	server.Kill()
	bot = w.Restart(bot)
	contains(t, bot.Output(), "starting without an MCP server")
	bot.Metric(`mastbot_mcp_server_up{server="ops"} 0`)
	w.Click(ana, card, "Approve")
	w.Shows(card, "*approved*")
	w.ServeMCP(port)
	w.Finished(thread, "succeeded")
	w.Ran(scaledTo2)
}

func TestACallerIsToldThatAServerIsDown(t *testing.T) {
	t.Parallel()
	servers := fmt.Sprintf("ops: {url: 'http://127.0.0.1:%d'}", redistest.FreePort(t))
	client := rig.New(t, rig.Options{Servers: servers, Config: rig.Callers}).Start().Connect(rig.Token("ci"))
	contains(t, client.InitializeResult().Instructions, "The server ops cannot be reached")
	contains(t, client.Call("scale", twoReplicas), "Not run", "The server ops cannot be reached")
}

func TestAMisspeltToolIsCaughtWhenItsServerAnswers(t *testing.T) {
	w, port := overHTTP(t, "deny: [{tools: [wype]}]")
	bot := w.Start()
	w.ServeMCP(port)
	if bot.Wait() == 0 {
		t.Fatal("the bot went on")
	}
	contains(t, bot.Output(), `no tool is named "wype"`)
}

func TestAServerThatHangsAtStartIsNamed(t *testing.T) {
	_, bot := start(t, rig.Options{Servers: "mute: {command: sh, args: [-c, 'cat >/dev/null']}"})
	contains(t, bot.Output(), "starting without an MCP server", "mute")
}

// frontedBy puts a handler before the MCP server, which answers a request itself by returning true.
func frontedBy(t *testing.T, front func(w http.ResponseWriter, r *http.Request, body string) bool) *rig.World {
	t.Parallel()
	port := redistest.FreePort(t)
	behind := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", port)})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if !front(w, r, string(body)) {
			behind.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	w := rig.New(t, rig.Options{Servers: "ops: {url: '" + server.URL + "'}"})
	w.ServeMCP(port)
	w.Start()
	return w
}

func TestAServerThatForgotItsSessionIsGivenANewOne(t *testing.T) {
	var latest, forgotten atomic.Value
	w := frontedBy(t, func(w http.ResponseWriter, r *http.Request, _ string) bool {
		session := r.Header.Get("Mcp-Session-Id")
		latest.Store(session)
		if session != forgotten.Load() {
			return false
		}
		w.Header().Set("Content-Type", "application/json") // as the Python SDK answers
		w.WriteHeader(http.StatusNotFound)
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":"server-error","error":{"code":-32600,"message":"Session not found"}}`)
		return true
	})
	forgotten.Store(latest.Load())
	approveOnce(w)
}

func TestACallThatIsTurnedAwayLapses(t *testing.T) {
	var status, sent atomic.Int32
	w := frontedBy(t, func(w http.ResponseWriter, _ *http.Request, body string) bool {
		if !strings.Contains(body, "tools/call") {
			return false
		}
		sent.Add(1)
		w.WriteHeader(int(status.Load()))
		return true
	})
	for i, code := range []int32{401, 403, 404, 429} {
		status.Store(code)
		w.Ask(ana, scale(i))
		w.Click(ana, w.Card(i+1), "Approve")
		w.Shows(w.Card(i+1), "*lapsed*", "Nothing was run")
		if times := sent.Swap(0); times != 1 {
			t.Errorf("after a %d, the call was sent %d times", code, times)
		}
	}
	w.Ran()
}

func TestAHugeReadOrALogLineLeavesARunningCallAlone(t *testing.T) {
	w, _ := start(t, rig.Options{})
	began, finish := make(chan struct{}), make(chan struct{})
	w.Tools.Do(func(run rig.Run) rig.Answer {
		if run.Tool == "scale" {
			close(began)
			<-finish
			return rig.Answer{Text: "done"}
		}
		return rig.Answer{Text: "twenty million bytes", Repeat: 1_000_000, Log: "listening…\n{\"level\":30}\n"}
	})
	w.Ask(ana, scale(2))
	w.Click(ana, w.Card(1), "Approve")
	<-began
	read := w.Ask(ben, rig.Call("get_deployment", nil), rig.Say("I read it"))
	w.Reply(read.Message, "I read it")
	close(finish)
	w.Shows(w.Card(1), "*succeeded*")
	heard, _ := w.Model.Heard(read.Plan)
	contains(t, jsonval.Compact(heard), "twenty million bytes", "The result was 20000")
}

func TestSIGHUPLetsARunningCallFinish(t *testing.T) {
	if signal.Ignored(syscall.SIGHUP) { // The bot would inherit that from nohup. It does not inherit a handler.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	w, bot := start(t, rig.Options{})
	began, release := holdTool(w)
	w.Ask(ana, scale(2))
	w.Click(ana, w.Card(1), "Approve")
	<-began
	bot.Signal(syscall.SIGHUP)
	bot.Await("stopping")
	release()
	if bot.Wait() != 0 {
		t.Fatal("the exit was not clean")
	}
	w.Logged("requested approved started succeeded")
}

func TestTheBotsEnvironmentShowsNoSecret(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows it as a file")
	}
	w, bot := start(t, rig.Options{})
	shown, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", bot.PID())) // root may still open it
	lacks(t, string(shown), w.Slack.BotToken, w.Slack.AppToken, rig.APIToken, "a-model-key-for-tests")
	approveOnce(w)
}
