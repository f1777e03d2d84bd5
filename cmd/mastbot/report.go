package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/mastbot/mastbot/internal/auditlog"
	"github.com/mastbot/mastbot/internal/auditlog/report"
	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/config/policytest"
	"github.com/mastbot/mastbot/store"
)

func sourceOf(s *store.Store, readFilter func() (auditlog.Filter, error)) (report.Source, error) {
	signer, signerErr := envSigner()
	filter, err := readFilter()
	return report.Source{Log: s, Signer: signer, Filter: filter}, cmp.Or(signerErr, err)
}

func warnOf(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		cmd.PrintErrln("mastbot:", warning)
	}
}

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "report", Short: "Say who asked for and approved each change, and how each rule fares" + needsStore, Args: takes(0),
		Example: "  mastbot report --since 30d --server k8s --format html > report.html",
	}
	readFilter := addFilterFlags(cmd, "30d")
	format := cmd.Flags().String("format", "text", "text, html, csv or json")
	cmd.RunE = withStore(func(cmd *cobra.Command, _ []string, s *store.Store) error {
		source, err := sourceOf(s, readFilter)
		if err != nil {
			return err
		}
		summary, err := report.Write(cmd.Context(), cmd.OutOrStdout(), source, *format)
		if err == nil {
			warnOf(cmd, summary.Warnings)
		}
		return err
	})
	return cmd
}

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "replay", Short: "List the past requests that this policy would treat differently" + needsStore, Args: takes(0)}
	path := configFlag(cmd, "mastbot.yaml")
	readFilter := addFilterFlags(cmd, "30d")
	cmd.RunE = withStore(func(cmd *cobra.Command, _ []string, s *store.Store) error {
		file, fileErr := config.Load(*path)
		source, err := sourceOf(s, readFilter)
		if err := cmp.Or(fileErr, err); err != nil {
			return err
		}
		rules, err := config.Compile(file.Policy)
		if err != nil {
			return file.Locate(err)
		}
		var all, different, unjudged int
		findings, err := report.Changes(cmd.Context(), source, func(c *report.Change) error {
			all++
			switch replay := policytest.Replay(rules, c); {
			case replay.Unjudged != "":
				unjudged++
				cmd.Printf("%s  %s\n    cannot be judged: %s · request %s\n", c.When(), c.Call(), replay.Unjudged, c.Request)
			case replay.Then != replay.Now:
				different++
				cmd.Printf("%s  %s\n    %s → %s · it was %s · request %s\n", c.When(), c.Call(), replay.Then, replay.Now, c.Outcome, c.Request)
			}
			return nil
		})
		if err != nil {
			return err
		}
		warnOf(cmd, findings.Gaps(0))
		cmd.Printf("Of %d requests, %d would be treated differently, and %d cannot be judged.\n", all, different, unjudged)
		cmd.Println("Reads, and calls that were left to an agent, are not in the audit log. So this cannot say which of those would now get a card.")
		return findings.Fault()
	})
	return cmd
}
