// Package rig runs the built mastbot for tests and benchmarks: real processes, with a real MCP server, against
// loopback stand-ins for Slack and the models.
//
// A test fails if the Slack stand-in finds anything malformed in what a bot sends. Start with [New], then
// [World.Start] and [World.Ask].
package rig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/slackui"
)

// Patience is how long a test waits for something that should happen.
// MASTBOT_TEST_PATIENCE shortens it, so that a failing test fails sooner.
var Patience = func() time.Duration {
	chosen, _ := time.ParseDuration(os.Getenv("MASTBOT_TEST_PATIENCE"))
	return cmp.Or(chosen, 90*time.Second)
}()

// These are the Slack IDs of people and channels, and the bots' API token. By default Ana, Ben, Cy and Dee are the
// approvers, and cards go to Approvals. Sam is a member of the workspace whom the configuration does not list.
const (
	Ana = "U0ANA"
	Ben = "U0BEN"
	Cy  = "U0CY"
	Dee = "U0DEE"
	Sam = "U0SAM"

	Approvals = "C0APPROVE"
	Incidents = "C0INCIDENT"
	Prod      = "C0PROD"

	APIToken = "an-api-token-for-tests"
)

// Options vary a World. The zero value gives Socket Mode, four approvers and one Redis.
type Options struct {
	// HTTP has Slack deliver by HTTP, in place of Socket Mode.
	HTTP  bool
	Redis *redistest.Server
	// Config is YAML to add at the top level of mastbot.yaml, and Policy is YAML to add under its policy key.
	Config, Policy string
	// Agent holds further keys to go under agent, each after a comma, as in ", provider: openai".
	Agent string
	// Servers replaces what is under mcp_servers.
	Servers string
	// Env is added to the environment of every bot and command.
	Env []string
	// Binary is the path of the mastbot to run. By default it is built from this module.
	Binary string
}

// World is everything around the bot in one test: Slack, Redis, a model, the tools and a configuration file.
type World struct {
	Options
	T     testing.TB
	Slack *slacksim.Sim
	// Model stands in for every model provider, and answers as the test has scripted.
	Model *Model
	// Tools tells the MCP server's processes, which reach it at RIG_URL, what to offer and answer. It counts their runs.
	Tools *Tools
	// File is the configuration's path.
	File string
}

// New sets up a World with no bot in it. The test fails if Slack refuses anything that a bot sends.
func New(t testing.TB, o Options) *World {
	t.Helper()
	if o.Redis == nil {
		o.Redis = redistest.Any(t)
	}
	if o.Binary == "" {
		o.Binary = Mastbot(t)
	}
	sim, err := slacksim.Start(slices.Collect(maps.Keys(slackui.Scopes())))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		sim.Close()
		if len(sim.Violations()) > 0 {
			t.Errorf("Slack refused: %q", sim.Violations())
		}
	})
	for _, id := range []string{Ana, Ben, Cy, Dee, Sam} {
		sim.SetUser(slacksim.User{ID: id})
	}
	for _, id := range []string{Approvals, Incidents, Prod} {
		sim.SetChannel(slacksim.Channel{ID: id})
	}
	w := &World{
		Options: o, T: t, Slack: sim, Model: NewModel(t), Tools: NewTools(t),
		File: filepath.Join(t.TempDir(), "mastbot.yaml"),
	}
	w.Configure(o.Config, o.Policy)
	return w
}

// Configure rewrites the configuration, for the bots that start from now on. Its arguments are YAML, as in Options.
// Unless the test gives its own, there is one MCP server named ops, four approvers, and get_* is read-only.
func (w *World) Configure(config, policy string) {
	w.T.Helper()
	servers := w.Servers
	if servers == "" {
		servers = fmt.Sprintf("ops: {command: %q, env: {RIG_URL: '${RIG_URL}'}}", Build(w.T, "./internal/standin/rig/mcpserver"))
	}
	if !strings.Contains(config, "approvers:") {
		config += "\napprovers: {ana: U0ANA, ben: U0BEN, cy: U0CY, dee: U0DEE}"
	}
	if !strings.Contains(policy, "read_only:") {
		policy += "\nread_only: ['get_*']"
	}
	indent := strings.NewReplacer("\n", "\n  ").Replace
	// The braces in the instruction would trip a bot that let ADK treat it as a template.
	w.Write(fmt.Sprintf("agent: {model: gemini-test, instruction: 'Braces {stay} text.'%s}\nmcp_servers:\n  %s\n%s\npolicy:\n  channel: %s\n  %s\n",
		w.Agent, indent(servers), config, Approvals, indent(policy)))
}

// Write replaces the whole configuration.
func (w *World) Write(text string) {
	w.T.Helper()
	w.Must(os.WriteFile(w.File, []byte(text), 0o600))
}

// Must fails the test on an error.
func (w *World) Must(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}

