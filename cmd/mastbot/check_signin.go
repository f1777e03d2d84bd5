package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mastbot/mastbot"
	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/internal/upstream"
	"github.com/mastbot/mastbot/internal/upstream/signin"
	"github.com/mastbot/mastbot/policy"
	"github.com/mastbot/mastbot/store"
)

// issuers reads each issuer's keys.
func (c *checkup) issuers(ctx context.Context, rules *policy.Policy) {
	for _, name := range slices.Sorted(maps.Keys(rules.Issuers())) {
		keys, err := tokens.ReadKeys(ctx, rules.Issuers()[name])
		c.report("issuer "+name, fmt.Sprintf("its public keys were read, %d in all", len(keys)), err)
	}
}

// signIns checks the provider of each server that takes OAuth, and says who is signed in to it. It lets the servers use
// those sign-ins until done is called.
func (c *checkup) signIns(ctx context.Context, env mastbot.Config, rules *policy.Policy, set *upstream.Set) (done func()) {
	done = func() {}
	if err := config.CheckSignIn(rules, set, env.URL, env.Redis.Key); err != nil {
		c.report("sign-in", "", err)
		return done
	}
	servers := set.OAuthServers()
	if len(servers) == 0 {
		return done
	}
	s, err := store.Open(ctx, env.Redis)
	if err != nil { // which the check of Redis has reported
		return done
	}
	service := &signin.Service{Store: s, Servers: set, URL: env.URL, Log: slog.New(slog.DiscardHandler)}
	signedIn, err := service.SignedIn(ctx)
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		provider, providerErr := signin.CheckProvider(ctx, servers[name])
		c.report("provider of "+name, provider, providerErr)
		var names []string
		for _, person := range signedIn[name] {
			names = append(names, cmp.Or(person.Name, person.SlackName, person.SlackID))
		}
		slices.Sort(names)
		switch {
		case err == nil && names == nil:
			c.warn("sign-in to "+name, fmt.Errorf("nobody is signed in; type /mastbot signin %s in Slack", name))
		case servers[name].AsPerson:
			c.report("sign-in to "+name, plaintext.Spell(strings.Join(names, ", ")), err)
		case slices.ContainsFunc(signedIn[name], func(p approval.Person) bool { return p.Name != "" && rules.ApproverName([]string{p.SlackID}) == "" }):
			c.warn("sign-in to "+name, fmt.Errorf("everyone uses the account that %s signed in, who is no longer an approver; type /mastbot signin %s in Slack", plaintext.Spell(names[0]), name))
		default:
			c.report("sign-in to "+name, "one account for everyone, signed in by "+plaintext.Spell(strings.Join(names, ", ")), err)
		}
		c.warn("policy", fmt.Errorf("the tools of %s depend on who is signed in, so a misspelt name that could be one of them is not caught; a prefix narrows that", name))
	}
	set.UseCredentials(service)
	select { // for the tools of the servers that have one account
	case <-set.Complete():
	case <-time.After(3 * time.Second):
	}
	return func() { _ = s.Close() }
}
