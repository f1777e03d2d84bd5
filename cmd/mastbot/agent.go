package main

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"google.golang.org/adk/v2/agent"
	"google.golang.org/adk/v2/agent/llmagent"
	"google.golang.org/adk/v2/model"
	"google.golang.org/adk/v2/tool"

	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/jsonval"
	"github.com/mastbot/mastbot/internal/mask"
	"github.com/mastbot/mastbot/mcptools"
	"github.com/mastbot/mastbot/models"
)

const (
	// agentName is part of each call's digest: with another, requests that are open would lapse.
	agentName = "mastbot"
	// houseRules come before the operator's instruction.
	houseRules = "You work for on-call engineers in Slack. Keep answers short, in Markdown. " +
		"Calls that change something are shown to a person for approval automatically, so make the call rather than asking for permission, " +
		"and say in one or two sentences, alongside it, why it is needed. Report only what the tools' results say happened. " +
		"Each message begins with who wrote it, and when."
)

// assembly is the agent that a configuration file describes.
type assembly struct {
	file    *config.File
	agent   agent.Agent
	tools   *mcptools.Set
	secrets []string
}

func assemble(ctx context.Context, path string, log *slog.Logger) (*assembly, error) {
	file, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	var llm model.LLM
	if file.Model != "" {
		if llm, err = newModel(ctx, file); err != nil {
			return nil, err
		}
	}
	a := &assembly{file: file}
	if a.tools, a.secrets, err = file.Start(ctx, log); err != nil {
		return nil, err
	}
	if llm == nil {
		return a, nil
	}
	a.agent, err = llmagent.New(llmagent.Config{
		Name: agentName, Model: llm, Toolsets: []tool.Toolset{a.tools},
		// A provider's text is used as it is; Instruction would take braces for placeholders.
		InstructionProvider: func(agent.ReadonlyContext) (string, error) {
			advice := jsonval.Text(mask.Mask{}.Knowing(a.secrets...).Scrub(a.tools.Upstream().Instructions(func(string) bool { return true })))
			return strings.TrimSpace(houseRules + "\n\n" + file.Instruction + "\n\n" + advice), nil
		},
	})
	if err != nil {
		a.tools.Close()
	}
	return a, err
}

func newModel(ctx context.Context, file *config.File) (model.LLM, error) {
	return models.New(ctx, models.Config{Provider: file.Provider, Model: file.Model, BaseURL: file.BaseURL})
}

// hide masks an error that may quote secrets.
func hide(err error, secrets []string) error {
	if err == nil {
		return nil
	}
	return errors.New(mask.Mask{}.Knowing(secrets...).Text(err.Error()))
}
