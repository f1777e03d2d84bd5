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

// This file holds `mastbot freeze` and `mastbot unfreeze`. They write to the store itself, so they work while Slack or the
// bot is down.

// operator stands in the audit log for whoever runs a command on the store itself.
func operator() approval.Person {
	if account, err := user.Current(); err == nil {
		return approval.Person{Name: "an operator (" + account.Username + ")"}
	}
	return approval.Person{Name: "an operator"}
}

func freezeCommands() []*cobra.Command {
	freeze := &cobra.Command{
		Use: "freeze [server:NAME|rule:NAME|caller:NAME] REASON", Short: "Keep changes from starting" + needsStore,
		Long: "Approved calls lapse, new ones are denied, and open cards take no approval. Reads go on, and so do calls that have started.",
		RunE: withDatabase(runFreeze),
	}
	freeze.Flags().Bool("before-start", false, "freeze a database that no bot has used yet")
	unfreeze := &cobra.Command{
		Use: "unfreeze [server:NAME|rule:NAME|caller:NAME]", Short: "End a freeze" + needsStore,
		RunE: withDatabase(runUnfreeze),
	}
	return []*cobra.Command{freeze, unfreeze}
}

// operatorsOrder makes an order from a command's arguments. Package requests reads the scope and the reason from its text.
func operatorsOrder(args []string) requests.Order {
	return requests.Order{By: operator(), Via: approval.ViaCommand, Text: strings.Join(args, " ")}
}

func runFreeze(cmd *cobra.Command, args []string, db database) error {
	if len(args) == 0 {
		return fmt.Errorf("write it as: %s", cmd.UseLine())
	}
	// A database that no bot has used is probably the wrong one, and freezing it would only seem to stop the bot.
	beforeStart, _ := cmd.Flags().GetBool("before-start")
	if db.errUnused != nil && !beforeStart {
		return fmt.Errorf("nothing was frozen: %w, or add --before-start if the bot has yet to start on it", db.errUnused)
	}
	covered, err := requests.Freeze(cmd.Context(), db.Store, operatorsOrder(args))
	if covered.Unknown != "" { // the first word looked like a scope, but names none that the bot knows
		cmd.Printf("The bot knows no %s, so this is about everything.\n", plaintext.SpellInvisible(covered.Unknown))
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", db.name, err)
	case covered.Scope != "":
		cmd.Printf("Approvals for %s are frozen in %s. None of its changes starts until `mastbot unfreeze %[1]s`.\n", covered.Scope, db.name)
	default:
		cmd.Printf("Approvals are frozen in %s. No change starts until `mastbot unfreeze`.\n", db.name)
	}
	return nil
}

func runUnfreeze(cmd *cobra.Command, args []string, db database) error {
	if db.errUnused != nil {
		return db.errUnused
	}
	stillFrozen, err := requests.Unfreeze(cmd.Context(), db.Store, operatorsOrder(args))
	for _, description := range stillFrozen.Words() {
		cmd.Println("Still frozen:", plaintext.SpellInvisible(description))
	}
	switch {
	case errors.Is(err, requests.ErrNotFrozen) && len(stillFrozen) > 0:
		return fmt.Errorf("%s has no such freeze", db.name)
	case err != nil:
		return fmt.Errorf("%s: %w", db.name, err)
	case len(stillFrozen) > 0:
		cmd.Printf("That freeze has ended in %s.\n", db.name)
	default:
		cmd.Printf("Approvals are no longer frozen in %s.\n", db.name)
	}
	return nil
}
