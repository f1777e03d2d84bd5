package mastbot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/adk/v2/tool"

	"github.com/mastbot/mastbot/gate"
	"github.com/mastbot/mastbot/internal/agent/tree"
	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/mcptools"
	"github.com/mastbot/mastbot/policy"
	"github.com/mastbot/mastbot/slackui"
	"github.com/mastbot/mastbot/store"
)

// checkAgent compiles the policy, and checks it against the agent and the tools that are known so far. It also sets
// b.servers and b.checkTools.
func (b *Bot) checkAgent(ctx context.Context, cfg Config) (*policy.Policy, error) {
	rules, err := config.Compile(cfg.Policy)
	switch {
	case cfg.Agent != nil:
		err = errors.Join(err, gate.CheckAgent(cfg.Agent))
	case err == nil && !rules.HasCallers():
		err = errors.New("mastbot: Config.Agent is required, unless the policy has callers")
	}
	if err != nil {
		return nil, err
	}
	if cfg.Servers == nil {
		cfg.Servers, _ = mcptools.Connect(ctx, nil, nil) // with no server, it cannot fail
	}
	b.servers = cfg.Servers.Upstream()
	b.checkTools = func(ctx context.Context) error {
		tools, _ := cfg.Servers.Tools(nil) // with no context, these are the tools that everyone has
		if cfg.Agent != nil {
			own, err := tree.Tools(ctx, cfg.Agent)
			if err != nil {
				return err
			}
			if err := cfg.checkServices(own); err != nil {
				return err
			}
			tools = append(tools, own...)
		}
		var names []string
		for _, t := range tools {
			names = append(names, t.Name())
		}
		return rules.CheckToolsSoFar(names, b.servers.MayYetOffer)
	}
	return rules, errors.Join(b.checkTools(ctx), rules.CheckServers(slices.Collect(maps.Keys(b.servers.Up()))))
}

// ownStore marks the store as this Slack app's, and refuses one that another app's bot has marked. It does nothing until
// Slack has said who this bot is.
func (b *Bot) ownStore(ctx context.Context) error {
	if id := b.slack.BotID(); id != "" {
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

// checkSlack makes the checks that need Slack to have answered. It fails only if another bot owns the store. A
// missing scope or an unusable channel is logged.
func (b *Bot) checkSlack(ctx context.Context) error {
	if err := b.ownStore(ctx); errors.Is(err, store.ErrOwned) {
		return err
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
		switch origin := tree.Origin(t); {
		case strings.Contains(origin, "artifactstool.") && cfg.Artifacts == nil:
			return fmt.Errorf("mastbot: the tool %s needs Config.Artifacts", t.Name())
		case strings.Contains(origin, "memorytool.") && cfg.Memory == nil:
			return fmt.Errorf("mastbot: the tool %s needs Config.Memory", t.Name())
		}
	}
	return nil
}
