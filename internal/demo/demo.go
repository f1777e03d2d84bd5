// Package demo runs the whole bot in one process, behind a page that stands in for Slack.
//
// It listens only on loopback, and its store is in memory, so nothing outlasts it. If it is given the user's own
// servers, the calls that are approved really run.
//
// Start with [Run]. The built-in incident is in cluster.go and script.go, and the pretend callers are in callers.go.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"google.golang.org/adk/v2/agent"

	"github.com/mastbot/mastbot"
	"github.com/mastbot/mastbot/internal/callers/client"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/standin/embedded"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/mcptools"
	"github.com/mastbot/mastbot/policy"
	"github.com/mastbot/mastbot/slackui"
	"github.com/mastbot/mastbot/store"
)

const (
	incidents = "C0INCIDENT1" // the channel in which people talk to the agent
	bystander = "U0BYSTANDER" // a user who is no approver
)

// invitation tells the visitor how to connect an agent of their own. printInvitation fills in the bot's address, the
// visitor's token, and a clause that begins with a comma.
const invitation = `
To try it with your own coding agent, paste one of these, and ask that agent to change something. Its card appears on the page.
If the agent has the same tools from a server of its own, remove that server, or it will not ask.
  claude mcp add --transport http mastbot http://%s/mcp --header "Authorization: Bearer %s"
  gemini mcp add --transport http mastbot http://%[1]s/mcp --header "Authorization: Bearer %[2]s"
  export MASTBOT_TOKEN=%[2]s; codex mcp add mastbot --url http://%[1]s/mcp --bearer-token-env-var MASTBOT_TOKEN
For a hook or the API%[3]s use these:
  export MASTBOT_URL=http://%[1]s MASTBOT_TOKEN=%[2]s
The address and the token are new each time that the demo starts.
`

// Options sets up a demo. With no Servers, a scripted model works on a pretend cluster.
type Options struct {
	// These five go to mastbot.Config. With no Servers, the demo sets Agent, Servers and Policy itself.
	Agent         agent.Agent
	Servers       *mcptools.Set
	ContextTokens int
	Policy        policy.Config
	Secrets       []string
	// Model names the user's own model on the page.
	Model string
	// Port is on loopback. Zero picks a free one.
	Port int
	// Out receives the page's URL and the instructions. It must not be nil.
	Out io.Writer
}

// Log is the demo's log. It shows only errors, so that the invitation stays in view.
var Log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

// Run prints the page's URL, and serves it until ctx ends.
func Run(ctx context.Context, o Options) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", o.Port))
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	p := &page{model: o.Model}
	if o.Servers == nil {
		p.cluster = newCluster()
		stopCluster, err := p.cluster.start(ctx, &o) // this sets o.Agent, o.Servers and o.Policy
		if err != nil {
			return err
		}
		defer stopCluster()
	}

	// The policy gets a caller for the visitor's own agent. The scripted demo adds one for its pretend callers.
	visitorToken := tokens.Make()
	callers := map[string]policy.Caller{"your-agent": {TokenSHA256: policy.TokenDigest(visitorToken), Owner: "none"}}
	pretend := client.Client{Token: tokens.Make()}
	if p.cluster != nil {
		callers[pretendCaller] = policy.Caller{TokenSHA256: policy.TokenDigest(pretend.Token), Owner: "ben"}
	}
	maps.Copy(callers, o.Policy.Callers)
	o.Policy.Callers = callers

	// The bot runs against stand-ins for Redis and Slack.
	redisURL, stopStore, err := embedded.Start()
	if err != nil {
		return err
	}
	defer stopStore()
	p.sim, err = slacksim.Start(slices.Collect(maps.Keys(slackui.Scopes())))
	if err != nil {
		return err
	}
	defer p.sim.Close()
	if err := p.populate(o.Policy); err != nil {
		return err
	}
	bot, err := mastbot.New(ctx, mastbot.Config{
		Agent:         o.Agent,
		Servers:       o.Servers,
		ContextTokens: o.ContextTokens,
		Policy:        o.Policy,
		Secrets:       o.Secrets,
		Logger:        Log,
		Listen:        "127.0.0.1:0",
		Slack:         slackui.Credentials{BotToken: p.sim.BotToken, AppToken: p.sim.AppToken, APIURL: p.sim.URL},
		Redis:         store.Options{URL: redisURL},
		Volatile:      true, // accepts a store that a crash would lose
	})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	pretend.URL = "http://" + bot.Addr().String()
	// Each scene is a button on the page, which starts a pretend caller.
	p.scenes = map[string]func() error{
		"coding agent": func() error { return askAsCodingAgent(ctx, pretend) },
		"bulk job":     func() error { return askAsBulkJob(ctx, pretend) },
	}
	stopped := make(chan error, 1)
	go func() {
		defer stop()
		stopped <- bot.Run(ctx)
	}()
	if err := p.begin(ctx); err != nil && ctx.Err() == nil {
		stop()
		return errors.Join(fmt.Errorf("the demo did not start: %w", err), <-stopped)
	}

	server := &http.Server{Handler: p.handler(), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }()
	_, _ = fmt.Fprintf(o.Out, "Open http://%s/\nSlack is a stand-in here, and nothing is kept. Press Ctrl-C to stop.\n", listener.Addr())
	if p.cluster == nil {
		_, _ = fmt.Fprintln(o.Out, "The tools are your own, so the calls that you approve really run.")
	}
	printInvitation(o, bot.Addr(), visitorToken)
	runErr := <-stopped
	return errors.Join(runErr, server.Close())
}