// Environ is a bot's environment, with more at its end. Its short MASTBOT_LEASE lets a replica soon take over the work
// of one that was killed.
func (w *World) Environ(more ...string) []string {
	transport := "SLACK_APP_TOKEN=" + w.Slack.AppToken
	if w.HTTP {
		transport = "SLACK_SIGNING_SECRET=" + w.Slack.SigningSecret
	}
	return slices.Concat([]string{
		transport, "SLACK_BOT_TOKEN=" + w.Slack.BotToken, "SLACK_API_URL=" + w.Slack.URL,
		"REDIS_URL=" + w.Redis.URL,
		fmt.Sprint("MASTBOT_REDIS_VOLATILE=", w.Redis.Client == nil), // true for the embedded store
		"GEMINI_API_KEY=a-model-key-for-tests", "GOOGLE_GEMINI_BASE_URL=" + w.Model.URL,
		"RIG_URL=" + w.Tools.URL,
		"OPENAI_API_KEY=another-model-key", "OPENAI_BASE_URL=" + w.Model.URL,
		"ANTHROPIC_API_KEY=a-third-model-key", "ANTHROPIC_BASE_URL=" + w.Model.URL,
		"MASTBOT_LISTEN=127.0.0.1:0", "MASTBOT_LEASE=2s", "MASTBOT_API_TOKEN=" + APIToken,
	}, w.Env, more)
}

// Bot is a running replica.
type Bot struct {
	*Process
	URL string
}

// Events is where the bot takes Slack's payloads over HTTP.
func (b *Bot) Events() string { return b.URL + "/slack/events" }

// listening finds the address in a bot's log, as in "listen":"127.0.0.1:40123".
var listening = regexp.MustCompile(`"listen":"([^"]+)"`)

// Start starts a replica and waits until Slack can reach it. Over HTTP, Slack then sends everything to it.
// env holds further variables for this replica alone, each as NAME=value.
func (w *World) Start(env ...string) *Bot {
	w.T.Helper()
	sockets := w.Slack.Sockets()
	b := w.TryStart(env...)
	if b.URL == "" {
		w.T.Fatal("mastbot did not start")
	}
	if w.HTTP {
		w.Slack.SetEndpoints(b.Events())
	} else {
		const socketsPerReplica, socketsPerApp = 2, 10
		want := min(sockets+socketsPerReplica, socketsPerApp)
		w.Until("the bot to connect", func() bool { return w.Slack.Sockets() >= want })
	}
	return b
}

// TryStart starts a replica. Its URL is "" if it exited instead.
func (w *World) TryStart(env ...string) *Bot {
	w.T.Helper()
	b := &Bot{Process: Spawn(w.T, w.Environ(env...), w.Binary, "serve", "--config", w.File)}
	if b.Await("mastbot is running") {
		b.URL = "http://" + listening.FindStringSubmatch(b.Output())[1]
	}
	return b
}

// Restart kills a lone replica as kill -9 does, and starts another.
func (w *World) Restart(b *Bot, env ...string) *Bot {
	w.T.Helper()
	b.Kill()
	w.Until("the sockets to close", func() bool { return w.Slack.Sockets() == 0 })
	return w.Start(env...)
}

// Command runs mastbot in the bots' environment, and returns its output and exit code.
func (w *World) Command(args ...string) (string, int) {
	w.T.Helper()
	p := Spawn(w.T, w.Environ(), w.Binary, args...)
	code := p.Wait()
	return p.Output(), code
}

// Audit exports the audit log, without the records of the policies that bots started with.
func (w *World) Audit() []approval.Record {
	w.T.Helper()
	return slices.DeleteFunc(w.WholeAudit(), func(r approval.Record) bool { return r.Event == approval.EventPolicyChanged })
}

// WholeAudit exports the audit log.
func (w *World) WholeAudit() (records []approval.Record) {
	w.T.Helper()
	output, code := w.Command("audit", "export")
	if code != 0 {
		w.T.Fatal(output)
	}
	for line := range strings.Lines(output) {
		records = append(records, approval.Record{})
		w.Must(json.Unmarshal([]byte(line), &records[len(records)-1]))
	}
	return records[:len(records)-1] // the last line is the export's trailer
}

// Fetch makes a request to a bot, with the API token unless another is given, and returns the status and body.
func (b *Bot) Fetch(method, path, body string, token ...string) (int, string) {
	b.t.Helper()
	request, err := http.NewRequest(method, b.URL+path, strings.NewReader(body))
	if err != nil {
		b.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+cmp.Or(append(token, APIToken)...))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		b.t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

// Metric waits until the bot's metrics hold a line.
func (b *Bot) Metric(line string) {
	b.t.Helper()
	redistest.Eventually(b.t, "the metric "+line, func() bool {
		_, metrics := b.Fetch("GET", "/metrics", "")
		return strings.Contains(metrics, "\n"+line+"\n")
	})
}

// ServeMCP starts the MCP server over HTTP, on a port, and waits until it listens.
func (w *World) ServeMCP(port int) *Process {
	w.T.Helper()
	address := fmt.Sprint("127.0.0.1:", port)
	p := Spawn(w.T, []string{"RIG_URL=" + w.Tools.URL}, Build(w.T, "./internal/standin/rig/mcpserver"), address)
	redistest.Eventually(w.T, "the MCP server to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return p
}
