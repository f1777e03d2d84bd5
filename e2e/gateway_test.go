//go:build unix

package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/tool"
	"google.golang.org/adk/v2/tool/mcptoolset"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/agent/tree"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/internal/text/jsonval"
)

var twoReplicas = rig.Args{"deployment": "web", "replicas": 2}

// filesWorld is a bot with no agent and no model key, before the real filesystem server.
func filesWorld(t *testing.T, policy string) (_ *rig.World, _ *rig.Bot, folder string) {
	folder = t.TempDir()
	w := rig.New(t, rig.Options{Env: []string{"GEMINI_API_KEY="}})
	w.Write(fmt.Sprintf("mcp_servers: {files: {command: %q, args: [%q]}}\napprovers: {ana: U0ANA, ben: U0BEN}\n%s\npolicy:\n  channel: %s\n  read_only: ['read_*']\n  %s\n",
		redistest.Need(t, "mcp-server-filesystem"), folder, rig.Callers, rig.Approvals, policy))
	return w, w.Start(), folder
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	if got, _ := os.ReadFile(path); string(got) != want {
		t.Fatalf("%s holds %q, want %q", filepath.Base(path), got, want)
	}
}

// changeFiles has a client write a real file four times: approved at once, approved after the hold, edited, and rejected.
func changeFiles(w *rig.World, t *testing.T, folder string, call func(string, rig.Args) string) {
	path := filepath.Join(folder, "notes.txt")
	write := func(content string) rig.Args { return rig.Args{"path": path, "content": content} }
	outcome := rig.Outcome(call, "write_file", write("one"))
	contains(t, w.Card(1).String(), "Asked by the agent `ci`, for ana", "mastbot runs this")
	w.Click(ben, w.Card(1), "Approve")
	contains(t, <-outcome, "Successfully wrote")
	holds(t, path, "one")

	held := call("write_file", write("two"))
	contains(t, held, "has not run yet", "mastbot_wait")
	holds(t, path, "one")
	w.Click(ben, w.Card(2), "Approve")
	contains(t, <-rig.Outcome(call, "mastbot_wait", rig.Args{"id": rig.WaitingID(held), "attempt": 1}), "Successfully wrote")
	holds(t, path, "two")

	outcome = rig.Outcome(call, "write_file", write("three"))
	w.Edit(ben, w.Card(3), "content", "ben's three")
	contains(t, <-outcome, "edited this call", "s three", "Successfully wrote")

	outcome = rig.Outcome(call, "write_file", write("four"))
	w.Reject(ben, w.Card(4), "leave it alone")
	contains(t, <-outcome, "a person rejected it", "leave it alone")
	contains(t, call("write_file", write("four")), "was rejected less than ten minutes ago")
	contains(t, call("read_text_file", rig.Args{"path": path}), "s three")
	holds(t, path, "ben's three")
}

func TestTheGoClientChangesFilesThroughTheGateway(t *testing.T) {
	t.Parallel()
	w, bot, folder := filesWorld(t, "")
	changeFiles(w, t, folder, bot.Connect(rig.Token("ci")).Call)
	post(w, ana, rig.Message{Text: "@mastbot hello"})
	w.Whisper(ana, "I host no agent")
	lacks(t, bot.Output(), rig.Token("ci"))
}

// typeScriptClient makes the call on each line of its input, with the official SDK, and prints the result on one line.
const typeScriptClient = `
const {Client} = require('@modelcontextprotocol/sdk/client/index.js');
const {StreamableHTTPClientTransport} = require('@modelcontextprotocol/sdk/client/streamableHttp.js');
(async () => {
  const client = new Client({name: 'test', version: '1'});
  await client.connect(new StreamableHTTPClientTransport(new URL(process.argv[1]), {requestInit: {headers: {Authorization: 'Bearer ' + process.argv[2]}}}));
  await client.listTools();
  for await (const line of require('readline').createInterface({input: process.stdin})) {
    console.log(JSON.stringify(await client.callTool(JSON.parse(line), undefined, {onprogress() {}})));
  }
})();`

func TestTheTypeScriptClientChangesFilesThroughTheGateway(t *testing.T) {
	t.Parallel()
	w, bot, folder := filesWorld(t, "")
	node := exec.CommandContext(t.Context(), redistest.Need(t, "node"), "-e", typeScriptClient, bot.URL+"/mcp", rig.Token("ci"))
	node.Env = []string{rig.NodePath(t)}
	node.Stderr = os.Stderr
	in, _ := node.StdinPipe()
	out, _ := node.StdoutPipe()
	w.Must(node.Start())
	t.Cleanup(func() { _ = node.Wait() })
	lines := bufio.NewReader(out)
	changeFiles(w, t, folder, func(tool string, args rig.Args) string {
		_, _ = fmt.Fprintln(in, jsonval.Compact(rig.Args{"name": tool, "arguments": args}))
		line, _ := lines.ReadString('\n')
		return line
	})
}

