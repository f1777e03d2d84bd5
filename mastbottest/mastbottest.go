// Package mastbottest runs an agent behind the whole bot, for its tests. Slack and Redis are stand-ins
// inside the process, and the policy's approvers are the team.
//
//	team := mastbottest.Start(t, mastbot.Config{Agent: yourAgent, Policy: yourPolicy})
//	team.Say("ana", "refund order 7")
//	card := team.Card()
//	card.Approve("ana")
//	card.Outcome() // approval.Succeeded
package mastbottest

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/adk/v2/model"
	"google.golang.org/genai"

	"github.com/mastbot/mastbot"
	"github.com/mastbot/mastbot/internal/standin/embedded"
	"github.com/mastbot/mastbot/internal/standin/scripted"
	"github.com/mastbot/mastbot/internal/standin/slacksim"
	"github.com/mastbot/mastbot/policy"
	"github.com/mastbot/mastbot/slackui"
	"github.com/mastbot/mastbot/store"
)

// patience is how long anything is waited for.
const patience = 30 * time.Second

// Team is the people around a running bot. Its methods wait for what they need, and fail the test if that never comes.
type Team struct {
	t             testing.TB
	slack         *slacksim.Sim
	config        policy.Config
	thread        slacksim.Message // the first message that Say sent, under which the rest go
	stop          func()
	cardsReturned int // how many cards the method Card has returned
	answers       int // how many answers the method Answer has returned
}

// Start runs a bot until the test ends. It replaces the Config's Slack, Redis, Volatile and Listen. Logs are
// discarded unless Logger is set.
//
// In an Example, pass a nil t and call Close. A failure then panics.
func Start(t testing.TB, cfg mastbot.Config) *Team {
	team := &Team{t: t, config: cfg.Policy}
	rules, err := policy.New(cfg.Policy)
	team.must(err)
	appScopes := slices.Collect(maps.Keys(slackui.Scopes()))
	team.slack, err = slacksim.Start(appScopes)
	team.must(err)
	for _, approver := range rules.Approvers() {
		team.slack.SetUser(slacksim.User{ID: approver.SlackID, Name: approver.Name})
	}
	for _, channel := range rules.Channels() {
		team.slack.SetChannel(slacksim.Channel{ID: channel})
	}
	redisURL, stopRedis, err := embedded.Start()
	team.must(err)
	cfg.Slack = slackui.Credentials{BotToken: team.slack.BotToken, AppToken: team.slack.AppToken, APIURL: team.slack.URL}
	cfg.Redis = store.Options{URL: redisURL}
	cfg.Volatile = true // the stand-in for Redis keeps nothing on disk
	cfg.Listen = mastbot.NoListen
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	team.stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		team.slack.Close()
		stopRedis()
	})
	if t != nil {
		t.Cleanup(team.stop)
	}
	bot, err := mastbot.New(ctx, cfg)
	team.must(err)
	running.Go(func() { _ = bot.Run(ctx) }) // it fails only on what New has checked
	team.await("the bot to connect", func() bool { return team.slack.Sockets() > 0 })
	return team
}

// Close stops the bot, once its running tools have finished.
func (team *Team) Close() { team.stop() }

// must fails the test if there is an error. With no test, as in an Example, it panics.
func (team *Team) must(err error) {
	if err == nil {
		return
	}
	if team.t == nil {
		panic(err)
	}
	team.t.Helper()
	team.t.Fatal("mastbottest: ", err)
}

// await waits until holds reports true, and fails the test if that takes too long. what names it in the failure.
func (team *Team) await(what string, holds func() bool) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if team.slack.Wait(ctx, holds) != nil {
		all := team.slack.Messages(func(slacksim.Message) bool { return true })
		team.must(fmt.Errorf("gave up waiting for %s; the last messages were %q", what, all[max(len(all)-3, 0):]))
	}
}

// as returns the Slack user of the named approver, through whom the test types and clicks.
func (team *Team) as(name string) slacksim.Person {
	if team.config.Approvers[name] == "" {
		team.must(fmt.Errorf("%q is not among the policy's approvers", name))
	}
	return team.slack.As(team.config.Approvers[name])
}

// Say has the named approver mention the agent in the default channel. Every message goes to one thread, and so to
// one conversation.
func (team *Team) Say(name, text string) {
	m, err := team.as(name).Say(team.config.Defaults.Channel, team.thread.TS, "@mastbot "+text)
	team.must(err)
	if team.thread.TS == "" {
		team.thread = m
	}
}

// next waits for the oldest message that isOne accepts and that has not been returned yet. seen counts those that
// have been, and next adds one to it.
func (team *Team) next(what string, seen *int, isOne func(slacksim.Message) bool) slacksim.Message {
	team.await(what, func() bool { return len(team.slack.Messages(isOne)) > *seen })
	*seen++
	return team.slack.Messages(isOne)[*seen-1]
}

// Answer waits for the next thing that the agent says.
func (team *Team) Answer() string {
	// Text is a message's notification text, which the bot begins with "Agent: " for an answer.
	m := team.next("an answer", &team.answers, func(m slacksim.Message) bool { return strings.HasPrefix(m.Text, "Agent: ") })
	return m.Blocks[1:].String() // the first block is only the label "Agent"
}

// Proposing is a model that answers each message with one call, and the call's result with "Done."
func Proposing(tool string, args map[string]any) model.LLM {
	return scripted.Proposing(genai.NewPartFromFunctionCall(tool, args))
}
