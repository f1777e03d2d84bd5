package main

import (
	"errors"
	"fmt"
	"os/user"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/requests"
	"github.com/mastbot/mastbot/internal/text/plaintext"
)

// operator stands in the audit log for whoever runs a command on the store itself.
func operator() approval.Person {
	if account, err := user.Current(); err == nil {
		return approval.Person{Name: "an operator (" + account.Username + ")"}
	}
	return approval.Person{Name: "an operator"}
}

func freezeCommands() []*cobra.Command {
	order := func(words []string) requests.Order {
		return requests.Order{By: operator(), Via: approval.ViaCommand, Text: strings.Join(words, " ")}
	}
	var beforeStart bool
	freeze := &cobra.Command{
		Use: "freeze [server:NAME|rule:NAME|caller:NAME] REASON", Short: "Keep changes from starting" + needsStore,
		Long: "Approved calls lapse, new ones are denied, and open cards take no approval. Reads go on, and so do calls that have started.",
		RunE: withDatabase(func(cmd *cobra.Command, args []string, db database) error {
			if len(args) == 0 {
				return fmt.Errorf("write it as: %s", cmd.UseLine())
			}
			if db.unused != nil && !beforeStart {
				return fmt.Errorf("nothing was frozen: %w, or add --before-start if the bot has yet to start on it", db.unused)
			}
			covered, err := requests.Freeze(cmd.Context(), db.Store, order(args))
			if covered.Unknown != "" { // the first word looked like a scope, but names none that the bot knows
				cmd.Printf("The bot knows no %s, so this is about everything.\n", plaintext.Spell(covered.Unknown))
			}
			switch {
			case err != nil:
				return fmt.Errorf("%s: %w", db.place, err)
			case covered.Scope != "":
				cmd.Printf("Approvals for %s are frozen in %s. None of its changes starts until `mastbot unfreeze %[1]s`.\n", covered.Scope, db.place)
			default:
				cmd.Printf("Approvals are frozen in %s. No change starts until `mastbot unfreeze`.\n", db.place)
			}
			return nil
		}),
	}
	freeze.Flags().BoolVar(&beforeStart, "before-start", false, "freeze a database that no bot has used yet")
	unfreeze := &cobra.Command{
		Use: "unfreeze [server:NAME|rule:NAME|caller:NAME]", Short: "End a freeze" + needsStore,
		RunE: withDatabase(func(cmd *cobra.Command, args []string, db database) error {
			if db.unused != nil {
				return db.unused
			}
			left, err := requests.Unfreeze(cmd.Context(), db.Store, order(args))
			for _, words := range left.Words() {
				cmd.Println("Still frozen:", plaintext.Spell(words))
			}
			switch {
			case errors.Is(err, requests.ErrNotFrozen) && len(left) > 0:
				return fmt.Errorf("%s has no such freeze", db.place)
			case err != nil:
				return fmt.Errorf("%s: %w", db.place, err)
			case len(left) > 0:
				cmd.Printf("That freeze has ended in %s.\n", db.place)
			default:
				cmd.Printf("Approvals are no longer frozen in %s.\n", db.place)
			}
			return nil
		}),
	}
	return []*cobra.Command{freeze, unfreeze}
}