func TestACallThatIsSentAgainAfterEachNotYetMakesOneCardAndOneRun(t *testing.T) {
	w, bots := replicas(t, 3, rig.Options{Config: strings.Replace(rig.Callers, "hold: 2s", "hold: 50ms", 1)})
	clients := []rig.Client{bots[0].Connect(rig.Token("ci")), bots[1].Connect(rig.Token("ci")), bots[2].Connect(rig.Token("ci"))}
	for i := range 20 {
		contains(t, clients[i%3].Call("scale", twoReplicas), "has not run yet")
	}
	w.Click(ben, w.Card(1), "Approve")
	w.Shows(w.Card(1), "*succeeded*")
	contains(t, clients[0].Call("scale", twoReplicas), "was not run again", "done")
	w.Ran(scaledTo2)
	w.Logged("requested approved started succeeded")
}

func TestACallWhoseReplicaDiedJoinsItsRequest(t *testing.T) {
	w, bots := replicas(t, 2, rig.Options{Config: twoCallers})
	rig.Outcome(bots[0].Connect(rig.Token("a")).Call, "scale", twoReplicas)
	card := w.Card(1)
	bots[0].Kill()
	heard := rig.Outcome(bots[1].Connect(rig.Token("a")).Call, "scale", twoReplicas)
	w.Must(w.Slack.As(ben).Via(bots[1].Events()).Click(card, "Approve"))
	contains(t, <-heard, "same call", "done")
	w.Logged("requested approved started succeeded")
}

// resender loses the first answer to a tool call, once that has begun to arrive.
type resender struct {
	http.RoundTripper
	calls atomic.Int32
}

func (r *resender) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.RoundTripper.RoundTrip(request)
	if err == nil && request.Header.Get("Mcp-Method") == "tools/call" && r.calls.Add(1) == 1 {
		_, _ = io.Copy(io.Discard, response.Body)
		return nil, errors.Join(response.Body.Close(), io.EOF)
	}
	return response, err
}

func TestADKsToolsetResendsAndNothingRunsTwice(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.Callers, Policy: "on_mutation: apply"})
	wire := &resender{RoundTripper: rig.Bearer(rig.Token("ci"))}
	set, err := mcptoolset.New(mcptoolset.Config{Transport: &mcp.StreamableClientTransport{Endpoint: bot.URL + "/mcp", HTTPClient: &http.Client{Transport: wire}}})
	w.Must(err)
	own, err := llmagent.New(llmagent.Config{Name: "theirs", Toolsets: []tool.Toolset{set}})
	w.Must(err)
	result, err := tree.Reader{Root: own}.Read(t.Context(), approval.Call{Tool: "scale", Args: twoReplicas})
	contains(t, fmt.Sprint(result, err), "has not run yet")
	contains(t, w.Card(1).String(), "This repeats", "*succeeded*, as the agent was told")
	if wire.calls.Load() != 2 {
		t.Fatalf("it was sent %d times", wire.calls.Load())
	}
	w.Ran(scaledTo2)
}

func TestKillingAReplicaLosesNothingOrSaysSo(t *testing.T) {
	w, bots := replicas(t, 1, rig.Options{Config: rig.Callers})
	lost := rig.Outcome(bots[0].Connect(rig.Token("ci")).Call, "scale", twoReplicas)
	card := w.Card(1)
	bots[0].Kill() // it holds the call
	<-lost
	runner := w.Start()
	w.Click(ben, card, "Approve")
	w.Shows(card, "*succeeded*")
	contains(t, runner.Connect(rig.Token("ci")).Call("scale", twoReplicas), "was not run again", "done")

	began, _ := holdTool(w)
	id := rig.WaitingID(runner.Connect(rig.Token("ci")).Call("step", rig.Args{"name": "a"}))
	w.Click(ben, w.Card(2), "Approve")
	<-began
	client := w.Start().Connect(rig.Token("ci"))
	runner.Kill()
	contains(t, <-rig.Outcome(client.Call, "mastbot_wait", rig.Args{"id": id}), "ERROR: Outcome unknown")
	w.Shows(w.Card(2), "*unknown*")
	contains(t, client.Call("step", rig.Args{"name": "a"}), "ERROR", "unknown")
	w.Ran(scaledTo2, "step(name=a)")
}

func TestARepeatOfAnUncollectedOutcomeAsksEvenUnderApply(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.Callers, Policy: "rules: [{tools: [scale], on_mutation: apply}]"})
	client := bot.Connect(rig.Token("ci"))
	_, release := holdTool(w)
	contains(t, client.Call("scale", twoReplicas), "still running")
	release()
	bot.Await(`"msg":"succeeded"`)
	other := rig.WaitingID(client.Call("step", rig.Args{"name": "a"}))
	client.Call("scale", twoReplicas)
	contains(t, w.Card(2).String(), "This repeats", "never collected", "also asked for `step(name=a)`")
	contains(t, client.Call("mastbot_withdraw", rig.Args{"id": other}), "withdrawn")
	w.Shows(w.Card(1), "*withdrawn*")
	bot.Metric(`mastbot_rule_events_total{caller="ci",event="requested",rule="rules[0]"} 2`)
	w.Ran(scaledTo2)
}

