package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/mastbot/mastbot/internal/auditlog"
	"github.com/mastbot/mastbot/internal/config"
	"github.com/mastbot/mastbot/internal/config/environ"
	"github.com/mastbot/mastbot/internal/text/jsonval"
	"github.com/mastbot/mastbot/internal/text/plaintext"
	"github.com/mastbot/mastbot/store"
)

func auditCommand() *cobra.Command {
	var filter auditlog.Filter
	var since, until string
	var follow bool
	export := &cobra.Command{
		Use: "export", Short: "Write the audit log as chained JSON Lines" + needsStore, Args: takes(0),
		Long:    "Write the audit log to standard output. The last line holds the count, signed with MASTBOT_AUDIT_KEY if that is set.",
		Example: "  mastbot audit export --since 7d --person ana > audit.jsonl",
		RunE: withStore(func(cmd *cobra.Command, _ []string, s *store.Store) error {
			key, err := environ.Secret("MASTBOT_AUDIT_KEY")
			if err := errors.Join(err, parseTime(&filter.Since, "--since", since), parseTime(&filter.Until, "--until", until)); err != nil {
				return err
			}
			if follow {
				return auditlog.Follow(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr(), s, filter, key)
			}
			return auditlog.Export(cmd.Context(), cmd.OutOrStdout(), s, filter, key)
		}),
	}
	export.Flags().StringVar(&since, "since", "", "from this `TIME`: 2026-01-31 (UTC), 2026-01-31T09:00:00Z, or an age such as 7d")
	export.Flags().StringVar(&until, "until", "", "up to, but not including, this `TIME`")
	export.Flags().StringVar(&filter.Tool, "tool", "", "only tools that match this `GLOB`")
	export.Flags().StringVar(&filter.Person, "person", "", "only what this approver's `NAME` or Slack ID asked for, did or approved")
	export.Flags().Int64Var(&filter.After, "after", 0, "only the records after this `SEQ`")
	export.Flags().BoolVar(&follow, "follow", false, "go on with each new record, until SIGTERM, and wait out an outage of Redis")
	verify := &cobra.Command{
		Use: "verify FILE", Short: "Check an export, offline", Args: takes(1), RunE: verifyExport,
		Long: "Check an export's chain and count, and its signature against MASTBOT_AUDIT_KEY. FILE may be - for standard input.",
	}
	return group("audit", "Export and verify the audit log", export, verify)
}

// parseTime sets into from an RFC 3339 time, a date in UTC, or an age such as 7d. It leaves into alone if text is "".
func parseTime(into *time.Time, flag, text string) (err error) {
	if text == "" {
		return nil
	}
	if age, err := config.ParseDuration(text); err == nil {
		*into = time.Now().Add(-age).UTC()
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		*into, err = time.Parse(layout, text)
		if err == nil {
			return nil
		}
	}
	return fmt.Errorf("%s %q is not a time such as 2026-01-31, 2026-01-31T09:00:00Z or 7d", flag, text)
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
	key, err := environ.Secret("MASTBOT_AUDIT_KEY")
	if err != nil {
		return err
	}
	trailer, err := auditlog.Verify(in, key)
	if err != nil {
		return fmt.Errorf("%s does not verify: %w", args[0], err)
	}
	cmd.Printf("ok: exported %s, record count %d\n", trailer.Exported.Format(time.RFC3339), trailer.Count)
	if trailer.Filter != (auditlog.Filter{}) {
		cmd.Println("It holds only what matched this filter:", plaintext.SpellJSON(jsonval.Compact(trailer.Filter)))
	}
	beginsWithRewind := trailer.Rewound != nil && trailer.Rewound[0][1] < trailer.First
	if trailer.First > trailer.Filter.After+1 && !beginsWithRewind {
		cmd.Printf("The log began at record %d. Earlier ones had been trimmed or deleted: look for them in an earlier export.\n", trailer.First)
	}
	if trailer.Rewound != nil {
		cmd.Printf("Warning: Redis was rewound, and lost %s, or skipped those numbers. Look for them in an earlier export.\n", trailer.Rewound)
	}
	if trailer.Unreadable != nil {
		cmd.Printf("Warning: %s was damaged or altered in Redis, and the export only marks the place.\n", trailer.Unreadable)
	}
	if key == "" {
		cmd.Println("MASTBOT_AUDIT_KEY is not set, so this detects only accidents: someone could have rewritten the whole chain.")
	} else {
		cmd.Println("The signature is good.")
	}
	return nil
}
