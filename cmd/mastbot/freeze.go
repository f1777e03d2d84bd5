package main

import (
	"fmt"
	"os/user"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/store"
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
	freeze := &cobra.Command{
		Use: "freeze REASON", Short: "Keep every call from starting (needs only REDIS_URL)",
		Long: "Approved calls lapse, new ones are denied, and open cards take no approval. Reads go on, and so do calls that have started.",
		RunE: withStore(func(cmd *cobra.Command, args []string, s *store.Store) error {
			if len(args) == 0 {
				return fmt.Errorf("write it as: %s", cmd.UseLine())
			}
			if err := requests.Freeze(cmd.Context(), s, order(args)); err != nil {
				return err
			}
			cmd.Println("Approvals are frozen. No call starts until `mastbot unfreeze`.")
			return nil
		}),
	}
	unfreeze := &cobra.Command{
		Use: "unfreeze", Short: "End a freeze (needs only REDIS_URL)", Args: takes(0),
		RunE: withStore(func(cmd *cobra.Command, _ []string, s *store.Store) error {
			if err := requests.Unfreeze(cmd.Context(), s, order(nil)); err != nil {
				return err
			}
			cmd.Println("Approvals are no longer frozen.")
			return nil
		}),
	}
	return []*cobra.Command{freeze, unfreeze}
}
