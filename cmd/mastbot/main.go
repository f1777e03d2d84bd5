// Command mastbot puts a person between an AI agent and production. It runs the bot, is a coding agent's hook, and
// holds the operator's tools.
//
// An error exits with 1. In the hook it exits with 2, which makes a coding agent block its call.
// Start with rootCommand, which lists the subcommands.
package main

import (
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mastbot/mastbot/internal/config/environ"
	"github.com/mastbot/mastbot/store"
)

// version is set when a release is linked.
var version string

// exitBlocked is the exit status by which a hook keeps an agent from running its call.
const exitBlocked = 2

func main() {
	// This silences the Redis driver, which would write its own lines to standard error.
	store.LogDriverTo(slog.New(slog.DiscardHandler))
	ran, err := rootCommand().ExecuteContextC(environ.UntilSignal())
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "mastbot:", err)
	// A hook must block its call whatever went wrong, even if the command line was too broken to reach the subcommand.
	meantAsHook := ran.Name() == "hook" || (ran == ran.Root() && slices.Contains(os.Args, "hook"))
	if meantAsHook {
		os.Exit(exitBlocked)
	}
	os.Exit(1)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "mastbot",
		Short: "Put a person between an AI agent and production",
		Long: `mastbot parks an agent's mutating tool calls, and posts each as a Slack card with
Approve, Edit and Reject. An approved call runs at most once.

Start with "mastbot demo", which needs no accounts.`,
		Version: versionLine(), SilenceUsage: true, SilenceErrors: true,
	}
	root.SetOut(os.Stdout)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(
		demoCommand(),
		initCommand(),
		serveCommand(),
		checkCommand(),
		policyCommand(),
		approvalsCommand(),
		auditCommand(),
		reportCommand(),
		storeCommand(),
		tokensCommand(),
		versionCommand(),
	)
	root.AddCommand(freezeCommands()...)
	root.AddCommand(callerCommands()...) // token, connect and hook
	return root
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { cmd.Println("mastbot", versionLine()) },
	}
}

func versionLine() string {
	name := version
	if info, ok := debug.ReadBuildInfo(); ok && name == "" {
		name = info.Main.Version
	}
	return fmt.Sprintf("%s (%s, store format %d)", name, runtime.Version(), store.Format)
}

// configFlag gives a command the flag --config, and returns where its value will be.
func configFlag(cmd *cobra.Command, defaultPath string) *string {
	path := cmd.Flags().StringP("config", "c", defaultPath, "the configuration `FILE`")
	_ = cmd.MarkFlagFilename("config", "yaml", "yml")
	return path
}

// exactArgs accepts exactly n arguments, and otherwise shows how the command is written. For a command with --config, n must
// be 0, and the error assumes that a stray argument was meant as that file.
func exactArgs(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == n:
			return nil
		case cmd.Flags().Lookup("config") != nil:
			return fmt.Errorf("to name a file, write %s --config %s", cmd.CommandPath(), args[0])
		}
		return fmt.Errorf("write it as: %s", cmd.UseLine())
	}
}

// commandGroup is a command that only holds others.
func commandGroup(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}
