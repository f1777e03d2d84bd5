package main

import (
	"fmt"
	"os/user"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
)

// operator stands in the audit log for whoever runs a command on the store itself.
func operator() approval.Person {
	if account, err := user.Current(); err == nil {
		return approval.Person{Name: "an operator (" + account.Username + ")"}
	}
	return approval.Person{Name: "an operator"}
}

func freezeCommands() []*cobra.Command {
	order := func(reason []string) requests.Order {
		return requests.Order{By: operator(), Via: approval.ViaCommand, Reason: strings.Join(reason, " ")}
	}
	var beforeStart bool
	freeze := &cobra.Command{
		Use: "freeze REASON", Short: "Keep every change from starting" + needsStore,
		Long: "Approved calls lapse, new ones are denied, and open cards take no approval. Reads go on, and so do calls that have started.",
		RunE: withDatabase(func(cmd *cobra.Command, args []string, db database) error {
			if len(args) == 0 {
				return fmt.Errorf("write it as: %s", cmd.UseLine())
			}
			if db.unused != nil && !beforeStart {
				return fmt.Errorf("nothing was frozen: %w, or add --before-start if the bot has yet to start on it", db.unused)
			}
			if err := requests.Freeze(cmd.Context(), db.Store, order(args)); err != nil {
				return fmt.Errorf("%s: %w", db.place, err)
			}
			cmd.Printf("Approvals are frozen in %s. No change starts until `mastbot unfreeze`.\n", db.place)
			return nil
		}),
	}
	freeze.Flags().BoolVar(&beforeStart, "before-start", false, "freeze a database that no bot has used yet")
	unfreeze := &cobra.Command{
		Use: "unfreeze", Short: "End a freeze" + needsStore, Args: takes(0),
		RunE: withDatabase(func(cmd *cobra.Command, _ []string, db database) error {
			if db.unused != nil {
				return db.unused
			}
			if err := requests.Unfreeze(cmd.Context(), db.Store, order(nil)); err != nil {
				return fmt.Errorf("%s: %w", db.place, err)
			}
			cmd.Printf("Approvals are no longer frozen in %s.\n", db.place)
			return nil
		}),
	}
	return []*cobra.Command{freeze, unfreeze}
}
