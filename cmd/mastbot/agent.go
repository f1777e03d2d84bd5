package main

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/model"
	"google.golang.org/adk/v2/tool"

	"github.com/mastbot/mastbot"
	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/mask"
	"github.com/mastbot/mastbot/internal/upstream"
	"github.com/mastbot/mastbot/models"
)

// This file builds the hosted agent that mastbot.yaml describes, for `mastbot serve` and `mastbot demo --config`.

const (
	// agentName is part of each call's digest. Changing it would make the open requests lapse.
	agentName = "mastbot"
	// houseRules come before the operator's instruction.
	houseRules = "You work for on-call engineers in Slack. Keep answers short, in Markdown. " +
		"Calls that change something are shown to a person for approval automatically, so make the call rather than asking for permission, " +
		"and say in one or two sentences, alongside it, why it is needed. Report only what the tools' results say happened. " +
		"Each message begins with who wrote it, and when."
)

// loadAndStartServers reads the environment and the file, starts the MCP servers, and makes the file's agent.
// The Agent is nil if the file names no model. After a nil error, the caller must close cfg.Servers.
// file is the configuration as it is written at path, and cfg is what a bot is made from.
func loadAndStartServers(ctx context.Context, path string) (cfg mastbot.Config, file *config.File, err error) {
	file, err = config.Load(path)
	if err != nil {
		return cfg, nil, err
	}
	var llm model.LLM
	if file.Model != "" { // the model comes first, so that a missing API key is reported without waiting for the servers
		llm, err = newModel(ctx, file)
		if err != nil {
			return cfg, nil, err
		}
	}
	cfg, err = mastbot.Load(ctx, path) // which starts the servers
	if err != nil || llm == nil {
		return cfg, file, err
	}
	cfg.Agent, err = newAgent(llm, file.Instruction, cfg)
	if err != nil {
		cfg.Servers.Close()
	}
	return cfg, file, err
}

// newAgent makes an agent that has the tools of cfg.Servers. Its instruction is houseRules, then the operator's, and then
// the servers' own advice on their tools, with secrets masked.
func newAgent(llm model.LLM, instruction string, cfg mastbot.Config) (agent.Agent, error) {
	secrets := mask.Mask{}.WithSecrets(cfg.Secrets...)
	return llmagent.New(llmagent.Config{
		Name:     agentName,
		Model:    llm,
		Toolsets: []tool.Toolset{cfg.Servers},
		// InstructionProvider's text is used as it is. Instruction would take braces for placeholders.
		InstructionProvider: func(ctx agent.ReadonlyContext) (string, error) {
			who := upstream.HostedAgentFrom(ctx) // the hosted agent, and the person that it is working for
			advice := cfg.Servers.Upstream().Instructions(ctx, who, upstream.AnyServer)
			maskedAdvice := jsonval.StringOrJSON(secrets.HideKnownValues(advice))
			return strings.TrimSpace(houseRules + "\n\n" + instruction + "\n\n" + maskedAdvice), nil
		},
	})
}

func newModel(ctx context.Context, file *config.File) (model.LLM, error) {
	return models.New(ctx, models.Config{Provider: file.Provider, API: file.API, Model: file.Model, BaseURL: file.BaseURL})
}

// maskError returns an error with the same text, but with the secrets masked. It does not wrap err, and nil stays nil.
func maskError(err error, secrets []string) error {
	if err == nil {
		return nil
	}
	return errors.New(mask.Mask{}.WithSecrets(secrets...).Text(err.Error()))
}
