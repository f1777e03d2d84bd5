package main

import (
	"github.com/spf13/cobra"

	"github.com/mastbot/mastbot/internal/auditlog"
	"github.com/mastbot/mastbot/internal/auditlog/report"
	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/config/policytest"
	"github.com/mastbot/mastbot/policy"
	"github.com/mastbot/mastbot/store"
)

// This file holds two commands that read the audit log as one row for each change: `mastbot report`, and
// `mastbot policy replay`, which judges those changes again under the policy in a file.

const defaultReportSince = "30d"

// reportSource says which records to read: those of the store's audit log that the command's flags select. Its signer
// comes from MASTBOT_KEY.
func reportSource(s *store.Store, readFilter func() (auditlog.Filter, error)) (report.Source, error) {
	signer, err := envSigner()
	if err != nil {
		return report.Source{}, err
	}
	filter, err := readFilter()
	if err != nil {
		return report.Source{}, err
	}
	return report.Source{Log: s, Signer: signer, Filter: filter}, nil
}

func printWarnings(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		cmd.PrintErrln("mastbot:", warning)
	}
}

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "report", Short: "Say who asked for and approved each change, and how each rule fares" + needsStore, Args: exactArgs(0),
		Example: "  mastbot report --since 30d --server k8s --format html > report.html",
	}
	readFilter := addFilterFlags(cmd, defaultReportSince)
	format := cmd.Flags().String("format", "text", "text, html, csv or json")
	cmd.RunE = withStore(func(cmd *cobra.Command, _ []string, s *store.Store) error {
		source, err := reportSource(s, readFilter)
		if err != nil {
			return err
		}
		summary, err := report.Write(cmd.Context(), cmd.OutOrStdout(), source, *format)
		if err != nil {
			return err
		}
		printWarnings(cmd, summary.Warnings)
		return nil
	})
	return cmd
}

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "replay", Short: "List the past requests that this policy would treat differently" + needsStore, Args: exactArgs(0),
	}
	path := configFlag(cmd, "mastbot.yaml")
	readFilter := addFilterFlags(cmd, defaultReportSince)
	cmd.RunE = withStore(func(cmd *cobra.Command, _ []string, s *store.Store) error {
		file, err := config.Load(*path)
		if err != nil {
			return err
		}
		source, err := reportSource(s, readFilter)
		if err != nil {
			return err
		}
		rules, err := config.Compile(file.Policy)
		if err != nil {
			return file.Locate(err) // adds the file's name and line
		}
		return replayChanges(cmd, rules, source)
	})
	return cmd
}

// replayChanges prints each past request that rules would treat differently, or that cannot be judged, and then the totals.
// After that it returns an error if the audit log has been tampered with.
func replayChanges(cmd *cobra.Command, rules *policy.Policy, source report.Source) error {
	var all, different, unjudged int
	logCondition, err := report.Changes(cmd.Context(), source, func(c *report.Change) error {
		all++
		replay := policytest.Replay(rules, c)
		switch {
		case replay.Unjudged != "":
			unjudged++
			cmd.Printf("%s  %s\n    cannot be judged: %s · request %s\n", c.When(), c.Call(), replay.Unjudged, c.Request)
		case replay.Then != replay.Now: // each is a few words, such as "denied" or "a card for 2 of sre"
			different++
			cmd.Printf("%s  %s\n    %s → %s · it was %s · request %s\n", c.When(), c.Call(), replay.Then, replay.Now, c.Outcome, c.Request)
		}
		return nil
	})
	if err != nil {
		return err
	}
	const fromTheStart = 0 // the number of the record after which reading began
	// A gap is a loss of records that need not be tampering. Only a fault is an error.
	printWarnings(cmd, logCondition.Gaps(fromTheStart))
	cmd.Printf("Of %d requests, %d would be treated differently, and %d cannot be judged.\n", all, different, unjudged)
	cmd.Println("Reads, and calls that were left to an agent, are not in the audit log. So this cannot say which of those would now get a card.")
	return logCondition.Fault()
}
