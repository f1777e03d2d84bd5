package mastbot

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/kelseyhightower/envconfig"

	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/config/environ"
	"github.com/mastbot/mastbot/slackui"
	"github.com/mastbot/mastbot/store"
)

// This file builds a Config from environment variables, and from a mastbot.yaml.

// setting is a variable's value without the spaces or newline that a pasted one often has.
type setting string

// Decode implements envconfig.Decoder.
func (s *setting) Decode(value string) error {
	*s = setting(strings.TrimSpace(value))
	return nil
}

// FromEnv reads SLACK_BOT_TOKEN, SLACK_APP_TOKEN, SLACK_SIGNING_SECRET, SLACK_API_URL, REDIS_URL,
// MASTBOT_KEY, MASTBOT_REDIS_REPLICAS, MASTBOT_REDIS_VOLATILE, MASTBOT_LEASE, MASTBOT_RETENTION, MASTBOT_LISTEN,
// MASTBOT_URL and MASTBOT_API_TOKEN. A secret may also be in a file, named by a variable such as SLACK_BOT_TOKEN_FILE.
func FromEnv() (Config, error) {
	var env struct {
		APIURL    setting `envconfig:"SLACK_API_URL"`          // replaces the address of Slack's Web API
		Replicas  setting `envconfig:"MASTBOT_REDIS_REPLICAS"` // how many Redis replicas must hold a commit
		Volatile  setting `envconfig:"MASTBOT_REDIS_VOLATILE"` // accepts a Redis that could lose writes in a crash
		Lease     setting `envconfig:"MASTBOT_LEASE"`          // how long a dead replica's jobs wait to be taken over
		Retention setting `envconfig:"MASTBOT_RETENTION"`      // how long a finished conversation is kept
		URL       setting `envconfig:"MASTBOT_URL"`            // where callers reach the bot
		Listen    setting `envconfig:"MASTBOT_LISTEN"`         // the address of the bot's HTTP server
	}
	const noPrefix = ""
	err := envconfig.Process(noPrefix, &env)
	// secret reads NAME, or the file that NAME_FILE names. It adds any failure to err, so that all are reported together.
	secret := func(name string) string {
		value, readErr := environ.ValueOrFile(name)
		err = errors.Join(err, readErr)
		return value
	}
	cfg := Config{
		Slack: slackui.Credentials{
			BotToken:      secret("SLACK_BOT_TOKEN"),
			AppToken:      secret("SLACK_APP_TOKEN"),
			SigningSecret: secret("SLACK_SIGNING_SECRET"),
			APIURL:        string(env.APIURL),
		},
		Redis:    store.Options{URL: secret("REDIS_URL"), Key: secret("MASTBOT_KEY")},
		URL:      strings.TrimRight(string(env.URL), "/"),
		APIToken: secret("MASTBOT_API_TOKEN"),
	}
	// These are read here only so that their values are masked.
	otherSecrets := []string{
		"MASTBOT_AUDIT_KEY", "MASTBOT_OLD_KEY",
		"GEMINI_API_KEY", "GOOGLE_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY",
	}
	for _, name := range otherSecrets {
		cfg.Secrets = append(cfg.Secrets, secret(name))
	}
	err = errors.Join(err,
		parse(&cfg.Redis.Replicas, strconv.Atoi, "MASTBOT_REDIS_REPLICAS", env.Replicas, "a whole number"),
		parse(&cfg.Volatile, strconv.ParseBool, "MASTBOT_REDIS_VOLATILE", env.Volatile, "true or false"),
		parse(&cfg.Listen, parseHostAndPort, "MASTBOT_LISTEN", env.Listen, "host:port, such as 127.0.0.1:8080, or :8080 for every address"),
		parse(&cfg.Retention, parseRetention, "MASTBOT_RETENTION", env.Retention, "a duration of at least 5m, such as 168h for a week"),
		parse(&cfg.Redis.Lease, time.ParseDuration, "MASTBOT_LEASE", env.Lease, "a duration in s, m or h, such as 15s"))
	if err == nil && env.Lease != "" && cfg.Redis.Lease < time.Second {
		err = fmt.Errorf("MASTBOT_LEASE is %s; it must be at least 1s", env.Lease)
	}
	return cfg, err
}

func parseRetention(text string) (time.Duration, error) {
	length, err := time.ParseDuration(text)
	if err == nil && length < 5*time.Minute {
		err = errors.New("too short")
	}
	return length, err
}

func parseHostAndPort(address string) (string, error) {
	_, _, err := net.SplitHostPort(address)
	return address, err
}

// parse converts a variable's value with read, and stores the result in *into. It does nothing if the value is empty.
// name is the variable's name, and want says what a valid value is. Both are only for the error.
func parse[T any](into *T, read func(string) (T, error), name string, value setting, want string) (err error) {
	if value == "" {
		return nil
	}
	*into, err = read(string(value))
	if err != nil {
		return fmt.Errorf("%s is %q; it must be %s", name, value, want)
	}
	return nil
}

// Load is FromEnv with a mastbot.yaml: its policy, its context_tokens, and its MCP servers, which it starts. It makes
// no agent. Give yours Config.Servers as a toolset, and close that once the bot has stopped.
func Load(ctx context.Context, path string) (Config, error) {
	cfg, err := FromEnv()
	if err != nil {
		return cfg, err
	}
	file, err := config.Load(path)
	if err != nil {
		return cfg, err
	}
	// Start also adds the servers' read-only hints to file.Policy, so the policy is copied afterwards.
	servers, secrets, err := file.Start(ctx, nil)
	cfg.Policy = file.Policy
	cfg.ContextTokens = file.ContextTokens
	cfg.Servers = servers
	cfg.Secrets = append(cfg.Secrets, secrets...)
	return cfg, err
}
