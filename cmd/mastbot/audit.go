package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mastbot/mastbot/internal/auditlog"
	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/config/environ"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/store"
)

// This file holds `mastbot audit`. Two keys can sign an export. MASTBOT_KEY gives a signature that anyone can verify with
// its public key. MASTBOT_AUDIT_KEY gives an HMAC, which only a holder of that secret can verify.

func auditCommand() *cobra.Command {
	key := &cobra.Command{
		Use: "key", Short: "Print the public key that verifies exports (needs MASTBOT_KEY)", Args: exactArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			signer, err := envSigner()
			if err != nil {
				return err
			}
			if signer.PublicKey() == "" {
				return errors.New("set MASTBOT_KEY, from which the key is derived; a store with none has only checkpoints")
			}
			cmd.Println(signer.PublicKey())
			return nil
		},
	}
	checkpoint := &cobra.Command{
		Use: "checkpoint", Short: "Print the audit log's current checkpoint" + needsStore, Args: exactArgs(0),
		RunE: withStore(printCheckpoint),
	}
	return commandGroup("audit", "Export and verify the audit log", exportCommand(), verifyCommand(), key, checkpoint)
}

// envSigner returns the signer that is derived from MASTBOT_KEY. If that is not set, the signer's public key is "".
func envSigner() (auditlog.Signer, error) {
	key, err := environ.ValueOrFile("MASTBOT_KEY")
	return auditlog.NewSigner(key), err
}

func printCheckpoint(cmd *cobra.Command, _ []string, s *store.Store) error {
	signer, err := envSigner()
	if err != nil {
		return err
	}
	checkpoint, err := auditlog.CurrentCheckpoint(cmd.Context(), s, signer)
	if err != nil {
		return err
	}
	cmd.Println(checkpoint)
	return nil
}

// addFilterFlags gives a command the flags that select records. defaultSince is the default of --since, where "" is the
// start of the log. Call read once the flags are parsed.
func addFilterFlags(cmd *cobra.Command, defaultSince string) (read func() (auditlog.Filter, error)) {
	var filter auditlog.Filter
	flags := cmd.Flags()
	since := flags.String("since", defaultSince, "from this `TIME`: 2026-01-31 (UTC), 2026-01-31T09:00:00Z, or an age such as 7d")
	until := flags.String("until", "", "up to, but not including, this `TIME`")
	flags.StringVar(&filter.Person, "person", "", "only what the person with this `NAME` or Slack ID asked for, did or approved")
	globs := map[string]*string{"tool": &filter.Tool, "rule": &filter.Rule, "server": &filter.Server, "caller": &filter.Caller}
	for name, glob := range globs {
		flags.StringVar(glob, name, "", "only "+name+"s that match this `GLOB`")
	}
	return func() (auditlog.Filter, error) {
		var sinceErr, untilErr error
		filter.Since, sinceErr = parseTime("--since", *since)
		filter.Until, untilErr = parseTime("--until", *until)
		return filter, errors.Join(sinceErr, untilErr)
	}
}

func exportCommand() *cobra.Command {
	export := &cobra.Command{
		Use: "export", Short: "Write the audit log as chained JSON Lines" + needsStore, Args: exactArgs(0),
		Long:    "Write the audit log to standard output. The last line holds the count, signed with MASTBOT_KEY and MASTBOT_AUDIT_KEY where those are set.",
		Example: "  mastbot audit export --since 7d --person ana > audit.jsonl",
	}
	readFilter := addFilterFlags(export, "")
	after := export.Flags().Int64("after", 0, "only the records after this `SEQ`")
	follow := export.Flags().Bool("follow", false, "go on with each new record, until SIGTERM, and wait out an outage of Redis")
	export.RunE = withStore(func(cmd *cobra.Command, _ []string, s *store.Store) error {
		secret, secretErr := environ.ValueOrFile("MASTBOT_AUDIT_KEY")
		signer, signerErr := envSigner()
		filter, filterErr := readFilter()
		if err := errors.Join(secretErr, signerErr, filterErr); err != nil {
			return err
		}
		filter.After = *after
		keys := auditlog.Keys{Signer: signer, HMAC: secret}
		if *follow {
			return auditlog.Follow(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr(), s, filter, keys)
		}
		return auditlog.Export(cmd.Context(), cmd.OutOrStdout(), s, filter, keys)
	})
	return export
}

func verifyCommand() *cobra.Command {
	verify := &cobra.Command{
		Use: "verify FILE", Short: "Check an export, offline", Args: exactArgs(1), RunE: verifyExport,
		Long: "Check an export, and say what that proves. It is also held against MASTBOT_AUDIT_KEY if that is set. FILE may be - for standard input.",
	}
	verify.Flags().String("public-key", "", "the `KEY` that mastbot audit key prints")
	verify.Flags().String("checkpoint", "", "the `TEXT` of a checkpoint, from Slack or from mastbot audit checkpoint")
	return verify
}

// readTrusted gathers what an export is to be verified against: MASTBOT_AUDIT_KEY, --public-key and --checkpoint. Each may
// be left out, but a flag that is given must not be empty.
func readTrusted(cmd *cobra.Command) (trusted auditlog.Trusted, err error) {
	trusted.HMAC, err = environ.ValueOrFile("MASTBOT_AUDIT_KEY")
	if err != nil {
		return trusted, err
	}
	if flag := cmd.Flag("public-key"); flag.Changed {
		trusted.PublicKey, err = auditlog.ParsePublicKey(flag.Value.String())
		if err != nil {
			return trusted, err
		}
	}
	if flag := cmd.Flag("checkpoint"); flag.Changed {
		trusted.Checkpoint, err = auditlog.ParseCheckpoint(flag.Value.String())
	}
	return trusted, err
}

// parseTime reads an RFC 3339 time, a date in UTC, or an age such as 7d. For "" it gives the zero time. flag is the name
// of the flag that the text came from, for the error.
func parseTime(flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if age, err := config.ParseDuration(text); err == nil {
		return time.Now().Add(-age).UTC(), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s %q is not a time such as 2026-01-31, 2026-01-31T09:00:00Z or 7d", flag, text)
}

func verifyExport(cmd *cobra.Command, args []string) error {
	in := cmd.InOrStdin()
	if args[0] != "-" {
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		in = file
	}
	trusted, err := readTrusted(cmd)
	if err != nil {
		return err
	}
	verified, err := auditlog.Verify(in, trusted)
	if err != nil {
		return fmt.Errorf("%s does not verify: %w", args[0], err)
	}
	cmd.Printf("ok: exported %s, record count %d\n", verified.Exported.Format(time.RFC3339), verified.Count)
	if verified.Filter != (auditlog.Filter{}) {
		cmd.Println("It holds only what matched this filter:", plaintext.SpellInvisibleInJSON(jsonval.Compact(verified.Filter)))
	}
	cmd.Println(strings.Join(verified.Sentences(), "\n"))
	return nil
}
