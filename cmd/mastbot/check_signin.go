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

// This file holds the parts of `mastbot check` that are about identity: the issuers of JWTs, and people's sign-ins to MCP
// servers.

// checkIssuers checks that each issuer's public keys can be read.
func (c *checkup) checkIssuers(ctx context.Context, rules *policy.Policy) {
	for _, name := range slices.Sorted(maps.Keys(rules.Issuers())) {
		keys, err := tokens.ReadKeys(ctx, rules.Issuers()[name])
		c.report("issuer "+name, fmt.Sprintf("its public keys were read, %d in all", len(keys)), err)
	}
}

// checkSignIns checks the OAuth provider of each server that has one, and says who is signed in to it. It also gives those
// sign-ins to set, which holds the MCP servers, so that the later checks can list the tools of such servers. They are read
// from the store, which stays open until closeStore is called.
func (c *checkup) checkSignIns(ctx context.Context, env mastbot.Config, rules *policy.Policy, set *upstream.Set) (closeStore func()) {
	nothingToClose := func() {}
	if err := config.CheckSignIn(rules, set, env.URL, env.Redis.Key); err != nil {
		c.fail("sign-in", err)
		return nothingToClose
	}
	servers := set.OAuthServers()
	if len(servers) == 0 {
		return nothingToClose
	}
	s, err := store.Open(ctx, env.Redis)
	if err != nil { // which the check of Redis has reported
		return nothingToClose
	}
	service := &signin.Service{Store: s, Servers: set, URL: env.URL, Log: slog.New(slog.DiscardHandler)}
	signedIn, listErr := service.SignedIn(ctx)
	// A sign-in keeps the name that its person had among the approvers at the time. Name is "" if they were not one.
	isFormerApprover := func(p approval.Person) bool { return p.Name != "" && rules.ApproverName([]string{p.SlackID}) == "" }
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		providerURL, providerErr := signin.CheckProvider(ctx, servers[name])
		c.report("provider of "+name, providerURL, providerErr)
		var names []string
		for _, person := range signedIn[name] {
			names = append(names, cmp.Or(person.Name, person.SlackName, person.SlackID))
		}
		slices.Sort(names)
		subject := "sign-in to " + name
		people := plaintext.SpellInvisible(strings.Join(names, ", "))
		switch {
		case listErr == nil && names == nil:
			c.warn(subject, fmt.Errorf("nobody is signed in; type /mastbot signin %s in Slack", name))
		case servers[name].AsPerson: // each person uses their own account, while in the cases below all share one
			c.report(subject, people, listErr)
		case slices.ContainsFunc(signedIn[name], isFormerApprover):
			c.warn(subject, fmt.Errorf(
				"everyone uses the account that %s signed in, who is no longer an approver; type /mastbot signin %s in Slack",
				plaintext.SpellInvisible(names[0]), name))
		default:
			c.report(subject, "one account for everyone, signed in by "+people, listErr)
		}
		c.warn("policy", fmt.Errorf("the tools of %s depend on who is signed in, so a misspelt name that could be one of them is not caught; a prefix narrows that", name))
	}
	set.UseCredentials(service)
	// A server with one account for everyone can now list its tools. Give it a moment to do so.
	select {
	case <-set.Complete(): // every server has listed its tools
	case <-time.After(3 * time.Second):
	}
	return func() { _ = s.Close() }
}
