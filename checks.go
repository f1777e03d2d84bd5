package mastbot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/adk/v2/tool"

	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/agent/tree"
	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/work/queue"
	"github.com/mastbot/mastbot/mcptools"
	"github.com/mastbot/mastbot/policy"
	"github.com/mastbot/mastbot/slackui"
	"github.com/mastbot/mastbot/store"
)

// This file holds the checks that a bot makes as it starts. New makes those that it can at once. Run makes the rest
// when Slack and the MCP servers have answered.

// preparePolicy compiles the policy, and checks it against the agent and the tools that are known so far. It also sets
// b.servers, and b.checkTools so that the check of the tools can be made again.
func (b *Bot) preparePolicy(ctx context.Context, cfg Config) (*policy.Policy, error) {
	rules, err := config.Compile(cfg.Policy)
	if cfg.Agent != nil {
		err = errors.Join(err, gate.CheckAgent(cfg.Agent))
	}
	if err != nil {
		return nil, err
	}
	if cfg.Agent == nil && !rules.HasCallers() {
		return nil, errors.New("mastbot: Config.Agent is required, unless the policy has callers")
	}
	if cfg.Servers == nil {
		cfg.Servers, _ = mcptools.Connect(ctx, nil, nil) // an empty set: with no server, it cannot fail
	}
	b.servers = cfg.Servers.Upstream()
	b.checkTools = func(ctx context.Context) error {
		names, err := cfg.toolNames(ctx)
		if err != nil {
			return err
		}
		// A name in the policy that matches no tool passes, if a server may yet offer such a tool.
		return rules.CheckToolsSoFar(names, b.servers.MayYetOffer)
	}
	toolsErr := b.checkTools(ctx)
	serversErr := rules.CheckServers(b.serverNames())
	return rules, errors.Join(toolsErr, serversErr)
}

// toolNames lists the tools that the MCP servers have listed so far, and the agent's own. It fails if one of the
// agent's tools needs a service that cfg lacks.
func (cfg Config) toolNames(ctx context.Context) (names []string, _ error) {
	tools, _ := cfg.Servers.Tools(nil) // with no context, these are the tools that everyone has
	if cfg.Agent != nil {
		own, err := tree.Tools(ctx, cfg.Agent)
		if err != nil {
			return nil, err
		}
		if err := cfg.checkServices(own); err != nil {
			return nil, err
		}
		tools = append(tools, own...)
	}
	for _, t := range tools {
		names = append(names, t.Name())
	}
	return names, nil
}

// serverNames lists every MCP server, whether it is up or not. Up has an entry, true or false, for each.
func (b *Bot) serverNames() []string { return slices.Collect(maps.Keys(b.servers.Up())) }

// takeOwnershipOfStore marks the store as this Slack app's, and refuses one that another app's bot has marked. It does
// nothing until Slack has said who this bot is.
func (b *Bot) takeOwnershipOfStore(ctx context.Context) error {
	if id := b.slack.BotUserID(); id != "" {
		return b.store.Own(ctx, id)
	}
	return nil
}

// checkToolsOnceKnown checks the policy again when the last MCP server has listed its tools.
func (b *Bot) checkToolsOnceKnown(ctx context.Context) error {
	select {
	case <-b.servers.Complete():
		return b.checkTools(ctx)
	case <-ctx.Done():
		return nil
	}
}

// checkSlack makes the checks that need Slack to have answered. It fails only if another bot owns the store. It logs
// a missing scope, and a channel for cards that the bot cannot use.
func (b *Bot) checkSlack(ctx context.Context) error {
	for err := b.takeOwnershipOfStore(ctx); err != nil; err = b.takeOwnershipOfStore(ctx) {
		if errors.Is(err, store.ErrOwned) {
			return err
		}
		if !queue.Sleep(ctx, time.Second) {
			return nil
		}
		b.log.Warn("cannot tell which bot owns the store; trying again", "error", err)
	}
	for _, scope := range b.slack.MissingScopes() {
		b.log.Warn("the Slack app lacks a scope; add it and reinstall the app", "scope", scope, "needed_to", slackui.Scopes()[scope])
	}
	for _, channel := range b.channels {
		if err := b.slack.CheckChannel(ctx, channel); err != nil && ctx.Err() == nil {
			b.log.Warn("cards cannot be posted", "channel", channel, "error", err)
		}
	}
	return nil
}

// checkServices refuses a tool of ADK's whose service is missing, since it would panic.
func (cfg Config) checkServices(tools []tool.Tool) error {
	for _, t := range tools {
		origin := tree.ADKType(t) // the ADK type behind the tool, as "folder/package.type"
		switch {
		case strings.Contains(origin, "artifactstool.") && cfg.Artifacts == nil:
			return fmt.Errorf("mastbot: the tool %s needs Config.Artifacts", t.Name())
		case strings.Contains(origin, "memorytool.") && cfg.Memory == nil:
			return fmt.Errorf("mastbot: the tool %s needs Config.Memory", t.Name())
		}
	}
	return nil
}
