package main

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mastbot/mastbot/internal/callers/client"
	"github.com/mastbot/mastbot/internal/callers/hook"
	"github.com/mastbot/mastbot/internal/callers/tokens"
	"github.com/mastbot/mastbot/internal/config/environ"
	"github.com/mastbot/mastbot/policy"
)

// blocked is the exit status by which a hook keeps an agent from running its call.
const blocked = 2

var agentNames = []string{"claude-code", "codex", "gemini-cli"}

func callerCommands() []*cobra.Command {
	token := &cobra.Command{
		Use: "token", Short: "Make a token for a caller or an approver", Args: takes(0),
		Long: "Print a new token, which is stored nowhere, and its SHA-256, which goes under callers or approver_tokens.",
		Run: func(cmd *cobra.Command, _ []string) {
			token := tokens.Make()
			cmd.Printf("token: %s\ntoken_sha256: %s\n", token, policy.TokenDigest(token))
		},
	}
	connect := &cobra.Command{
		Use: "connect AGENT", Short: "Print the settings that connect claude-code, codex or gemini-cli (needs MASTBOT_URL)",
		Args: takes(1), ValidArgs: agentNames, RunE: printSettings,
	}
	hooked := &cobra.Command{
		Use: "hook AGENT", Short: "Be a coding agent's hook (needs MASTBOT_URL and MASTBOT_TOKEN)", Args: takes(1), ValidArgs: agentNames,
		Long: "Ask about the tool call on standard input, and exit with 2 unless it may run. `mastbot connect` prints the settings that run this.",
	}
	wait := hooked.Flags().Duration("wait", 0, "how long to wait for a verdict (default: less than the agent's own default limit on a hook)")
	hooked.RunE = func(cmd *cobra.Command, args []string) error {
		agent, err := hook.Find(args[0])
		if err != nil {
			return err
		}
		h := &hook.Hook{Agent: agent, Connect: callerClient, Wait: cmp.Or(*wait, agent.DefaultWait), Out: cmd.OutOrStdout()}
		return h.Run(cmd.Context(), cmd.InOrStdin())
	}
	return []*cobra.Command{token, connect, hooked}
}

func callerClient() (client.Client, error) {
	token, err := environ.Secret("MASTBOT_TOKEN")
	if err != nil || token == "" {
		return client.Client{}, cmp.Or(err, errors.New("set MASTBOT_TOKEN to this agent's token"))
	}
	return client.New(token)
}

func printSettings(cmd *cobra.Command, args []string) error {
	agent, unknown := hook.Find(args[0])
	bot, err := client.New("")
	if err := cmp.Or(unknown, err); err != nil {
		return err
	}
	cmd.Println("Put your token in MASTBOT_TOKEN, and mastbot on PATH. Then add these settings to their files.")
	cmd.Println("The MCP server is the gateway. The hooks are optional, and cover the agent's own tools.")
	for _, file := range agent.Settings(strings.ReplaceAll(bot.URL, "'", "%27")) {
		cmd.Printf("\n--- %s\n%s\n", file.Path, file.Text)
	}
	return nil
}