func printInvitation(o Options, botAddress net.Addr, visitorToken string) {
	clause := ","
	if len(o.Policy.CallerTools) == 0 {
		clause = ", list its tools under caller_tools in your configuration, and then"
	}
	_, _ = fmt.Fprintf(o.Out, invitation, botAddress, visitorToken, clause)
}

// populate adds to the stand-in for Slack the people and channels that a policy names, one bystander, and #incidents.
func (p *page) populate(settings policy.Config) error {
	rules, err := config.Compile(settings)
	if err != nil {
		return err
	}
	add := func(id, name, role string) {
		p.sim.SetUser(slacksim.User{ID: id, Name: name})
		p.people = append(p.people, persona{ID: id, Name: name, Role: role})
	}
	for _, approver := range rules.Approvers() {
		add(approver.SlackID, approver.Name, "approver")
	}
	for _, group := range rules.UserGroups() {
		id := "U" + group // a made-up user, who is the only member of this Slack user group
		add(id, "member of "+group, "user group")
		p.sim.SetGroup(group, id)
	}
	add(bystander, "sam", "bystander")
	for _, id := range rules.Channels() {
		name := "approvals-" + id
		if id == rules.Channel() { // the policy's default channel
			name = "approvals"
		}
		p.sim.SetChannel(slacksim.Channel{ID: id, Name: name})
	}
	p.sim.SetChannel(slacksim.Channel{ID: incidents, Name: "incidents"})
	p.firstChannel = rules.Channel()
	// With the user's own model, nothing happens until the visitor asks their agent.
	if p.model != "" {
		p.firstChannel = incidents
	}
	return nil
}

// begin waits until the bot has connected to the stand-in for Slack. In the scripted incident it then has ben ask the
// agent for help, and waits for the first card.
func (p *page) begin(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := p.sim.Wait(ctx, func() bool { return p.sim.Sockets() > 0 }); err != nil {
		return err
	}
	if p.cluster == nil {
		return nil
	}
	const newThread = ""
	ben := p.sim.As(p.people[1].ID) // the scripted policy's approvers are ana and ben, in that order
	if _, err := ben.Say(incidents, newThread, "@mastbot checkout is timing out. Can you take a look?"); err != nil {
		return err
	}
	return p.sim.Wait(ctx, func() bool {
		return len(p.sim.Messages(func(m slacksim.Message) bool { return m.Channel == p.firstChannel })) > 0
	})
}