func TestTheGatewayKeepsEachCallerToItsOwn(t *testing.T) {
	w, bot := start(t, rig.Options{Config: rig.Callers, Policy: "requester_may_approve: false\ndeny: [{tools: [wipe], when: \"server == 'ops' && caller == 'ci' && requester == 'ana'\"}]"})
	ci, other := bot.Connect(rig.Token("ci")), bot.Connect(rig.Token("other"))
	id := rig.WaitingID(ci.Call("scale", twoReplicas))
	listed, err := other.ListTools(t.Context(), nil)
	w.Must(err)
	lacks(t, jsonval.Compact(listed), "scale")
	contains(t, other.Call("get_deployment", nil), "no tool named")
	contains(t, other.Call("mastbot_wait", rig.Args{"id": id})+other.Call("mastbot_withdraw", rig.Args{"id": id}), "no request with that ID.ERROR: You have no request")
	contains(t, ci.Call("wipe", nil), "denied by policy")
	contains(t, ci.Call("scale", rig.Args{"replica": 2}), "Not run", "replica")
	w.Click(ana, w.Card(1), "Approve")
	w.Whisper(ana, "You are the requester")
	w.Tools.Do(func(rig.Run) rig.Answer {
		return rig.Answer{Text: "it is " + w.Slack.BotToken, Structured: `{"id":812345678901234567}`}
	})
	_, raw := bot.Fetch("POST", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"get_deployment"}}`, rig.Token("ci"))
	contains(t, raw, "812345678901234567", "it is ••••")

	for token, origin := range map[string]string{"wrong": "", rig.Token("ana"): "", rig.APIToken: "", rig.Token("ci"): "https://elsewhere.example.com"} {
		request, _ := http.NewRequest(http.MethodPost, bot.URL+"/mcp", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`))
		request.Header.Set("Origin", origin)
		response, err := rig.Bearer(token).RoundTrip(request)
		w.Must(errors.Join(err, response.Body.Close()))
		if response.StatusCode != map[bool]int{true: 401, false: 403}[origin == ""] {
			t.Errorf("%s from %q got %d", token, origin, response.StatusCode)
		}
	}
	w.Ran()
}

func TestAPersonalTokenLastsWhileItsOwnerQualifies(t *testing.T) {
	w, bot := start(t, rig.Options{Redis: redistest.Real(t), Config: "personal_tokens: {who: [ana, ben]}", Env: []string{"MASTBOT_URL=https://mastbot.example.com"}})
	connect := func(user string) string {
		return regexp.MustCompile(`mastbot_\w+`).FindString(w.Slash(user, "connect"))
	}
	works := func(token string) bool {
		status, _ := bot.Fetch("GET", "/v1/requests/none", "", token)
		return status != 401
	}
	contains(t, w.Slash(cy, "connect"), "You may not")
	first, anas, bens := connect(ana), connect(ana), connect(ben)
	rig.Outcome(bot.Connect(anas).Call, "scale", twoReplicas)
	contains(t, w.Card(1).String(), "`personal:ana`, for ana")
	w.Reject(ben, w.Card(1), "")
	lacks(t, everything(w)+bot.Output(), anas)
	backup := w.Redis.Backup()
	w.Slash(ana, "disconnect")
	if works(first) || works(anas) || !works(bens) {
		t.Fatal("the wrong tokens work")
	}
	w.Slack.SetUser(slacksim.User{ID: ben, Deleted: true})
	redistest.Eventually(t, "a leaver's token to end", func() bool { return !works(bens) })
	w.Redis.Restore(backup)
	w.Said(rig.Approvals, "Redis lost recent data")
	if works(anas) {
		t.Fatal("a restore brought a token back")
	}
}

func TestReadsShareTheirConnectionsToAServer(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "texts"}, nil)
	server.AddTool(&mcp.Tool{Name: "get_text", InputSchema: rig.Args{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "a text"}}}, nil
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	heard, ended := make(chan struct{}), make(chan error)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler.ServeHTTP(w, r)
		if r.Header.Get("Mcp-Method") != "tools/call" {
			return
		}
		<-heard // the stream ends only after the caller has its result
		select {
		case <-r.Context().Done():
		case <-time.After(100 * time.Millisecond):
		}
		ended <- r.Context().Err()
	}))
	t.Cleanup(upstream.Close)
	bot := rig.New(t, rig.Options{Config: rig.Callers, Servers: "texts: {url: '" + upstream.URL + "'}"}).Start()
	contains(t, bot.Connect(rig.Token("ci")).Call("get_text", nil), "a text")
	close(heard)
	if err := <-ended; err != nil {
		t.Fatal("the connection was closed, so the next read needs a new one:", err)
	}
}
