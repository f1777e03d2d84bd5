//go:build bench

package bench

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mastbot/mastbot/internal/callers/client"
	"github.com/mastbot/mastbot/internal/callers/wire"
	"github.com/mastbot/mastbot/internal/standin/redistest"
	"github.com/mastbot/mastbot/internal/standin/rig"
	"github.com/mastbot/mastbot/internal/work"
)

// A read over HTTP: straight to its server, through a bare relay on the Go SDK, through the gateway, and through a plain proxy.
func BenchmarkGatewayRead(b *testing.B) {
	random := rand.New(rand.NewPCG(3, 4))
	texts := map[string]string{"get_small": prose(random, 200), "get_large": prose(random, 1_000_000)}
	server := mcp.NewServer(&mcp.Implementation{Name: "texts"}, nil)
	for name, text := range texts {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: rig.Args{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
		})
	}
	direct := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	b.Cleanup(direct.Close)
	address := fmt.Sprint("127.0.0.1:", redistest.FreePort(b))
	rig.Spawn(b, nil, rig.Build(b, "./bench/relay"), direct.URL, address).Await("relaying")
	connect := func(url string) rig.Client {
		session := must(mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(ctx, &mcp.StreamableClientTransport{Endpoint: url}, nil))
		b.Cleanup(func() { _ = session.Close() })
		return rig.Client{ClientSession: session}
	}
	bot := rig.New(b, rig.Options{Binary: release(b), Config: rig.Callers, Servers: "texts: {url: '" + direct.URL + "'}"}).Start()
	clients := []rig.Client{connect(direct.URL), connect("http://" + address), bot.Connect(rig.Token("ci")), connect("http://" + address + "/proxy")}
	for tool, samples := range map[string]int{"get_small": 3001, "get_large": 41} {
		var contenders []func() time.Duration
		for _, client := range clients {
			contenders = append(contenders, func() time.Duration {
				return timed(func() {
					if got := client.Call(tool, nil); got != texts[tool] {
						b.Fatalf("%.200s", got)
					}
				})
			})
		}
		ms := medians(samples, contenders...)
		b.ReportMetric(ms[0], tool+"-direct-ms")
		b.ReportMetric(ms[1]-ms[0], tool+"-relay-adds-ms")
		b.ReportMetric(ms[2]-ms[0], tool+"-gateway-adds-ms")
		b.ReportMetric(ms[3]-ms[0], tool+"-proxy-adds-ms")
	}
}

