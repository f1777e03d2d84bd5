package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mastbot/mastbot/internal/callers/client"
	"github.com/mastbot/mastbot/internal/callers/hook"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/config/environ"
	"github.com/mastbot/mastbot/policy"
)

// This file holds the commands for agents that mastbot does not host. `mastbot token` makes a caller's token.
// `mastbot connect` sets up a coding agent, which then runs `mastbot hook` around its tool calls.

var agentNames = []string{"claude-code", "codex", "gemini-cli"}

func callerCommands() []*cobra.Command {
	token := &cobra.Command{
		Use: "token", Short: "Make a token for a caller or an approver", Args: exactArgs(0),
		Long: "Print a new token, which is stored nowhere, and its SHA-256, which goes under callers or approver_tokens.",
		Run: func(cmd *cobra.Command, _ []string) {
			token := tokens.Make()
			cmd.Printf("token: %s\ntoken_sha256: %s\n", token, policy.TokenDigest(token))
		},
	}
	connect := &cobra.Command{
		Use: "connect AGENT", Short: "Print the settings that connect claude-code, codex or gemini-cli (needs MASTBOT_URL)",
		Args: exactArgs(1), ValidArgs: agentNames, RunE: connectAgent,
	}
	connect.Flags().Bool("write", false, "merge the settings into the agent's own files, and keep all else in them")
	return []*cobra.Command{token, connect, hookCommand()}
}

// hookCommand returns `mastbot hook`. It blocks a call by returning an error. main exits with status 2 for an error of
// this command, and with 1 for that of any other. A coding agent takes status 2 to mean that the call must not run.
func hookCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "hook AGENT", Short: "Be a coding agent's hook (needs MASTBOT_URL and MASTBOT_TOKEN)", Args: exactArgs(1), ValidArgs: agentNames,
		Long: "Ask about the tool call on standard input, and exit with 2 unless it may run. `mastbot connect` prints the settings that run this.",
	}
	wait := command.Flags().Duration("wait", 0, "how long to wait for a verdict (default: less than the agent's own default limit on a hook)")
	renew := command.Flags().Bool("renew", false, "only renew the hook's copy of the policy")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		agent, err := hook.Find(args[0])
		if err != nil {
			return err
		}
		if *wait < 0 {
			return errors.New("--wait must not be negative")
		}
		h := &hook.Hook{Agent: agent, Connect: callerClient, Wait: cmp.Or(*wait, agent.DefaultWait), Out: cmd.OutOrStdout()}
		if *renew {
			return h.Renew(cmd.Context())
		}
		return h.Run(cmd.Context(), cmd.InOrStdin())
	}
	return command
}

// callerClient returns a client of the API at MASTBOT_URL, which presents the token in MASTBOT_TOKEN, or in the file
// that MASTBOT_TOKEN_FILE names.
func callerClient() (client.Client, error) {
	token, err := environ.ValueOrFile("MASTBOT_TOKEN")
	if err != nil {
		return client.Client{}, err
	}
	if token == "" {
		return client.Client{}, errors.New("set MASTBOT_TOKEN to this agent's token")
	}
	return client.New(token)
}

// connectAgent prints the settings that connect a coding agent to the bot, or with --write puts them in the agent's files.
func connectAgent(cmd *cobra.Command, args []string) error {
	agent, err := hook.Find(args[0])
	if err != nil {
		return err
	}
	bot, err := client.New("") // with no token, since only its URL is used, which comes from MASTBOT_URL
	if err != nil {
		return err
	}
	// The URL goes into a shell command, between single quotes.
	files := agent.Settings(strings.ReplaceAll(bot.URL, "'", "%27"))
	cmd.Println("Put your token in MASTBOT_TOKEN, and mastbot on PATH.")
	for _, file := range files {
		if file.Note != "" {
			cmd.Println(file.Note)
		}
	}
	if write, _ := cmd.Flags().GetBool("write"); write {
		err = writeSettings(cmd, files)
	} else {
		printSettings(cmd, files)
	}
	if err != nil {
		return err
	}
	// PolicyText leaves reads and local changes to the agent, so that only what may leave the machine gets a card.
	cmd.Printf("\n--- mastbot.yaml, on the bot, merged into the policy that is there\n%s\n", hook.PolicyText)
	return nil
}

func printSettings(cmd *cobra.Command, files []hook.File) {
	cmd.Println("Then add these settings to their files, or run this again with --write.")
	cmd.Println("The MCP server is the gateway. The hooks are optional, and cover the agent's own tools.")
	for _, file := range files {
		cmd.Printf("\n--- %s\n%s\n", file.Path, file.Text())
	}
}

// writeSettings merges the settings into the agent's files. It changes no file unless it can merge them all.
func writeSettings(cmd *cobra.Command, files []hook.File) (err error) {
	paths, texts := make([]string, len(files)), make([]string, len(files))
	for i, file := range files {
		paths[i], texts[i], err = file.Merged()
		if err != nil {
			return fmt.Errorf("nothing was written: %w", err)
		}
	}
	for i, path := range paths {
		if err := hook.Save(path, texts[i]); err != nil {
			return err
		}
		cmd.Println("The settings are in", path)
	}
	return nil
}
