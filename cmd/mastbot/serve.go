package main

import (
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/mastbot/mastbot"
	"github.com/mastbot/mastbot/internal/demo"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the bot", Args: exactArgs(0),
		Long: `Run the bot until SIGTERM, then let running tools finish. Logs are JSON, on standard error.

Environment:
  SLACK_BOT_TOKEN         required
  SLACK_APP_TOKEN         for Socket Mode, or else
  SLACK_SIGNING_SECRET    for HTTP at POST /slack/events
  REDIS_URL               required, such as redis://127.0.0.1:6379
  GEMINI_API_KEY          or OPENAI_API_KEY or ANTHROPIC_API_KEY, by agent.provider
  MASTBOT_KEY             seals all that is stored in Redis
  MASTBOT_LISTEN          default 127.0.0.1:8080
  MASTBOT_URL             where callers reach the bot, for /mastbot connect
  MASTBOT_API_TOKEN       turns on /v1/tasks and /v1/alertmanager
  MASTBOT_REDIS_REPLICAS  Redis replicas that must hold a write; default 0
  MASTBOT_REDIS_VOLATILE  true accepts a Redis that could lose a verdict
  MASTBOT_LEASE           how long a dead replica's work waits; default 15s
  MASTBOT_RETENTION       how long a finished conversation is kept; default 720h`,
	}
	path := configFlag(cmd, "mastbot.yaml")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil))) // the bot, its servers and ADK all log there
		cfg, file, err := loadAndStartServers(cmd.Context(), *path)
		if err != nil {
			return err
		}
		defer cfg.Servers.Close()
		bot, err := mastbot.New(cmd.Context(), cfg)
		if err != nil {
			return file.Locate(err) // which adds the line number to a fault in the file
		}
		go tuneGarbageCollector(cmd.Context())
		return file.Locate(bot.Run(cmd.Context()))
	}
	return cmd
}

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "demo", Short: "Try it in the browser, with no accounts", Args: exactArgs(0),
		Long: `Run the bot behind a page that stands in for Slack, with an in-memory store.
A scripted model works an incident on a pretend cluster. With --config, your own
model, MCP servers and policy run instead, and approved calls really happen.`,
	}
	path := configFlag(cmd, "") // with no file, the scripted demo runs
	port := cmd.Flags().Int("port", 0, "the loopback `PORT` for the page (default: any free one)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options := demo.Options{Port: *port, Out: cmd.OutOrStdout()}
		if *path == "" {
			return demo.Run(cmd.Context(), options)
		}
		slog.SetDefault(demo.Log) // which shows only errors
		cfg, file, err := loadAndStartServers(cmd.Context(), *path)
		if err != nil {
			return err
		}
		defer cfg.Servers.Close()
		options.Agent = cfg.Agent
		options.Policy = cfg.Policy
		options.Model = file.Model // only its name, for the page to show
		options.Servers = cfg.Servers
		options.ContextTokens = cfg.ContextTokens
		options.Secrets = cfg.Secrets
		return file.Locate(demo.Run(cmd.Context(), options))
	}
	return cmd
}