func BenchmarkHeldCalls(b *testing.B) {
	const callers, each, decided = 100, 50, 40
	w := rig.New(b, rig.Options{Binary: release(b), Config: rig.ManyCallers(callers), Env: []string{"MASTBOT_LEASE=15s"}})
	bot, heard := w.Start(), make(chan time.Time, callers*each)
	for n := range callers * each {
		body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"step","arguments":{"n":%d}}}`, n)
		request := must(http.NewRequest(http.MethodPost, bot.URL+"/mcp", strings.NewReader(body)))
		response, err := rig.Bearer(rig.Token(fmt.Sprint("a", n%callers))).RoundTrip(request) //nolint:bodyclose // its reader closes it
		w.Must(err)
		go func() {
			_, _ = io.Copy(io.Discard, response.Body)
			heard <- time.Now()
			_ = response.Body.Close()
		}()
	}
	w.Card(callers * each)
	var waits []float64
	for _, card := range w.Cards()[:decided] {
		clicked := time.Now()
		w.Click(rig.Ana, card, "Approve")
		waits = append(waits, (<-heard).Sub(clicked).Seconds()*1000)
	}
	slices.Sort(waits)
	b.ReportMetric(waits[decided/2], "click-to-result-ms")
	b.ReportMetric(waits[decided-1], "slowest-ms")
	b.ReportMetric(mebibytes(bot, "VmHWM"), "peak-MiB")
}

// A whole run of the hook's process, for a call that needs no card, and an API round under apply.
func BenchmarkHookAndAPI(b *testing.B) {
	w := rig.New(b, rig.Options{Binary: release(b), Config: rig.Callers, Policy: "on_mutation: apply\nleave_to_agent: [{when: \"call_effect in ['read', 'local']\"}]"})
	bot, home := w.Start(), b.TempDir()
	hook := func(command func() string) func() time.Duration {
		return func() time.Duration {
			cmd := exec.Command(w.Binary, "hook", "claude-code")
			cmd.Env = []string{"MASTBOT_URL=" + bot.URL, "MASTBOT_TOKEN=" + rig.Token("ci"), "HOME=" + home}
			cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": %q}}`, command()))
			return timed(func() { must(0, cmd.Run()) })
		}
	}
	caller := client.Client{URL: bot.URL, Token: rig.Token("other")}
	ms := medians(41, hook(func() string { return "git diff --stat && npm test 2>&1 | tail" }), hook(work.NewToken), func() time.Duration {
		return timed(func() {
			var answer wire.Answer
			must(0, caller.Do(ctx, "POST", "/requests", wire.Question{Key: work.NewToken(), Tool: "deploy_web"}, &answer))
			must(0, caller.Do(ctx, "POST", "/requests/"+answer.ID+"/claim", wire.Claim{Nonce: "n"}, new(wire.Permission)))
			must(0, caller.Do(ctx, "POST", "/requests/"+answer.ID+"/result", wire.Result{Nonce: "n", State: "succeeded"}, new(wire.Answer)))
		})
	})
	b.ReportMetric(ms[0], "hook-left-ms")
	b.ReportMetric(ms[1], "hook-applied-ms")
	b.ReportMetric(ms[2], "api-ask-claim-report-ms")
}

// A small read through the gateway: with a fixed token, with a JWT, and as a person who is signed in to the server.
func BenchmarkReadByIdentity(b *testing.B) {
	address := fmt.Sprint("127.0.0.1:", redistest.FreePort(b))
	provider := rig.NewProvider(b, "http://"+address, time.Hour)
	server := rig.NewGuarded(b, provider)
	w := rig.New(b, rig.Options{
		Binary: release(b), Redis: redistest.Real(b), Env: []string{"MASTBOT_URL=http://" + address, "MASTBOT_KEY=" + strings.Repeat("k", 32), "MASTBOT_LISTEN=" + address},
		Servers: fmt.Sprintf("own: {url: %q, oauth: {as: person}}", server.URL), Config: "personal_tokens: {who: [ana]}",
	})
	bot := w.Start()
	w.SignIn(provider, rig.Ana, "own", "ana")
	personal := regexp.MustCompile(`mastbot_\w+`).FindString(w.Slash(rig.Ana, "connect"))
	jwt := provider.Tokens()[0]
	// The same server once more, behind a fixed header.
	w.Servers += fmt.Sprintf("\nfixed: {url: %q, prefix: fixed_, headers: {Authorization: 'Bearer %s'}}", server.URL, jwt)
	w.Configure(fmt.Sprintf(`personal_tokens: {who: [ana]}
issuers: {company: {url: %q, audience: %q}}
callers: {ci: {token_sha256: %s}, job: {issuer: company, when: "claims.sub == 'ana'"}}`, provider.URL, server.URL, rig.Digest("ci")), "read_only: ['*get_me']")
	bot = w.Restart(bot)
	read := func(token, tool string) func() time.Duration {
		client := bot.Connect(token)
		return func() time.Duration {
			return timed(func() {
				if got := client.Call(tool, nil); !strings.Contains(got, "you are ana") {
					b.Fatal(got)
				}
			})
		}
	}
	ms := medians(1001, read(rig.Token("ci"), "fixed_get_me"), read(jwt, "fixed_get_me"), read(personal, "fixed_get_me"), read(personal, "get_me"))
	b.ReportMetric(ms[0], "fixed-ms")
	b.ReportMetric(ms[1]/ms[0], "jwt/fixed")
	b.ReportMetric(ms[2]/ms[0], "personal-token/fixed")
	b.ReportMetric(ms[3]/ms[0], "signed-in/fixed")
}
