package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mastbot/mastbot/internal/text/slackid"
	"github.com/mastbot/mastbot/internal/text/webaddress"
	"github.com/mastbot/mastbot/internal/upstream"
	"github.com/mastbot/mastbot/policy"
)

// This file holds the checks of a policy that package policy leaves out, because they depend on Slack or on the bot's
// environment.

// Compile checks and compiles a policy, as policy.New does. It also refuses IDs that cannot be Slack's.
func Compile(config policy.Config) (*policy.Policy, error) {
	rules, err := policy.New(config)
	faults := append(idFaults(config), err)
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	return rules, nil
}

// idFaults returns a *policy.Error for each user, group or channel ID that does not have Slack's form. It does
// not ask Slack whether they exist. An error's Path is the setting's place in the YAML file.
func idFaults(config policy.Config) (all []error) {
	addFault := func(path, format string, values ...any) {
		all = append(all, &policy.Error{Path: path, Problem: fmt.Sprintf(format, values...)})
	}
	for _, name := range slices.Sorted(maps.Keys(config.Approvers)) {
		if id := config.Approvers[name]; id != "" && !slackid.IsUser(id) {
			addFault("approvers."+name,
				"%q is not a Slack user ID; use \"Copy member ID\" in the person's Slack profile (like U0123456789)", id)
		}
		if slackid.IsUserGroup(name) {
			addFault("approvers."+name, "this name looks like a user group ID; choose another")
		}
	}
	for _, group := range slices.Sorted(maps.Keys(config.Groups)) {
		for i, member := range config.Groups[group] {
			if _, named := config.Approvers[member]; !named && !slackid.IsUserGroup(member) {
				addFault(fmt.Sprintf("groups.%s[%d]", group, i),
					"%q is neither a name under approvers nor a Slack user group ID (like S0123456789)", member)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(config.Callers)) {
		owner := config.Callers[name].Owner
		hasOwner := owner != "" && owner != "none"
		if hasOwner && config.Approvers[owner] == "" && !slackid.IsUser(owner) {
			addFault("callers."+name+".owner", "%q is not a name under approvers, a Slack user ID, or none", owner)
		}
	}
	checkChannel := func(path, id string) {
		if id != "" && !slackid.IsChannel(id) {
			addFault(path+".channel",
				"%q is not a channel ID; copy the ID (like C0123456789) from the bottom of the channel's details in Slack", id)
		}
	}
	checkChannel("policy", config.Defaults.Channel)
	for i, rule := range config.Rules {
		checkChannel(fmt.Sprintf("policy.rules[%d]", i), rule.Channel)
	}
	return all
}

// CheckSignIn refuses a bot that offers a sign-in, and lacks what that needs. address is MASTBOT_URL, and key is MASTBOT_KEY.
func CheckSignIn(rules *policy.Policy, servers *upstream.Set, address, key string) error {
	hasOAuth := len(servers.OAuthServers()) > 0
	// People sign in either to a server that takes OAuth, or to an issuer whose JWTs stand for them.
	hasSignIn := hasOAuth || rules.PersonalIssuers() != nil
	var faults []error
	if err := webaddress.CheckSecure(address); err != nil && hasSignIn {
		faults = append(faults, fmt.Errorf("a sign-in needs MASTBOT_URL, the address at which browsers reach the bot; it %w", err))
	}
	if hasOAuth && strings.TrimSpace(key) == "" {
		faults = append(faults, errors.New("a server with oauth needs MASTBOT_KEY, which seals people's tokens; make one with `openssl rand -hex 32`, and run `mastbot store seal` if the store is not new"))
	}
	return errors.Join(faults...)
}
